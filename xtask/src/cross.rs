//! Compiling for other systems.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use muster_testkit::paths::{cargo, root};

use crate::shell::{conda_create, once, read, run};

pub const WINDOWS: &str = "x86_64-pc-windows-gnu";
const MACOS: &str = "aarch64-apple-darwin";

/// Runs clippy on the whole workspace as it is for Windows and for macOS.
pub fn lint() -> Result<()> {
    let [windows, macos] = [WINDOWS, MACOS].map(|target| {
        let mut clippy = cargo_for(target, "clippy", &root().join("target/cross/lint"))?;
        // Nothing is linked, so QuickJS need not be compiled, which would take that system's headers.
        clippy.envs(["CC", "AR"].map(|tool| (format!("{tool}_{target}"), "true"))).env("SDKROOT", "/");
        clippy.args(["--workspace", "--all-targets", "--keep-going", "--", "-D", "warnings"]);
        // A path is larger on Windows, so sizes are judged on Linux alone.
        run(clippy.args(["-A", "clippy::large_enum_variant", "-A", "clippy::result_large_err"]))
    });
    windows.and(macos)
}

/// A cargo command for this target. If rustup cannot supply its standard library, the command compiles that too.
pub fn cargo_for(target: &str, subcommand: &str, folder: &Path) -> Result<Command> {
    let mut command = cargo();
    command.args([subcommand, "--target", target, "--target-dir"]).arg(folder);
    if !has_library(target)? {
        let mut rustup = Command::new("rustup");
        rustup.args(["target", "add", target]).env("RUSTUP_MAX_RETRIES", "0").stderr(Stdio::null()).status().ok();
    }
    if !has_library(target)? {
        // Cargo has no other way to take the source from outside the toolchain.
        command.arg("-Zbuild-std").env("RUSTC_BOOTSTRAP", "1").env("__CARGO_TESTS_ONLY_SRC_ROOT", library_source()?);
    }
    Ok(command)
}

fn has_library(target: &str) -> Result<bool> {
    Ok(Path::new(read(Command::new("rustc").args(["--print", "target-libdir", "--target", target]))?.trim()).exists())
}

fn library_source() -> Result<PathBuf> {
    let said = read(Command::new("rustc").arg("--version"))?;
    let version = said.split_whitespace().nth(1).context("rustc gave no version")?;
    let folder = once(&root().join(format!("target/cross/rust-src-{version}")), |folder| {
        run(conda_create(folder)?.args(["--no-deps", &format!("rust-src={version}")]))
    });
    Ok(folder.context("neither rustup nor conda-forge has the standard library")?.join("lib/rustlib/src/rust/library"))
}
