//! Steering, questions, stopping, pausing and appending.

use muster_core::child::{ChildEvent, Exit};
use muster_core::control::{Control, SteerState};
use muster_core::run::Event;
use muster_core::view::Document;
use muster_core::{Status, StepId, Timestamp};
use serde_json::{Value, json};

use crate::plans::with;
use crate::pretend::{Act, after, say, tool};
use crate::scenarios::{ending, statuses};
use crate::setting::Setting;
use crate::simulator::{Call, Sim, in_turn, play, start};

/// Works for ten seconds, and then repeats the last thing that it heard.
pub fn echo(call: &Call) -> Act {
    if call.turn == 0 { tool("bash", 10_000) } else { say(call.last_heard()) }
}

fn steer(text: &str) -> Value {
    json!({"order": "steer", "text": text, "mode": "steer"})
}

fn to(step: &str, order: Value) -> Value {
    with(order, json!({"step": step}))
}

fn receipts(run: &Document) -> Vec<SteerState> {
    run.steps.iter().flat_map(|step| &step.steers).map(|steer| steer.state).collect()
}

fn refusal(sim: &mut Sim, order: Value) -> String {
    sim.control(serde_json::from_value(order).unwrap()).err().unwrap().to_string()
}

#[test]
fn a_steer_waits_for_the_tool_and_a_follow_up_for_the_answer() {
    for (mode, calls) in [("steer", 2), ("follow_up", 3)] {
        let mut sim = start(&json!({"task": "t"}), echo);
        sim.until_time(1000).order(with(steer("left"), json!({"mode": mode})));
        assert_eq!(receipts(&sim.until_time(9000).run.document()), [SteerState::Queued]);
        let run = sim.finish();
        assert_eq!(
            (run.output.as_str(), receipts(&run), sim.calls.len()),
            ("left", vec![SteerState::Delivered], calls)
        );
        assert!(refusal(&mut sim, steer("too late")).contains("is complete"));
    }
}

#[test]
fn a_steer_goes_to_all_running_children_or_waits_for_the_one_that_it_names() {
    let mut sim = start(&json!({"chain": [{"parallel": [{"task": "t", "count": 2}]}, {"task": "next"}]}), echo);
    let run = sim.until_time(1000).order(steer("all")).order(to("step-2", steer("you"))).finish();
    assert_eq!(run.steps.iter().map(|step| &step.output).collect::<Vec<_>>(), ["all", "all", "next\n\nyou"]);
    assert_eq!(receipts(&run), [SteerState::Delivered; 3]);
}

#[test]
fn a_steer_is_not_taken_for_heard_because_the_task_holds_its_words() {
    let mut sim = start(&json!({"task": "go on"}), |_| Act::Hang(String::new()));
    sim.until(|sim| sim.run.document().steps[0].model_attempts.len() == 1);
    sim.run.control(Timestamp(sim.now), serde_json::from_value(steer("go")).unwrap()).unwrap();
    sim.run.handle(Timestamp(sim.now), Event::Child(StepId::new("step-1"), ChildEvent::Heard("go on".into())));
    assert_eq!(receipts(&sim.run.document()), [SteerState::Queued]);
}

#[test]
fn a_steer_outlasts_a_compaction_a_lost_pool_and_a_check() {
    let plan = json!({"task": "t", "acceptance": {"verify": {"command": "hang", "allowFailure": true}}});
    let lost = after(5000, Act::Exit(Exit::HostLost("killed".into())));
    for first in [Act::Compact(5000), lost, say("early")] {
        let mut sim = start(&plan, |call| if call.turn == 0 { first.clone() } else { say(call.last_heard()) });
        let run = sim.until_time(1000).order(steer("left")).finish();
        assert_eq!((run.output.ends_with("left"), receipts(&run)), (true, vec![SteerState::Delivered]), "{first:?}");
    }
}

#[test]
fn a_steer_that_is_never_heard_fails() {
    let plan = json!({"chain": [{"task": "t", "maxTurns": 1, "graceTurns": 0}, {}]});
    for act in [Act::Hang(String::new()), Act::SayAndLinger("done".into())] {
        let mut sim = start(&plan, |_| act.clone());
        assert_eq!(receipts(&sim.until_time(1000).order(steer("left")).finish()), [SteerState::Failed]);
    }
    let mut sim = start(&plan, echo);
    assert_eq!(receipts(&sim.order(to("step-2", steer("later"))).finish()), [SteerState::Failed]);
}

#[test]
fn a_question_blocks_until_its_reply_or_its_time_limit() {
    let script = || in_turn(vec![Act::Progress("halfway"), Act::Question("red or blue?"), say("ok")]);
    let mut sim = start(&json!({"task": "t"}), script());
    let waiting = sim.until_time(500_000).run.document().steps.remove(0);
    assert_eq!(
        (waiting.question.unwrap().text.as_str(), waiting.progress.as_deref()),
        ("red or blue?", Some("halfway"))
    );
    assert!(sim.order(json!({"order": "reply", "text": "blue"})).finish().success);
    assert_eq!(sim.results.last().unwrap(), "blue");
    for (control, seconds) in [(json!({}), 600), (json!({"questionTimeoutMs": 5000}), 5)] {
        let (run, sim) = play(&json!({"task": "t", "control": control}), script());
        assert!(run.success && sim.now / 1000 == seconds && sim.denials[0].contains("Nobody replied"));
    }
}

#[test]
fn a_reply_needs_one_child_that_asks() {
    let mut sim = start(&json!({"tasks": [{"task": "t", "count": 2}]}), in_turn(vec![Act::Question("?"), say("ok")]));
    let reply = json!({"order": "reply", "text": "blue"});
    assert!(refusal(&mut sim, reply.clone()).contains("no question is open"));
    assert!(refusal(sim.until_time(1000), reply.clone()).contains("step-1-agent-1, step-1-agent-2"));
    assert!(sim.order(to("step-1-agent-2", reply.clone())).order(reply).finish().success);
}

#[test]
fn only_a_clear_yes_permits_a_tool() {
    let plan = json!({"task": "t", "permissions": {"edit": "ask"}, "completionGuard": true});
    for (reply, permitted) in [(Some(" Yes."), true), (Some("yes, but not that file"), false), (None, false)] {
        let mut sim = start(&plan, in_turn(vec![Act::Edit("fix"), say("ok")]));
        if let Some(text) = reply {
            sim.until_time(1000).order(json!({"order": "reply", "text": text}));
        }
        assert_eq!(sim.finish().success, permitted);
    }
}

#[test]
fn one_child_stops_or_pauses_alone_and_the_chain_goes_no_further() {
    let plan = json!({"chain": [{"parallel": [{"task": "t", "count": 2}]}, {}]});
    let table = [
        ("stop", "step-1-agent-1", "stopped", "stopped complete skipped"),
        ("pause", "step-1-agent-1", "paused", "paused complete pending"),
        ("stop", "step-2", "stopped", "complete complete stopped"),
    ];
    for (order, step, state, steps) in table {
        let run = start(&plan, echo).until_time(1000).order(json!({"order": order, "step": step})).finish();
        assert_eq!((ending(&run), statuses(&run)), (state.into(), steps.into()));
    }
}

#[test]
fn a_stop_overrides_a_pause_however_far_that_has_come() {
    let plan = json!({"chain": [{"parallel": [{"task": "t", "count": 2}]}, {}]});
    let (pause, stop) = (json!({"order": "pause"}), json!({"order": "stop"}));
    for [first, second] in [[&pause, &stop], [&stop, &pause]] {
        let run = start(&plan, echo).until_time(1000).order(first.clone()).order(second.clone()).finish();
        assert_eq!((run.state, statuses(&run).as_str()), (Status::Stopped, "stopped stopped skipped"));
    }
    for (order, steps) in
        [(stop.clone(), "stopped stopped skipped"), (to("step-1-agent-1", stop), "stopped complete skipped")]
    {
        let mut sim = start(&plan, echo);
        let run =
            sim.until_time(1000).order(to("step-1-agent-1", pause.clone())).until_time(2000).order(order).finish();
        assert_eq!((run.state, statuses(&run).as_str()), (Status::Stopped, steps));
    }

    let mut sim = start(&plan, echo);
    let paused = sim.until_time(1000).order(to("step-2", steer("later"))).order(pause).finish();
    assert_eq!((statuses(&paused).as_str(), receipts(&paused)), ("paused paused pending", vec![SteerState::Queued]));
    let mut ledger = sim.replay();
    ledger.apply(&ledger.stopping_entry(Timestamp(sim.now)).unwrap()).unwrap();
    let run = ledger.document();
    assert_eq!((statuses(&run).as_str(), receipts(&run)), ("stopped stopped skipped", vec![SteerState::Failed]));
    assert_eq!(ledger.stopping_entry(Timestamp(sim.now)), None);
}

#[test]
fn a_step_that_is_stopped_ahead_of_a_when_that_does_not_hold_is_skipped() {
    let plan = json!({"chain": [{"task": "t", "as": "x"}, {"when": {"output": "x", "equals": "other"}}]});
    let run = start(&plan, echo).order(json!({"order": "stop", "step": "step-2"})).finish();
    assert_eq!((run.success, statuses(&run).as_str()), (true, "complete skipped"));
}

#[test]
fn appended_nodes_follow_a_running_chain_and_share_its_limits() {
    let append = |sim: &mut Sim, plan: Value| {
        let mut setting = Setting::new();
        let (caller, seed) = sim.run.ledger().scope_for_appending();
        setting.caller = caller;
        setting.seed = seed;
        sim.control(Control::Append { workflow: Box::new(setting.admit(&plan).unwrap()) }).map(drop)
    };
    let mut sim = start(&json!({"chain": [{"task": "one", "as": "first"}]}), echo);
    append(sim.until_time(1000), json!({"chain": [{"task": "two {outputs.first}"}, {}]})).unwrap();
    assert!(append(&mut sim, json!({"task": "t", "usageBudget": {"costUsd": 1}})).is_err());
    let run = sim.finish();
    assert_eq!((run.output.as_str(), run.steps[2].id.as_str()), ("two one", "step-3"));
    assert!(append(&mut sim, json!({"task": "t"})).is_err());
    assert!(append(&mut start(&json!({"task": "t"}), echo), json!({"task": "t"})).is_err());
}
