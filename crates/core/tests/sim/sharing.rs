//! Budgets that several runs share: the day's, and those over a child that starts a run from its shell.

use std::cell::RefCell;
use std::ops::Range;

use muster_core::agent::{Origin, Settings};
use muster_core::layout::RunDir;
use muster_core::run::shared::{Claim, DailyLimits, OuterStep, Sharing, Tally, Unit};
use muster_core::{RunId, StepId, Timestamp, Usage};
use serde_json::{Value, json};

use crate::budgets::tireless;
use crate::plans::with;
use crate::pretend::{Act, REPLY, say, tool};
use crate::scenarios::ending;
use crate::setting::Setting;
use crate::simulator::{Call, Sim, in_turn, start};

const DAY_MS: u64 = 24 * 3_600_000;

fn day_of(now: u64) -> Range<Timestamp> {
    Timestamp(now - now % DAY_MS)..Timestamp(now - now % DAY_MS + DAY_MS)
}

fn daily(budgets: &[Value]) -> DailyLimits {
    let read = |budget| {
        Settings::from_value(&json!({"subagents": {"dailyBudget": budget}}), "/settings.json".into(), Origin::User)
    };
    DailyLimits::of(&budgets.iter().map(|budget| read(budget).unwrap().unwrap()).collect::<Vec<_>>())
}

/// A run whose claims go to this tally.
fn tallied<'a>(
    name: u64,
    plan: &Value,
    (tally, limits): (&'a RefCell<Tally>, &'a DailyLimits),
    script: impl FnMut(&Call) -> Act + 'a,
) -> Sim<'a> {
    let mut sharing = Sharing { daily: limits.unit(), ..Sharing::default() };
    sharing.balance.limits = tally.borrow().limits(limits, &day_of(0));
    let run = RunId::new(name.to_string());
    let keeper = move |claim: &Claim, now| tally.borrow_mut().take(&run, claim, limits, Timestamp(now), &day_of(now));
    Sim::sharing(Setting::new().admit(plan).unwrap(), name, sharing, keeper, script)
}

fn replies(usage: Usage) -> u64 {
    (usage.cost / REPLY.cost).round() as u64
}

fn wide() -> Value {
    json!({"tasks": [{"task": "t", "count": 16}], "concurrency": 16})
}

#[test]
fn wide_runs_at_once_pass_the_daily_budget_by_one_request_at_most() {
    for seed in 0..8 {
        let (tally, limits) = (RefCell::default(), daily(&[json!({"costUsd": 3.05})]));
        let mut sims = [0, 1, 2].map(|run| tallied(3 * seed + run, &wide(), (&tally, &limits), tireless));
        for time in (0..).step_by(7).take(100_000) {
            if sims.each_mut().map(|sim| sim.until_time(time).run.is_over()) == [true; 3] {
                break;
            }
        }
        assert_eq!(sims.iter().map(|sim| sim.calls.len()).sum::<usize>(), 31);
        assert_eq!(replies(tally.borrow().spent_in(&day_of(0))), 31);
        for run in sims.each_mut().map(Sim::finish) {
            assert_eq!(ending(&run), "partial usage_budget");
            let error = run.error.unwrap();
            assert!(error.contains("dailyBudget.costUsd is $3.05") && error.contains("/settings.json"), "{error}");
        }
    }
}

#[test]
fn the_tightest_file_holds_and_runs_without_a_limit_count_too() {
    let (tally, none) = (RefCell::default(), daily(&[]));
    assert!(tallied(0, &wide(), (&tally, &none), |_| say("ok")).finish().success);
    let limits = daily(&[json!({"costUsd": 100}), json!({"costUsd": 1.6}), json!({"tokens": 1e9})]);
    let mut sim = tallied(1, &wide(), (&tally, &limits), tireless);
    assert_eq!((ending(&sim.finish()).as_str(), sim.launches.len()), ("partial usage_budget", 0));
}

#[test]
fn midnight_renews_the_budget_under_a_live_run() {
    let (tally, limits) = (RefCell::default(), daily(&[json!({"costUsd": 0.1})]));
    let script = in_turn(vec![tool("bash", DAY_MS), say("ok")]);
    assert!(tallied(0, &json!({"task": "t"}), (&tally, &limits), script).finish().success);
    assert_eq!([0, DAY_MS].map(|now| replies(tally.borrow().spent_in(&day_of(now)))), [1, 1]);
}

#[test]
fn a_dead_runs_reservations_are_freed_and_old_days_are_dropped() {
    let (mut tally, limits) = (Tally::default(), daily(&[json!({"costUsd": 0.15})]));
    let ask = |tally: &mut Tally, run, claim: &Claim, now| {
        tally.take(&RunId::new(run), claim, &limits, Timestamp(now), &day_of(now)).granted
    };
    let three = Claim { wanted: vec![REPLY; 3], ..Claim::default() };
    assert_eq!([ask(&mut tally, "dead", &three, 0), ask(&mut tally, "live", &three, 0)], [2, 0]);
    tally.keep_reservations(|run| run.as_str() == "live");
    assert_eq!(ask(&mut tally, "live", &three, 0), 2);
    ask(&mut tally, "live", &Claim { spent: REPLY, ..Claim::default() }, 0);
    ask(&mut tally, "live", &Claim::default(), 3 * DAY_MS);
    assert_eq!(tally, Tally::default());
}

fn outer_step(limited_in: Option<Unit>) -> OuterStep {
    OuterStep { run_dir: RunDir::new("/runs/r1"), step: StepId::new("step-1"), limited_in }
}

#[test]
fn a_wide_inner_run_is_held_to_the_outer_runs_budget_and_to_its_childs() {
    let limits = [
        (json!({"usageBudget": {"costUsd": 1.05}}), "usageBudget"),
        (json!({"maxCost": 1.05, "graceTurns": 0}), "maxCost"),
        (json!({"maxTokens": 10 * REPLY.tokens() + 1, "graceTurns": 0}), "maxTokens"),
    ];
    for (limit, name) in limits {
        let mut outer = start(&with(json!({"task": "t"}), limit), |_| tool("bash", DAY_MS));
        outer.until(|sim| sim.served.turns == 1);
        let sharing = Sharing { outer: vec![outer_step(Some(Unit::Dollars))], ..Sharing::default() };
        let keeper = |claim: &Claim, _| outer.answer_claim("step-1", claim);
        let inner = Sim::sharing(Setting::new().admit(&wide()).unwrap(), 0, sharing, keeper, tireless).finish();
        assert_eq!((ending(&inner).as_str(), replies(inner.usage)), ("partial usage_budget", 10), "{name}");
        assert!(inner.error.as_ref().unwrap().contains(name), "{inner:?}");

        let run = outer.finish();
        assert_eq!(([run.usage, run.steps[0].usage].map(replies), outer.calls.len()), ([11, 11], 1));
        assert_eq!((run.success, outer.replay().document()), (false, run));
    }
}

#[test]
fn an_outer_run_that_does_not_answer_stops_the_inner_only_if_it_has_a_budget() {
    let play = |limited_in| {
        let sharing = Sharing { outer: vec![outer_step(limited_in)], ..Sharing::default() };
        let keeper = move |claim: &Claim, _| outer_step(limited_in).unanswered(claim);
        let workflow = Setting::new().admit(&json!({"task": "t"})).unwrap();
        Sim::sharing(workflow, 0, sharing, keeper, |_| say("ok")).finish()
    };
    let (held, free) = (play(Some(Unit::Tokens)), play(None));
    assert_eq!((ending(&held).as_str(), held.usage.turns), ("partial usage_budget", 0));
    assert!(free.success && free.warnings[0].contains("step-1 of run r1"));
}
