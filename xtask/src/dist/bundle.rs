//! The folder that a user gets: a pi package with the binary in it.

use std::env::consts::EXE_SUFFIX;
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
        let muster = binary_in(folder);
        self.write_binary(&muster)?;
        for (shell, name) in COMPLETIONS {
            let script = read(Command::new(&muster).args(["completions", shell]))?;
            fs::write(folder.join("completions").join(name), script)?;
        }
        write_manifest(folder, &manifest)?;
        read(Command::new("cp").arg("-R").args(COPIED).arg(folder).current_dir(root()))?;
        // Whatever the umask was, every user can read the files and run the binary.
        read(Command::new("chmod").args(["-R", "u+w,a+rX,go-w"]).arg(folder))?;
        Ok(())
    }

    fn write_binary(&self, muster: &Path) -> Result<()> {
        let Some(given) = &self.binary else {
            fs::copy(build_release()?, muster)?;
            return Ok(());
        };
        let given = std::path::absolute(given)?;
        let version = read(Command::new(&given).arg("--version")).context("--binary must name a build of muster")?;
        let (found, wanted) = (version.trim(), format!("muster {VERSION}"));
        ensure!(found == wanted, "{} is {found:?}, and this checkout is {wanted:?}; build it again", given.display());
        run(Command::new("strip").arg("-o").arg(muster).arg(given))
    }
}

pub fn binary_in(package: &Path) -> PathBuf {
    package.join(format!("bin/muster{EXE_SUFFIX}"))
}

pub fn read_manifest(package: &Path) -> Result<Map<String, Value>> {
    Ok(serde_json::from_slice(&fs::read(package.join("package.json"))?)?)
}

pub fn write_manifest(package: &Path, manifest: &Value) -> Result<()> {
    Ok(fs::write(package.join("package.json"), format!("{manifest:#}\n"))?)
}

/// A stripped binary. On Linux and Windows it has the C library in it, and so runs whichever one the system has.
fn build_release() -> Result<PathBuf> {
    let mut build = cargo();
    build.args(["build", "--release", "--locked", "--package", PACKAGE]);
    if cfg!(target_os = "macos") {
        run(&mut build)?;
        return Ok(profile_dir().with_file_name("release").join("muster"));
    }
    // With a target named, the flag spares the macros and build scripts, which cannot be static.
    let host = read(Command::new("rustc").args(["--print", "host-tuple"]))?;
    run(build.args(["--target", host.trim()]).env("RUSTFLAGS", "-C target-feature=+crt-static"))?;
    Ok(profile_dir().with_file_name(host.trim()).join(format!("release/muster{EXE_SUFFIX}")))
}

/// The checkout's `package.json`, changed from one that builds the binary to one that has it.
fn manifest() -> Result<Value> {
    let mut manifest = read_manifest(root())?;
    let version = manifest.get("version").and_then(Value::as_str).unwrap_or("none");
    ensure!(
        version == VERSION,
        "the version is {version} in package.json and {VERSION} in Cargo.toml; make them agree"
    );

    let Platform { os, cpu } = Platform::this()?;
    manifest.retain(|key, _| key != "private" && key != "scripts");
    manifest.insert("bin".into(), json!({"muster": format!("bin/muster{EXE_SUFFIX}")}));
    manifest.insert("os".into(), json!([os]));
    manifest.insert("cpu".into(), json!([cpu]));
    // pi supplies its own modules. Otherwise npx would install a pi for a server that may need none.
    let peers = manifest.get("peerDependencies").and_then(Value::as_object).into_iter().flat_map(Map::keys);
    let optional: Map<_, _> = peers.map(|name| (name.clone(), json!({"optional": true}))).collect();
    manifest.insert("peerDependenciesMeta".into(), optional.into());
    Ok(manifest.into())
}
