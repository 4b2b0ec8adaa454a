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

/// Brings the files up to date.
pub fn write(muster: &Path) -> Result<()> {
    for file in stale(muster)? {
        let path = paths::root().join(&file.path);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, file.content)?;
        eprintln!("Wrote {}", file.path.display());
    }
    Ok(())
}

/// Fails unless the files are up to date.
pub fn check(muster: &Path) -> Result<()> {
    let names: Vec<String> = stale(muster)?.iter().map(|file| file.path.display().to_string()).collect();
    ensure!(names.is_empty(), "out of date: {}; run `cargo xtask codegen`", names.join(", "));
    Ok(())
}

fn stale(muster: &Path) -> Result<Vec<Generated>> {
    let schema = |name| read(Command::new(muster).args(["schema", name]));
    let openrpc = schema("rpc")?;
    let mut files = vec![
        Generated { path: "extension/generated/protocol.ts".into(), content: typescript(&protocol_schema(&openrpc)?)? },
        Generated { path: "schemas/openrpc.json".into(), content: openrpc },
    ];
    for name in ["plan", "document", "event"] {
        files.push(Generated { path: format!("schemas/{name}.schema.json").into(), content: schema(name)? });
    }
    files.extend(child_scripts()?);
    files.retain(|file| !fs::read_to_string(paths::root().join(&file.path)).is_ok_and(|now| now == file.content));
    Ok(files)
}

/// The binary embeds these compiled, so that building it needs no Node.
fn child_scripts() -> Result<Vec<Generated>> {
    let (source, compiled) = (Path::new("crates/runner/child"), tempfile::tempdir()?);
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
    let mut schema = object([("methods", object(methods)), ("event", json!({"$ref": "#/definitions/RunEvent"}))]);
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

fn typescript(schema: &Value) -> Result<String> {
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
