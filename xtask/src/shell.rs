//! Running other programs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use muster_testkit::paths::{cargo, profile_dir};

/// Runs a command on this terminal, after showing it.
pub fn run(command: &mut Command) -> Result<()> {
    let line = describe(command);
    eprintln!("$ {line}");
    let status = command.status().with_context(|| format!("cannot start `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

/// Runs a command, and returns its stdout.
pub fn read(command: &mut Command) -> Result<String> {
    let line = describe(command);
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot start `{line}`"))?;
    ensure!(output.status.success(), "`{line}` failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Builds `muster`. The whole workspace is named, so that the tests share this build's features and artifacts.
pub fn build_debug() -> Result<PathBuf> {
    run(cargo().args(["build", "--workspace", "--bin", "muster"]))?;
    Ok(profile_dir().with_file_name("debug").join("muster").with_extension(std::env::consts::EXE_EXTENSION))
}

/// Has `make` create this folder, unless it has done so before. What an interrupted attempt has left is removed first.
pub fn once(folder: &Path, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let stamp = folder.join(".complete");
    if !stamp.exists() {
        fs::create_dir_all(folder).and_then(|()| fs::remove_dir_all(folder))?;
        make(folder)?;
        fs::write(stamp, "")?;
    }
    Ok(folder.to_owned())
}

/// A command that installs the packages that follow from conda-forge, into a new folder.
pub fn conda_create(folder: &Path) -> Result<Command> {
    let is_there = |name: &&str| Command::new(name).arg("--version").output().is_ok();
    let mut create = Command::new(["micromamba", "conda"].into_iter().find(is_there).context("install micromamba")?);
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    create.arg(folder);
    Ok(create)
}

fn describe(command: &Command) -> String {
    let program = PathBuf::from(command.get_program());
    let words = program.file_name().into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
