//! Installs the checkout for this user. It is a copy, so later work in the checkout does not change their pi.

use std::os::unix::fs::symlink;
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
    shell::read(Command::new("pi").arg("--version"))
        .context("pi is needed: `npm install --global @earendil-works/pi-coding-agent`")?;
    ensure_replaceable(&folder, is_installation(&folder))?;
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

/// Whether `folder` is a bundle. A clone has the same name in its manifest, but no `bin`.
fn is_installation(folder: &Path) -> bool {
    let manifest = fs::read(folder.join("package.json")).unwrap_or_default();
    serde_json::from_slice::<Value>(&manifest)
        .is_ok_and(|manifest| manifest["name"] == PACKAGE && manifest["bin"].is_object())
}
