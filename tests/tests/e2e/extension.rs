//! The extension, inside the real pi.

use muster_testkit::{Gate, JsonLines, Lab, Process, Running, Signal, bash, call, fail, say, wait_for, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, cents, column};

/// Has the parent make one `subagent` call with this plan.
pub fn delegate(lab: &Lab, plan: Value) {
    lab.model.on("PARENT", [call("subagent", plan), say("bye")]);
}

pub fn is_tool_result(event: &Value) -> bool {
    event["type"] == "message_end" && event["message"]["role"] == "toolResult"
}

pub fn tool_results(events: Vec<Value>) -> Vec<Value> {
    events.into_iter().filter(is_tool_result).map(|mut event| event["message"].take()).collect()
}

pub fn text(result: &Value) -> &Value {
    &result["content"][0]["text"]
}

/// One child's answer, without the line that names its run.
pub fn answer(result: &Value) -> &str {
    text(result).text().rsplit_once("\n\n[Run ").unwrap().0
}

/// A pi that stays, as an interactive one does, and has been given its prompt.
pub fn lasting_parent(lab: &Lab) -> JsonLines {
    let mut pi = JsonLines::start(&mut lab.parent_command(&["--mode", "rpc"]));
    pi.send(&json!({"type": "prompt", "message": "PARENT"}));
    pi
}

pub fn servers(lab: &Lab) -> Vec<Process> {
    lab.running(&format!("{} serve", lab.binary().display()))
}

#[test]
fn the_parent_gets_each_answer_or_reason_and_the_cost() {
    let lab = Lab::new();
    lab.model.on("GOOD", [say("the good\u{2028}answer")]).on("BAD", [bash("true"), fail(400, "the bad reason")]);
    delegate(&lab, json!({"tasks": [{"task": "GOOD", "label": "the first"}, {"task": "BAD"}]}));
    let result = tool_results(lab.parent("PARENT")).remove(0);

    assert_has!(lab.model.last("PARENT").last_tool_result(), "the first", "the good\u{2028}answer", "the bad reason");
    assert_eq!(column(&result["details"], "status"), ["complete", "failed"]);
    assert_eq!(result["isError"], true);
    assert_eq!((cents(&result["usage"]["cost"]["total"]), &result["usage"]["totalTokens"]), (22, &json!(220)));
    lab.wait_until_quiet();
}

#[test]
fn untyped_fields_get_through_and_the_result_names_the_files() {
    let lab = Lab::new();
    lab.model.on("KID", [say("the start of a long answer, and its END")]);
    let report = lab.root.join("report.md");
    let step = json!({"task": "KID", "output": report, "tools": ["read", "raed"]});
    delegate(&lab, json!({"chain": [step], "maxOutput": {"bytes": 20}}));
    let result = tool_results(lab.parent("PARENT")).remove(0);

    let whole = result["details"]["steps"][0]["outputPath"].text();
    assert_has!(*text(&result), "the start", whole, report.to_string_lossy(), "Warning:", "raed");
    assert_lacks!(*text(&result), "END");
}

#[test]
fn a_refusal_says_how_to_correct_the_call() {
    let lab = Lab::new();
    lab.model.on("KID", [say("reviewed")]);
    let ask = |agent| call("subagent", json!({"tasks": [{"agent": agent, "task": "KID"}]}));
    lab.model.on("PARENT", [ask("reviwer"), ask("reviewer"), say("bye")]);
    let results = tool_results(lab.parent("PARENT"));

    assert_has!(*text(&results[0]), "tasks[0].agent", "did you mean `reviewer`?");
    assert_eq!([&results[0]["isError"], &results[1]["isError"]], [true, false]);
    assert_eq!(answer(&results[1]), "reviewed");
}

#[test]
fn children_inherit_the_parents_model_and_only_a_fork_its_conversation() {
    let lab = Lab::new();
    lab.model.on("KID", [say("ok")]);
    let fresh = json!({"task": "KID fresh"});
    let both = call("subagent", fresh).and_call("subagent", json!({"task": "KID forked", "context": "fork"}));
    lab.model.on("PARENT", [both, say("bye")]);
    let arguments = ["--model", "lab/b", "--thinking", "high", "-p", "PARENT knows of swordfish"];
    Running::start(&mut lab.parent_command(&arguments), b"").finish().exited(0);

    let (fresh, forked) = (lab.model.last("KID fresh"), lab.model.last("KID forked"));
    assert_eq!((fresh.model(), fresh.thinking()), ("b", Some("high")));
    assert_lacks!(fresh.body.to_string(), "swordfish");
    assert!(forked.mentions("swordfish"));
}

#[test]
fn progress_streams_and_abort_returns_what_was_produced() {
    let lab = Lab::new();
    lab.model.on("QUICK", [say("the finished answer")]).on("SLOW", [bash("sleep 900")]);
    delegate(&lab, json!({"chain": [{"task": "QUICK"}, {"task": "SLOW"}]}));
    let mut pi = lasting_parent(&lab);
    let update = pi.receive_where(|event| event["partialResult"]["details"]["steps"][1]["currentTool"].is_string());
    assert_has!(*text(&update["partialResult"]), "1 of 2 steps done", "bash");

    pi.send(&json!({"type": "abort"}));
    let result = pi.receive_where(is_tool_result)["message"].take();
    assert_has!(*text(&result), "stopped", "the finished answer");
    assert_eq!(cents(&result["usage"]["cost"]["total"]), 22);
    assert_eq!(lab.running("sleep"), []);
}

#[test]
fn a_pi_that_does_not_delegate_starts_nothing_and_pays_little() {
    let (lab, gate) = (Lab::new(), Gate::new());
    lab.model.on("BARE", [say("ok")]).on("PARENT", [bash("true"), say("bye").held_by(&gate)]);
    Running::start(&mut lab.pi_command(&["-p", "BARE"]), b"").finish().exited(0);
    let _pi = lasting_parent(&lab);
    gate.wait_for(1);

    wait_until("pi alone to be left", || lab.processes().len() == 1);
    let added = lab.model.last("PARENT").overhead() - lab.model.last("BARE").overhead();
    assert!((1..4500).contains(&added), "the tool adds {added} characters to each request");
    assert_has!(lab.model.last("PARENT").body.to_string(), "reviewer: Reviews code");
}

#[test]
fn any_number_of_agents_fits_a_request_and_the_schema_is_plain() {
    let lab = Lab::new();
    for number in 0..300 {
        lab.agent(
            &format!("agent-{number}"),
            format!("---\nname: agent-{number}\ndescription: {}\n---\nWork.", "long ".repeat(80)),
        );
    }
    let action = |action| call("subagent", json!({"action": action}));
    lab.model
        .on("BARE", [say("ok")])
        .on("PARENT", [action("list").and_call("subagent", json!({"action": "guide"})), say("bye")]);
    Running::start(&mut lab.pi_command(&["-p", "BARE"]), b"").finish().exited(0);
    let results = tool_results(lab.parent("PARENT"));

    let added = lab.model.last("PARENT").overhead() - lab.model.last("BARE").overhead();
    assert!(added <= 4500, "the tool adds {added} characters to each request");
    let body = lab.model.last("PARENT").body;
    let tool = body["tools"].as_array().unwrap().iter().find(|tool| tool["function"]["name"] == "subagent").unwrap();
    assert_has!(tool["function"]["description"], "reviewer", "agent-0", "more");
    assert_lacks!(tool["function"]["parameters"].to_string(), "anyOf", "oneOf", "$ref", "additionalProperties", "{}");
    assert_has!(*text(&results[0]), "agent-299: long");
    assert_has!(*text(&results[1]), "maxRounds");
}

#[test]
fn sloppy_calls_in_one_reply_run_together() {
    let (lab, together) = (Lab::new(), Gate::opening_at(2));
    lab.model.on("KID", [say("understood").held_by(&together)]);
    let blanks =
        json!({"task": "KID", "action": "", "context": "", "tasks": [], "id": null, "async": "false", "timeoutMs": 0});
    let quoted = json!({"tasks": r#"[{"task": "KID"}]"#, "model": "lab/b", "options": r#"{"maxChildren": 3}"#});
    lab.model.on("PARENT", [call("subagent", blanks).and_call("subagent", quoted), say("bye")]);
    let results = tool_results(lab.parent("PARENT"));

    assert_eq!([answer(&results[0]), answer(&results[1])], ["understood"; 2]);
    assert_eq!(results[1]["details"]["steps"][0]["model"], "lab/b");
}

#[test]
fn a_rejected_change_shows_why_and_is_resumed_applied_and_billed_once() {
    let lab = Lab::new();
    lab.model.on("KID", [bash("echo a > made.txt"), say("first try"), bash("touch fixed.txt"), say("second try")]);
    let acceptance =
        json!({"verify": ["test -f fixed.txt || { echo NOT''FIXED; exit 1; }"], "maxFinalizationTurns": 0});
    let plan = json!({"task": "KID", "worktree": true, "acceptance": acceptance});
    let calls =
        [plan, json!({"action": "resume", "message": "go on"}), json!({"action": "diff"}), json!({"action": "apply"})];
    lab.model.on("PARENT", calls.map(|arguments| call("subagent", arguments)).into_iter().chain([say("bye")]));
    let results = tool_results(lab.parent("PARENT"));

    assert_has!(*text(&results[0]), "acceptance_rejected", "NOTFIXED", r#""action":"resume""#);
    assert_has!(*text(&results[1]), "second try", "made.txt", r#""action":"apply""#);
    assert_has!(*text(&results[2]), "+++ b/made.txt");
    assert!(lab.has("fixed.txt"));
    assert_eq!([0, 1].map(|index| cents(&results[index]["usage"]["cost"]["total"])), [22, 22]);
}

#[test]
fn a_question_in_the_foreground_returns_at_once_and_the_reply_waits() {
    let lab = Lab::new();
    let question = json!({"reason": "need_decision", "message": "Red or blue?"});
    lab.model.on("KID", [call("contact_supervisor", question), say("painted")]);
    let reply = json!({"action": "reply", "message": "blue"});
    lab.model.on("PARENT", [call("subagent", json!({"task": "KID"})), call("subagent", reply), say("bye")]);
    let results = tool_results(lab.parent("PARENT"));

    assert_has!(*text(&results[0]), "Red or blue?", r#""action":"reply""#);
    assert_has!(*text(&results[1]), "painted");
    assert_has!(lab.model.last("KID").last_tool_result(), "blue");
    assert_eq!(results.iter().map(|result| cents(&result["usage"]["cost"]["total"])).sum::<u64>(), 22);
}

#[test]
fn a_call_is_shown_whole_for_approval_or_is_not_offered() {
    let lab = Lab::new();
    let padded = |bytes, file| bash(&format!(": {}; touch {file}", "x".repeat(bytes)));
    lab.model.on("KID", [padded(70_000, "unseen"), padded(20_000, "seen"), say("ok")]);
    let calls = [json!({"task": "KID", "permissions": {"bash": "ask"}}), json!({"action": "reply", "message": "yes"})];
    lab.model.on("PARENT", calls.map(|arguments| call("subagent", arguments)).into_iter().chain([say("bye")]));
    let results = tool_results(lab.parent("PARENT"));

    assert_has!(*text(&results[0]), "xxx; touch seen");
    assert_has!(lab.model.last("KID").tool_results()[0], "too long to show");
    assert!(lab.has("seen") && !lab.has("unseen"));
}

#[test]
fn long_answers_share_the_result_and_short_ones_stay_whole() {
    let lab = Lab::new();
    lab.model.on("LONG", [say(format!("start {}END", "word ".repeat(20_000)))]).on("SHORT", [say("all of it")]);
    delegate(&lab, json!({"tasks": [{"task": "LONG"}, {"task": "SHORT"}]}));
    let result = tool_results(lab.parent("PARENT")).remove(0);

    assert_has!(*text(&result), "start word", result["details"]["steps"][0]["outputPath"].text(), "all of it");
    assert!(text(&result).text().len() < 42_000);
}

#[test]
fn the_host_starts_while_the_model_writes_the_call_and_ends_with_the_session() {
    let (lab, typing) = (Lab::new(), Gate::new());
    lab.model.on("KID", [bash("echo $PPID"), say("ok")]);
    lab.model.on("PARENT", [call("subagent", json!({"task": "KID"})).interrupted_by(&typing), say("bye")]);
    let mut pi = lasting_parent(&lab);
    let shim = wait_for("a shim", || {
        let server = servers(&lab).pop()?;
        lab.processes().into_iter().find(|process| process.parent() == Some(server.pid))
    });

    typing.open();
    pi.receive_where(|event| event["type"] == "agent_settled");
    let host = Process::with_pid(lab.model.last("KID").last_tool_result().trim().parse().unwrap());
    assert_eq!(host.parent(), Some(shim.pid));

    pi.send(&json!({"type": "new_session"}));
    wait_until("pi alone to be left", || lab.processes().len() == 1);
}

#[test]
fn a_server_that_dies_is_reported_and_replaced() {
    let (lab, never) = (Lab::new(), Gate::new());
    lab.model.on("DOOMED", [say("late").held_by(&never)]).on("NEXT", [say("from the new server")]);
    let ask = |task| call("subagent", json!({"task": task}));
    lab.model.on("PARENT", [ask("DOOMED"), ask("NEXT"), say("bye")]);
    let pi = Running::start(&mut lab.parent_command(&["--mode", "json", "-p", "PARENT"]), b"");
    never.wait_for(1);
    servers(&lab)[0].signal(Signal::KILL);

    let results = tool_results(pi.finish().exited(0).json_lines());
    assert_has!(*text(&results[0]), "lost", results[0]["details"]["runId"].text(), r#""action":"resume""#);
    assert_eq!(answer(&results[1]), "from the new server");
    lab.wait_until_quiet();
}

#[test]
fn ctrl_c_on_a_headless_parent_stops_its_run() {
    let lab = Lab::new();
    lab.model.on("KID", [bash("sleep 900")]);
    delegate(&lab, json!({"task": "KID"}));
    let pi = Running::start(&mut lab.parent_command(&["-p", "PARENT"]), b"");
    wait_until("the command to start", || !lab.running("sleep 900").is_empty());
    pi.press_ctrl_c();
    lab.wait_until_quiet();
    assert_eq!(lab.muster(&["list", "--json"]).json()["runs"][0]["state"], "stopped");
}

#[test]
fn a_missing_or_wrong_binary_is_named_with_the_fix() {
    let lab = Lab::new();
    delegate(&lab, json!({"task": "KID"}));
    let impostor = lab.write_script(lab.root.join("impostor"), "echo hello; cat >/dev/null");
    for binary in [lab.root.join("missing"), impostor] {
        Running::start(lab.parent_command(&["-p", "PARENT"]).env("MUSTER_BIN", &binary), b"").finish().exited(0);
        assert_has!(lab.model.last("PARENT").last_tool_result(), binary.to_string_lossy(), "MUSTER_BIN");
    }
}

#[test]
fn once_installed_it_gives_the_tool_to_the_parent_and_not_to_children() {
    let lab = Lab::new();
    lab.model.on("KID", [say("ok")]);
    delegate(&lab, json!({"tasks": [{"task": "KID", "host": "pooled"}, {"task": "KID", "host": "process"}]}));
    Running::start(lab.pi_command(&["install"]).arg(muster_testkit::paths::root()), b"").finish().exited(0);
    Running::start(lab.pi_command(&["-p", "PARENT"]).env("MUSTER_BIN", lab.binary()), b"").finish().exited(0);

    let has_tool = |cue| lab.model.asked(cue).iter().map(|asked| asked.tools().contains(&"subagent")).collect();
    assert_eq!((has_tool("PARENT"), has_tool("KID")), (vec![true, true], vec![false, false]));
}

#[test]
fn only_a_real_decision_of_pis_counts_as_trust() {
    let lab = Lab::new();
    delegate(&lab, json!({"task": "KID"}));
    let recorder = lab.write_script(lab.root.join("recorder"), "read -r line && echo \"$line\" > ../initialize.json");
    let trust_sent = |flags: &[&str]| {
        let mut pi = lab.parent_command(flags);
        Running::start(pi.args(["-p", "PARENT"]).env("MUSTER_BIN", &recorder), b"").finish().exited(0);
        serde_json::from_str::<Value>(&lab.read("../initialize.json")).unwrap()["params"]["projectTrusted"].take()
    };
    assert_eq!(trust_sent(&[]), Value::Null, "pi had nothing to ask about");
    lab.write(".pi/settings.json", "{}");
    assert_eq!(trust_sent(&[]), false);
    assert_eq!(trust_sent(&["--approve"]), true);
}
