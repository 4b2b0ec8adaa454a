//! The committed files that are made from the Rust types.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use muster_testkit::{Running, Tools, paths};

use crate::shell::read;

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
    let mut files = vec![Generated { path: "schemas/openrpc.json".into(), content: schema("rpc")? }];
    for name in ["plan", "document", "event"] {
        let content = schema(name)?;
        files.push(Generated { path: format!("extension/generated/{name}.ts").into(), content: typescript(&content)? });
        files.push(Generated { path: format!("schemas/{name}.schema.json").into(), content });
    }
    files.retain(|file| !fs::read_to_string(paths::root().join(&file.path)).is_ok_and(|now| now == file.content));
    Ok(files)
}

fn typescript(schema: &str) -> Result<String> {
    let mut convert = Tools::get()?.command("json2ts");
    convert.args(["--bannerComment", BANNER, "--no-additionalProperties", "--style.printWidth=120"]);
    let converted = Running::start(&mut convert, schema.as_bytes()).finish();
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
