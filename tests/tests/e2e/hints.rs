//! The tool's words: whole answers, all faults at once, and calls that work as they are spelt out.

use muster_testkit::{Lab, Rpc, bash, say};
use serde_json::{Value, json};

use crate::support::Text;

/// What a model is told of its call.
fn told(server: &mut Rpc, arguments: Value) -> String {
    let begun = server.call("conversation.begin", json!({"arguments": arguments}));
    let delivery = match &begun["pending"] {
        Value::Null => begun["delivery"].clone(),
        pending => server.call("conversation.finish", json!({"callId": 1, "pending": pending})),
    };
    delivery["text"].text().to_owned()
}

/// Makes the last call that a result spells out.
fn follow(server: &mut Rpc, result: &str) -> String {
    let call = result.rsplit_once("subagent ").unwrap().1;
    told(server, serde_json::Deserializer::from_str(call).into_iter().next().unwrap().unwrap())
}

fn command(shell: &str) -> Value {
    json!({"backend": "command", "task": "work", "command": shell})
}

#[test]
fn a_report_before_a_last_tool_call_reaches_the_parent_who_can_follow_up_and_raise_the_budget() {
    let lab = Lab::new();
    let report = format!("{}END", "finding ".repeat(100));
    lab.model.on("KID", [say(&report).and_call("bash", json!({"command": "true"})), say("Done."), say("More.")]);
    lab.model.on("DEAR", [bash("true"), say("paid for")]);
    let server = &mut lab.serve();

    let result = told(server, json!({"task": "KID"}));
    assert!(result.starts_with(&format!("{report}\n\nDone.\n\n[Run ")), "{result}");
    assert_has!(result, "complete, $0.22");
    assert_has!(follow(server, &result), "More.");

    let result = told(server, json!({"task": "DEAR", "usageBudget": {"costUsd": 0.1}}));
    assert_has!(result, "usage_budget", "ask the user");
    assert_has!(follow(server, &result), "paid for");
}

#[test]
fn the_call_or_the_command_after_too_many_items_goes_on() {
    let lab = Lab::new();
    let mut list = command("echo '[1, 2, 3]'");
    (list["as"], list["outputSchema"]) = ("list".into(), json!({"type": "array"}));
    let fan_out = json!({"expand": {"from": {"output": "list"}, "maxItems": 2}, "parallel": command("echo item")});
    let plan = json!({"chain": [list, fan_out], "maxChildren": 3});
    let server = &mut lab.serve();
    let result = told(server, plan.clone());
    assert_has!(result, "max_items");
    assert_has!(follow(server, &result), ": complete, $0.00");

    let id = lab.run(plan)["runId"].take();
    let status = lab.muster(&["status", id.text()]).stdout;
    let line = status.lines().find_map(|line| line.strip_prefix("  muster ")).unwrap();
    lab.muster(&line.split(' ').collect::<Vec<_>>()).exited(0);
}

#[test]
fn a_model_hears_of_every_fault_and_of_the_tool_and_a_person_of_commands() {
    let lab = Lab::new();
    let plan =
        json!({"tasks": [{"prompt": "t", "zzzzzz": 1}, {"task": "t", "agent": "reviwer", "model": "lab/zzzzzzzz"}]});
    let server = &mut lab.serve();
    let to_model = told(server, plan.clone());
    assert_has!(to_model, "write `task`", r#"action "guide""#, "did you mean `reviewer`?", "unknown model");
    assert_lacks!(to_model + &told(server, json!({"action": "status", "id": "abc"})), "muster ", "--", "runId");

    let file = lab.write("plan.json", plan.to_string());
    let to_person = lab.muster(&["check", &file.to_string_lossy()]).exited(2).stderr;
    assert_has!(to_person, "write `task`", "`muster schema`", "did you mean `reviewer`?", "pi --list-models");
}

#[test]
fn a_label_picks_the_step_whose_log_or_patch_is_wanted() {
    let lab = Lab::new();
    let labelled = |label: &str| {
        let mut step = command(&format!("echo {label} | tee {label}.txt"));
        step["label"] = label.into();
        step
    };
    let run = lab.run(json!({"tasks": [labelled("left"), labelled("right")], "worktree": true}));
    let id = run["runId"].text();
    let log = lab.muster(&["logs", id, "--follow", "--step", "right"]).exited(0).stdout;
    assert!(log.contains("│ right") && !log.contains("left"), "{log}");
    assert_has!(told(&mut lab.serve(), json!({"action": "apply", "id": id, "step": "left"})), id, "$0.00");
    assert!(lab.has("left.txt") && !lab.has("right.txt"));
}
