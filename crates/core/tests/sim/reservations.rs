//! Hard budgets at any width: what requests in flight reserve, and the warning that children get.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::budgets::{obedient, tireless};
use crate::cases::for_all;
use crate::plans::with;
use crate::pretend::{Act, REPLY, after, say, tool};
use crate::provider::{PRICES, Provider};
use crate::scenarios::ending;
use crate::setting::Setting;
use crate::simulator::{Call, Sim, in_turn, play, play_on};

fn wide(children: u64, budget: Value) -> Value {
    json!({"tasks": [{"task": "t", "count": children}], "concurrency": children, "usageBudget": budget})
}

/// A child's first reply is taken to be 4,000 tokens. At this price that is the cost of five usual ones.
fn provider() -> Provider {
    Provider { prices: muster_core::child::model::Prices { output: 125.0, ..PRICES }, ..Provider::unlimited() }
}

#[test]
fn the_overshoot_is_under_one_request_whatever_the_concurrency() {
    for_all(150, (1..64_u64, 1..200_u64, 1..6_u64, any::<[bool; 2]>(), any::<u64>()), |case| {
        let (children, replies, dearest, [in_tokens, is_nested], seed) = case;
        let measure = |usage: muster_core::Usage| if in_tokens { usage.tokens() as f64 } else { usage.cost };
        let hard = (replies as f64 - 0.5) * measure(REPLY);
        let budget = json!({if in_tokens { "tokens" } else { "costUsd" }: hard});
        let group = wide(children, Value::Null);
        let plan = if is_nested { json!({"task": "LEAD", "spawns": "*"}) } else { group.clone() };
        let plan = with(plan, json!({"usageBudget": budget, "maxChildren": 100}));
        let mut random = fastrand::Rng::with_seed(seed);
        let script = |call: &Call| {
            // Each child's first reply is the dearest, so no later one is a surprise.
            let times = if call.turn == 0 { dearest } else { random.u64(1..=dearest) };
            let is_lead = call.task() == "LEAD" && call.turn == 0;
            let act = if is_lead { Act::Delegate(group.clone()) } else { tool("bash", random.u64(..300)) };
            Act::Dear(times, Box::new(act))
        };
        let mut sim = Sim::new(Setting::new().admit(&plan).unwrap(), seed, script);
        sim.provider = Some(provider());
        let run = sim.finish();
        assert_eq!(ending(&run), "partial usage_budget");
        let spent = measure(run.usage);
        assert!(hard <= spent && spent < hard + dearest as f64 * measure(REPLY), "{spent} of {hard}");
    });
}

#[test]
fn a_first_wave_waits_for_the_first_price() {
    let dear = |_: &Call| after(3000, Act::Dear(20, Box::new(say("ok"))));
    let (run, sim) = play_on(provider(), &wide(32, json!({"costUsd": 0.5})), dear);
    assert_eq!((ending(&run).as_str(), sim.calls.len()), ("partial usage_budget", 1));
}

#[test]
fn an_ample_budget_slows_nobody() {
    let (run, sim) = play_on(provider(), &wide(32, json!({"costUsd": 100})), |_| after(3000, say("ok")));
    assert!(run.success && run.warnings.is_empty() && sim.calls.iter().all(|call| call.at < 100));
}

#[test]
fn a_parents_own_limit_holds_its_nested_children_at_any_width() {
    let lead = |call: &Call| if call.task() == "LEAD" { Act::Delegate(wide(32, Value::Null)) } else { tireless(call) };
    let plan = json!({"task": "LEAD", "spawns": "*", "maxCost": 1, "graceTurns": 0});
    let (run, _) = play_on(provider(), &plan, lead);
    assert_eq!((ending(&run).as_str(), run.usage.cost), ("partial max_cost", 1.0));
}

#[test]
fn children_that_only_ask_for_leave_do_not_wait_for_their_own_parents() {
    let lead = |call: &Call| match call.turn {
        0 if call.task() == "t" => Act::Delegate(json!({"task": "PART"})),
        _ => say("ok"),
    };
    let plan = json!({"tasks": [{"task": "t", "count": 2, "spawns": "*"}], "usageBudget": {"costUsd": 0.6}});
    assert!(play(&plan, lead).0.success);
}

#[test]
fn a_run_that_ends_over_its_budget_says_so() {
    for (hard, warnings) in [(0.05, 1), (0.1, 0)] {
        let (run, _) = play(&json!({"task": "t", "usageBudget": {"costUsd": hard}}), |_| say("ok"));
        assert_eq!(run.warnings.iter().filter(|warning| warning.contains("over its budget")).count(), warnings);
    }
}

#[test]
fn every_child_gets_to_answer_within_a_hard_budget() {
    for children in [1, 4, 16] {
        let (run, sim) = play_on(provider(), &wide(children, json!({"costUsd": 10})), obedient);
        assert!(run.success && run.steps.iter().all(|step| step.wrapped_up), "{children}");
        assert!((6.0..=10.0).contains(&run.usage.cost), "{children}: {}", run.usage.cost);
        assert!(run.warnings[0].contains("told to wrap up") && sim.calls[0].notes.is_empty());
    }
}

#[test]
fn a_child_is_told_to_wrap_up_once_and_how_to_hand_in_its_value() {
    let plan = json!({"task": "t", "outputSchema": {"type": "object"}, "maxTurns": 9, "usageBudget": {"costUsd": {"soft": 0.2, "hard": 1}}});
    let (_, sim) = play_on(provider(), &plan, tireless);
    let last = sim.calls.last().unwrap();
    assert!(last.notes.len() == 1 && last.is_told("structured_output"));
}

#[test]
fn a_child_that_has_answered_pays_for_no_compaction() {
    let acts = vec![Act::Compact(10), Act::SayAndCompact("ok".into())];
    let (run, _) = play_on(provider(), &json!({"task": "t"}), in_turn(acts));
    assert_eq!((run.success, run.usage.cost), (true, 0.3));
}

#[test]
fn a_dear_first_prompt_that_is_then_cached_is_no_reason_to_wrap_up() {
    let mut provider = provider();
    provider.prices.cache_read = 50.0;
    let acts = vec![Act::Dear(10, Box::new(tool("ls", 1))), tool("ls", 1), say("ok")];
    let (run, _) = play_on(provider, &wide(4, json!({"costUsd": 10})), in_turn(acts));
    assert!(run.success && run.warnings.is_empty());
}

#[test]
fn short_tool_calls_do_not_let_all_the_long_answers_leave_at_once() {
    let acts = vec![tool("ls", 500), after(3000, Act::Dear(4, Box::new(say("the report"))))];
    for children in [8, 32] {
        let hard = children as f64 * 2.0 * REPLY.cost;
        let provider = Provider { prices: muster_core::child::model::Prices { output: 400.0, ..PRICES }, ..provider() };
        let (run, _) = play_on(provider, &wide(children, json!({"costUsd": hard})), in_turn(acts.clone()));
        assert!(run.usage.cost < hard + 4.0 * REPLY.cost, "{children} children spent {}", run.usage.cost);
    }
}

#[test]
fn short_answers_from_others_do_not_let_all_the_long_ones_leave_at_once() {
    for_all(60, (1..20_u64, 2..48_u64, 1..24_u64, any::<[bool; 2]>()), |(short, long, replies, [is_chain, looks])| {
        let [first, rest] = [json!({"task": "SHORT", "count": short}), json!({"task": "t", "count": long})];
        let group = |tasks: Value| json!({"parallel": tasks, "concurrency": short + long});
        let groups = if is_chain { vec![json!([first]), json!([rest])] } else { vec![json!([first, rest])] };
        let hard = (short + 4 * replies) as f64 * REPLY.cost;
        let chain: Vec<Value> = groups.into_iter().map(group).collect();
        let plan = json!({"chain": chain, "usageBudget": {"costUsd": hard}, "maxChildren": 100});
        let script = |call: &Call| match call.turn {
            _ if call.task() == "SHORT" => say("nothing here"),
            0 if looks => tool("ls", 500),
            _ => after(3000, Act::Dear(4, Box::new(say("the report")))),
        };
        let provider = Provider { prices: muster_core::child::model::Prices { output: 400.0, ..PRICES }, ..provider() };
        let spent = play_on(provider, &plan, script).0.usage.cost;
        assert!(spent < hard + 4.0 * REPLY.cost + 1e-6, "{spent} of {hard}");
    });
}

#[test]
fn a_child_that_is_resumed_without_the_note_has_not_wrapped_up() {
    let plan = json!({"task": "t", "usageBudget": {"costUsd": 0.5}});
    let (run, sim) = play_on(provider(), &plan, tireless);
    assert!(!run.success && run.warnings.concat().contains("told to wrap up"));
    let run = sim.resume(json!({"usageBudget": {"costUsd": 50}}), |_| say("ok")).finish();
    assert!(run.success && !run.steps[0].wrapped_up && run.warnings.is_empty(), "{:?}", run.warnings);
}

#[test]
fn a_child_that_has_answered_under_the_note_has_wrapped_up_after_a_resume_too() {
    let plan = json!({"chain": [{"task": "t"}, {"task": "LATER"}], "usageBudget": {"costUsd": 0.5}});
    let script = |call: &Call| if call.task() == "t" { obedient(call) } else { tireless(call) };
    let (_, sim) = play_on(provider(), &plan, script);
    let run = sim.resume(json!({"usageBudget": {"costUsd": 50}}), |_| say("ok")).finish();
    assert_eq!([0, 1].map(|step| run.steps[step].wrapped_up), [true, false]);
    assert!(run.warnings.concat().contains("told to wrap up"));
}

#[test]
fn a_reply_that_stalls_halfway_is_said_to_be_uncounted() {
    for (act, is_warned) in [(Act::Hang("half".into()), true), (after(3_600_000, say("late")), false)] {
        let (run, _) = play_on(provider(), &json!({"task": "t"}), |_| act.clone());
        assert_eq!(ending(&run), "failed stalled");
        assert_eq!(run.warnings.concat().contains("no budget counts it"), is_warned);
    }
}

#[test]
fn a_resume_with_a_larger_budget_takes_back_the_warning() {
    let plan = json!({"chain": [{"task": "t"}, {}], "usageBudget": {"costUsd": 0.05}});
    let (run, sim) = play(&plan, |_| say("ok"));
    assert!(run.warnings.concat().contains("over its budget"));
    assert_eq!(sim.resume(json!({"usageBudget": {"costUsd": 5}}), |_| say("ok")).finish().warnings, [""; 0]);
}

#[test]
fn work_that_a_soft_budget_has_cut_short_is_warned_of() {
    let (run, _) = play(&json!({"task": "t", "usageBudget": {"costUsd": {"soft": 0.2}}}), obedient);
    assert!(run.success && run.warnings.concat().contains("may have left work undone"));
}
