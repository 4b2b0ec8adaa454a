//! Steps that have no model: shell commands and approvals.

use muster_testkit::{Lab, Tmux, bash, call, say, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Text, column, complete, ending};

fn without_pi() -> Lab {
    Lab::new().with_env("MUSTER_PI", "/no/such/pi")
}

fn gated_plan() -> Value {
    json!({"chain": [{"run": "echo the plan"}, {"approve": "Build {previous}?"}, {"run": "cat > built", "task": "{previous}"}]})
}

pub fn wait_for_approval(lab: &Lab, id: &str) {
    let is_asked = |step: &Value| step["question"]["approval"] == true;
    wait_until("the question", || lab.status(id)["steps"].as_array().unwrap().iter().any(is_asked));
}

#[test]
fn text_reaches_a_command_as_data_and_no_process_outlives_it() {
    let lab = without_pi();
    let text = "$(touch injected); `touch injected` ' \"\n{task}";
    lab.write("text", text);
    let copy = r#"sleep 941 & printf %s "$SAID" > by-env; cat > by-stdin; echo note >&2"#;
    let chain = json!([{"run": "cat text"}, {"run": copy, "env": {"SAID": "{previous}"}, "task": "{previous}"}]);
    let run = complete(lab.run(json!({"chain": chain, "usageBudget": {"costUsd": 1}})));
    assert_eq!([lab.read("by-env"), lab.read("by-stdin")], [text; 2]);
    assert_eq!(run["steps"][1]["structuredOutput"], json!({"exitCode": 0, "stdout": "", "stderr": "note\n"}));
    assert!(!lab.has("injected") && lab.running("sleep 941").is_empty());
}

#[test]
fn a_commands_output_is_bounded_and_is_kept_when_it_is_cut_off() {
    let lab = without_pi();
    let run = complete(lab.run(json!({"run": "head -c 3000000 /dev/zero | tr '\\0' x; echo END"})));
    let stdout = run["steps"][0]["structuredOutput"]["stdout"].text();
    assert!(stdout.len() < 1_100_000 && stdout.ends_with("xEND\n"));
    assert_has!(run["warnings"][0], "only the end");

    let id = lab.detach(json!({"run": "echo so far; touch began; sleep 942"}));
    wait_until("the command", || lab.has("began") && lab.muster(&["logs", &id]).stdout.contains("so far"));
    let run = lab.muster(&["stop", &id, "--json"]).json();
    assert_eq!(run["steps"][0]["structuredOutput"], json!({"exitCode": null, "stdout": "so far\n", "stderr": ""}));
    assert!(lab.running("sleep 942").is_empty());
}

#[test]
fn a_command_in_a_worktree_gives_a_patch() {
    let lab = without_pi();
    let run =
        complete(lab.run(json!({"run": "echo made > new", "worktree": true, "acceptance": {"verify": "test -f new"}})));
    assert!(!lab.has("new"));
    lab.muster(&["apply", run["runId"].text()]).exited(0);
    assert_eq!(lab.read("new"), "made\n");
}

#[test]
fn a_projects_saved_plan_needs_trust_for_its_commands() {
    let lab = without_pi();
    lab.write(".pi/workflows/shell.yaml", "run: touch ran");
    lab.write(".pi/workflows/checked.yaml", "task: t\nacceptance: {verify: touch ran}");
    lab.write(".pi/workflows/shared.yaml", "worktree: {setup: touch ran}\nchain: [task: t]");
    for name in ["shell", "checked", "shared"] {
        assert_has!(lab.muster(&["run", name]).exited(2).stderr, "not trusted", "--approve");
    }
    assert!(!lab.has("ran"));
    assert_has!(lab.muster(&["check", "shell", "--approve"]).exited(0).stdout, "run: touch ran");
    lab.muster(&["run", "shell", "--approve"]).exited(0);
    assert!(lab.has("ran"));
}

#[test]
fn an_approval_outlasts_a_pause_a_kill_and_a_no() {
    let lab = without_pi();
    let run = lab.run(gated_plan());
    assert_eq!(column(&run, "status"), ["complete", "paused", "pending"]);
    let id = run["runId"].text();
    let ask_again = || {
        lab.muster(&["resume", id, "--detach"]).exited(0);
        wait_for_approval(&lab, id);
    };
    let answer = |reply| {
        lab.muster(&["reply", id, reply]).exited(0);
        ending(&lab.muster(&["wait", id, "--json"]).json())
    };
    ask_again();
    lab.supervisor(id).signal(Signal::KILL);
    wait_until("the run to be lost", || lab.status(id)["state"] == "lost");
    ask_again();
    assert_eq!((answer("no").as_str(), lab.has("built")), ("stopped/declined", false));
    ask_again();
    assert_eq!((answer("yes").as_str(), lab.read("built").as_str()), ("complete", "the plan"));
}

#[test]
fn no_model_can_answer_an_approval() {
    let lab = Lab::new();
    let id = lab.detach(gated_plan());
    wait_for_approval(&lab, &id);
    let from_shell = format!("'{}' reply {id} yes", lab.binary().display());
    let by_tool = call("subagent", json!({"action": "reply", "id": id, "message": "yes"}));
    lab.model.on("PARENT", [by_tool, bash(&from_shell), call("subagent", gated_plan()), say("I cannot")]);
    lab.parent("PARENT");
    let mut answers = lab.model.last("PARENT").tool_results();
    assert_has!(answers[2], "paused", "nobody to ask");
    answers.push(lab.run(json!({"run": from_shell}))["output"].text().to_owned());
    assert_eq!(answers.iter().filter(|answer| answer.contains("only a person can answer")).count(), 3, "{answers:?}");
    assert_eq!(lab.muster(&["stop", &id, "--json"]).json()["steps"][2]["status"], "skipped");
}

#[test]
fn an_attached_run_takes_answers_at_its_prompt_but_none_that_was_typed_ahead() {
    let lab = Lab::new();
    let question = call("contact_supervisor", json!({"reason": "need_decision", "message": "Red or blue?"}));
    lab.model.on_request("PAINT", move |request| match request.turn() {
        0 => question.clone(),
        _ => say(request.last_tool_result()),
    });
    let wait = json!({"run": "until test -f go; do sleep 0.05; done; cat", "task": "{previous}"});
    let chain = json!([{"task": "PAINT"}, wait, {"approve": "Use {previous}?"}, {"run": "touch built"}]);
    lab.write("plan.json", json!({"chain": chain}).to_string());
    let script = r#""$0" run - --json < plan.json > result.json; echo ended; sleep 600"#;
    let screen = Tmux::start(&lab, (100, 40), &["sh", "-c", script, lab.binary().to_str().unwrap()]);

    screen.wait_for_line(&["Reply to step-1:"]);
    screen.keys(&["blue", "Enter"]);
    screen.wait_for_line(&["running", "step-2"]);
    screen.keys(&["too early", "Enter"]);
    lab.write("go", "");
    screen.wait_for_line(&["Use blue?"]);
    screen.wait_for_line(&["Approve step-3?"]);
    screen.keys(&["Enter", "y", "Enter"]);
    screen.wait_for_line(&["ended"]);
    complete(serde_json::from_str(&lab.read("result.json")).unwrap());
}
