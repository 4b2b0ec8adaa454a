//! Builds of muster from a copy of its source, without compiling the dependencies again.
//!
//! They cannot share the checkout's target folder. Cargo gives a crate the same file names in every copy of a
//! workspace, so they would replace the very files that the other tests run.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use muster_testkit::{Lab, paths};
use tempfile::TempDir;

use crate::user::finish;

/// Gives the lab a target folder that has the checkout's dependencies, and nothing of muster's own.
pub fn with_dependencies_built(lab: Lab) -> (Lab, TempDir) {
    let target = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (from, to) = (paths::profile_dir().with_file_name("debug"), target.path().join("debug"));
    // Cargo rewrites its records in place, but the compiler replaces a library, so a link to one is safe.
    for (folder, cp_flags) in [(".fingerprint", "-a"), ("build", "-a"), ("deps", "-al")] {
        copy_dependencies(&from.join(folder), &to.join(folder), cp_flags);
    }
    let lab = lab.with_env("CARGO_TARGET_DIR", target.path()).with_env("CARGO_INCREMENTAL", "0");
    (env::var_os("RUSTFLAGS").into_iter().fold(lab, |lab, flags| lab.with_env("RUSTFLAGS", flags)), target)
}

fn copy_dependencies(from: &Path, to: &Path, cp_flags: &str) {
    fs::create_dir_all(to).unwrap();
    let names = fs::read_dir(from).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let wanted = names.filter(|name| !name.contains("muster") && (name.starts_with("lib") || from.join(name).is_dir()));
    finish(Command::new("cp").arg(cp_flags).args(wanted).arg(to).current_dir(from)).exited(0);
}
