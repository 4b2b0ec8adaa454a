//! The way that macOS has to find processes, with macOS's handicaps. `MUSTER_SUPERVISION=portable` puts any test on it.

use muster_testkit::{Gate, Lab, Process, Running, SUPERVISION, Signal, bash, say, wait_until};
use serde_json::json;

use crate::support::{complete, ending};

on_both_hosts!(
    an_orphan_that_shows_no_marker_ends_with_its_own_step,
    a_command_ends_though_its_shim_and_supervisor_are_killed
);

/// A `sleep` whose marker cannot be seen, as that of any of macOS's own programs.
fn hidden(seconds: u32) -> String {
    format!("env -u MUSTER_CHILD sleep {seconds} >/dev/null 2>&1")
}

fn portable(lab: Lab) -> Lab {
    lab.with_env(SUPERVISION, "portable")
}

fn shims(lab: &Lab) -> Vec<Process> {
    lab.running(&format!("{} __shim", lab.binary().canonicalize().unwrap().display()))
}

fn an_orphan_that_shows_no_marker_ends_with_its_own_step(lab: Lab) {
    let (lab, first, second) = (portable(lab), Gate::new(), Gate::new());
    lab.model.on("FIRST", [bash(&(hidden(901) + " &")), say("ok").held_by(&first)]);
    lab.model.on("SECOND", [bash(&(hidden(902) + " &")), say("ok").held_by(&second)]);
    let id = lab.detach(json!({"tasks": [{"task": "FIRST"}, {"task": "SECOND"}, {"run": hidden(903) + " &"}]}));
    second.wait_for(1);
    first.open();
    let is_complete = |step: usize| lab.status(&id)["steps"][step]["status"] == "complete";
    wait_until("two steps to end", || is_complete(0) && is_complete(2));
    assert_eq!(Vec::from_iter(lab.running("sleep").into_iter().map(|it| it.command)), ["sleep 902"]);
    lab.supervisor(&id).signal(Signal::KILL);
    lab.wait_until_quiet();
}

fn a_command_ends_though_its_shim_and_supervisor_are_killed(lab: Lab) {
    let lab = portable(lab);
    lab.model.on("", [bash(&(hidden(901) + " &")), bash(&(hidden(902) + "; true")), say("ok")]);
    let id = lab.detach(json!({"task": "work"}));
    wait_until("both commands", || lab.running("sleep").len() == 2);
    let (supervisor, shims) = (lab.supervisor(&id), shims(&lab));
    assert!(!shims.is_empty());
    // Stopped first, so that none can clean up after another.
    for signal in [Signal::STOP, Signal::KILL] {
        shims.iter().chain([&supervisor]).for_each(|process| process.signal(signal));
    }
    wait_until("pi to end its running command", || lab.running("sleep 902").is_empty());
    lab.muster(&["stop", &id]).exited(0);
    lab.wait_until_quiet();
}

#[test]
fn a_run_with_a_long_path_and_under_nohup_can_be_controlled_and_outlives_its_terminal() {
    let lab = portable(Lab::new());
    let long_home = lab.root.join("longer-than-the-address-of-a-socket-".repeat(4));
    let lab = lab.with_env("MUSTER_HOME", long_home);
    let plan =
        json!({"chain": [{"run": "touch up; until test -f go; do sleep 0.05; done"}, {"run": "touch on; sleep 900"}]});
    let mut nohup = lab.command("nohup");
    let run = Running::start(nohup.arg(lab.binary()).args(["run", "-"]), plan.to_string().as_bytes());
    wait_until("the first step", || lab.has("up"));
    run.signal(Signal::HUP);
    lab.write("go", "");
    wait_until("the second step", || lab.has("on"));
    let id = lab.muster(&["status", "--json"]).json()["runId"].as_str().unwrap().to_owned();
    assert_eq!(ending(&lab.muster(&["stop", &id, "--json"]).exited(0).json()), "stopped");
    lab.wait_until_quiet();
}

#[test]
fn many_children_get_their_files_under_the_usual_limit_of_macos() {
    let lab = portable(Lab::new());
    let plan = json!({"tasks": [{"run": "echo >> up; until test $(wc -l < up) = 48; do sleep 0.2; done", "count": 48}], "concurrency": 48});
    let mut shell = lab.command("sh");
    shell.args(["-c", r#"ulimit -Sn 128; exec "$0" run - --json"#]).arg(lab.binary());
    complete(Running::start(&mut shell, plan.to_string().as_bytes()).finish().json());
}
