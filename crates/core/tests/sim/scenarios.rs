//! Runs with a known outcome.

use muster_core::child::{Exit, ReplyEnd};
use muster_core::view::Document;
use muster_core::{Status, StopReason, TimeoutPhase};
use serde_json::{Value, json};

use crate::pretend::{Act, say, tool};
use crate::setting::Setting;
use crate::simulator::{Sim, in_turn, play};

pub fn statuses(run: &Document) -> String {
    run.steps.iter().map(|step| step.status.to_string()).collect::<Vec<_>>().join(" ")
}

/// The state of a run, and its reason if it has one.
pub fn ending(run: &Document) -> String {
    run.stop_reason.map_or(run.state.to_string(), |reason| format!("{} {reason}", run.state))
}

#[test]
fn each_way_of_ending_has_its_verdict() {
    let tool = Act::Tool { name: "bash", ms: 5 };
    let table = [
        (say("fine"), "complete", None, "fine"),
        (Act::SayAndLinger("fine".into()), "complete", None, "fine"),
        (Act::End(ReplyEnd::Length), "partial", Some("output_limit"), "cut"),
        (Act::End(ReplyEnd::Done), "failed", Some("empty_output"), "working"),
        (Act::End(ReplyEnd::Error("400".into())), "failed", Some("provider_error"), "working"),
        (Act::Overflow, "failed", Some("context_overflow"), "working"),
        (Act::Exit(Exit::Died("exit 3".into())), "failed", Some("crashed"), "working"),
        (Act::Hang("half a thought".into()), "failed", Some("timeout"), "half a thought"),
    ];
    for (act, status, reason, text) in table {
        let (run, _) = play(&json!({"task": "t", "timeoutMs": 60_000}), in_turn(vec![tool.clone(), act]));
        let ended = (run.state.to_string(), run.stop_reason.map(|reason| reason.to_string()), run.output);
        assert_eq!(ended, (status.into(), reason.map(Into::into), text.into()));
    }
}

#[test]
fn a_deadline_says_what_each_child_was_doing() {
    let plan = json!({"chain": [{"parallel": [{"task": "t", "count": 2}], "concurrency": 1}, {}], "timeoutMs": 1000});
    let (run, _) = play(&plan, |_| Act::Hang(String::new()));
    assert_eq!(statuses(&run), "failed skipped skipped");
    let phases: Vec<_> = run.steps.iter().map(|step| step.timeout_phase).collect();
    assert_eq!(phases, [Some(TimeoutPhase::Running), Some(TimeoutPhase::Queued), None]);
}

#[test]
fn a_stop_keeps_what_is_done_and_outranks_a_failure() {
    let plan = json!({"tasks": [{"task": "good", "as": "kept"}, {"task": "bad"}, {"task": "slow"}]});
    let mut sim = Sim::new(Setting::new().admit(&plan).unwrap(), 0, |call| match call.task() {
        "good" => say("yes"),
        "bad" => Act::End(ReplyEnd::Error("400".into())),
        _ => Act::Hang(String::new()),
    });
    let run = sim.until_time(5000).order(json!({"order": "stop"})).finish();
    assert_eq!((run.state, statuses(&run).as_str()), (Status::Stopped, "complete failed stopped"));
    assert_eq!(&*run.outputs["kept"].text, "yes");
}

#[test]
fn a_fallback_continues_the_conversation_and_overflow_does_not_fall_back() {
    let plan = json!({"task": "t", "fallbackModels": ["p/b", "p/c"]});
    let acts = vec![
        Act::Tool { name: "bash", ms: 1 },
        Act::End(ReplyEnd::Error("429".into())),
        Act::End(ReplyEnd::Done),
        say("ok"),
    ];
    let (run, sim) = play(&plan, in_turn(acts));
    let attempts: Vec<_> =
        run.steps[0].model_attempts.iter().map(|attempt| (attempt.model.as_str(), attempt.success)).collect();
    assert_eq!(attempts, [("p/a", false), ("p/b", false), ("p/c", true)]);
    assert_eq!((run.steps[0].requested_model.as_deref(), run.steps[0].model.as_deref()), (Some("p/a"), Some("p/c")));
    assert_eq!((sim.launches.len(), sim.calls[3].heard.iter().filter(|text| *text == "t").count()), (1, 1));
    assert_eq!(play(&plan, |_| Act::Overflow).1.calls.iter().map(|call| &call.model).collect::<Vec<_>>(), ["p/a"]);
}

#[test]
fn an_abort_after_compaction_and_a_lost_host_are_each_made_good_once() {
    for fault in [Act::CompactThenAbort, Act::Exit(Exit::HostLost("killed".into()))] {
        assert!(play(&json!({"task": "t"}), in_turn(vec![fault.clone(), say("ok")])).0.success);
        let (run, sim) = play(&json!({"task": "t"}), |_| fault.clone());
        assert_eq!((run.stop_reason, sim.calls.len()), (Some(StopReason::Crashed), 2));
    }
}

#[test]
fn a_child_leaves_an_outdated_pi_in_silence_but_not_for_ever() {
    let (plan, outdated) = (json!({"task": "t", "host": "process"}), Act::Exit(Exit::Outdated("replaced".into())));
    let (run, _) = play(&plan, in_turn(vec![outdated.clone(), say("ok")]));
    assert!(run.success && run.warnings.is_empty());
    let (run, sim) = play(&plan, |_| outdated.clone());
    assert_eq!((run.stop_reason, sim.calls.len()), (Some(StopReason::Crashed), 4));
}

#[test]
fn an_extensions_follow_up_never_replaces_the_answer() {
    let after = |plan: Value, answer: Act, next: Act| {
        let (run, _) = play(&plan, in_turn(vec![Act::FollowedUp(answer.into()), tool("read", 5), next]));
        assert!(run.success, "{:?}", run.error);
        (run.steps[0].output.clone(), run.warnings.concat())
    };
    let (plan, long) = (|| json!({"task": "t"}), "x".repeat(400));
    assert_eq!(after(plan(), say(&long), say("Saved.")), (format!("{long}\n\nSaved."), String::new()));
    assert_eq!(after(plan(), say("Enough."), say(&long)), (format!("Enough.\n\n{long}"), String::new()));
    for (plan, answer, next, told) in [
        (plan(), say("7"), say("Saved."), "it added: Saved."),
        (plan(), say("7"), Act::End(ReplyEnd::Error("down".into())), "failed: down"),
        (json!({"task": "t", "usageBudget": {"costUsd": 0.15}}), say("7"), say("unpaid"), "cut off"),
        (json!({"task": "t", "outputSchema": {"type": "integer"}}), Act::Submit(json!(7)), say(&long), "it added"),
    ] {
        let (output, warnings) = after(plan, answer, next);
        assert!(output == "7" && warnings.contains(told), "{output}: {warnings}");
    }
}

#[test]
fn structured_output_gets_three_tries_in_all() {
    let plan = json!({"task": "t", "outputSchema": {"type": "object", "properties": {"n": {"type": "integer"}}}});
    let (wrong, prose) = (Act::Submit(json!({"n": "x"})), say("no value"));
    let (run, sim) = play(&plan, in_turn(vec![wrong.clone(), prose.clone(), Act::Submit(json!("{\"n\": 1}"))]));
    assert_eq!(serde_json::from_str::<Value>(&run.output).unwrap(), json!({"n": 1}));
    assert!(sim.denials[0].contains("at /n:"));
    let (run, sim) = play(&plan, in_turn(vec![prose, wrong]));
    assert_eq!(
        (run.stop_reason, run.output.as_str(), sim.calls.len()),
        (Some(StopReason::SchemaMismatch), "no value", 3)
    );
}

#[test]
fn permissions_go_by_the_most_specific_rule() {
    let plan = json!({"task": "t", "permissions": {"*": "deny", "Read": "allow"}});
    let tool = |name| Act::Tool { name, ms: 1 };
    let (_, sim) = play(&plan, in_turn(vec![tool("read"), tool("bash"), say("ok")]));
    assert!(matches!(sim.denials.as_slice(), [reason] if reason.contains("`bash` is denied")));
}

fn fan_out(items: Value, expand: Value, rest: Value) -> (Document, usize) {
    let mut node = json!({"expand": {"from": {"output": "list"}, "maxItems": 3}, "parallel": {"task": "{item.id}"}});
    node["expand"].as_object_mut().unwrap().extend(expand.as_object().unwrap().clone());
    node.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
    let plan = json!({"chain": [{"task": "LIST", "as": "list", "outputSchema": {}}, node], "maxChildren": 3});
    let (run, sim) = play(&plan, |call| if call.task() == "LIST" { Act::Submit(items.clone()) } else { say("ok") });
    (run, sim.launches.len() - 1)
}

#[test]
fn a_fan_out_that_cannot_run_whole_starts_nothing() {
    let id = |id| json!({"id": id});
    let table = [
        (json!([id(1), id(2), id(3), id(4)]), json!({}), "max_items"),
        (json!([id(1), id(2), id(3)]), json!({}), "max_children"),
        (json!([id(1), id(1)]), json!({"key": "/id"}), "invalid_items"),
        (json!([id(1), {}]), json!({}), "invalid_items"),
        (json!({}), json!({}), "invalid_items"),
        (json!([]), json!({"onEmpty": "fail"}), "invalid_items"),
    ];
    for (items, expand, reason) in table {
        let (run, started) = fan_out(items, expand, json!({}));
        assert_eq!(
            (run.stop_reason.unwrap().to_string().as_str(), statuses(&run).as_str(), started),
            (reason, "complete failed", 0)
        );
    }
}

#[test]
fn a_collection_may_be_empty_and_is_held_to_its_schema() {
    let (run, _) = fan_out(json!([]), json!({}), json!({"collect": {"as": "all"}}));
    assert_eq!((run.success, run.outputs["all"].structured.as_deref()), (true, Some(&json!([]))));
    let (run, _) =
        fan_out(json!([{"id": 1}]), json!({}), json!({"collect": {"as": "all", "outputSchema": {"minItems": 2}}}));
    assert_eq!((run.stop_reason, run.steps[1].output.as_str()), (Some(StopReason::SchemaMismatch), "ok"));
}

#[test]
fn children_side_by_side_never_share_an_output_file() {
    let plan = json!({"tasks": [{"task": "a", "output": "r.md"}, {"task": "b", "output": "./x/../r.md"}, {"task": "c", "output": "c.md"}]});
    let (run, _) = play(&plan, |_| say("ok"));
    let paths: Vec<_> = run.steps.iter().map(|step| step.saved_path.as_ref().unwrap().to_str().unwrap()).collect();
    assert_eq!(paths, ["/repo/r.step-1-agent-1.md", "/repo/r.step-1-agent-2.md", "/repo/c.md"]);
}

#[test]
fn the_formats_of_a_whole_workflow() {
    let clean = json!({"output": "verdict", "path": "/clean", "equals": true});
    let plan = json!({"task": "the goal", "maxOutput": {"lines": 3}, "chain": [
        {"task": "LIST {task}", "as": "found", "phase": "find", "outputSchema": {"type": "array"}},
        {"expand": {"from": {"output": "found"}, "item": "file", "key": "/path", "maxItems": 2}, "phase": "read",
         "parallel": {"task": "READ {file.path}", "label": "read {file.path}"}, "collect": {"as": "notes"}},
        {"repeat": [{"task": "CHECK {previous}", "as": "verdict", "outputSchema": {}}], "until": clean, "maxRounds": 2},
        {"task": "NEVER", "when": {"output": "verdict", "path": "/clean", "equals": false}},
        {"task": "SUM {outputs.notes} {previous}", "reads": "notes.md", "progress": true},
    ]});
    let (run, sim) = play(&plan, |call| match &call.task()[..4] {
        "LIST" => Act::Submit(json!([{"path": "a.rs"}, {"path": "b.rs"}])),
        "CHEC" => Act::Submit(json!({"clean": call.step.as_str().contains("round-2")})),
        _ => say("one\ntwo\nthree\nfour"),
    });
    let tasks: Vec<_> = sim.calls.iter().map(|call| format!("## {}\n{}\n", call.step, call.task())).collect();
    let journal: Vec<_> = sim.journal.iter().map(|entry| serde_json::to_string(entry).unwrap()).collect();
    insta::assert_snapshot!("tasks", tasks.join("\n"));
    insta::assert_snapshot!("journal", journal.join("\n"));
    insta::assert_snapshot!("document", serde_json::to_string_pretty(&run).unwrap());
    insta::assert_snapshot!("summary", run.to_markdown());
}
