//! The project's own commands: `cargo xtask --help`.

#[cfg(unix)]
mod bench;
#[cfg(unix)]
mod chaos;
mod checks;
mod codegen;
mod cross;
mod demo;
mod dist;
mod fuzz;
mod install;
mod layers;
mod semver;
mod shell;
mod wine;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// The project's own commands. Each installs what it needs under target/.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Show a run with real pi children and a scripted model; needs no API key
    Demo,
    /// Run the tests
    Test {
        /// Run those against other people's servers and agents, and the last release; most need root, namespaces and apt
        #[arg(long)]
        external: bool,
        /// Run the portable ones as Windows programs, under Wine; needs Debian, MinGW and bubblewrap
        #[arg(long, conflicts_with = "external")]
        wine: bool,
        /// Passed to each test binary, such as a part of a test's name
        #[arg(allow_hyphen_values = true)]
        filter: Vec<String>,
    },
    /// Check formatting, lints, layers, TypeScript types and generated files
    Lint {
        /// Instead, type-check the workspace for Windows and macOS
        #[arg(long)]
        targets: bool,
    },
    /// Check only the layers: cycles among modules, and what each crate may know
    Layers,
    /// Check that the Rust API of the last release still holds
    Semver,
    /// Write schemas/, extension/generated/, and protocol.ts and generated/ in crates/runner/child/
    Codegen {
        /// Change nothing, and fail if a file is out of date
        #[arg(long)]
        check: bool,
    },
    /// Measure a release build (or MUSTER_BIN) on Linux, and print Markdown tables
    #[cfg(unix)]
    Bench(bench::Options),
    /// Make the release archive and the npm tarball for this platform
    Dist(dist::Options),
    /// Build muster, and install it for this user and into their pi
    Install(install::Options),
    /// Run random plans on the real pi under random faults, on Linux, and check muster's promises
    #[cfg(unix)]
    Chaos(chaos::Options),
    /// Fuzz the parsers; needs cargo-fuzz and a C++ compiler
    Fuzz(fuzz::Options),
}

fn main() -> ExitCode {
    let Err(error) = run(Task::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Demo => demo::run(),
        Task::Test { wine: true, filter, .. } => wine::test(&filter),
        Task::Test { external: false, filter, .. } => checks::test(&[], &filter),
        Task::Test { external: true, filter, .. } => checks::test(&checks::EXTERNAL, &filter),
        #[cfg(unix)]
        Task::Bench(options) => bench::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::Install(options) => install::run(&options),
        #[cfg(unix)]
        Task::Chaos(options) => chaos::run(&options),
        Task::Fuzz(options) => fuzz::fuzz(&options),
        Task::Lint { targets: false } => checks::lint(),
        Task::Lint { targets: true } => cross::lint(),
        Task::Layers => layers::check(),
        Task::Semver => semver::check(),
        Task::Codegen { check: true } => codegen::check(&shell::build_debug()?),
        Task::Codegen { check: false } => codegen::write(&shell::build_debug()?),
    }
}
