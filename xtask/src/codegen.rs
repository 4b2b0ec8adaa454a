//! The committed files that are made from others: schemas and types from Rust, and JavaScript from TypeScript.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use anyhow::{Result, ensure};
use muster_testkit::{Running, Tools, paths};
use serde_json::{Map, Value, json};

use crate::shell::{read, run};

const BANNER: &str = "// Generated from the Rust types by `cargo xtask codegen`. Do not edit.";

struct Generated {
    /// From the repository's root.
    path: PathBuf,
    content: String,
}

impl Generated {
    fn new(path: impl Into<PathBuf>, content: String) -> Self {
        Self { path: path.into(), content }
    }

    fn is_stale(&self) -> bool {
        !fs::read_to_string(paths::root().join(&self.path)).is_ok_and(|now| now == self.content)
    }
}

/// Brings the files up to date.
pub fn write(muster: &Path) -> Result<()> {
    save(from_rust(muster)?)?;
    // The child scripts import a file that was just written.
    save(embedded_scripts()?)
}

fn save(files: Vec<Generated>) -> Result<()> {
    for file in files.into_iter().filter(Generated::is_stale) {
        let path = paths::root().join(&file.path);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, file.content)?;
        eprintln!("Wrote {}", file.path.display());
    }
    Ok(())
}

/// Fails unless the files are up to date.
pub fn check(muster: &Path) -> Result<()> {
    let stale = from_rust(muster)?.into_iter().chain(embedded_scripts()?).filter(Generated::is_stale);
    let names: Vec<String> = stale.map(|file| file.path.display().to_string()).collect();
    ensure!(names.is_empty(), "out of date: {}; run `cargo xtask codegen`", names.join(", "));
    Ok(())
}

fn from_rust(muster: &Path) -> Result<Vec<Generated>> {
    let schema = |name| read(Command::new(muster).args(["schema", name]));
    let openrpc = schema("rpc")?;
    let extension: Value = serde_json::from_str(&schema("extension")?)?;
    let scripts: Value = serde_json::from_str(&schema("child-scripts")?)?;
    let mut files = vec![
        Generated::new("extension/generated/protocol.ts", typescript(protocol_schema(&openrpc)?)?),
        Generated::new("extension/generated/constants.ts", format!("{BANNER}\n{}", constants(&extension))),
        Generated::new("crates/runner/child/protocol.ts", typescript(scripts["types"].clone())? + &constants(&scripts)),
        Generated::new("schemas/openrpc.json", openrpc),
    ];
    for name in ["plan", "document", "event"] {
        files.push(Generated::new(format!("schemas/{name}.schema.json"), schema(name)?));
    }
    Ok(files)
}

/// An interface's `constants`, as TypeScript.
fn constants(interface: &Value) -> String {
    let constants = interface["constants"].as_object().into_iter().flatten();
    constants.map(|(name, value)| format!("\nexport const {name} = {value:#} as const;\n")).collect()
}

/// The binary embeds these compiled, so that building it needs no Node.
fn embedded_scripts() -> Result<Vec<Generated>> {
    let mut files = compile("crates/runner/child".as_ref())?;
    files.extend(compile("crates/script/js".as_ref())?);
    Ok(files)
}

fn compile(source: &Path) -> Result<Vec<Generated>> {
    let compiled = tempfile::tempdir()?;
    run(Tools::get()?.command("tsc").arg("--project").arg(source).arg("--outDir").arg(compiled.path()))?;
    let script = |file: io::Result<fs::DirEntry>| {
        let file = file?;
        let path = source.join("generated").join(file.file_name());
        Ok(Generated { path, content: fs::read_to_string(file.path())? })
    };
    fs::read_dir(compiled.path())?.map(script).collect()
}

/// The OpenRPC document as one JSON Schema, so that each type is generated once.
fn protocol_schema(openrpc: &str) -> Result<Value> {
    let openrpc: Value = serde_json::from_str(&openrpc.replace("#/components/schemas/", "#/definitions/"))?;
    let methods = items(&openrpc["methods"]).map(|method| {
        let params = items(&method["params"]).map(|param| (name(param), param["schema"].clone()));
        let mut params = object(params);
        params["required"] = items(&method["params"]).filter(|param| param["required"] == true).map(name).collect();
        let mut signature = object([("params", params), ("result", method["result"]["schema"].clone())]);
        signature["description"] = method["summary"].clone();
        (name(method), signature)
    });
    let notification = |name| json!({"$ref": format!("#/definitions/{name}")});
    let mut schema = object([("methods", object(methods)), ("change", notification("Change"))]);
    schema["title"] = "Protocol".into();
    schema["definitions"] = openrpc["components"]["schemas"].clone();
    Ok(schema)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn name(item: &Value) -> &str {
    item["name"].as_str().unwrap_or_default()
}

/// The schema of an object that has all of these properties.
fn object<'a>(properties: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties: Map<_, _> = properties.into_iter().map(|(name, schema)| (name.to_owned(), schema)).collect();
    json!({"type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties})
}

/// json2ts would type a field that takes any value as an object, if the field has a description.
fn mark_unknowns(schema: &mut Value) {
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
    for field in fields.filter_map(Value::as_object_mut) {
        if field.keys().all(|keyword| keyword == "description" || keyword == "default") {
            field.insert("tsType".into(), "unknown".into());
        }
    }
    match schema {
        Value::Object(keywords) => keywords.values_mut().for_each(mark_unknowns),
        Value::Array(items) => items.iter_mut().for_each(mark_unknowns),
        _ => {}
    }
}

fn typescript(mut schema: Value) -> Result<String> {
    mark_unknowns(&mut schema);
    let mut convert = Tools::get()?.command("json2ts");
    convert.args(["--bannerComment", BANNER, "--no-additionalProperties", "--style.printWidth=120"]);
    let converted = Running::start(&mut convert, schema.to_string().as_bytes()).finish();
    ensure!(converted.code == Some(0), "json2ts failed: {converted}");
    Ok(converted.stdout)
}

#[cfg(test)]
mod tests {
    #[test]
    fn generated_files_are_current() {
        super::check(muster_testkit::paths::muster()).unwrap();
    }
}
