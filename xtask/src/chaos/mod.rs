//! The fault campaign: random plans on the real pi, under random faults, held to muster's promises.
//!
//! A seed fixes a case's plan, the model's script, the faults and their order. It cannot fix how the system schedules
//! processes, so a failure may need a few tries to show again.

mod approver;
mod author;
mod case;
mod driver;
mod fault;
mod job;
mod journal;
mod machine;
mod oracles;
mod script;
mod subscriber;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Instant;
use std::{env, fs, panic, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_testkit::{Lab, Tools, paths};

use self::case::Case;
use self::driver::Driver;
use self::fault::Disk;

/// What `cargo xtask test` runs. These cases have every kind of fault but a hung model or host, which are slow.
const SHORT_SET: Range<u64> = 429..439;

#[derive(clap::Args)]
pub struct Options {
    /// How many cases to run
    #[arg(long, default_value_t = 100)]
    cases: u64,
    /// The first case's seed; the others count up from it [default: random]
    #[arg(long)]
    seed: Option<u32>,
    /// How many cases run at once
    #[arg(long, default_value_t = 2)]
    jobs: usize,
    /// Play the one case in this process, and print its tally
    #[arg(long, hide = true, requires = "seed")]
    here: Option<Disk>,
}

/// How often each thing happened.
type Tally = BTreeMap<String, u64>;

pub fn run(options: &Options) -> Result<()> {
    let first = options.seed.unwrap_or_else(|| fastrand::u32(..)).into();
    match options.here {
        Some(disk) => play(first, disk).map(|tally| println!("{}", serde_json::json!(tally))),
        None => campaign(first..first.saturating_add(options.cases), options.jobs),
    }
}

pub fn short_set() -> Result<()> {
    campaign(SHORT_SET, 2)
}

fn campaign(seeds: Range<u64>, jobs: usize) -> Result<()> {
    Tools::get()?;
    let muster =
        if env::var_os("MUSTER_BIN").is_some() { paths::muster().into() } else { crate::shell::build_debug()? };
    let (began, disk) = (Instant::now(), Disk::on_this_system());
    eprintln!("Playing the cases {seeds:?}");
    let queue = Mutex::new(seeds);
    let work = || -> Vec<(u64, Result<Tally>)> {
        let seeds = std::iter::from_fn(|| queue.lock().ok()?.next());
        let report = |seed, error: &anyhow::Error| eprintln!("\ncase {seed} FAILED: {error:#}");
        seeds.map(|seed| (seed, play_apart(seed, disk, &muster).inspect_err(|error| report(seed, error)))).collect()
    };
    let outcomes: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.max(1)).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap_or_else(|why| panic::resume_unwind(why))).collect()
    });

    let mut total = Tally::new();
    for (name, count) in outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().ok()).flatten() {
        *total.entry(name.clone()).or_default() += count;
    }
    println!("\n| In the cases that passed | Count |\n|---|---|");
    total.iter().for_each(|(name, count)| println!("| {name} | {count} |"));
    let failed: Vec<u64> = outcomes.iter().filter(|(_, outcome)| outcome.is_err()).map(|(seed, _)| *seed).collect();
    println!("\n{} cases, {} failed, in {} s", outcomes.len(), failed.len(), began.elapsed().as_secs());
    ensure!(failed.is_empty(), "these seeds failed: {failed:?}; play one with `cargo xtask chaos --cases 1 --seed S`");
    Ok(())
}

/// A process for each case, so that it can have a disk of its own.
fn play_apart(seed: u64, disk: Disk, muster: &Path) -> Result<Tally> {
    let mut command = disk.command(env::current_exe()?);
    command.args(["chaos", "--seed", &seed.to_string(), "--here", disk.name()]).env("MUSTER_BIN", muster);
    let output = command.output().context("cannot start the case")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    eprint!("{seed} ");
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn play(seed: u64, disk: Disk) -> Result<Tally> {
    let case = Case::new(seed);
    // Node compiles pi once for the whole campaign.
    let lab = Lab::new().with_env("NODE_COMPILE_CACHE", folder().join("node-cache"));
    let lab = machine::connect(lab)?;
    let _mount = disk.mount(&lab.state)?;
    let mut driver = Driver::new(&lab, &case, disk);
    // The test kit fails by panicking, and has then said why.
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| driver.play()));
    let error = match outcome.unwrap_or_else(|_| Err(anyhow!("a step of the case failed, as above"))) {
        Ok(tally) => return Ok(tally),
        Err(error) => error,
    };
    let kept = folder().join(format!("{seed}-{}", std::process::id()));
    fs::create_dir_all(&kept)?;
    fs::write(kept.join("story.txt"), format!("{error:#}\n\n{:#}\n\n{}", case.plan, driver.story()))?;
    Command::new("cp").arg("-a").arg(lab.root.join(".")).arg(&kept).status()?;
    bail!("{error:#}\nits folder is kept as {}, with story.txt", kept.display())
}

fn folder() -> PathBuf {
    paths::root().join("target/chaos")
}
