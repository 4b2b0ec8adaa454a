//! Providers that refuse requests, or go quiet.

use muster_core::Timestamp;
use muster_core::journal::Fact;
use muster_core::run::Event;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::cases::for_all;
use crate::plans::with;
use crate::pretend::{Act, after, say, tool};
use crate::provider::Provider;
use crate::scenarios::{ending, statuses};
use crate::setting::Setting;
use crate::simulator::{Call, Sim, in_turn, play_on, start};

const HOUR: u64 = 3_600_000;

fn group(children: u64, concurrency: u64) -> Value {
    json!({"tasks": [{"task": "t", "count": children}], "concurrency": concurrency})
}

/// Two requests of about 2 s.
fn two_turns(call: &Call) -> Act {
    after(1900, if call.turn == 0 { tool("ls", 1) } else { say("ok") })
}

#[test]
fn a_fan_out_takes_little_longer_than_its_provider_needs() {
    for_all(40, (2..9_usize, prop::option::of(500..2001_u64), any::<u64>()), |(at_once, retry_after_ms, seed)| {
        let children = 8 * at_once as u64;
        let mut sim = Sim::new(Setting::new().admit(&group(children, children)).unwrap(), seed, two_turns);
        sim.provider = Some(Provider::taking(at_once, retry_after_ms));
        assert!(sim.finish().success);
        assert!(sim.now <= 32_000 * 3 / 2, "{} ms", sim.now);
    });
}

#[test]
fn no_child_sends_a_request_or_starts_before_the_time_that_the_provider_named() {
    let plan =
        json!({"tasks": [{"task": "t", "count": 6}, {"task": "t", "model": "p/b", "count": 6}], "concurrency": 5});
    let (run, sim) = play_on(Provider::taking(3, Some(20_000)), &plan, two_turns);
    assert!(run.success);
    let starts = sim.journal.iter().filter(|entry| matches!(entry.fact, Fact::StepStarted { .. })).map(|it| it.at.0);
    let refusals = &sim.provider.as_ref().unwrap().refusals;
    for at in sim.calls.iter().map(|call| call.at).chain(starts) {
        assert!(!refusals.iter().any(|(from, until)| *from < at && at < *until), "{at} in {refusals:?}");
    }
    assert!(!refusals.is_empty());
}

#[test]
fn the_requests_in_flight_widen_again_once_the_limit_is_lifted() {
    let provider = Provider { at_once: [(0, 2), (5000, 100)].into(), ..Provider::taking(2, Some(1000)) };
    let (_, sim) =
        play_on(provider, &group(16, 16), |call| after(1900, if call.turn < 20 { tool("ls", 1) } else { say("ok") }));
    assert!(sim.calls.iter().filter(|call| (30_000..32_200).contains(&call.at)).count() >= 16);
}

#[test]
fn a_detached_run_waits_for_a_quota_in_the_open_and_on_nobodys_time() {
    let plan = json!({"tasks": [{"task": "t", "count": 16, "maxExecutionTimeMs": 5000}], "concurrency": 8});
    let mut sim = start(&plan, two_turns);
    sim.provider = Some(Provider::spent([("p/a", 2 * HOUR)]));
    sim.hear(Event::Detached);
    let waiting = sim.until_time(HOUR).run.document();
    assert_eq!(waiting.waiting_until, Some(Timestamp(2 * HOUR)));
    assert!(waiting.steps.iter().all(|step| step.activity_state.is_none() && step.stop_reason.is_none()));
    let run = sim.finish();
    assert!(run.success && run.waiting_until.is_none() && sim.now < 2 * HOUR + 20_000, "{}", sim.now);
    assert!(sim.provider.unwrap().refusals.len() <= 8);
}

#[test]
fn a_wait_past_the_longest_pauses_the_run_at_once() {
    for (control, until) in [(Value::Null, HOUR / 2), (json!({"maxWaitMs": 10_000}), 20_000)] {
        let plan = with(group(3, 2), json!({"control": control}));
        let (run, sim) = play_on(Provider::spent([("p/a", until)]), &plan, two_turns);
        assert_eq!((ending(&run), statuses(&run)), ("paused rate_limited".into(), "paused paused pending".into()));
        assert!(run.waiting_until == Some(Timestamp(until)) && sim.now < 3000);
        let resumed = sim.resume(json!({}), two_turns).finish();
        assert!(resumed.success && resumed.waiting_until.is_none());
    }
}

#[test]
fn children_on_other_providers_finish_before_the_pause() {
    let plan = json!({"tasks": [{"task": "t"}, {"task": "t", "model": "q/a"}]});
    let (run, _) = play_on(Provider::spent([("p/a", HOUR)]), &plan, two_turns);
    assert_eq!((ending(&run), statuses(&run)), ("paused rate_limited".into(), "paused complete".into()));
}

#[test]
fn refusals_that_name_no_time_are_tried_ever_more_rarely_and_then_pause_the_run() {
    let (run, sim) = play_on(Provider::taking(0, None), &json!({"task": "t"}), two_turns);
    assert_eq!(ending(&run), "paused rate_limited");
    assert!((240_000..320_000).contains(&sim.now) && sim.provider.unwrap().refusals.len() < 15);
}

#[test]
fn a_fallback_comes_before_a_long_wait_but_not_before_a_short_one() {
    let plan = json!({"tasks": [{"task": "t", "count": 4, "fallbackModels": "p/b"}], "concurrency": 2});
    for (until, model) in [(HOUR, "p/b"), (5000, "p/a")] {
        let (run, sim) = play_on(Provider::spent([("p/a", until)]), &plan, two_turns);
        assert!(run.success && sim.calls.iter().all(|call| call.model == model) && sim.now < 30_000);
        assert!(sim.provider.unwrap().refusals.len() <= 2);
    }
}

#[test]
fn a_timeout_names_the_rate_limit_that_used_the_time() {
    let plan = json!({"task": "t", "timeoutMs": 5000});
    for (provider, is_named) in [(Provider::spent([("p/a", 60_000)]), true), (Provider::unlimited(), false)] {
        let (run, _) = play_on(provider, &plan, |_| after(9000, say("ok")));
        assert_eq!((ending(&run).as_str(), run.error.unwrap().contains("rate limit")), ("failed timeout", is_named));
    }
}

#[test]
fn a_stalled_model_is_left_for_the_next() {
    let plan = json!({"task": "t", "fallbackModels": "p/b"});
    let (run, sim) =
        play_on(Provider::unlimited(), &plan, in_turn(vec![tool("ls", 1), Act::Hang("half".into()), say("ok")]));
    assert_eq!((run.success, run.output.as_str(), sim.calls[2].model.as_str()), (true, "ok", "p/b"));
    assert_eq!(sim.calls[2].tools, ["ls"]);
    assert!(run.steps[0].model_attempts[0].error.as_ref().unwrap().contains("silent"));
    assert_eq!(ending(&play_on(Provider::unlimited(), &plan, |_| Act::Hang("half".into())).0), "failed stalled");
}

#[test]
fn a_model_that_still_sends_bytes_has_not_stalled() {
    let (run, _) = play_on(Provider::unlimited(), &json!({"task": "t"}), |_| Act::Pinging(10, Box::new(say("ok"))));
    assert!(run.success);
}

#[test]
fn a_nested_childs_wait_is_not_the_time_of_its_parent() {
    let plan = json!({"task": "LEAD", "model": "q/a", "maxExecutionTimeMs": 20_000, "spawns": "*"});
    let script = |call: &Call| match (call.task(), call.turn) {
        ("LEAD", 0) => Act::Delegate(json!({"task": "t", "model": "p/a"})),
        _ => say("ok"),
    };
    let (run, sim) = play_on(Provider::spent([("p/a", 100_000)]), &plan, script);
    assert!(run.success && sim.now > 100_000, "{}", sim.now);
}
