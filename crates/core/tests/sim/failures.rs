//! `allowFailure` and `always`.

use muster_core::child::ReplyEnd;
use serde_json::{Value, json};

use crate::plans::with;
use crate::pretend::{Act, after, say};
use crate::scenarios::{ending, statuses};
use crate::simulator::{Call, Sim, play, start};

/// A task that starts with BAD fails. Any other is answered with its first word.
fn model(call: &Call) -> Act {
    match call.task().split_whitespace().next().unwrap() {
        "BAD" => Act::End(ReplyEnd::Error("it broke".into())),
        "SLOW" => after(5000, say("slow")),
        word => say(&word.to_lowercase()),
    }
}

fn task_of(sim: &Sim, word: &str) -> String {
    sim.calls.iter().rfind(|call| call.task().starts_with(word)).unwrap().task().to_owned()
}

fn report() -> Value {
    json!({"task": "REPORT {previous}", "always": true})
}

#[test]
fn a_tolerated_failure_is_a_warning_and_the_next_step_is_told() {
    let (run, sim) =
        play(&json!({"chain": [{"task": "BAD", "allowFailure": true}, {"task": "NEXT {previous}"}]}), model);
    assert_eq!((ending(&run), statuses(&run)), ("complete".into(), "failed complete".into()));
    assert!(run.steps[0].excused && run.warnings[0].contains("step-1: it broke"));
    assert_eq!(task_of(&sim, "NEXT"), "NEXT [This step failed: it broke]");
}

#[test]
fn a_group_needs_one_complete_member_unless_each_may_fail() {
    let merge = json!({"task": "MERGE {previous}"});
    let group = |members: Value| json!({"chain": [{"parallel": members, "allowFailure": true}, merge]});
    let (run, sim) = play(&group(json!([{"task": "BAD"}, {"task": "GOOD"}])), model);
    assert!(run.success && task_of(&sim, "MERGE").contains("(delegate) ===\n[This step failed: it broke]\n\n==="));
    assert_eq!(statuses(&play(&group(json!([{"task": "BAD", "count": 2}])), model).0), "failed failed skipped");
    let optional = json!({"task": "BAD", "allowFailure": true});
    assert!(play(&json!({"chain": [{"parallel": [optional], "failFast": true}, merge]}), model).0.success);
    assert!(!play(&json!({"chain": [{"parallel": [optional, {"task": "BAD"}]}, merge]}), model).0.success);
}

#[test]
fn a_stopped_member_need_not_lose_the_merge() {
    for (allow, expected) in [(true, "stopped complete complete"), (false, "stopped complete skipped")] {
        let group = json!({"parallel": [{"task": "SLOW"}, {"task": "GOOD"}], "allowFailure": allow});
        let mut sim = start(&json!({"chain": [group, report()]}), model);
        let run = sim.until_time(1000).order(json!({"order": "stop", "step": "step-1-agent-1"})).finish();
        assert_eq!((statuses(&run).as_str(), run.success), (expected, allow));
    }
}

#[test]
fn a_fan_outs_collection_marks_what_has_failed() {
    let list = json!({"task": "LIST", "as": "list", "outputSchema": {"type": "array"}});
    let fan_out = json!({"expand": {"from": {"output": "list"}, "maxItems": 2}, "parallel": {}, "collect": {"as": "all"}, "allowFailure": true});
    let script =
        |call: &Call| if call.task().starts_with("LIST") { Act::Submit(json!(["GOOD", "BAD"])) } else { model(call) };
    let (run, _) = play(&json!({"chain": [list, fan_out]}), script);
    let all = run.outputs["all"].structured.clone().unwrap();
    assert_eq!((run.success, &all[0]["exitCode"], &all[1]["exitCode"]), (true, &json!(0), &json!(1)));
}

#[test]
fn a_loop_that_may_fail_is_left_with_its_always_nodes_run() {
    let body = |first: &str| json!([{"task": first, "as": "x"}, {"task": "SKIPPED"}, report()]);
    let repeat = |first| json!({"repeat": body(first), "until": {"output": "x", "equals": "never"}, "maxRounds": 1, "allowFailure": true});
    for (first, expected) in
        [("BAD", "failed skipped complete complete"), ("GOOD", "complete complete complete complete")]
    {
        let (run, _) = play(&json!({"chain": [repeat(first), {"task": "AFTER"}]}), model);
        assert_eq!((run.success, statuses(&run).as_str(), run.warnings.len()), (true, expected, 1));
    }
}

#[test]
fn always_runs_after_a_failure_which_stays_the_verdict() {
    let (run, sim) = play(&json!({"chain": [{"task": "BAD"}, {"task": "NEVER"}, report(), {"task": "NEVER"}]}), model);
    assert_eq!(
        (ending(&run), statuses(&run)),
        ("failed provider_error".into(), "failed skipped complete skipped".into())
    );
    assert_eq!((run.output.as_str(), run.error.unwrap().as_str()), ("report", "step-1: it broke"));
    assert!(task_of(&sim, "REPORT").contains("failed: it broke"));
}

#[test]
fn neither_goes_past_a_stop_a_deadline_or_the_budget() {
    let chain = json!({"chain": [{"task": "SLOW", "allowFailure": true}, report()]});
    let mut sim = start(&chain, model);
    assert_eq!(statuses(&sim.until_time(1000).order(json!({"order": "stop"})).finish()), "stopped skipped");
    assert_eq!(statuses(&play(&with(chain, json!({"timeoutMs": 1000})), model).0), "failed skipped");
    let plan = json!({"chain": [{"task": "t", "allowFailure": true}, report()], "usageBudget": {"costUsd": 0.2}});
    let (run, _) = play(&plan, crate::budgets::tireless);
    assert_eq!((ending(&run), statuses(&run)), ("partial usage_budget".into(), "partial skipped".into()));
}

#[test]
fn a_resume_tries_the_failure_again_and_reports_afresh() {
    let plan = json!({"chain": [{"task": "FIRST"}, {"task": "BAD"}, {"task": "THIRD {previous}"}, report()]});
    let (_, failed) = play(&plan, model);
    let mut again = failed.resume(json!({}), model);
    assert_eq!(statuses(&again.finish()), "complete failed skipped complete complete");
    let mut mended = again.resume(json!({}), |call| if call.task() == "BAD" { say("mended") } else { model(call) });
    let run = mended.finish();
    assert!(run.success && run.steps.last().unwrap().id.as_str() == "step-4-again-2");
    assert_eq!([task_of(&mended, "THIRD"), task_of(&mended, "REPORT")], ["THIRD mended", "REPORT third"]);
}

#[test]
fn a_run_that_is_paused_in_its_always_node_finishes_that_and_fails() {
    let mut sim = start(&json!({"chain": [{"task": "BAD"}, {"task": "SLOW", "always": true}]}), model);
    assert_eq!(ending(&sim.until_time(2000).order(json!({"order": "pause"})).finish()), "paused");
    let mut resumed = sim.resume(json!({}), model);
    let run = resumed.finish();
    assert_eq!(
        (ending(&run), statuses(&run), resumed.calls.len()),
        ("failed provider_error".into(), "failed complete".into(), 1)
    );
}

#[test]
fn a_resume_leaves_a_tolerated_failure_alone() {
    let (_, sim) = play(&json!({"chain": [{"task": "BAD", "allowFailure": true}, {"task": "BAD"}]}), model);
    let mut resumed = sim.resume(json!({}), |_| say("ok"));
    assert_eq!((statuses(&resumed.finish()).as_str(), resumed.calls.len()), ("failed complete", 1));
}
