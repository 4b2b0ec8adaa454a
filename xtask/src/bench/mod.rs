//! The benchmarks behind `docs/performance.md`.

mod contender;
mod delegation;
mod host;
mod list;
mod provider;
mod report;
mod sandbox;
mod starts;
mod supervisor;
mod table;
mod worktree;

use std::env;

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use muster_testkit::paths::{self, cargo};
use muster_testkit::{Lab, Process, Tools, manual};
use serde_json::Value;

use self::table::Table;
use crate::shell;

/// What to measure.
#[derive(Args)]
pub struct Options {
    /// The parts to run; all by default
    parts: Vec<Part>,
    /// How many runs each median of `delegation` is taken from
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// What siblings and forks cost on a provider with a prompt cache, next to other extensions
    Dollars,
    /// Time and failures under a rate limit, next to other extensions
    RateLimit,
    /// Time and memory to delegate from pi, next to other extensions
    Delegation,
    /// The supervisor's memory with many children at once
    Memory,
    /// The speed of the parser of pi's stream
    Parser,
    /// Cost by number of steps
    Steps,
    /// Cost by length of answer
    Answers,
    /// Time to list more and more runs
    List,
    /// Wake-ups with nothing to do
    Idle,
    /// The pooled host's memory over many children in turn
    Host,
    /// Time to make a worktree of a large project
    Worktree,
    /// Time to write and to open the HTML report of a large run; needs Chromium
    Report,
    /// Time that a sandbox adds to a command
    Sandbox,
    /// How many pi processes can start at once
    Starts,
}

/// Builds what is needed, and prints a table for each part.
pub fn run(options: &Options) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the benchmarks read /proc, which only Linux has");
    let parts = if options.parts.is_empty() { Part::value_variants() } else { &options.parts };
    let times_overhead = parts.iter().any(|part| !matches!(part, Part::Dollars | Part::RateLimit | Part::Starts));
    if cfg!(debug_assertions) && times_overhead {
        // The scripted model is part of this program, and shares the cores with what it measures.
        shell::run(cargo().args(["build", "--release", "--package", "xtask", "--package", "muster-testkit"]))?;
        let optimised = paths::profile_dir().with_file_name("release").join("xtask");
        return shell::run(Command::new(optimised).args(env::args_os().skip(1)));
    }
    Tools::get()?;
    let subject = Subject::build()?;
    for part in parts {
        let tables = match part {
            Part::Dollars => vec![provider::dollars(&subject)?],
            Part::RateLimit => vec![provider::rate_limit(&subject)?],
            Part::Delegation => delegation::measure(&subject, options.runs)?,
            Part::Memory => vec![supervisor::memory(&subject)?],
            Part::Parser => vec![parser()?],
            Part::Steps => vec![supervisor::by_steps(&subject)?],
            Part::Answers => vec![supervisor::by_answer_length(&subject)?],
            Part::List => vec![list::by_runs(&subject)?],
            Part::Idle => vec![supervisor::idle(&subject)?],
            Part::Worktree => vec![worktree::readiness(&subject)?],
            Part::Report => vec![report::page(&subject)?],
            Part::Sandbox => vec![sandbox::overhead(&subject)?],
            Part::Starts => vec![starts::by_width()?],
            Part::Host => vec![host::memory_over_time(&subject)?],
        };
        for table in tables.iter().map(Table::to_string) {
            println!("{table}");
            let faults = manual::faults_in_tables(&table);
            ensure!(faults.is_empty(), "these rows are repeated, or do not fit the header: {faults:?}");
        }
    }
    Ok(())
}

/// The build of muster that is measured.
struct Subject(PathBuf);

impl Subject {
    fn build() -> Result<Self> {
        if env::var_os("MUSTER_BIN").is_some() {
            return Ok(Self(paths::muster().into()));
        }
        shell::run(cargo().args(["build", "--release", "--package", "pi-muster"]))?;
        Ok(Self(paths::profile_dir().with_file_name("release").join("muster")))
    }

    fn with_real_pi(&self) -> Lab {
        Lab::new().with_binary(&self.0)
    }

    fn with_fake_pi(&self) -> Lab {
        Lab::with_fake_pi().with_binary(&self.0)
    }
}

fn parser() -> Result<Table> {
    let example = ["run", "--quiet", "--release", "--package", "muster-protocol", "--example", "throughput"];
    let printed: Value = serde_json::from_str(&shell::read(cargo().args(example))?)?;
    let speed = printed["mb_per_s"].as_f64().context("the example printed no `mb_per_s`")?;
    let mut table = Table::new("Parser", &["Input", "MB/s"]);
    table.row(["a recorded pi stream".into(), format!("{speed:.0}")]);
    Ok(table)
}

/// One of the memory figures in a process's `status`, in MB.
fn status_mb(process: &Process, name: &str) -> Result<f64> {
    let kb = process.figure("status", name).with_context(|| format!("`{}` has ended", process.command))?;
    Ok(kb as f64 / 1024.0)
}

/// The memory of these processes together, with shared pages counted once, in MB.
fn pss_mb(processes: &[Process]) -> f64 {
    processes.iter().filter_map(|process| process.figure("smaps_rollup", "Pss")).sum::<u64>() as f64 / 1024.0
}

fn ensure_complete(run: &Value) -> Result<()> {
    ensure!(run["success"] == true, "a measured run ended as {}: {}", run["state"], run["error"]);
    Ok(())
}
