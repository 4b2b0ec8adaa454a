//! Background runs in the real pi: who is woken, how often, and who pays.

use std::path::Path;

use muster_testkit::{Gate, JsonLines, Lab, Running, Signal, bash, call, fail, paths, say, wait_until};
use serde_json::{Value, json};

use crate::extension::{delegate, lasting_parent, servers, text, tool_results};
use crate::support::{Text, cents};

fn launch(task: &str) -> Value {
    json!({"task": task, "async": true})
}

fn settle(pi: &mut JsonLines) {
    pi.receive_where(|event| event["type"] == "agent_settled");
}

fn news(pi: &mut JsonLines) -> Value {
    let is_news = |event: &Value| event["type"] == "message_end" && event["message"]["customType"] == "muster-news";
    let content = pi.receive_where(is_news)["message"]["content"].take();
    settle(pi);
    content
}

fn statistics(pi: &mut JsonLines) -> Value {
    pi.send(&json!({"type": "get_session_stats"}));
    pi.receive_where(|event| event["command"] == "get_session_stats")["data"].take()
}

fn times_told(lab: &Lab, text: &str) -> usize {
    lab.model.last("PARENT").user_text().matches(text).count()
}

/// The cents of pi's total that the parent's own replies do not explain.
fn childrens_cents(lab: &Lab, pi: &mut JsonLines) -> u64 {
    cents(&statistics(pi)["cost"]) - 11 * lab.model.asked("PARENT").len() as u64
}

#[test]
fn a_question_and_the_end_each_wake_the_parent_once_though_the_server_dies() {
    let (lab, asking) = (Lab::new(), Gate::new());
    let question = call("contact_supervisor", json!({"reason": "need_decision", "message": "Red or blue?"}));
    lab.model.on("KID", [question.held_by(&asking), say("painted")]);
    let reply = call("subagent", json!({"action": "reply", "message": "blue"}));
    lab.model.on("PARENT", [call("subagent", launch("KID")), say("later"), reply, say("sent"), say("thanks")]);
    let mut pi = lasting_parent(&lab);
    settle(&mut pi);
    assert_has!(lab.model.last("PARENT").last_tool_result(), "do not poll");

    servers(&lab).iter().for_each(|server| server.signal(Signal::KILL));
    asking.open();
    assert_has!(news(&mut pi), "Red or blue?");
    wait_until("the parent to hear of the end", || times_told(&lab, "painted") > 0);

    assert_eq!((times_told(&lab, "Red or blue?"), times_told(&lab, "painted")), (1, 1));
}

#[test]
fn a_busy_server_costs_the_parent_neither_its_news_nor_its_bill() {
    let (lab, finish) = (Lab::new(), Gate::new());
    lab.model.on("KID", [say("the answer").held_by(&finish)]);
    lab.model.on("PARENT", [call("subagent", launch("KID")), say("later"), say("thanks")]);
    let (script, flag) = (paths::root().join("tests/fixtures/busy-server.mjs"), lab.root.join("busy"));
    let busy = lab.write_script(lab.root.join("proxy"), &format!("exec node {script:?} {:?} {flag:?}", lab.binary()));
    let mut pi = JsonLines::start(lab.parent_command(&["--mode", "rpc"]).env("MUSTER_BIN", busy));
    pi.send(&json!({"type": "prompt", "message": "PARENT"}));
    settle(&mut pi);

    lab.write(flag, "");
    servers(&lab).iter().for_each(|server| server.signal(Signal::KILL));
    finish.open();
    assert_has!(news(&mut pi), "the answer");
    assert_eq!(childrens_cents(&lab, &mut pi), 11);
}

#[test]
fn any_number_of_waits_and_replies_share_one_watcher() {
    const QUESTIONS: usize = 10;
    let (lab, early, late) = (Lab::new(), Gate::new(), Gate::new());
    lab.model.on("KID", [bash("true")]);
    let action = |action| call("subagent", json!({"action": action, "message": "yes"}));
    let launch = call("subagent", json!({"task": "KID", "async": true, "permissions": {"bash": "ask"}}));
    let first = [launch, action("wait"), action("reply").held_by(&early)];
    let rest = (0..QUESTIONS).flat_map(|_| [action("wait"), action("reply")]);
    lab.model.on("PARENT", first.into_iter().chain(rest).chain([action("wait"), say("bye").held_by(&late)]));
    let _pi = lasting_parent(&lab);
    let descriptors = || std::fs::read_dir(format!("/proc/{}/fd", servers(&lab)[0].pid)).unwrap().count();

    early.wait_for(1);
    let at_first = descriptors();
    early.open();
    late.wait_for(1);
    assert_eq!(lab.model.asked("KID").len(), QUESTIONS + 2, "each wait ended with a new question");
    assert!(descriptors() < at_first + QUESTIONS / 2, "{at_first} open files became {}", descriptors());
}

#[test]
fn a_resumed_conversation_hears_and_pays_once_and_its_fork_never() {
    let (lab, finish) = (Lab::new(), Gate::new());
    lab.model.on("ONE", [bash("true"), say("first answer").held_by(&finish)]);
    lab.model.on("TWO", [say("second answer").held_by(&finish)]);
    let both = call("subagent", launch("ONE")).and_call("subagent", launch("TWO"));
    let parent_leaves = Gate::new();
    lab.model.on("PARENT", [both, say("bye").held_by(&parent_leaves), say("a"), say("b"), say("c")]);
    let session = lab.root.join("session.jsonl");
    let open = |how: &str, session: &Path| JsonLines::start(lab.parent_command(&["--mode", "rpc", how]).arg(session));

    let headless = Running::start(lab.parent_command(&["-p", "PARENT", "--session"]).arg(&session), b"");
    finish.wait_for(2);
    parent_leaves.open();
    let stderr = headless.finish().exited(0).stderr;
    finish.open();
    for run in lab.muster(&["list", "--json"]).json()["runs"].as_array().unwrap() {
        assert_has!(stderr, "still running", format!("muster wait {}", run["runId"].text()));
        lab.muster(&["wait", run["runId"].text()]).exited(0);
    }

    let fork = ["-p", "in a fork", "--fork"];
    Running::start(lab.parent_command(&fork).arg(&session), b"").finish().exited(0);
    assert_eq!(times_told(&lab, "first answer"), 0);

    let mut pi = open("--session", &session);
    assert_has!(news(&mut pi), "first answer", "second answer");
    pi.close();

    let mut pi = open("--session", &session);
    pi.send(&json!({"type": "prompt", "message": "anything new?"}));
    settle(&mut pi);
    assert_eq!((times_told(&lab, "first answer"), times_told(&lab, "second answer")), (1, 1));
    let forks_reply = 11;
    assert_eq!(cents(&statistics(&mut pi)["cost"]) + forks_reply, 11 * lab.model.requests().len() as u64);
}

#[test]
fn of_two_pis_on_one_session_only_one_is_woken_and_pays() {
    let (lab, finish) = (Lab::new(), Gate::new());
    lab.model.on("KID", [say("the answer").held_by(&finish)]);
    lab.model.on("PARENT", [call("subagent", launch("KID")), say("later"), say("thanks")]);
    let session = lab.root.join("session.jsonl");
    let open = || JsonLines::start(lab.parent_command(&["--mode", "rpc", "--session"]).arg(&session));
    let mut first = open();
    first.send(&json!({"type": "prompt", "message": "PARENT"}));
    settle(&mut first);
    let mut second = open();
    statistics(&mut second);

    finish.open();
    wait_until("one of them to be woken", || times_told(&lab, "the answer") > 0);
    // A pi that leaves with the end untold is billed for the run, so either fault would show in the session.
    first.close();
    second.close();
    let entries = lab.read(&session);
    assert_eq!((entries.matches("muster-news").count(), entries.matches(r#""kind":"subagent""#).count()), (1, 1));
}

#[test]
fn what_wait_has_returned_wakes_nobody_and_is_paid_once() {
    let (lab, finish) = (Lab::new(), Gate::new());
    lab.model.on("KID", [say("the answer").held_by(&finish)]);
    let wait = || call("subagent", json!({"action": "wait"}));
    let both = call("subagent", launch("KID")).and_call("subagent", launch("KID"));
    lab.model.on("PARENT", [both, wait(), wait(), say("bye")]);
    let mut pi = lasting_parent(&lab);
    pi.receive_where(|event| event["type"] == "tool_execution_update");
    finish.open();
    settle(&mut pi);

    assert_eq!(lab.model.last("PARENT").tool_results()[2].matches("the answer").count(), 2);
    assert_eq!(times_told(&lab, "the answer"), 0);
    assert_eq!(childrens_cents(&lab, &mut pi), 22);
}

#[test]
fn a_stuck_child_ends_a_wait_and_can_be_stopped() {
    let (lab, never) = (Lab::new(), Gate::new());
    lab.model.on("KID", [say("late").held_by(&never)]);
    let plan = json!({"task": "KID", "async": true, "control": {"needsAttentionAfterMs": 200}});
    let calls = [plan, json!({"action": "wait"}), json!({"action": "stop"})];
    lab.model.on("PARENT", calls.map(|arguments| call("subagent", arguments)).into_iter().chain([say("bye")]));
    let results = tool_results(lab.parent("PARENT"));

    assert_has!(*text(&results[1]), "needs attention", r#""action":"steer""#);
    assert_has!(*text(&results[2]), "stopped");
    assert_eq!(times_told(&lab, "News of"), 0);
}

#[test]
fn a_failed_child_and_its_own_child_are_paid_for_with_the_wake_up() {
    let (lab, start) = (Lab::new(), Gate::new());
    lab.model.on("PARENT", [call("subagent", json!({"task": "BOSS", "spawns": ["*"], "async": true})), say("later")]);
    lab.model.on("BOSS", [call("subagent", json!({"task": "LEAF"})).held_by(&start), fail(400, "the reason")]);
    lab.model.on("LEAF", [say("a leaf")]);
    let mut pi = lasting_parent(&lab);
    settle(&mut pi);
    start.open();

    assert_has!(news(&mut pi), "failed", "the reason");
    assert_eq!(childrens_cents(&lab, &mut pi), 22);
}

#[test]
fn a_headless_parent_that_leaves_a_question_open_stops_the_run_and_says_so() {
    let lab = Lab::new();
    lab.model.on("KID", [bash("true")]);
    delegate(&lab, json!({"task": "KID", "permissions": {"bash": "ask"}}));
    let stderr = Running::start(&mut lab.parent_command(&["-p", "PARENT"]), b"").finish().exited(0).stderr;

    assert_has!(lab.model.last("PARENT").last_tool_result(), "asks", "bash", r#""action":"reply""#);
    assert_has!(stderr, "is stopped", "muster resume");
    lab.wait_until_quiet();
}
