//! Finding runs in a store that holds many.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use muster_testkit::Lab;
use serde_json::json;

use super::{Subject, Table, ensure_complete};

const TRIES: usize = 5;

/// The runs are copies of a real one, and the page cache is warm.
pub fn by_runs(subject: &Subject) -> Result<Table> {
    let mut table = Table::new("By number of stored runs", &["Runs", "`list` (ms)", "`status PREFIX` (ms)"]);
    let lab = subject.with_fake_pi();
    let run = lab.run(json!({"task": "work"}));
    ensure_complete(&run)?;
    let (id, runs) = (run["runId"].as_str().context("the run has no ID")?, lab.state.join("runs"));
    let mut stored = 1;
    for count in [100, 1000, 10_000] {
        (stored..count).try_for_each(|number| copy_run(&runs, id, &format!("{number:012x}")))?;
        stored = count;
        let listed = lab.muster(&["list", "--json"]).json()["runs"].as_array().map(Vec::len);
        ensure!(listed == Some(count), "{listed:?} of {count} runs were listed");
        table.row([count.to_string(), median_ms(&lab, &["list"])?, median_ms(&lab, &["status", &id[..8]])?]);
    }
    Ok(table)
}

/// Its steps' folders are left out, as neither command opens them.
fn copy_run(runs: &Path, from: &str, to: &str) -> Result<()> {
    fs::create_dir(runs.join(to))?;
    for file in fs::read_dir(runs.join(from))?.flatten().filter(|entry| entry.path().is_file()) {
        fs::write(runs.join(to).join(file.file_name()), fs::read_to_string(file.path())?.replace(from, to))?;
    }
    Ok(())
}

fn median_ms(lab: &Lab, args: &[&str]) -> Result<String> {
    let mut times = Vec::new();
    for _ in 0..TRIES {
        let started = Instant::now();
        let output = lab.muster_command(args).output()?;
        times.push(started.elapsed());
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    times.sort();
    Ok(format!("{:.1}", times[TRIES / 2].as_secs_f64() * 1000.0))
}
