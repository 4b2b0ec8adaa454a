//! What `resume` does with each kind of end, with a budget, and with a message.

use muster_core::child::{Exit, ReplyEnd};
use muster_core::journal::Fact;
use serde_json::{Value, json};

use crate::acceptance::{fan_out, judging};
use crate::budgets::tireless;
use crate::orders::echo;
use crate::plans::is_review;
use crate::pretend::{Act, say};
use crate::scenarios::{ending, statuses};
use crate::simulator::{Call, Sim, fold, in_turn, play, start};

fn refusal(sim: &Sim, resume: Value) -> String {
    sim.resume_at(sim.journal.len(), &serde_json::from_value(resume).unwrap(), echo).err().unwrap().to_string()
}

#[test]
fn a_lost_run_keeps_what_is_finished_and_continues_the_rest_in_its_sessions() {
    let mut lost = start(&json!({"chain": [{"task": "one"}, {"task": "two"}, {"task": "three"}]}), echo);
    let document = lost.until_time(15_000).replay().lost_document();
    assert_eq!((ending(&document), statuses(&document)), ("lost".into(), "complete pending pending".into()));
    let mut sim = lost.resume(json!({}), echo);
    let run = sim.finish();
    assert_eq!((run.success, run.usage.turns, run.pid, run.run_id), (true, 6, 8, document.run_id));
    assert!(matches!(&sim.calls[0].heard[..], [task, next] if task == "two" && next.contains("interrupted")));
}

#[test]
fn a_spent_budget_must_be_raised_and_what_is_spent_still_counts() {
    let (_, spent) =
        play(&json!({"task": "t", "maxCost": 0.5, "graceTurns": 0, "usageBudget": {"costUsd": 0.3}}), tireless);
    assert!(refusal(&spent, json!({})).contains("larger budget"));
    assert!(refusal(&spent, json!({"usageBudget": {"tokens": 1e6}})).contains("costUsd"));
    for (hard, end, cost) in [(0.4, "partial usage_budget", 0.4), (9.0, "partial max_cost", 0.5)] {
        let run = spent.resume(json!({"usageBudget": {"costUsd": hard}}), tireless).finish();
        assert_eq!((ending(&run).as_str(), run.usage.cost), (end, cost));
    }
}

#[test]
fn a_childs_limits_begin_anew_only_once_they_have_ended_it() {
    let plan = json!({"task": "t", "maxTurns": 3, "graceTurns": 1});
    let (_, crashed) =
        play(&plan, |call| if call.turn < 2 { tireless(call) } else { Act::Exit(Exit::Died("9".into())) });
    let mut cut_off = crashed.resume(json!({}), tireless);
    assert_eq!(cut_off.finish().usage.turns, 4);
    assert_eq!(cut_off.resume(json!({}), tireless).finish().usage.turns, 8);
}

#[test]
fn the_journal_decides_whose_limits_begin_anew_and_an_older_one_keeps_its_rule() {
    let (_, cut_off) = play(&json!({"task": "t", "maxTurns": 3, "graceTurns": 1}), tireless);
    let resumed = cut_off.resume(json!({}), tireless);
    let [announcement, resumption, ..] = &resumed.journal[cut_off.journal.len()..] else { panic!("too few entries") };
    assert_eq!(json!(announcement.fact), json!({"type": "run.resuming", "reset": ["step-1"]}));

    // The turns that the child has used in all, if the run is lost right after these facts and resumed again.
    let turns_after = |facts: &[Value]| {
        let mut sim = cut_off.resume(json!({}), tireless);
        sim.journal.truncate(cut_off.journal.len());
        for mut fact in facts.iter().cloned() {
            fact["seq"] = json!(sim.journal.len() + 1);
            sim.journal.push(serde_json::from_value(fact).unwrap());
        }
        sim.resume(json!({}), tireless).finish().usage.turns
    };
    assert_eq!(turns_after(&[json!(announcement), json!(resumption)]), 8);
    assert_eq!(turns_after(&[json!(resumption)]), 8, "as version 0.1.0 wrote it");
    assert_eq!(turns_after(&[json!({"type": "run.resuming", "at": 0, "reset": []}), json!(resumption)]), 4);
}

#[test]
fn a_follow_up_keeps_the_earlier_answer_and_runs_nothing_else() {
    let (before, done) = play(&json!({"chain": [{"task": "one", "as": "first"}, {"task": "two"}]}), echo);
    let mut sim = done.resume(json!({"message": "and then?"}), echo);
    let run = sim.finish();
    let (step, earlier) = (&run.steps[1], &run.steps[1].earlier_outputs[0]);
    assert_eq!((run.success, run.output.as_str(), earlier.output.as_str()), (true, "and then?", "two"));
    assert!(earlier.output_path == before.steps[1].output_path && earlier.output_path != step.output_path);
    assert_eq!((sim.calls.len(), sim.calls[0].heard.join("|").as_str()), (1, "two|and then?"));
    let run = sim.resume(json!({"step": "step-1", "message": "again"}), echo).finish();
    assert_eq!(
        (run.output.as_str(), &*run.outputs["first"].text, run.steps[1].output.as_str()),
        ("again", "again", "and then?")
    );
}

#[test]
fn a_follow_up_is_answered_whenever_the_crash_comes() {
    let (_, done) = play(&json!({"task": "t"}), |_| say("first"));
    let mut whole = done.resume(json!({"message": "more"}), |_| say("second"));
    whole.finish();
    let queued = whole.facts().position(|fact| matches!(fact, Fact::SteerQueued { .. })).unwrap();
    for entries in queued + 1..whole.journal.len() {
        let run = whole.resume_at(entries, &Default::default(), |_| say("second")).unwrap().unwrap().finish();
        assert_eq!((run.output.as_str(), run.steps[0].earlier_outputs.len(), run.usage.turns), ("second", 1, 2));
    }
}

#[test]
fn a_follow_up_survives_a_lost_pool() {
    let (_, done) = play(&json!({"task": "t"}), |_| say("first"));
    let script = in_turn(vec![say("first"), Act::Exit(Exit::HostLost("killed".into())), say("second")]);
    assert_eq!(done.resume(json!({"message": "more"}), script).finish().output, "second");
}

#[test]
fn a_message_needs_a_child_that_it_is_clearly_for() {
    let (_, group) = play(&json!({"tasks": [{"task": "t", "count": 2}]}), echo);
    assert!(refusal(&group, json!({"message": "more"})).contains("name its step"));
    assert!(refusal(&group, json!({"message": "more", "step": "step-1-agent-3"})).contains("step-1-agent-3"));
    let (_, chain) = play(&json!({"chain": [{"task": "t", "as": "x"}, {"when": {"output": "x", "equals": 1}}]}), echo);
    assert!(refusal(&chain, json!({"message": "more", "step": "step-2"})).contains("skipped"));
}

#[test]
fn after_a_follow_up_to_an_earlier_step_the_runs_output_is_still_its_last_nodes() {
    let plan = json!({"chain": [{"task": "one"}, {"task": "two"}]});
    let (_, failed) = play(&plan, |call| if call.task() == "one" { say("1") } else { Act::Overflow });
    let run = failed.resume(json!({"step": "step-1", "message": "more"}), |call| say(call.task())).finish();
    assert_eq!((run.success, run.output.as_str()), (true, "two"));
}

#[test]
fn a_follow_up_in_a_fan_out_has_its_acceptance_run_again() {
    let script =
        |call: &Call| if is_review(call) { judging(!call.task().contains("spoiled")) } else { say(call.last_heard()) };
    let (run, done) = fan_out(json!({"acceptance": {"review": "critic"}}), script);
    assert!(run.success);
    assert!(!done.resume(json!({"step": "step-2-item-1", "message": "spoiled"}), script).finish().success);
}

#[test]
fn half_a_reply_is_never_taken_for_the_answer() {
    let broken = Act::Hang("half".into());
    let plan = json!({"task": "t", "completionGuard": true});
    let mut paused = start(&plan, in_turn(vec![say("I will"), broken]));
    assert_eq!(paused.until_time(5000).order(json!({"order": "pause"})).finish().output, "half");
    paused.disk.0.push((0, crate::disk::Write::File("/repo".into(), "by the user")));
    assert_eq!(paused.resume(json!({}), |_| say("whole")).finish().output, "whole");
}

#[test]
fn a_pause_uses_up_no_repair() {
    let plan = json!({"task": "t", "acceptance": {"verify": "fix", "maxFinalizationTurns": 1}});
    let slow = |call: &Call| if call.turn == 0 { say("draft") } else { Act::Hang(String::new()) };
    let mut sim = start(&plan, slow);
    for _ in 0..3 {
        assert_eq!(ending(&sim.until_time(sim.now + 5000).order(json!({"order": "pause"})).finish()), "paused");
        sim = sim.resume(json!({}), slow);
    }
    let mends = |call: &Call| if call.tools.is_empty() { Act::Edit("fix") } else { say("final") };
    assert!(sim.resume(json!({}), mends).finish().success);
}

#[test]
fn rejected_work_is_checked_again_before_anything_is_paid() {
    let (_, mut rejected) = play(&json!({"task": "t", "acceptance": {"verify": "fix"}}), |_| say("done"));
    rejected.disk.0.push((0, crate::disk::Write::File("/repo".into(), "fix")));
    let mut sim = rejected.resume(json!({}), echo);
    assert!(sim.finish().success && sim.launches.is_empty());
}

#[test]
fn a_failed_step_or_loop_gets_another_go() {
    let (_, failed) = play(&json!({"chain": [{"task": "t"}, {}]}), |_| Act::End(ReplyEnd::Error("503".into())));
    assert_eq!(statuses(&failed.resume(json!({}), echo).finish()), "complete complete");
    let plan = json!({"chain": [{"repeat": [{"task": "t", "as": "x"}], "until": {"output": "x", "equals": "yes"}, "maxRounds": 2}]});
    let (run, out_of_rounds) = play(&plan, |_| say("no"));
    assert_eq!(ending(&run), "failed max_rounds");
    assert_eq!(out_of_rounds.resume(json!({}), |_| say("no")).finish().steps.len(), 4);
}

#[test]
fn a_lost_run_can_be_stopped_and_still_be_resumed() {
    let mut sim = start(&json!({"chain": [{"task": "t"}, {}]}), echo);
    let stop = sim.until_time(1000).replay().stopping_entry(muster_core::Timestamp(2000));
    sim.journal.extend(stop);
    assert_eq!(statuses(&fold(&sim.journal).lost_document()), "stopped skipped");
    assert!(sim.resume(json!({}), echo).finish().success);
}
