//! The GitHub workflows, which cannot run here.

use std::env;
use std::io::{Write, stderr};
use std::path::PathBuf;
use std::process::Command;

use muster_testkit::paths;

use crate::user::finish;

/// actionlint from `PATH`, or else from conda-forge if there is a program to install it with.
fn actionlint() -> Option<PathBuf> {
    let prefix = paths::root().join("target/tools/actionlint");
    let installed = prefix.join("bin/actionlint");
    which::which("actionlint").or_else(|_| which::which(&installed)).ok().or_else(|| {
        let mut create = Command::new(["micromamba", "conda"].iter().find_map(|name| which::which(name).ok())?);
        create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        finish(create.arg(prefix).arg("actionlint=1.7")).exited(0);
        Some(installed)
    })
}

#[test]
fn actionlint_finds_nothing() {
    let Some(actionlint) = actionlint() else {
        let why = "no actionlint, micromamba or conda is on PATH";
        assert!(env::var_os("MUSTER_TEST_NO_SKIP").is_none(), "cannot check the workflows: {why}");
        // Not `eprintln!`, which the test harness would hide.
        return writeln!(stderr(), "skipped the workflow check: {why}").unwrap();
    };
    finish(Command::new(actionlint).current_dir(paths::root())).exited(0);
}
