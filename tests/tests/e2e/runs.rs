//! One child, groups and chains: what they answer, how they end, and what they leave on disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use muster_testkit::{Gate, Lab, bash, call, fail, say, wait_for, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, cents, column, complete, each, ending};

on_both_hosts!(
    each_way_for_a_reply_to_end_gets_its_verdict,
    text_stays_text,
    a_large_answer_reaches_the_next_step_whole,
    a_retry_that_succeeds_is_a_success,
);

fn each_way_for_a_reply_to_end_gets_its_verdict(lab: Lab) {
    lab.model.on("RECOVERS", [call("read", json!({"path": "missing"})), say("Error: nothing failed")]);
    lab.model.on("REFUSED", [say("halfway").and_call("bash", json!({"command": "true"})), fail(400, "no such thing")]);
    lab.model.on("CUT", [say("the first half").cut_short()]);
    lab.model.on("SILENT", [say("")]);
    let tasks = ["RECOVERS", "REFUSED", "CUT", "SILENT"].map(|task| json!({"task": task}));
    let run = lab.run(json!({"tasks": tasks}));

    let endings: Vec<String> = run["steps"].as_array().unwrap().iter().map(ending).collect();
    assert_eq!(endings, ["complete", "failed/provider_error", "partial/output_limit", "failed/empty_output"]);
    assert_eq!(ending(&run), "failed/provider_error");
    assert_eq!(column(&run, "output"), ["Error: nothing failed", "halfway", "the first half", ""]);
    assert_has!(run["steps"][1]["error"], "no such thing");
    assert_eq!(cents(&run["steps"][1]["usage"]["cost"]), 11, "a failed step's spending counts");
}

fn text_stays_text(lab: Lab) {
    let odd = "{outputs.nope} {task} $& \u{2028} \u{2029} 🦀 $(touch made) \r\n end";
    lab.write(lab.agent_dir.join("prompts/first.md"), "A TEMPLATE");
    lab.model.on("SECOND", [say("ok")]).on("", [say(odd).chunked(3)]);
    complete(lab.run(json!({"chain": [{"task": "/first @notes.txt"}, {"task": "--SECOND {\"a\": 1} {previous}"}]})));

    let [first, second] = [0, 1].map(|index| lab.model.requests()[index].user_text());
    assert_eq!(first.trim(), "/first @notes.txt");
    assert_eq!(second.trim(), format!("--SECOND {{\"a\": 1}} {odd}"));
    assert!(!lab.has("made"));
}

fn a_large_answer_reaches_the_next_step_whole(lab: Lab) {
    let large = "x".repeat(1_000_000) + "END";
    lab.model.on("SECOND", [say("ok")]).on("FIRST", [say(&large).chunked(4096)]);
    let run = complete(lab.run(json!({"chain": [{"task": "FIRST"}, {"task": "SECOND {previous}"}]})));

    let first = &run["steps"][0];
    assert!(first["truncated"] == true && first["output"].text().len() <= 200 << 10);
    assert!(lab.read(first["outputPath"].path()) == large);
    assert!(lab.model.last("SECOND").mentions(&large));
}

fn a_retry_that_succeeds_is_a_success(lab: Lab) {
    lab.settings(json!({"retry": {"enabled": true, "baseDelayMs": 1}}));
    let first_try = std::sync::Mutex::new(Some(fail(503, "overloaded")));
    lab.model.on_request("", move |_| first_try.lock().unwrap().take().unwrap_or_else(|| say("second try")));
    assert_eq!(complete(lab.run(json!({"task": "work"})))["output"], "second try");
}

#[test]
fn a_group_reaches_the_next_step_in_plan_order() {
    let (lab, slow) = (Lab::new(), Gate::new());
    lab.model.on("MERGE", [say("merged")]).on("SLOW", [say("alpha").held_by(&slow)]).on("FAST", [say("beta")]);
    let group = json!({"parallel": [{"task": "SLOW {task}", "as": "first"}, {"agent": "scout", "task": "FAST"}]});
    let mut server = lab.serve();
    let id =
        server.start_run(json!({"task": "job", "chain": [group, {"task": "MERGE <{outputs.first}>\n{previous}"}]}));
    wait_until("the second member to end", || server.call("run.get", id.clone())["steps"][1]["status"] == "complete");
    slow.open();
    let run = complete(server.call("run.wait", id));

    assert_eq!(column(&run, "output"), ["alpha", "beta", "merged"]);
    assert_eq!((&run["output"], &run["outputs"]["first"]["text"]), (&json!("merged"), &json!("alpha")));
    assert_eq!(lab.model.last("SLOW").user_text().trim(), "SLOW job");
    assert_eq!(
        lab.model.last("MERGE").user_text().trim(),
        "MERGE <alpha>\n=== Parallel Task 1 (delegate) ===\nalpha\n\n=== Parallel Task 2 (scout) ===\nbeta"
    );
}

#[test]
fn concurrency_is_reached_and_held() {
    let (lab, gate) = (Lab::new(), Gate::new());
    lab.model.on("", [say("ok").held_by(&gate)]);
    let mut server = lab.serve();
    let id = server.start_run(json!({"tasks": [{"task": "work", "count": 4}], "concurrency": 2}));
    gate.wait_for(2);
    assert_eq!(column(&server.call("run.get", id.clone()), "status"), ["running", "running", "pending", "pending"]);
    gate.open();
    assert_eq!(complete(server.call("run.wait", id))["usage"]["turns"], 4);
}

#[test]
fn a_failure_ends_the_chain_and_keeps_the_siblings_answers() {
    let lab = Lab::new();
    lab.model.on("BAD", [fail(400, "no")]).on("", [say("fine")]);
    let run = lab.run(json!({"chain": [{"parallel": [{"task": "BAD"}, {"task": "GOOD"}]}, {"task": "LATER"}]}));
    assert_eq!(column(&run, "status"), ["failed", "complete", "skipped"]);
    assert_eq!(run["steps"][1]["output"], "fine");
    assert!(lab.model.asked("LATER").is_empty());
}

#[test]
fn fail_fast_skips_what_has_not_started() {
    let lab = Lab::new();
    lab.model.on("BAD", [fail(400, "no")]);
    let run = lab.run(json!({"tasks": [{"task": "BAD"}, {"task": "NEXT"}], "concurrency": 1, "failFast": true}));
    assert_eq!(column(&run, "status"), ["failed", "skipped"]);
    assert!(lab.model.asked("NEXT").is_empty());
}

#[test]
fn the_run_folder_is_private_and_holds_the_whole_record() {
    let lab = Lab::new();
    lab.model.on("", [bash("cat notes.txt"), say("the answer")]);
    let run = complete(lab.run(json!({"task": "the task"})));
    let folder = run["runDir"].path();
    let parsed = |name: &str| serde_json::from_str::<Value>(&lab.read(folder.join(name))).unwrap();

    assert!(folder.starts_with(&lab.state));
    assert_eq!(fs::metadata(&folder).unwrap().permissions().mode() & 0o077, 0);
    assert_eq!(lab.git(&["status", "--porcelain", "--ignored"]), "");
    assert_eq!(parsed("result.json"), run);
    assert_eq!(parsed("status.json"), run);
    assert_has!(lab.read(folder.join("summary.md")), "the answer", "complete");

    let journal = lab.read(folder.join("events.jsonl"));
    let events: Value = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    let types = each(&events, "type");
    assert_eq!([types[0], types[types.len() - 1]], ["run.started", "run.completed"]);

    let output = run["steps"][0]["outputPath"].path();
    assert_eq!(lab.read(&output), "the answer");
    assert_has!(lab.read(output.with_file_name("input.md")), "the task");
    assert_has!(lab.read(output.with_file_name("meta.json")), "complete");
    assert_has!(lab.read(output.with_file_name("transcript.log")), "cat notes.txt", "the answer");
}

#[test]
fn status_and_the_log_are_current_while_a_child_works() {
    let lab = Lab::new();
    let work = json!({"command": "until test -f go; do sleep 0.05; done"});
    lab.model.on("", [say("thinking aloud").and_call("bash", work), say("ok")]);
    let mut server = lab.serve();
    let started = server.call("run.start", json!({"plan": {"task": "work"}}));
    let status_file = started["runDir"].path().join("status.json");

    // Every read parses, since the file is replaced whole.
    let status = wait_for("the tool to show in status.json", || {
        let status: Value = serde_json::from_slice(&fs::read(&status_file).ok()?).unwrap();
        status["steps"][0]["currentTool"].as_str()?.contains("bash").then_some(status)
    });
    assert_eq!((&status["state"], &status["pid"]), (&json!("running"), &json!(server.wire.pid())));
    let id = started["runId"].text();
    wait_until("the text to show in the log", || lab.muster(&["logs", id]).stdout.contains("thinking aloud"));
    assert_eq!(lab.muster(&["status", id, "--json"]).json()["state"], "running");

    lab.write("go", "");
    complete(server.call("run.wait", json!({"runId": id})));
}
