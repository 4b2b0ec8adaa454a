//! The licences of the crates inside the binary, most of which ask to be passed on with it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use muster_testkit::paths::cargo;
use serde_json::Value;

use super::PACKAGE;
use crate::shell::read;

const GLIBC: &str = "
It also contains the GNU C Library, which is under the GNU Lesser General Public License, version 2.1 or later
(https://www.gnu.org/licenses/old-licenses/lgpl-2.1.html). Its source is at https://sourceware.org/glibc/. To use
another build of it, run `cargo xtask dist` on muster's source.
";

/// A list of the crates, and then each licence text once, under the crates that have it.
pub fn collect() -> Result<String> {
    let mut notices = String::from("The muster binary contains these crates.\n\n");
    let mut texts = BTreeMap::<String, BTreeSet<String>>::new();
    for package in linked_packages()? {
        let field = |name| package[name].as_str().unwrap_or_default();
        notices += &format!("{} {} ({}) {}\n", field("name"), field("version"), field("license"), field("repository"));
        for file in licence_files(Path::new(field("manifest_path")))? {
            let text = String::from_utf8_lossy(&fs::read(file)?).trim().to_owned();
            texts.entry(text).or_default().insert(field("name").into());
        }
    }
    if cfg!(all(target_os = "linux", target_env = "gnu")) {
        notices += GLIBC;
    }
    for (text, crates) in texts {
        notices += &format!("\n======== {}\n\n{text}\n", Vec::from_iter(crates).join(", "));
    }
    Ok(notices)
}

/// Cargo's metadata of the other people's crates that this platform's binary is linked from.
fn linked_packages() -> Result<Vec<Value>> {
    let tree = ["tree", "--locked", "--package", PACKAGE, "--edges=normal,no-proc-macro", "--prefix=none"];
    let tree = read(cargo().args(tree))?;
    let linked: BTreeSet<&str> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();

    let metadata = read(cargo().args(["metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"]))?;
    let mut packages: Vec<Value> =
        serde_json::from_value(serde_json::from_str::<Value>(&metadata)?["packages"].take())?;
    // The line of one of our own crates ends with its path, and so matches nothing.
    packages.retain(|package| {
        let field = |name| package[name].as_str().unwrap_or_default();
        linked.contains(format!("{} v{}", field("name"), field("version")).as_str())
    });
    Ok(packages)
}

/// A crate that bundles a C library, as that of QuickJS does, has the library's licence one folder down.
fn licence_files(manifest: &Path) -> Result<Vec<PathBuf>> {
    let folder = manifest.parent().context("cargo named a manifest without a folder")?;
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().to_uppercase()))?;
        if path.is_file() && ["LICEN", "COPY", "NOTICE"].iter().any(|start| name.starts_with(start)) {
            files.push(path);
        } else if path.join("LICENSE").is_file() {
            files.push(path.join("LICENSE"));
        }
    }
    Ok(files)
}
