//! What CI runs.

use anyhow::{Result, ensure};
use muster_testkit::Tools;
use muster_testkit::paths::cargo;

use crate::codegen;
use crate::shell::{build_debug, run};

/// Names the one test target that Cargo otherwise leaves out.
pub const EXTERNAL: [&str; 2] = ["--test", "external"];

/// Runs the tests of these targets. With none, those of every crate, the end-to-end ones included, and
/// with no filter either, the short fault campaign.
pub fn test(targets: &[&str], filter: &[String]) -> Result<()> {
    Tools::get()?;
    let muster = build_debug()?;
    let mut test = cargo();
    test.args(["test", "--workspace", "--no-fail-fast"]).args(targets);
    let tests = run(test.arg("--").args(filter).env("MUSTER_BIN", muster));
    #[cfg(unix)]
    if targets.is_empty() && filter.is_empty() {
        return tests.and(crate::chaos::short_set());
    }
    tests
}

/// Runs every linter, even after one has failed.
pub fn lint() -> Result<()> {
    let tools = Tools::get()?;
    let results = [
        run(cargo().args(["fmt", "--all", "--check"])),
        run(cargo().args(["clippy", "--workspace", "--all-targets", "--", "-D", "warnings"])),
        run(cargo().args(["clippy", "--workspace"]).args(EXTERNAL).args(["--", "-D", "warnings"])),
        crate::layers::check(),
        crate::fuzz::lint(),
        run(tools.command("biome").args(["check", "--error-on-warnings"])),
        run(tools.command("tsc").arg("--strict")),
        build_debug().and_then(|muster| codegen::check(&muster)),
    ];
    let failures: Vec<String> = results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
