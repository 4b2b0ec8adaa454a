//! No process is left behind, however a run ends, and no work is paid for twice.

use muster_testkit::{Gate, Lab, Process, bash, say, wait_until};
use serde_json::json;

use crate::support::{column, complete, ending};

on_both_hosts!(
    a_stop_ends_every_process,
    a_killed_run_leaves_no_process_and_is_resumed,
    a_step_that_ends_takes_its_processes_along,
);

/// With `leave`, it starts an orphan in a session of its own, and exits. With `stay`, it then runs for ever.
const SPAWNER: &str = r#"
    const [, file, role] = process.argv;
    if (role === "orphan") {
        require("fs").writeFileSync(`orphan.${process.pid}`, "");
    } else {
        const options = { detached: true, stdio: "ignore" };
        require("child_process").spawn(process.execPath, [file, "orphan"], options).unref();
    }
    if (role !== "leave") setInterval(() => {}, 1000);
"#;
const LEAVE_AN_ORPHAN: &str = "node spawner.cjs leave";
const LEAVE_AN_ORPHAN_AND_STAY: &str = "node spawner.cjs leave; node spawner.cjs stay";

fn with_spawner(lab: Lab) -> Lab {
    lab.write("spawner.cjs", SPAWNER);
    lab
}

/// Wine shows no command lines, so each orphan leaves a file with its ID.
fn orphans(lab: &Lab) -> Vec<Process> {
    lab.processes().into_iter().filter(|process| lab.has(format!("orphan.{}", process.pid))).collect()
}

fn wait_for_orphans(lab: &Lab, count: usize) {
    wait_until("the orphans", || orphans(lab).len() == count);
}

fn a_stop_ends_every_process(lab: Lab) {
    let lab = with_spawner(lab);
    lab.model.on("WORK", [bash(LEAVE_AN_ORPHAN_AND_STAY), say("never")]);
    let id = lab.detach(json!({"task": "WORK"}));
    wait_for_orphans(&lab, 2);
    assert_eq!(lab.muster(&["stop", &id, "--json"]).exited(0).json()["state"], "stopped");
    lab.wait_until_quiet();
}

fn a_killed_run_leaves_no_process_and_is_resumed(lab: Lab) {
    let lab = with_spawner(lab);
    lab.model.on("SECOND", [bash(LEAVE_AN_ORPHAN_AND_STAY), say("two")]).on("FIRST", [say("one")]);
    let id = lab.detach(json!({"chain": [{"task": "FIRST"}, {"task": "SECOND"}]}));
    wait_for_orphans(&lab, 2);
    lab.supervisor(&id).kill();
    lab.wait_until_quiet();
    let lost = lab.status(&id);
    assert_eq!(lost["state"], "lost");
    // A kill can also tear the journal's last line.
    let journal = std::path::Path::new(lost["runDir"].as_str().unwrap()).join("events.jsonl");
    lab.write(&journal, lab.read(&journal) + r#"{"torn"#);

    lab.muster(&["resume", &id]).exited(0);
    assert_eq!(column(&complete(lab.status(&id)), "output"), ["one", "two"]);
    assert_eq!([lab.model.asked("FIRST").len(), lab.model.asked("SECOND").len()], [1, 2]);
    assert_lacks!(lab.read(&journal), "torn");
    lab.wait_until_quiet();
}

fn a_step_that_ends_takes_its_processes_along(lab: Lab) {
    let (lab, first, second) = (with_spawner(lab), Gate::new(), Gate::new());
    lab.model.on("SECOND", [say("two").held_by(&second)]);
    lab.model.on("FIRST", [bash(LEAVE_AN_ORPHAN), say("one").held_by(&first)]);
    let run = lab.start(json!({"chain": [{"task": "FIRST"}, {"task": "SECOND"}]}));
    wait_for_orphans(&lab, 1);
    first.open();
    second.wait_for(1);
    wait_for_orphans(&lab, 0);
    second.open();
    complete(run.finish().exited(0).json());
}

#[test]
fn a_killed_shim_takes_its_tree_along_and_is_no_success() {
    let lab = with_spawner(Lab::new());
    let run = lab.start(json!({"run": LEAVE_AN_ORPHAN_AND_STAY}));
    wait_for_orphans(&lab, 2);
    let shims = lab.processes().into_iter().filter(|process| process.parent() == Some(run.pid()));
    shims.for_each(|shim| shim.kill());
    assert_eq!(run.finish().exited(1).json()["state"], "failed");
    lab.wait_until_quiet();
}

#[test]
fn a_command_that_runs_out_of_time_is_ended() {
    let lab = with_spawner(Lab::new());
    let run = lab.run(json!({"run": LEAVE_AN_ORPHAN_AND_STAY, "timeoutMs": 3000}));
    assert_has!(ending(&run["steps"][0]), "time");
    assert_eq!(orphans(&lab), []);
    lab.wait_until_quiet();
}

#[test]
fn keep_background_spares_what_the_child_started() {
    let (lab, gate) = (with_spawner(Lab::new()), Gate::new());
    lab.model.on("WORK", [bash(LEAVE_AN_ORPHAN), say("it runs").held_by(&gate)]);
    let run = lab.start(json!({"task": "WORK", "keepBackground": true}));
    wait_for_orphans(&lab, 1);
    gate.open();
    complete(run.finish().exited(0).json());
    assert_eq!(orphans(&lab).len(), 1);
}
