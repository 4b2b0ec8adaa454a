//! The packages for npm's registry: one that is the same everywhere, and one with the binary for each platform.
//!
//! The first has all the others as optional dependencies, of which npm installs the one that fits. So nothing is built
//! or downloaded by a script.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use muster_testkit::paths::root;
use serde_json::{Map, Value, json};

use super::bundle::{binary_in, read_manifest, write_manifest};
use super::{NOTICES, PACKAGE, Platform, VERSION};
use crate::shell;

const LAUNCHER: &str = "bin/muster.mjs";

pub fn command() -> Result<Command> {
    Ok(Command::new(which::which("npm").context("npm packs the tarballs; put it on PATH")?))
}

/// Packs the package in `folder`, and returns the tarball's path in `out`.
pub fn pack(folder: &Path, out: &Path) -> Result<PathBuf> {
    let printed = shell::read(command()?.args(["pack", "--loglevel=error"]).arg(folder).current_dir(out))?;
    Ok(out.join(printed.trim()))
}

/// Takes a bundle apart into the two packages, and packs them into `out`.
pub fn pack_for_registry(bundle: &Path, out: &Path) -> Result<[PathBuf; 2]> {
    let (platform, mut manifest) = (Platform::this()?, read_manifest(bundle)?);
    let own = bundle.with_file_name("binary");
    fs::create_dir_all(own.join("bin"))?;
    fs::rename(binary_in(bundle), binary_in(&own))?;
    fs::rename(bundle.join(NOTICES), own.join(NOTICES))?;
    fs::copy(bundle.join("LICENSE"), own.join("LICENSE"))?;
    let description = format!("The muster binary for {platform}. Install {PACKAGE}, which chooses it");
    let of_binary = json!({"name": format!("{PACKAGE}-{platform}"), "version": VERSION, "description": description,
                           "license": manifest["license"], "os": [platform.os], "cpu": [platform.cpu]});
    write_manifest(&own, &of_binary)?;

    fs::copy(root().join("scripts/launch.mjs"), bundle.join(LAUNCHER))?;
    let binaries: Map<_, _> = Platform::ALL.iter().map(|it| (format!("{PACKAGE}-{it}"), VERSION.into())).collect();
    manifest.retain(|key, _| key != "os" && key != "cpu");
    manifest.insert("bin".into(), json!({"muster": LAUNCHER}));
    manifest.insert("optionalDependencies".into(), binaries.into());
    write_manifest(bundle, &Value::Object(manifest))?;

    fs::create_dir_all(out)?;
    Ok([pack(bundle, out)?, pack(&own, out)?])
}
