//! The last release, taken from git's history and built under `target/released`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};

use crate::tools::{lock, run};
use crate::{builds, paths};

/// The commit of the last release.
pub const COMMIT: &str = "131e1e60c0042baf86c96d0a57b7f94068e62fd1";

/// The release's files, which are also its pi package. Its `target` starts with the checkout's dependencies.
pub fn source() -> Result<PathBuf> {
    let releases = paths::root().join("target/released");
    let _lock = lock(&releases)?;
    let source = releases.join(COMMIT);
    if !source.exists() {
        let scratch = tempfile::tempdir_in(&releases)?;
        let archive = scratch.path().join("source.tar");
        let files = scratch.path().join("source");
        run(Command::new("git").args(["archive", COMMIT, "--output"]).arg(&archive).current_dir(paths::root()))
            .context("the released commit is not in this clone; run `git fetch --unshallow`")?;
        fs::create_dir(&files)?;
        run(Command::new("tar").arg("-xf").arg(&archive).current_dir(&files))?;
        builds::share_dependencies(&files.join("target"))?;
        fs::rename(files, &source)?;
    }
    Ok(source)
}

/// A `cargo` that works on the release's files.
pub fn cargo() -> Result<Command> {
    let source = source()?;
    let mut cargo = paths::cargo();
    cargo.env("CARGO_TARGET_DIR", source.join("target")).env("CARGO_INCREMENTAL", "0").current_dir(source);
    Ok(cargo)
}

/// A debug build of the released binary.
pub fn muster() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| build().expect("the released muster builds"));
    &BINARY
}

fn build() -> Result<PathBuf> {
    // With the whole workspace named, the dependencies have the features that they have in the checkout's build.
    run(cargo()?.args(["build", "--quiet", "--locked", "--workspace", "--bin", "muster"]))?;
    Ok(source()?.join("target/debug/muster"))
}
