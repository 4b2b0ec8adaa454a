//! Runs and lints `fuzz/`, which is a workspace of its own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use muster_testkit::paths::{cargo, root};

use crate::shell::run;

/// Each target, and the folder of inputs that it starts from.
const TARGETS: [(&str, Option<&str>); 7] = [
    ("pi_stream", Some("crates/protocol/tests/streams")),
    ("agent_stream", Some("crates/protocol/tests/streams")),
    ("plan", Some("examples")),
    ("template", Some("fuzz/seeds/template")),
    ("front_matter", Some("fuzz/seeds/front_matter")),
    ("report", Some("fuzz/seeds/report")),
    ("journal", None),
];

#[derive(clap::Args)]
pub struct Options {
    /// The targets to run [default: all]
    #[arg(value_parser = TARGETS.map(|(name, _)| name))]
    targets: Vec<String>,
    /// How long each runs
    #[arg(long, default_value_t = 60)]
    seconds: u32,
}

pub fn fuzz(Options { targets, seconds }: &Options) -> Result<()> {
    run(cargo().args(["fuzz", "--version"])).context("install it with `cargo install cargo-fuzz`")?;
    for (name, seeds) in TARGETS.into_iter().filter(|(name, _)| targets.is_empty() || targets.contains(&(*name).into()))
    {
        let corpus = target_dir().join("corpus").join(name);
        fs::create_dir_all(&corpus)?;
        // The crates have no unsafe code, and sanitizers would need a nightly compiler.
        let mut command = in_fuzz(&["fuzz", "run", "--sanitizer", "none", "--codegen-units", "16", "--target-dir"])?;
        command.arg(target_dir()).arg("parsers").arg(corpus).args(seeds.map(|seeds| root().join(seeds)));
        command.args(["--", "-max_len=16384", "-timeout=10", "-verbosity=0", "-print_funcs=0", "-print_final_stats=1"]);
        run(command.arg(format!("-max_total_time={seconds}")).env("FUZZ_TARGET", name))?;
    }
    Ok(())
}

pub fn lint() -> Result<()> {
    run(&mut in_fuzz(&["fmt", "--check"])?)?;
    let mut clippy = in_fuzz(&["clippy", "--no-default-features", "--target-dir"])?;
    run(clippy.arg(root().join("target")).args(["--", "-D", "warnings"]))
}

/// A cargo command that uses the versions which the workspace has locked.
fn in_fuzz(args: &[&str]) -> Result<Command> {
    fs::copy(root().join("Cargo.lock"), root().join("fuzz/Cargo.lock"))?;
    let mut command = cargo();
    command.current_dir(root().join("fuzz")).args(args);
    Ok(command)
}

fn target_dir() -> PathBuf {
    root().join("target/fuzz")
}
