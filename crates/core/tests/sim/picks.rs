//! `pick`: best of N.

use muster_core::child::ReplyEnd;
use muster_core::view::Document;
use serde_json::{Value, json};

use crate::plans::with;
use crate::pretend::{Act, after, say};
use crate::scenarios::{ending, statuses};
use crate::setting::Setting;
use crate::simulator::{Call, play, start};

fn group(tasks: &[&str], pick: Value) -> Value {
    let members: Vec<Value> = tasks.iter().map(|task| json!({"task": task, "label": task.to_lowercase()})).collect();
    json!({"parallel": members, "worktree": true, "pick": pick, "as": "best"})
}

fn chain(group: Value) -> Value {
    json!({"chain": [group, {"task": "NEXT {previous} {outputs.best}"}]})
}

fn is_judge(call: &Call) -> bool {
    call.task().starts_with("Pick the best")
}

fn model(call: &Call) -> Act {
    match call.task() {
        _ if is_judge(call) => Act::Submit(json!({"pick": "Slow", "reason": "it took care"})),
        "BAD" => Act::End(ReplyEnd::Error("400".into())),
        "SLOW" | "QUICK" if call.turn == 0 => Act::Edit("fix"),
        "SLOW" => after(9000, say("slow")),
        task => after(1000, say(&task.to_lowercase())),
    }
}

fn picked(run: &Document) -> Vec<&str> {
    run.steps.iter().filter(|step| step.picked == Some(true)).map(|step| step.label.as_str()).collect()
}

#[test]
fn the_first_to_pass_stops_the_rest_and_alone_goes_on() {
    let group = with(group(&["BAD", "SLOW", "QUICK", "SLOW", "SLOW"], json!("first")), json!({"concurrency": 3}));
    let (run, sim) = play(&chain(group), model);
    assert_eq!((ending(&run), picked(&run)), ("complete".into(), vec!["quick"]));
    assert_eq!(statuses(&run), "failed stopped complete stopped skipped complete");
    assert!(sim.calls.last().unwrap().task() == "NEXT quick quick" && sim.now < 5000);
    let has_lost: Vec<bool> = run.steps.iter().map(|row| run.has_lost(row)).collect();
    assert_eq!(has_lost, [true, true, false, true, true, false]);
}

#[test]
fn a_judge_sees_the_complete_ones_and_a_loser_does_not_skip_it() {
    let (run, sim) = play(&chain(group(&["BAD", "QUICK", "SLOW"], json!({"agent": "critic", "focus": "care"}))), model);
    assert_eq!(
        (run.success, picked(&run), run.steps[2].pick_reason.as_deref()),
        (true, vec!["slow"], Some("it took care"))
    );
    let shown = sim.calls.iter().find(|call| is_judge(call)).unwrap().task();
    assert!(
        shown.contains("Focus on: care") && shown.matches("<diff>").count() == 2 && !shown.contains("BAD"),
        "{shown}"
    );
    assert_eq!(sim.calls.last().unwrap().task(), "NEXT slow slow");
    let results: Vec<String> = run.candidates().into_iter().map(|cells| cells[2].clone()).collect();
    assert_eq!(results, ["provider_error", "complete", "picked"]);
}

#[test]
fn no_judge_is_paid_for_one_candidate_and_none_is_no_success() {
    let (run, sim) = play(&chain(group(&["BAD", "QUICK"], json!({"agent": "critic"}))), model);
    assert!(run.success && picked(&run) == ["quick"] && !sim.calls.iter().any(is_judge));
    for pick in [json!("first"), json!({"agent": "critic"})] {
        let (run, _) = play(&chain(with(group(&["BAD", "BAD"], pick), json!({"allowFailure": true}))), model);
        assert_eq!((ending(&run).as_str(), picked(&run).len()), ("failed provider_error", 0));
    }
}

#[test]
fn a_judge_that_names_no_complete_candidate_is_sent_back() {
    let script =
        |call: &Call| if is_judge(call) && call.turn == 0 { Act::Submit(json!({"pick": "bad"})) } else { model(call) };
    let (run, sim) = play(&chain(group(&["BAD", "QUICK", "SLOW"], json!({"agent": "critic"}))), script);
    assert!(picked(&run) == ["slow"] && sim.denials[0].contains("step-1-agent-2, step-1-agent-3"));
}

#[test]
fn a_resume_after_a_failed_judge_pays_for_the_judge_alone() {
    let broken = |call: &Call| if is_judge(call) { Act::End(ReplyEnd::Error("400".into())) } else { model(call) };
    let (run, sim) = play(&json!({"chain": [group(&["BAD", "QUICK", "SLOW"], json!({"agent": "critic"}))]}), broken);
    assert!(!run.success && run.complete_steps().is_empty());
    let mut resumed = sim.resume(json!({}), model);
    assert_eq!((picked(&resumed.finish()), resumed.calls.len()), (vec!["slow"], 1));
}

#[test]
fn a_pause_is_no_loss() {
    let mut sim = start(&chain(group(&["BAD", "QUICK", "SLOW"], json!({"agent": "critic"}))), model);
    assert_eq!(ending(&sim.until_time(4000).order(json!({"order": "pause"})).finish()), "paused");
    assert_eq!(picked(&sim.resume(json!({}), model).finish()), ["slow"]);
}

#[test]
fn a_follow_up_goes_to_the_winner() {
    let (_, sim) = play(&json!({"chain": [group(&["BAD", "QUICK", "SLOW"], json!("first"))]}), model);
    let mut resumed = sim.resume(json!({"message": "more"}), |_| say("more"));
    let run = resumed.finish();
    assert_eq!((run.success, run.output.as_str(), resumed.calls.len()), (true, "more", 1));
}

#[test]
fn what_cannot_stand_beside_pick_is_refused_and_a_shared_checkout_is_warned_of() {
    let admit = |plan: Value| Setting::new().admit(&plan);
    let tasks = json!({"tasks": [{"task": "t", "count": 2}], "pick": "first"});
    assert!(admit(tasks.clone()).unwrap().warnings()[0].contains("worktree: true"));
    assert_eq!(admit(with(tasks.clone(), json!({"failFast": true}))).unwrap_err().path, "failFast");
    assert_eq!(admit(with(tasks, json!({"pick": "best"}))).unwrap_err().path, "pick");
    assert_eq!(admit(json!({"chain": [{"parallel": [{"task": "t"}], "as": "x"}]})).unwrap_err().path, "chain[0].as");
}

#[test]
fn a_judge_that_fails_is_the_reason_and_no_loser_is() {
    let script = |call: &Call| if is_judge(call) { Act::End(ReplyEnd::Error("no judge".into())) } else { model(call) };
    let (run, _) = play(&chain(group(&["BAD", "SLOW", "QUICK"], json!({"agent": "critic"}))), script);
    assert_eq!(run.error.unwrap(), "step-1-judge: no judge");
}

#[test]
fn a_paused_candidate_loses_like_any_other() {
    let mut sim = start(&chain(group(&["SLOW", "QUICK"], json!("first"))), model);
    let run = sim.order(json!({"order": "pause", "step": "slow"})).finish();
    assert_eq!((run.success, picked(&run)), (true, vec!["quick"]));
}
