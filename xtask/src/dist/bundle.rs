//! The folder that a user gets: a pi package with the binary in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use muster_testkit::paths::{cargo, profile_dir, root};
use serde_json::{Map, Value, json};

use super::{Platform, VERSION};
use crate::shell::{read, run};

/// The name of the npm package, and of the binary's crate.
pub const PACKAGE: &str = "pi-muster";

/// What is copied from the checkout as it is.
const COPIED: [&str; 7] = ["LICENSE", "README.md", "docs", "examples", "extension", "prompts", "schemas"];

/// Each shell, and the name under which it looks for muster's completions.
const COMPLETIONS: [(&str, &str); 3] = [("bash", "muster.bash"), ("fish", "muster.fish"), ("zsh", "_muster")];

#[derive(clap::Args)]
pub struct Bundle {
    /// Take this build of the checkout, instead of making a release build
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

impl Bundle {
    /// Makes `folder`, and fills it.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let manifest = manifest()?;
        for name in ["bin", "completions"] {
            fs::create_dir_all(folder.join(name))?;
        }
        let muster = folder.join("bin/muster");
        self.write_binary(&muster)?;
        for (shell, name) in COMPLETIONS {
            let script = read(Command::new(&muster).args(["completions", shell]))?;
            fs::write(folder.join("completions").join(name), script)?;
        }
        fs::write(folder.join("package.json"), format!("{manifest:#}\n"))?;
        read(Command::new("cp").arg("-R").args(COPIED).arg(folder).current_dir(root()))?;
        // Whatever the umask was, every user can read the files and run the binary.
        read(Command::new("chmod").args(["-R", "u+w,a+rX,go-w"]).arg(folder))?;
        Ok(())
    }

    fn write_binary(&self, muster: &Path) -> Result<()> {
        let Some(given) = &self.binary else {
            // The release profile strips.
            run(cargo().args(["build", "--release", "--locked", "--package", PACKAGE]))?;
            fs::copy(profile_dir().with_file_name("release").join("muster"), muster)?;
            return Ok(());
        };
        let given = std::path::absolute(given)?;
        let version = read(Command::new(&given).arg("--version")).context("--binary must name a build of muster")?;
        let (found, wanted) = (version.trim(), format!("muster {VERSION}"));
        ensure!(found == wanted, "{} is {found:?}, and this checkout is {wanted:?}; build it again", given.display());
        run(Command::new("strip").arg("-o").arg(muster).arg(given))
    }
}

/// The checkout's `package.json`, changed from one that builds the binary to one that has it.
fn manifest() -> Result<Value> {
    let mut manifest: Map<String, Value> = serde_json::from_slice(&fs::read(root().join("package.json"))?)?;
    let version = manifest.get("version").and_then(Value::as_str).unwrap_or("none");
    ensure!(
        version == VERSION,
        "the version is {version} in package.json and {VERSION} in Cargo.toml; make them agree"
    );

    let Platform { os, cpu, libc } = Platform::this()?;
    manifest.retain(|key, _| key != "private" && key != "scripts");
    manifest.insert("bin".into(), json!({"muster": "bin/muster"}));
    manifest.insert("os".into(), json!([os]));
    manifest.insert("cpu".into(), json!([cpu]));
    manifest.extend(libc.map(|libc| ("libc".into(), json!([libc]))));
    Ok(manifest.into())
}
