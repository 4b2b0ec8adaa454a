//! A detached supervisor as others see it: crowded by watchers, suspended, and with something to say.

use muster_testkit::{Gate, Lab, Process, Signal, say, wait_until};
use serde_json::json;

use crate::support::{Text, complete, ending, gated};

#[test]
fn hundreds_of_watchers_cost_no_thread_each_and_lock_out_no_stop() {
    let (lab, gate) = (Lab::new(), Gate::new());
    lab.model.on("", [say("never").held_by(&gate)]);
    let id = lab.detach(json!({"task": "work"}));
    gate.wait_for(1);
    let (mut server, run) = (lab.serve(), json!({"runId": id}));
    let waits = [(); 100].map(|()| server.request("run.wait", run.clone()));
    let subscriptions: Vec<_> = (0..300).map(|_| server.call("run.subscribe", run.clone())).collect();
    let threads = || Process::with_pid(server.wire.pid()).figure("status", "Threads").unwrap();
    wait_until("the server to have few threads", || threads() < 50);

    assert_eq!(ending(&lab.muster(&["stop", &id, "--json"]).json()), "stopped");
    // The last one is past the supervisor's limit, and has followed the journal alone.
    server.events_until(&subscriptions[299], "run.completed");
    assert_eq!(server.response(waits[99]).unwrap()["state"], "stopped");
}

#[test]
fn a_tool_does_not_time_out_because_its_supervisor_was_suspended() {
    let lab = Lab::new();
    lab.model.on("", [gated("go"), say("done")]);
    let id = lab.detach(json!({"task": "work", "toolTimeoutMs": 6000}));
    wait_until("the tool", || lab.status(&id)["steps"][0]["currentTool"] == "bash");
    let supervisor = lab.supervisor(&id);
    supervisor.signal(Signal::STOP);
    // The passing of the limit is the condition.
    std::thread::sleep(std::time::Duration::from_millis(6100));
    supervisor.signal(Signal::CONT);
    assert_eq!(lab.status(&id)["state"], "running");
    lab.write("go", "");
    complete(lab.muster(&["wait", &id, "--json"]).json());
}

#[test]
fn its_warnings_go_to_a_log_in_the_runs_folder() {
    let (lab, gate) = (Lab::new(), Gate::new());
    lab.model.on("", [say("done").held_by(&gate)]);
    let id = lab.detach(json!({"task": "work"}));
    gate.wait_for(1);
    let folder = lab.status(&id)["runDir"].path();
    std::fs::create_dir(folder.join("steps/step-1/meta.json")).unwrap();
    gate.open();
    complete(lab.muster(&["wait", &id, "--json"]).json());
    assert_has!(lab.read(folder.join("supervisor.log")), "meta.json was not written");
}
