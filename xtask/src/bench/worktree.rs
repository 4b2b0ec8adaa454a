//! How long a worktree of a large project takes, beside git and `cp` on their own.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use muster_testkit::Lab;
use serde_json::{Value, json};

use super::{Subject, Table, ensure_complete};

const TRACKED: usize = 50_000;
const INSTALLED: usize = 30_000;
const FILES_PER_FOLDER: usize = 25;
const TRIES: usize = 3;

/// The two take turns, each after a `sync`, and the page cache is warm.
pub fn readiness(subject: &Subject) -> Result<Table> {
    let lab = subject.with_real_pi();
    furnish(&lab);
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..TRIES {
        lab.sh("sync");
        let started = Instant::now();
        lab.sh("git worktree add --quiet --detach ../plain; cp -a node_modules ../plain/");
        theirs.push(started.elapsed());
        lab.sh("git worktree remove --force ../plain; sync");
        ours.push(time_to_ready(&lab)?);
    }
    let [ours, theirs] = [ours, theirs].map(|mut times| {
        times.sort();
        times[TRIES / 2].as_secs_f64()
    });
    let title = format!("A worktree of {TRACKED} tracked files, and {INSTALLED} in `node_modules`");
    let mut table = Table::new(title, &["Made by", "Time (s)", "Ratio"]);
    table.row(["`git worktree add`, then `cp -a node_modules`".into(), format!("{theirs:.2}"), "1.00".into()]);
    table.row(["muster".into(), format!("{ours:.2}"), format!("{:.2}", ours / theirs)]);
    Ok(table)
}

fn furnish(lab: &Lab) {
    for (root, count) in [("src", TRACKED), ("node_modules", INSTALLED)] {
        for number in 0..count {
            let (folder, text) = (number / FILES_PER_FOLDER, format!("export const {root}{number} = {number};\n"));
            lab.write(
                format!("{root}/{}/{folder}/{number}.js", folder / FILES_PER_FOLDER),
                text.repeat(1 + number % 100),
            );
        }
    }
    lab.write(".gitignore", "node_modules/\n");
    lab.sh("git config gc.auto 0; git add .; git commit --quiet --message Large; git gc --quiet");
}

/// From the start of the run until its journal says that the step is prepared.
fn time_to_ready(lab: &Lab) -> Result<Duration> {
    let run = lab.run(json!({"backend": "command", "command": "echo ready", "task": "x", "worktree": true}));
    ensure_complete(&run)?;
    let journal = lab.read(format!("{}/events.jsonl", run["runDir"].as_str().unwrap_or_default()));
    let entries: Vec<Value> = journal.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let time_of =
        |kind: &str| entries.iter().find(|entry| entry["type"] == kind).and_then(|entry| entry["at"].as_u64());
    let (started, prepared) = time_of("run.started").zip(time_of("step.prepared")).context("it was never prepared")?;
    Ok(Duration::from_millis(prepared - started))
}
