//! Builds of muster from a copy of its source, without compiling the dependencies again.

use std::env;

use muster_testkit::{Lab, builds};
use tempfile::TempDir;

/// Gives the lab a target folder that has the checkout's dependencies, and nothing of muster's own.
pub fn with_dependencies_built(lab: Lab) -> (Lab, TempDir) {
    let target = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    builds::share_dependencies(target.path()).unwrap();
    let lab = lab.with_env("CARGO_TARGET_DIR", target.path()).with_env("CARGO_INCREMENTAL", "0");
    (env::var_os("RUSTFLAGS").into_iter().fold(lab, |lab, flags| lab.with_env("RUSTFLAGS", flags)), target)
}
