//! Installs the checkout for this user. It is a copy, so later work in the checkout does not change their pi.

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::dist::{Bundle, PACKAGE};
use crate::shell;

#[derive(clap::Args)]
pub struct Options {
    /// Install to DIR/share/muster, with a link at DIR/bin/muster [default: ~/.local]
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    #[command(flatten)]
    bundle: Bundle,
}

/// Installs, or replaces an earlier installation.
pub fn run(options: &Options) -> Result<()> {
    let prefix = options.prefix.clone().or_else(|| Some(env::home_dir()?.join(".local")));
    let prefix = std::path::absolute(prefix.context("there is no home folder; pass --prefix")?)?;
    let (bin, share) = (prefix.join("bin"), prefix.join("share"));
    let (link, folder) = (bin.join("muster"), share.join("muster"));
    let binary = folder.join("bin/muster");

    // Refusals come before the build, which takes minutes.
    ensure_no_other_copy(&folder)?;
    // A clone has muster's manifest too, but without `bin`.
    ensure_replaceable(&folder, manifest(&folder).is_some_and(|manifest| manifest["bin"].is_object()))?;
    ensure_replaceable(&link, link.read_link().is_ok_and(|target| target == binary))?;
    for parent in [&bin, &share] {
        fs::create_dir_all(parent).with_context(|| format!("cannot make {}", parent.display()))?;
    }

    // The old installation stays until the new one is whole, and then goes with the scratch folder.
    let scratch = tempfile::tempdir_in(&share).with_context(|| format!("cannot write to {}", share.display()))?;
    let (new, old) = (scratch.path().join("new"), scratch.path().join("old"));
    options.bundle.write(&new)?;
    if folder.exists() {
        fs::rename(&folder, old)?;
    }
    fs::rename(new, &folder)?;
    if !link.is_symlink() {
        symlink(&binary, &link).with_context(|| format!("cannot make {}", link.display()))?;
    }
    shell::run(Command::new("pi").arg("install").arg(&folder))?;

    if !env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|entry| entry == bin) {
        println!("Add {} to PATH, for the `muster` command.", bin.display());
    }
    println!("Restart pi, and run `muster doctor` to check the setup.");
    Ok(())
}

fn ensure_replaceable(path: &Path, is_ours: bool) -> Result<()> {
    let is_free = path.symlink_metadata().is_err();
    ensure!(is_free || is_ours, "{} is in the way; move it, or choose another --prefix", path.display());
    Ok(())
}

/// pi does not start when two packages have a `subagent` tool.
fn ensure_no_other_copy(ours: &Path) -> Result<()> {
    let listing = shell::read(Command::new("pi").args(["list", "--no-approve"]).env("FORCE_COLOR", "0")).context(
        "pi is needed, 1.10.0 or later: with Node 22.19 or later, `npm install --global @earendil-works/pi-coding-agent`",
    )?;
    // A package's source is followed by its folder, which is indented further.
    for (source, next) in listing.lines().zip(listing.lines().skip(1)) {
        let Some(folder) = next.strip_prefix("    ") else { continue };
        let is_other_copy = Path::new(folder) != ours && manifest(Path::new(folder)).is_some();
        let name = if source.contains(':') { source.trim().trim_end_matches(" (filtered)") } else { folder };
        ensure!(!is_other_copy, "pi already has muster, and cannot start with two; run `pi remove {name:?}` first");
    }
    Ok(())
}

/// The `package.json` in `folder`, if it is muster's.
fn manifest(folder: &Path) -> Option<Value> {
    let manifest: Value = serde_json::from_slice(&fs::read(folder.join("package.json")).ok()?).ok()?;
    (manifest["name"] == PACKAGE).then_some(manifest)
}
