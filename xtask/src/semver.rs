//! Holds the Rust API of each released library against the last release, with cargo-semver-checks.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use muster_testkit::{paths, released};
use serde_json::Value;

use crate::shell::{read, run};

const TOOL: &str = "cargo-semver-checks";
const TOOL_VERSION: &str = "0.51.0";

/// Only rustdoc gets `RUSTC_BOOTSTRAP`, which its JSON output needs. Given to Cargo, it would rebuild the dependencies.
const JSON_RUSTDOC: &str = r#"#!/bin/sh
RUSTC_BOOTSTRAP=1 exec rustdoc "$@" -Z unstable-options --output-format=json \
    --document-private-items --document-hidden-items --cap-lints=allow
"#;

/// Fails if a program written against the last release might no longer compile.
pub fn check() -> Result<()> {
    let tool = find_or_install_tool()?;
    let rustdoc = write_json_rustdoc()?;
    // The checkout goes first, so that the release finds the dependencies checked.
    let current = document(|| Ok(paths::cargo()), &rustdoc)?;
    let baseline = document(released::cargo, &rustdoc)?;
    ensure!(!baseline.libraries.is_empty(), "found no published library in the release");

    let mut broken = Vec::new();
    for library in &baseline.libraries {
        ensure!(current.libraries.contains(library), "{library} was released, and is no longer a published library");
        let mut compare = Command::new(&tool);
        // Going by the version numbers, the tool would let 0.2 break 0.1.
        compare.args(["semver-checks", "--release-type", "minor"]);
        compare.arg("--baseline-rustdoc").arg(baseline.file(library));
        compare.arg("--current-rustdoc").arg(current.file(library));
        if run(&mut compare).is_err() {
            broken.push(library.as_str());
        }
    }
    ensure!(broken.is_empty(), "the released API of {} does not hold; see above", broken.join(", "));
    Ok(())
}

/// rustdoc's JSON for a workspace.
struct Documented {
    folder: PathBuf,
    /// The published libraries, as Rust names them.
    libraries: Vec<String>,
}

impl Documented {
    fn file(&self, library: &str) -> PathBuf {
        self.folder.join(format!("{library}.json"))
    }
}

fn document(cargo: impl Fn() -> Result<Command>, rustdoc: &Path) -> Result<Documented> {
    let metadata: Value = serde_json::from_str(&read(cargo()?.args(["metadata", "--no-deps", "--format-version=1"]))?)?;
    let published = items(&metadata["packages"]).filter(|package| package["publish"].is_null());
    let targets = published.flat_map(|package| items(&package["targets"]));
    let libraries = targets.filter(|target| target["kind"][0] == "lib").filter_map(|target| target["name"].as_str());
    let target = metadata["target_directory"].as_str().context("Cargo names no target folder")?;

    run(cargo()?.args(["doc", "--quiet", "--locked", "--workspace", "--lib", "--no-deps"]).env("RUSTDOC", rustdoc))?;
    Ok(Documented { folder: Path::new(target).join("doc"), libraries: libraries.map(str::to_owned).collect() })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn write_json_rustdoc() -> Result<PathBuf> {
    let folder = paths::root().join("target/tools");
    fs::create_dir_all(&folder)?;
    let script = folder.join("json-rustdoc");
    fs::write(&script, JSON_RUSTDOC)?;
    muster_testkit::paths::make_executable(&script)?;
    Ok(script)
}

fn find_or_install_tool() -> Result<PathBuf> {
    let root = paths::root().join("target/tools").join(TOOL);
    let installed = root.join("bin").join(TOOL);
    if let Some(tool) = [PathBuf::from(TOOL), installed.clone()].into_iter().find(|tool| is_pinned_version(tool)) {
        return Ok(tool);
    }
    let mut install = paths::cargo();
    install.args(["install", "--quiet", "--locked", TOOL, "--version", TOOL_VERSION, "--root"]).arg(root);
    // Optimising the tool would take far longer than it ever runs.
    for (setting, value) in [("OPT_LEVEL", "0"), ("LTO", "off"), ("CODEGEN_UNITS", "16"), ("STRIP", "true")] {
        install.env(format!("CARGO_PROFILE_RELEASE_{setting}"), value);
    }
    run(&mut install)?;
    Ok(installed)
}

fn is_pinned_version(tool: &Path) -> bool {
    let printed = Command::new(tool).args(["semver-checks", "--version"]).output();
    printed.is_ok_and(|printed| String::from_utf8_lossy(&printed.stdout).trim_end().ends_with(TOOL_VERSION))
}
