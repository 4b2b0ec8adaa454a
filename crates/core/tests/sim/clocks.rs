//! Time limits, and the notices that come before them.

use muster_core::TimeoutPhase;
use muster_core::Timestamp;
use muster_core::child::Exit;
use muster_core::control::{Activity, NoticeReason};
use muster_core::journal::Fact;
use muster_core::run::{Effect, Event};
use serde_json::json;

use crate::plans::with;
use crate::pretend::{Act, after, say, tool};
use crate::scenarios::ending;
use crate::simulator::{Sim, in_turn, play, start};

const HOUR: u64 = 3_600_000;

#[test]
fn each_time_limit_acts_at_once_and_names_itself() {
    let hang = || Act::Hang("so far".into());
    let table = [
        (json!({"maxExecutionTimeMs": 5000}), tool("bash", HOUR), "timeout", "maxExecutionTimeMs of 5.0s", 5),
        (json!({"toolTimeoutMs": 7000}), tool("bash", HOUR), "tool_timeout", "toolTimeoutMs of 7.0s", 7),
        (json!({}), tool("grep", HOUR), "tool_timeout", "`grep`", 300),
        (json!({"stallAfterMs": 2000, "stallKillAfterMs": 1000}), hang(), "stalled", "stallAfterMs of 2.0s", 3),
        (json!({}), hang(), "stalled", "stallKillAfterMs of 1m30s", 180),
        (json!({"stallAfterMs": 0, "timeoutMs": HOUR}), hang(), "timeout", "timeoutMs", 3600),
        (json!({"stallKillAfterMs": 0, "timeoutMs": HOUR}), hang(), "timeout", "timeoutMs", 3600),
    ];
    for (limit, act, reason, named, seconds) in table {
        let (run, sim) = play(&with(json!({"task": "t"}), limit), |_| act.clone());
        assert_eq!((ending(&run), sim.now / 1000), (format!("failed {reason}"), seconds));
        assert!(run.error.unwrap().contains(named) && !run.output.is_empty());
        assert_eq!(run.steps[0].timeout_phase, Some(TimeoutPhase::Running));
    }
}

#[test]
fn a_tool_a_retry_wait_a_question_a_check_and_a_nested_run_are_no_stall() {
    let plan = json!({"task": "t", "stallAfterMs": 500, "stallKillAfterMs": 500, "spawns": "*",
        "acceptance": {"verify": {"command": "hang", "allowFailure": true}}});
    for wait in [tool("bash", HOUR), Act::Retry(HOUR), Act::Question("which?"), Act::Delegate(json!({"task": "slow"}))]
    {
        let (run, sim) = play(&plan, |call| match (call.task(), call.turn) {
            ("slow", _) => after(50_000, say("ok")),
            (_, 0) => wait.clone(),
            _ => say("ok"),
        });
        assert!(run.success && sim.now > 170_000, "{wait:?}");
    }
}

#[test]
fn a_diagnostic_is_no_progress() {
    let mut sim = start(&json!({"task": "t"}), |_| Act::Hang(String::new()));
    for second in 1..400 {
        let noise = muster_core::child::ChildEvent::Diagnostic("still here".into());
        sim.at(second * 1000, Event::Child(muster_core::StepId::new("step-1"), noise));
    }
    assert_eq!((ending(&sim.finish()).as_str(), sim.now / 1000), ("failed stalled", 180));
}

#[test]
fn the_wait_for_a_busy_pool_is_not_a_childs_start_up() {
    use muster_core::child::ChildEvent::{Progress, Spawned};
    for (reports, expected) in [(0, "failed timeout"), (29, "complete")] {
        let mut sim = start(&json!({"task": "t"}), |_| say("ok"));
        let child = |event| Event::Child(muster_core::StepId::new("step-1"), event);
        // The child is spawned after a second, and is ready only after 150.
        sim.queue_ms = 150_000;
        sim.at(1000, child(Spawned));
        for report in 1..=reports {
            sim.at(report * 5000, child(Progress));
        }
        assert_eq!(ending(&sim.finish()), expected);
    }
}

#[test]
fn waiting_for_a_person_or_a_nested_run_is_not_a_tools_time() {
    let plan = json!({"task": "t", "toolTimeoutMs": 1000, "permissions": {"bash": "ask"}, "spawns": "*"});
    let acts = [tool("bash", 500), Act::Delegate(json!({"task": "slow"})), say("ok")];
    let mut sim =
        start(&plan, |call| if call.task() == "t" { acts[call.turn].clone() } else { after(9000, say("ok")) });
    assert!(sim.until_time(60_000).order(json!({"order": "reply", "text": "yes"})).finish().success);
}

#[test]
fn time_in_a_queue_is_not_the_childs() {
    let plan = json!({"chain": [{"task": "first"}, {"task": "t", "maxExecutionTimeMs": 2000}]});
    let lost = Act::Exit(Exit::HostLost("killed".into()));
    for (working_ms, expected) in [(500, "complete"), (1200, "failed timeout")] {
        let mut second = in_turn(vec![after(working_ms, lost.clone()), after(working_ms, say("ok"))]);
        let mut sim = start(&plan, |call| if call.task() == "first" { say("ok") } else { second(call) });
        sim.queue_ms = HOUR;
        assert_eq!(ending(&sim.finish()), expected);
        assert!(sim.now > 3 * HOUR);
    }
    let mut sim = start(&json!({"task": "t", "timeoutMs": 1000}), |_| say("ok"));
    sim.queue_ms = HOUR;
    assert_eq!(sim.finish().steps[0].timeout_phase, Some(TimeoutPhase::Queued));
}

#[test]
fn time_that_muster_was_suspended_for_is_no_childs_silence() {
    let limits = json!({"task": "t", "stallAfterMs": 2000, "stallKillAfterMs": 1000, "toolTimeoutMs": 3000});
    let table = [(1, tool("bash", 0)), (1000, Act::Hang(String::new())), (1000, tool("bash", 9 * HOUR))];
    for ((from, act), reason) in table.into_iter().zip(["complete", "failed stalled", "failed tool_timeout"]) {
        let mut sim = start(&limits, in_turn(vec![act, say("ok")]));
        sim.until_time(from).hear(Event::Tick);
        sim.now += HOUR;
        sim.hear(Event::Tick);
        assert_eq!(ending(&sim.finish()), reason);
        // The 2 s that were left of its limit still run out.
        assert!(reason == "complete" || (2000..2300).contains(&(sim.now - from - HOUR)), "{reason} at {}", sim.now);
    }
}

#[test]
fn a_suspension_that_ends_before_a_limit_is_excused_too_but_timeout_ms_counts_it() {
    for (timeout_ms, reason, seconds) in [(HOUR, "failed tool_timeout", 19), (12_000, "failed timeout", 12)] {
        let plan = json!({"task": "t", "toolTimeoutMs": 10_000, "timeoutMs": timeout_ms});
        let mut sim = start(&plan, |_| tool("bash", HOUR));
        sim.until_time(1000).hear(Event::Tick);
        sim.now += 9000;
        sim.hear(Event::Suspended);
        assert_eq!((ending(&sim.finish()).as_str(), sim.now / 1000), (reason, seconds));
    }
}

#[test]
fn a_save_has_a_limit_only_once_its_step_is_cancelled() {
    let stop = json!({"order": "stop"});
    for (act, stop_at, seconds) in
        [(say("ok"), None, 3600), (say("ok"), Some(60_000), 75), (tool("bash", HOUR), Some(5000), 20)]
    {
        let mut sim = start(&json!({"task": "t"}), |_| act.clone());
        sim.save_ms = HOUR;
        if let Some(time) = stop_at {
            sim.until_time(time).order(stop.clone());
        }
        sim.finish();
        assert_eq!(sim.now / 1000, seconds);
    }
}

#[test]
fn a_tick_that_comes_early_is_asked_for_again() {
    let mut sim = start(&json!({"task": "t", "timeoutMs": 1000}), |_| say("ok"));
    assert!(matches!(sim.run.handle(Timestamp(999), Event::Tick)[..], [Effect::Wake(Some(Timestamp(1000)))]));
}

fn notices(sim: &Sim) -> Vec<(Option<Activity>, Option<NoticeReason>)> {
    let notice = |fact: &Fact| match fact {
        Fact::StepNotice { activity_state, reason, .. } => Some((*activity_state, *reason)),
        _ => None,
    };
    sim.facts().filter_map(notice).collect()
}

#[test]
fn each_notice_comes_once_and_trouble_clears() {
    use NoticeReason::*;
    let trouble = |reason| (Some(Activity::NeedsAttention), Some(reason));
    let long = |reason| (Some(Activity::ActiveLongRunning), Some(reason));
    let (fails, edit, look) = (|| Act::FailedEdit, || Act::Edit("fix"), || tool("ls", 1));
    let table = [
        (json!({}), vec![after(70_000, look())], vec![trouble(Idle), (None, None)]),
        (json!({}), vec![after(100_000, look())], vec![trouble(Idle), trouble(Stalled), (None, None)]),
        (json!({"needsAttentionAfterMs": 1000}), vec![after(2000, look())], vec![trouble(Idle), (None, None)]),
        (json!({}), vec![fails(), fails(), fails(), fails(), edit()], vec![trouble(ToolFailures), (None, None)]),
        (json!({}), vec![fails(), fails(), edit(), fails(), fails()], vec![]),
        (json!({}), vec![tool("bash", HOUR)], vec![long(TimeThreshold)]),
        (json!({"activeNoticeAfterTurns": 2}), vec![look(), look(), look()], vec![long(TurnThreshold)]),
        (json!({"activeNoticeAfterTokens": 200}), vec![look(), look(), look()], vec![long(TokenThreshold)]),
        (json!({"enabled": false}), vec![after(100_000, tool("bash", HOUR))], vec![]),
    ];
    for (control, acts, expected) in table {
        let (run, sim) = play(&json!({"task": "t", "control": control}), in_turn([acts, vec![say("ok")]].concat()));
        assert_eq!((run.success, notices(&sim)), (true, expected), "{control}");
    }
}

#[test]
fn a_notice_is_in_the_document_while_it_holds() {
    let mut sim = start(&json!({"task": "t"}), |_| after(70_000, say("ok")));
    assert_eq!(sim.until_time(65_000).run.document().steps[0].activity_state, Some(Activity::NeedsAttention));
    assert_eq!(sim.finish().steps[0].activity_state, None);
}
