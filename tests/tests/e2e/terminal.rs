//! `muster run` on a terminal.

use muster_testkit::{Lab, Terminal, bash, fail, say};
use serde_json::json;

const WAIT: &str = "until test -f go; do sleep 0.05; done";

#[test]
fn each_child_has_one_live_line() {
    let lab = Lab::new();
    lab.model.on("BUSY", [bash(WAIT), say("the answer")]).on("BAD", [fail(400, "the reason")]);
    let steps = json!([{"task": "BUSY", "label": "first"}, {"task": "BAD", "label": "second"}]);
    lab.write("plan.json", json!({"tasks": steps, "concurrency": 1}).to_string());
    let mut terminal = Terminal::start(lab.muster_command(&["run", "plan.json"]));

    terminal.wait_for_line(&["first", "running", "s  $0.11", "bash"]);
    assert_eq!(terminal.screen().matches("first").count(), 1, "{}", terminal.screen());

    lab.write("go", "");
    assert_eq!(terminal.finish(), Some(1));
    terminal.wait_for_line(&["first", "$0.22"]);
    terminal.wait_for_line(&["second", "failed"]);
    assert_has!(terminal.screen(), "the answer", "the reason");
    assert_lacks!(terminal.screen(), "test -f go");
}

#[test]
fn text_from_children_and_plans_never_controls_the_terminal() {
    let lab = Lab::new();
    let retitle = "\x1b]0;TITLE\x07";
    let command = format!(": '{retitle}'; {WAIT}");
    lab.model.on("GOOD", [bash(&command), say(format!("{retitle}the answer"))]).on("BAD", [fail(400, retitle)]);
    let steps = json!([{"task": "GOOD", "label": format!("first{retitle}")}, {"task": "BAD"}]);
    lab.write("plan.json", json!({"tasks": steps}).to_string());
    let mut run = Terminal::start(lab.muster_command(&["run", "plan.json"]));
    run.wait_for_line(&["first", "bash"]);
    lab.write("go", "");
    run.finish();
    assert_has!(run.screen(), "the answer");
    assert_lacks!(run.raw(), "\x1b]");

    let list = lab.muster(&["list", "--json"]).json();
    let id = list["runs"][0]["runId"].as_str().unwrap();
    for arguments in [["status", id], ["logs", id], ["check", "plan.json"]] {
        let mut terminal = Terminal::start(lab.muster_command(&arguments));
        assert_eq!(terminal.finish(), Some(0));
        assert_lacks!(terminal.raw(), "\x1b]");
    }
}
