//! What the tests of both kinds of machine share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use muster_testkit::{Gate, Lab, Process, Running, Tools, Turn, bash, call, paths, say, structured, wait_until};
use serde_json::{Value, json};

use crate::isolation::isolated;
use crate::support::{column, complete};

/// One download serves every test.
pub const PACKAGES: [&str; 6] = ["openssh-server", "openssh-client", "slurmd", "slurmctld", "slurm-client", "munge"];

/// Runs a test with a lab, where sshd and Slurm can be started.
pub fn with_servers(test: impl FnOnce(Lab)) {
    isolated(&PACKAGES, || test(Lab::new()));
}

/// Gives the lab's user the machine `far`: `machine`, with `changes`. Its processes count as the lab's.
pub fn define(lab: &Lab, mut machine: Value, changes: Value) {
    let path = Tools::get().unwrap().path().into_string().unwrap();
    machine["env"] = json!({"PATH": path, "PI_OFFLINE": "1", "GIT_CONFIG_NOSYSTEM": "1", "LANG": "C.UTF-8"});
    machine["forwardEnv"] = json!(["MUSTER_TEST_LAB", "TMPDIR"]);
    machine.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    lab.settings(json!({"subagents": {"machines": {"far": machine}}}));
}

/// The far ends that are serving, and not a fork of one on its way to another program.
pub fn far_ends() -> Vec<Process> {
    let is_one =
        |pid| Process::with_pid(pid).command.split_once(" __remote ").is_some_and(|(_, ms)| ms.parse::<u64>().is_ok());
    let pids = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|pid| is_one(*pid))
        .map(Process::with_pid)
        .filter(|it| it.parent().is_some_and(|pid| !is_one(pid)))
        .collect()
}

/// A tool call that leaves a daemon behind, and never ends. [`is_hanging`] tells when it has come so far.
pub fn hang(first: &str) -> Turn {
    bash(&format!("{first}; setsid sleep 1001 >/dev/null 2>&1 & sleep 1002"))
}

pub fn is_hanging(lab: &Lab) -> bool {
    ["sleep 1001", "sleep 1002"].iter().all(|command| !lab.running(command).is_empty())
}

/// Runs the example's 32-way fan-out on `machine`. Returns its rows, and the most far ends that ran at once.
pub fn audit(lab: &Lab, machine: &str) -> (Vec<Value>, usize) {
    let files: Vec<String> = (1..=32).map(|number| format!("src/{number}.txt")).collect();
    files.iter().for_each(|file| drop(lab.write(file, format!("text of {file}."))));
    let (together, most) = (Gate::opening_at(4), Arc::new(AtomicUsize::new(0)));
    lab.model.on("Merge these findings", [say("merged")]);
    lab.model.on("List the files", [structured(json!({"files": files})), say("")]);
    for file in files.clone() {
        let (together, most) = (together.clone(), Arc::clone(&most));
        lab.model.on_request(&format!("Audit {file} "), move |request| {
            most.fetch_max(far_ends().len(), Ordering::Relaxed);
            match request.turn() {
                0 => call("read", json!({"path": file})).held_by(&together),
                _ => say(request.last_tool_result()),
            }
        });
    }
    let plan = std::fs::read_to_string(paths::root().join("examples/audit-on-cluster.yaml")).unwrap();
    let plan = plan.replace("machine: cluster", &format!("machine: {machine}"));
    // At the lab's prices, the example's own budget has no room for four long answers at once.
    let mut command = lab.muster_command(&["run", "-", "-t", "bugs", "--max-cost", "1000", "--json"]);
    let mut running = Running::start(&mut command, plan.as_bytes());
    // Patience is for each request, not for all of them.
    for asked in 1..=64 {
        wait_until("the next request", || lab.model.requests().len() >= asked || running.has_exited());
    }
    let run = complete(running.finish().json());
    assert_eq!(column(&run, "label")[1..33], files.iter().map(String::as_str).collect::<Vec<_>>());
    files.iter().for_each(|file| assert_has!(lab.model.last("Merge").user_text(), format!("text of {file}.")));
    assert_eq!(lab.processes(), []);
    (run["steps"].as_array().unwrap()[1..33].to_vec(), most.load(Ordering::Relaxed))
}

#[test]
fn the_fan_out_runs_here() {
    let (rows, _) = audit(&Lab::new(), "local");
    assert!(rows.iter().all(|row| row["machine"].is_null()));
}

#[test]
fn the_settings_in_the_manual_are_taken() {
    let (lab, page) = (Lab::new(), std::fs::read_to_string(paths::root().join("docs/scaling.md")).unwrap());
    lab.settings(serde_json::from_str(page.split("```json\n").nth(1).unwrap().split("```").next().unwrap()).unwrap());
    let plan = paths::root().join("examples/audit-on-cluster.yaml");
    assert_has!(lab.muster(&["check", plan.to_str().unwrap(), "-t", "bugs"]).exited(0).stdout, "machine: cluster");
}
