//! What muster itself costs: one `muster serve`, mostly with fake children.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use muster_testkit::{Gate, Lab, Process, Rpc, bash, say, wait_until};
use serde_json::{Value, json};

use super::{Subject, Table, ensure_complete, pss_mb, status_mb};

const MB: f64 = (1 << 20) as f64;
/// Long enough for a coalesced write of `status.json` to be done with.
const SETTLE: Duration = Duration::from_secs(2);
pub const LONGEST_RUN: Duration = Duration::from_secs(900);
const IDLE_WINDOW: Duration = Duration::from_secs(10);

/// Memory while all children wait for their model.
pub fn memory(subject: &Subject) -> Result<Table> {
    let mut table = Table::new("Supervisor memory", &["Children at once", "Peak RSS (MB)", "Shims, summed PSS (MB)"]);

    let (lab, gate) = (subject.with_real_pi(), Gate::new());
    lab.model.on("", [bash("echo hi"), say("done").held_by(&gate)]);
    let mut server = lab.serve();
    let run = server.start_run(copies("work", 16, 16));
    gate.wait_for(16);
    let shims = pss_mb(&shims_of(&lab, &server));
    gate.open();
    ensure_complete(&server.call("run.wait", run))?;
    table.row(["16 real".into(), format!("{:.1}", peak_mb(&server)?), format!("{shims:.1}")]);

    let lab = subject.with_fake_pi().with_env("MUSTER_MAX_LIVE", "1000");
    let mut server = lab.serve();
    let run = hold_fakes(&lab, &mut server, 1000);
    let shims = pss_mb(&shims_of(&lab, &server));
    server.call("run.stop", run.clone());
    server.call("run.wait", run);
    table.row(["1,000 fake".into(), format!("{:.1}", peak_mb(&server)?), format!("{shims:.1}")]);
    Ok(table)
}

/// Whole runs of more and more steps, eight at a time.
pub fn by_steps(subject: &Subject) -> Result<Table> {
    let columns = &["Fake steps", "Plan", "Time (s)", "Peak RSS (MB)", "Written (MB)", "Run folder (MB)"];
    let mut table = Table::new("By number of steps", columns);
    for steps in [100, 1000, 10_000] {
        let tasks: Vec<String> = (0..steps).map(|number| format!("work {number}")).collect();
        let fan_out = json!({"chain": [{"expand": {"items": tasks}, "parallel": {}}], "maxChildren": steps});
        let source = "await parallel(args.map((task) => () => agent(task)))";
        let script = json!({"script": source, "args": tasks, "maxChildren": steps});
        for (name, plan) in [("fan-out", fan_out), ("script", script)] {
            table.row([steps.to_string(), name.into()].into_iter().chain(cost(subject, plan)?));
        }
    }
    Ok(table)
}

/// One step with a longer and longer answer.
pub fn by_answer_length(subject: &Subject) -> Result<Table> {
    let mut table = Table::new(
        "By length of answer",
        &["Answer (MB)", "Time (s)", "Peak RSS (MB)", "Written (MB)", "Run folder (MB)"],
    );
    for mb in [1, 4, 16] {
        let plan = json!({"task": format!("fake:bytes={}", mb << 20)});
        table.row([mb.to_string()].into_iter().chain(cost(subject, plan)?));
    }
    Ok(table)
}

/// How often muster's processes run while nothing happens.
pub fn idle(subject: &Subject) -> Result<Table> {
    let title = format!("Wake-ups in {} s", IDLE_WINDOW.as_secs());
    let mut table = Table::new(title, &["State", "Supervisor", "Shims"]);
    let mut watch = |state: &str, lab: &Lab, server: &Rpc| {
        let groups = [vec![process_of(server)], shims_of(lab, server)];
        let switches = || groups.each_ref().map(|group| group.iter().map(context_switches).sum::<u64>());
        sleep(SETTLE);
        let before = switches();
        sleep(IDLE_WINDOW);
        let woken = switches().into_iter().zip(before).map(|(now, then)| now.saturating_sub(then).to_string());
        table.row([state.into()].into_iter().chain(woken));
    };

    let lab = subject.with_fake_pi();
    let mut server = lab.serve();
    hold_fakes(&lab, &mut server, 16);
    watch("16 fake children wait for their model", &lab, &server);

    let lab = subject.with_real_pi();
    lab.model.on("", [say("done")]);
    let mut server = lab.serve();
    ensure_complete(&server.run(json!({"task": "work"})))?;
    watch("between runs, with a warm host", &lab, &server);
    Ok(table)
}

fn copies(task: &str, count: usize, concurrency: usize) -> Value {
    json!({"tasks": [{"task": task, "count": count}], "concurrency": concurrency, "maxChildren": count})
}

fn hold_fakes(lab: &Lab, server: &mut Rpc, count: usize) -> Value {
    let run = server.start_run(copies("fake:hold", count, count));
    wait_until("every fake child to start", || {
        let files = fs::read_dir(&lab.repo).into_iter().flatten().flatten();
        files.filter(|file| file.file_name().to_string_lossy().starts_with("holding.")).count() == count
    });
    run
}

/// Time, peak memory, bytes written and bytes kept. Linux adds what ended children wrote to their parent's count,
/// so the fakes' streams are in "written" too.
fn cost(subject: &Subject, plan: Value) -> Result<[String; 4]> {
    let lab = subject.with_fake_pi();
    let mut server = lab.serve();
    server.wire.patience = LONGEST_RUN;
    let started = Instant::now();
    let run = server.run(plan);
    let seconds = started.elapsed().as_secs_f64();
    ensure_complete(&run)?;
    let written = process_of(&server).figure("io", "wchar").context("this kernel does not count I/O")?;
    let kept = bytes_under(&lab.state)?;
    Ok([seconds, peak_mb(&server)?, written as f64 / MB, kept as f64 / MB].map(|figure| format!("{figure:.2}")))
}

fn process_of(server: &Rpc) -> Process {
    Process::with_pid(server.wire.pid())
}

fn peak_mb(server: &Rpc) -> Result<f64> {
    status_mb(&process_of(server), "VmHWM")
}

fn shims_of(lab: &Lab, server: &Rpc) -> Vec<Process> {
    lab.processes().into_iter().filter(|process| process.parent() == Some(server.wire.pid())).collect()
}

fn context_switches(process: &Process) -> u64 {
    let threads = fs::read_dir(format!("/proc/{}/task", process.pid)).into_iter().flatten().flatten();
    let status_files = threads.map(|thread| format!("task/{}/status", thread.file_name().display()));
    status_files.filter_map(|status| process.figure(&status, "voluntary_ctxt_switches")).sum()
}

fn bytes_under(path: &Path) -> Result<u64> {
    let metadata = fs::symlink_metadata(path)?;
    if !metadata.is_dir() {
        return Ok(metadata.len());
    }
    fs::read_dir(path)?.map(|entry| bytes_under(&entry?.path())).sum()
}
