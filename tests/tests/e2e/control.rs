//! Detached runs, and what another process can tell a run.

use muster_testkit::{Gate, Lab, Running, bash, call, say, wait_for, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, column, complete, each, gated};

on_both_hosts!(
    steers_arrive_when_they_should_and_have_receipts,
    a_steer_that_comes_as_the_child_settles_is_still_answered,
    questions_and_permissions_wait_for_a_reply,
);

#[test]
fn a_detached_run_outlives_its_server_and_is_followed_from_elsewhere() {
    let (lab, gate) = (Lab::new(), Gate::new());
    let long_home = lab.root.join("longer-than-the-address-of-a-socket-".repeat(4));
    let lab = lab.with_env("MUSTER_HOME", long_home);
    lab.model.on("ADDED", [say("later")]).on("WORK", [say("sooner").held_by(&gate)]);
    let mut starter = lab.serve();
    let run = starter.call("run.start", json!({"plan": {"chain": [{"task": "WORK"}]}, "detach": true}));
    assert_ne!(run["pid"], starter.wire.pid());
    let waiting = starter.request("run.wait", json!({"runId": run["runId"]}));
    assert_eq!(starter.wire.close(), Some(0));
    assert_has!(starter.response(waiting).unwrap_err().to_string(), "the run goes on");
    gate.wait_for(1);

    let (id, mut watcher) = (run["runId"].text(), lab.serve());
    let subscription = watcher.call("run.subscribe", json!({"runId": id}));
    let waiter = Running::start(&mut lab.muster_command(&["wait", id]), b"");
    assert_has!(lab.muster(&["resume", id]).exited(2).stderr, "is running");
    assert_has!(lab.muster_with_stdin(&["append", id, "-"], r#"{"task": "{outputs.none}"}"#).exited(2).stderr, "none");
    watcher.call("run.append", json!({"runId": id, "plan": {"task": "ADDED {previous}"}}));
    gate.open();

    let events = watcher.events_until(&subscription, "run.completed");
    let numbers: Vec<u64> = events.iter().filter_map(|event| event["seq"].as_u64()).collect();
    assert_eq!(numbers, Vec::from_iter(1..=numbers.len() as u64));
    assert!(events.iter().any(|event| event["type"] == "step.text" && event["text"] == "sooner"));
    assert_eq!(waiter.finish().exited(0).stdout, "later\n");
    assert!(lab.model.last("ADDED").mentions("sooner"));
    watcher.wire.close();
    lab.wait_until_quiet();
}

#[test]
fn a_run_that_cannot_be_detached_says_why() {
    let lab = Lab::new();
    lab.write(lab.state.join("runs"), "a file in the folder's place");
    let finished = lab.muster(&["run", "--detach", "-t", "work"]).exited(1);
    assert_has!(finished.stderr, lab.state.to_str().unwrap(), "MUSTER_HOME");
    lab.wait_until_quiet();
}

fn steers_arrive_when_they_should_and_have_receipts(lab: Lab) {
    lab.model.on("SECOND", [say("two")]).on("DOOMED", [bash("sleep 901"), say("three")]);
    lab.model.on("FIRST", [gated("go"), say("turned"), say("followed up"), say("once more")]);
    let id = lab.detach(json!({"chain": [{"task": "FIRST"}, {"task": "SECOND"}, {"task": "DOOMED"}]}));
    wait_until("the tool to start", || lab.has("go.waits"));
    let steer = |args: &[&str]| lab.muster(&[&["steer", &id, "--json"], args].concat()).exited(0).json();
    let run = steer(&["--follow-up", "AFTERWARDS"]);
    steer(&["/skill:none !TURN LEFT"]);
    let [first, second] = [0, 1].map(|index| &run["steps"][index]["id"]);
    let run = steer(&["--step", second.text(), "IN ADVANCE"]);
    assert_eq!(each(&run["steps"][0]["steers"], "state"), ["queued"; 2]);
    lab.write("go", "");

    wait_until("the last step", || !lab.running("sleep 901").is_empty());
    let told = |text| lab.model.asked("FIRST").iter().map(|request| request.mentions(text)).collect::<Vec<_>>();
    assert_eq!([told("/skill:none !TURN LEFT"), told("AFTERWARDS")], [[false, true, true], [false, false, true]]);
    assert!(lab.model.asked("SECOND")[0].mentions("IN ADVANCE"));
    assert_has!(lab.muster(&["steer", &id, "--step", first.text(), "late"]).exited(2).stderr, "is complete");
    steer(&["--follow-up", "NEVER HEARD"]);
    steer(&["JUST BEFORE THE STOP"]);
    let run = lab.muster(&["stop", &id, "--json"]).exited(0).json();
    let receipts: Vec<_> = column(&run, "steers").into_iter().map(|steers| each(steers, "state")).collect();
    assert_eq!(json!(receipts), json!([["delivered", "delivered"], ["delivered"], ["failed", "delivered"]]));
    assert_eq!(run["steps"][0]["output"], "followed up");
    assert_eq!(lab.model.asked("DOOMED").len(), 1);

    // As it aborts, pi moves a waiting steer into the conversation. It is there, once, when the child goes on.
    lab.muster(&["resume", &id]).exited(0);
    let told = lab.model.last("DOOMED").user_text();
    assert_eq!(["JUST BEFORE THE STOP", "NEVER HEARD"].map(|text| told.matches(text).count()), [1, 0]);
}

fn a_steer_that_comes_as_the_child_settles_is_still_answered(lab: Lab) {
    let source = r#"
        import { existsSync, writeFileSync } from "node:fs";
        export default (pi) => pi.on("agent_end", async (_, { cwd }) => {
            writeFileSync(`${cwd}/settling`, "");
            while (!existsSync(`${cwd}/go`)) await new Promise((wake) => setTimeout(wake, 10));
        });"#;
    lab.extension("dawdles.js", source);
    lab.model.on("ONE MORE THING", [say("both")]).on("", [say("only the first")]);
    let mut server = lab.serve();
    let id = server.start_run(json!({"task": "work"}));
    wait_until("the child to settle", || lab.has("settling"));
    server.call("run.steer", json!({"runId": id["runId"], "text": "ONE MORE THING"}));
    lab.write("go", "");
    let run = complete(server.call("run.wait", id));
    assert_eq!((&run["output"], &run["steps"][0]["steers"][0]["state"]), (&json!("both"), &json!("delivered")));
    assert_eq!(lab.model.last("").user_text().matches("ONE MORE THING").count(), 1);
}

fn questions_and_permissions_wait_for_a_reply(lab: Lab) {
    let contact = |reason, message| call("contact_supervisor", json!({"reason": reason, "message": message}));
    let turns = [
        contact("progress_update", "half way"),
        contact("need_decision", "red or blue?"),
        bash("touch allowed"),
        bash("touch forbidden"),
        bash("touch unanswered"),
    ];
    lab.model.on("", turns);
    let id = lab.detach(json!({"task": "work", "permissions": {"bash": "ask"}}));
    let asked = |text: &str| {
        let has_it = |run: &Value| run["steps"][0]["question"]["text"].as_str().is_some_and(|it| it.contains(text));
        wait_for(text, || Some(lab.status(&id)).filter(has_it))
    };
    for (question, reply) in
        [("red or blue?", "ultramarine"), ("touch allowed", "Yes."), ("touch forbidden", "not now")]
    {
        asked(question);
        lab.muster(&["reply", &id, reply]).exited(0);
    }
    assert_eq!(asked("touch unanswered")["steps"][0]["progress"], "half way");
    let results = lab.model.last("").tool_results();
    assert_eq!(results[1], "ultramarine");
    assert_has!(results[3], "not now");

    let paused = lab.muster(&["pause", &id, "--json"]).exited(0).json();
    assert_eq!((&paused["state"], &paused["steps"][0]["question"]), (&json!("paused"), &Value::Null));
    assert_has!(lab.muster(&["reply", &id, "yes"]).exited(2).stderr, "paused");
    assert_eq!(["allowed", "forbidden", "unanswered"].map(|file| lab.has(file)), [true, false, false]);
    assert_eq!(lab.muster(&["stop", &id, "--json"]).exited(0).json()["state"], "stopped");
    assert_eq!(lab.muster(&["list", "--json"]).json()["runs"][0]["state"], "stopped");
    lab.wait_until_quiet();
}

#[test]
fn a_finished_child_takes_a_follow_up_and_its_first_answer_stays() {
    let lab = Lab::new();
    lab.model.on("", [say("first"), say("second")]);
    let mut server = lab.serve();
    let id = json!({"runId": complete(server.run(json!({"task": "work"})))["runId"]});
    assert_eq!(complete(server.call("run.resume", id.clone()))["output"], "first");
    server.call("run.resume", json!({"runId": id["runId"], "message": "AND THEN?"}));

    let step = &complete(server.call("run.wait", id))["steps"][0];
    let files = [&step["earlierOutputs"][0]["outputPath"], &step["outputPath"]];
    assert_eq!(files.map(|file| lab.read(file.path())), ["first", "second"]);
    assert_eq!((lab.model.requests().len(), lab.model.last("AND THEN?").turn()), (2, 1));
}

#[test]
fn notices_come_as_events_and_in_the_document() {
    let (lab, gate) = (Lab::new(), Gate::new());
    let edit = call("edit", json!({"path": "notes.txt", "edits": [{"oldText": "not there", "newText": "x"}]}));
    lab.model.on("CLUMSY", [edit.clone(), edit, say("ok").held_by(&gate)]).on("QUIET", [say("ok").held_by(&gate)]);
    let mut server = lab.serve();
    let mut notices = |task: &str, control: Value, count: usize| {
        let id = server.start_run(json!({"task": task, "control": control}));
        let subscription = server.call("run.subscribe", id.clone());
        let mut next = || server.events_until(&subscription, "step.notice").pop().unwrap()["reason"].take();
        let reasons: Vec<Value> = (0..count).map(|_| next()).collect();
        (reasons, server.call("run.get", id)["steps"][0]["activityState"].take())
    };
    let (reasons, state) =
        notices("CLUMSY", json!({"activeNoticeAfterTurns": 1, "failedToolAttemptsBeforeAttention": 2}), 2);
    assert_eq!(json!([reasons, state]), json!([["turn_threshold", "tool_failures"], "needs_attention"]));
    let (reasons, state) = notices("QUIET", json!({"needsAttentionAfterMs": 100}), 1);
    assert_eq!(json!([reasons, state]), json!([["idle"], "needs_attention"]));
}
