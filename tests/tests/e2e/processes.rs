//! No process outlives its step, however the step ends.

use muster_testkit::{Gate, Lab, Running, Signal, bash, call, say, wait_until};
use serde_json::json;

use crate::support::{column, complete, ending};

/// Leaves a background job, and an orphan in a session of its own.
const LEAK: &str = "sleep 901 >/dev/null 2>&1 & (setsid sleep 902 >/dev/null 2>&1 &)";

on_both_hosts!(
    a_steps_processes_end_with_it_and_its_siblings_live_on,
    keep_background_keeps_them,
    ctrl_c_stops_the_run_and_keeps_the_work,
    nothing_survives_a_killed_supervisor,
    a_tool_that_ignores_abort_is_stopped,
    a_child_that_will_not_exit_has_still_succeeded,
    a_child_that_exits_in_a_tool_call_is_told_with_the_tools_name,
);

fn a_steps_processes_end_with_it_and_its_siblings_live_on(lab: Lab) {
    let (leaker, sibling) = (Gate::new(), Gate::new());
    lab.model.on("LEAKER", [bash(LEAK), say("ok").held_by(&leaker)]);
    lab.model.on("SIBLING", [bash("(setsid sleep 800 >/dev/null 2>&1 &)"), say("ok").held_by(&sibling)]);
    let mut server = lab.serve();
    let id = server.start_run(json!({"tasks": [{"task": "LEAKER"}, {"task": "SIBLING"}]}));
    wait_until("all three to start", || lab.running("sleep ").len() == 3);

    leaker.open();
    wait_until("the first step to end", || server.call("run.get", id.clone())["steps"][0]["status"] == "complete");
    assert_eq!(lab.running("sleep 90"), []);
    assert_eq!(lab.running("sleep 800").len(), 1);

    sibling.open();
    complete(server.call("run.wait", id));
    assert_eq!(lab.running("sleep"), []);
}

fn keep_background_keeps_them(lab: Lab) {
    lab.model.on("", [bash(LEAK), say("ok")]);
    complete(lab.run(json!({"task": "work", "keepBackground": true})));
    wait_until("only the two to be left", || {
        let left = lab.processes();
        left.len() == 2 && left.iter().all(|process| process.command.starts_with("sleep 90"))
    });
}

/// Starts a chain whose second step hangs in a shell command that ignores SIGTERM.
fn start_hanging(lab: &Lab) -> Running {
    let hang = json!({"command": format!("{LEAK}; trap '' TERM; sleep 903")});
    lab.model.on("FIRST", [say("finished")]).on("HANG", [say("so far").and_call("bash", hang)]);
    let muster = lab.start(json!({"chain": [{"task": "FIRST"}, {"task": "HANG"}, {"task": "LAST"}]}));
    wait_until("the command to hang", || lab.running("sleep 90").len() == 3);
    muster
}

fn ctrl_c_stops_the_run_and_keeps_the_work(lab: Lab) {
    let muster = start_hanging(&lab);
    muster.press_ctrl_c();
    let run = muster.finish().exited(1).json();
    assert_eq!(run["state"], "stopped");
    assert_eq!(column(&run, "status"), ["complete", "stopped", "skipped"]);
    assert_eq!(column(&run, "output"), ["finished", "so far", ""]);
    assert_eq!(lab.running("sleep"), []);
    lab.wait_until_quiet();
}

fn nothing_survives_a_killed_supervisor(lab: Lab) {
    let muster = start_hanging(&lab);
    muster.signal(Signal::KILL);
    muster.finish();
    lab.wait_until_quiet();
    assert_eq!(lab.muster(&["list", "--json"]).json()["runs"][0]["state"], "lost");
}

fn a_tool_that_ignores_abort_is_stopped(lab: Lab) {
    let source = r#"
        import { writeFileSync } from "node:fs";
        export default (pi) => pi.on("tool_call", (_, ctx) => new Promise(() => writeFileSync(`${ctx.cwd}/stuck`, "")));"#;
    lab.extension("stuck.js", source);
    lab.model.on("", [bash("true")]);
    let muster = lab.start(json!({"task": "work"}));
    wait_until("the tool to stick", || lab.has("stuck"));
    muster.signal(Signal::TERM);
    assert_eq!(muster.finish().exited(1).json()["state"], "stopped");
    lab.wait_until_quiet();
}

fn a_child_that_will_not_exit_has_still_succeeded(lab: Lab) {
    let source =
        r#"export default (pi) => pi.on("session_shutdown", () => new Promise(() => setInterval(() => {}, 1000)));"#;
    lab.extension("clings.js", source);
    lab.model.on("", [say("the answer")]);
    assert_eq!(complete(lab.run(json!({"task": "work"})))["output"], "the answer");
    lab.wait_until_quiet();
}

fn a_child_that_exits_in_a_tool_call_is_told_with_the_tools_name(lab: Lab) {
    let source = r#"export default (pi) => pi.registerTool({
        name: "deploy", label: "", description: "", parameters: {type: "object"}, execute: () => process.exit(0) });"#;
    lab.extension("exits.js", source);
    lab.model.on_request("", |_| call("deploy", json!({})));
    let run = lab.run(json!({"task": "work"}));
    assert_eq!(ending(&run), "failed/crashed");
    assert_has!(run["steps"][0]["error"], "during a call of `deploy`");
}

#[test]
fn a_timeout_fails_the_run_and_ends_its_processes() {
    let (lab, never) = (Lab::new(), Gate::new());
    lab.model.on("HANG", [bash(LEAK), say("late").held_by(&never)]).on("", [say("ok")]);
    let mut server = lab.serve();
    // With a warm host the time goes to the child's work. The outcome is the same wherever it runs out.
    complete(server.run(json!({"task": "warm up"})));
    let run = server.run(json!({"chain": [{"task": "HANG"}, {"task": "LATER"}], "timeoutMs": 1500}));
    assert_eq!(ending(&run), "failed/timeout");
    assert_eq!(column(&run, "status"), ["failed", "skipped"]);
    assert_eq!(lab.running("sleep"), []);
}

#[test]
fn a_child_deaf_to_abort_and_sigterm_is_killed() {
    let lab = Lab::with_fake_pi();
    let mut muster = lab.start(json!({"task": "fake:linger fake:hold"}));
    wait_until("the child to hold", || lab.processes().iter().any(|child| lab.has(format!("holding.{}", child.pid))));
    assert!(!muster.has_exited());
    muster.press_ctrl_c();
    assert_eq!(muster.finish().exited(1).json()["state"], "stopped");
    lab.wait_until_quiet();
}

#[test]
fn a_child_that_answers_and_then_goes_deaf_has_succeeded() {
    let lab = Lab::with_fake_pi();
    assert_eq!(complete(lab.run(json!({"task": "fake:linger"})))["output"], "done");
    lab.wait_until_quiet();
}

#[test]
fn a_crash_is_named_and_its_text_is_kept() {
    let run = Lab::with_fake_pi().run(json!({"tasks": [{"task": "fake:crash"}, {"task": "fake:noise"}]}));
    assert_eq!(ending(&run), "failed/crashed");
    assert_eq!(column(&run, "status"), ["failed", "complete"]);
    assert_eq!(column(&run, "output"), ["so far", "done"]);
    assert_has!(run["steps"][0]["error"], "3", "fake-pi fell over");
}
