//! Limits on turns, tokens, dollars and tool calls. Each reply costs 111 tokens, one of them a cache write, and $0.10.

use muster_core::child::ReplyEnd;
use serde_json::{Value, json};

use crate::plans::with;
use crate::pretend::{Act, say, tool};
use crate::scenarios::{ending, statuses};
use crate::simulator::{Call, in_turn, play};

pub fn tireless(_: &Call) -> Act {
    tool("bash", 100)
}

pub fn obedient(call: &Call) -> Act {
    if call.is_told("Wrap up") { say("summary") } else { tireless(call) }
}

/// Each is reached by the third reply.
fn limits() -> [(Value, &'static str, &'static str); 3] {
    [
        (json!({"task": "t", "maxTurns": 3}), "max_turns", "maxTurns is 3, and it has used 5"),
        (json!({"task": "t", "maxTokens": 300}), "max_tokens", "maxTokens is 300, and it has used 555"),
        (json!({"task": "t", "maxCost": 0.3}), "max_cost", "maxCost is $0.30, and it has used $0.50"),
    ]
}

#[test]
fn a_child_that_wraps_up_in_time_is_complete() {
    for (plan, reason, _) in limits() {
        let (run, sim) = play(&plan, obedient);
        assert_eq!((ending(&run), sim.calls.len()), (format!("complete {reason}"), 4));
        assert_eq!((run.steps[0].wrapped_up, run.output.as_str()), (true, "summary"));
    }
}

#[test]
fn a_child_that_does_not_is_cut_off_between_turns_with_its_text() {
    for (plan, reason, used) in limits() {
        let (run, sim) = play(&plan, tireless);
        assert_eq!((ending(&run), run.output.as_str()), (format!("partial {reason}"), "working"));
        assert_eq!((sim.calls.len(), sim.disk.tools(&run.steps[0].id).len()), (5, 5));
        assert!(run.error.unwrap().contains(used));
        let (run, sim) = play(&with(plan, json!({"graceTurns": 0})), obedient);
        assert_eq!((ending(&run), sim.calls.len()), (format!("partial {reason}"), 3));
    }
}

#[test]
fn an_answer_in_the_last_turn_needs_no_wrap_up_and_there_is_no_default_limit() {
    let (run, _) = play(&json!({"task": "t", "maxTurns": 1, "graceTurns": 0}), |_| say("ok"));
    assert_eq!((ending(&run).as_str(), run.steps[0].wrapped_up), ("complete", false));
    let (run, sim) = play(&json!({"task": "t"}), |call| if call.turn < 500 { tireless(call) } else { say("ok") });
    assert!(run.success && !sim.launches[0].1.setup.ask_before_model);
}

#[test]
fn limits_span_fallbacks_and_repairs() {
    let plan = json!({"task": "t", "maxTurns": 2, "graceTurns": 0, "fallbackModels": "p/b"});
    let (run, sim) = play(&plan, in_turn(vec![tool("ls", 1), Act::End(ReplyEnd::Error("503".into())), tool("ls", 1)]));
    assert_eq!((ending(&run).as_str(), sim.calls.len()), ("partial max_turns", 3));
    let (run, sim) = play(&with(plan, json!({"acceptance": {"verify": "fix"}})), |_| say("done"));
    assert_eq!((ending(&run).as_str(), sim.calls.len()), ("failed acceptance_rejected", 2));
    assert!(run.error.unwrap().contains("could not be sent back: maxTurns is 2"));
}

#[test]
fn a_hard_budget_ends_the_children_that_run_and_starts_no_more() {
    for budget in [json!({"costUsd": {"hard": 1}}), json!({"tokens": 1100})] {
        let plan = json!({"chain": [{"parallel": [{"task": "t", "count": 9}]}, {}], "usageBudget": budget});
        let (run, sim) = play(&plan, tireless);
        assert_eq!(ending(&run), "partial usage_budget");
        assert_eq!(statuses(&run), "partial ".repeat(8) + "skipped skipped");
        assert!((10..=11).contains(&sim.calls.len()) && run.usage.turns == sim.calls.len() as u64);
    }
}

#[test]
fn a_compaction_counts_and_needs_leave_too() {
    let plan = |hard| json!({"task": "t", "usageBudget": {"costUsd": hard}});
    for (hard, spent) in [(0.1, 0.1), (0.2, 0.2)] {
        let (run, _) = play(&plan(hard), |_| Act::Compact(10));
        assert_eq!((ending(&run).as_str(), run.usage.cost), ("partial usage_budget", spent));
    }
}

#[test]
fn work_that_ends_on_the_budget_is_complete_and_starts_nothing_more() {
    let budget = json!({"usageBudget": {"costUsd": 0.1}});
    assert!(
        play(&with(json!({"task": "t", "acceptance": {"verify": "true"}}), budget.clone()), |_| say("ok")).0.success
    );
    let (run, sim) = play(&with(json!({"chain": [{"task": "t"}, {}]}), budget.clone()), |_| say("ok"));
    assert_eq!(
        (ending(&run), statuses(&run), sim.launches.len()),
        ("partial usage_budget".into(), "complete skipped".into(), 1)
    );
    let (run, sim) = play(&with(json!({"task": "t", "acceptance": {"review": "critic"}}), budget), |_| say("ok"));
    assert_eq!((ending(&run).as_str(), run.output.as_str(), sim.launches.len()), ("partial usage_budget", "ok", 1));
}

#[test]
fn a_soft_budget_and_a_checkpoint_ask_for_a_hand_off() {
    let table = [
        (json!({"usageBudget": {"costUsd": {"soft": 0.2}}}), "budget is nearly spent"),
        (json!({"timeoutMs": 10_000, "checkpointBeforeDeadlineMs": 2000}), "deadline is near"),
    ];
    for (limit, why) in table {
        let (run, sim) = play(&with(json!({"task": "t"}), limit), obedient);
        assert_eq!((ending(&run).as_str(), run.steps[0].wrapped_up), ("complete", true));
        assert!(sim.calls.len() > 2 && sim.calls.last().unwrap().is_told(why));
    }
}

#[test]
fn a_limit_in_dollars_on_a_model_with_no_price_is_warned_of() {
    let table = [
        (json!({"model": "q/a", "maxCost": 1}), 1),
        (json!({"model": "q/a", "usageBudget": {"costUsd": 1}}), 1),
        (json!({"model": "q/a", "maxTokens": 1000}), 0),
        (json!({"maxCost": 1}), 0),
    ];
    for (fields, expected) in table {
        let (run, _) = play(&with(json!({"task": "t"}), fields), |_| say("ok"));
        assert_eq!(run.warnings.iter().filter(|warning| warning.contains("q/a has no price")).count(), expected);
    }
}

#[test]
fn a_tool_budget_nudges_and_then_refuses_the_tools_that_it_names() {
    let acts = vec![tool("read", 1), tool("read", 1), tool("read", 1), Act::Edit("fix"), say("ok")];
    let (run, sim) = play(&json!({"task": "t", "toolBudget": {"soft": 1, "hard": 2}}), in_turn(acts.clone()));
    assert_eq!(sim.calls.iter().position(|call| call.is_told("tool budget")), Some(1));
    assert_eq!(sim.calls.last().unwrap().notes.len(), 1);
    assert!(run.success && matches!(&sim.denials[..], [reason] if reason.contains("`read` is refused")));
    let (run, sim) = play(&json!({"task": "t", "toolBudget": {"hard": 2, "block": "*"}}), in_turn(acts));
    assert_eq!((run.success, sim.denials.len()), (true, 2));
}
