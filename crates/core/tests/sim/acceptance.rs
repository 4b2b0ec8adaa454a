//! Each part of acceptance, and what goes back to the child when it fails.

use muster_core::acceptance::{AcceptanceStatus, VerifyStatus};
use muster_core::child::ReplyEnd;
use muster_core::view::Document;
use serde_json::{Value, json};

use crate::plans::{is_review, with};
use crate::pretend::{Act, say, tool};
use crate::scenarios::{ending, statuses};
use crate::simulator::{Call, Sim, in_turn, play, start};

fn accepting(acceptance: Value) -> Value {
    json!({"task": "BUILD", "acceptance": acceptance})
}

fn reporting(text: &str, report: Value) -> Act {
    say(&format!("{text}\n```acceptance-report\n{report}\n```"))
}

pub fn judging(passes: bool) -> Act {
    Act::Submit(json!({"verdict": if passes { "no-blockers" } else { "blockers" }, "findings": ["off by one"]}))
}

fn status(run: &Document) -> AcceptanceStatus {
    run.steps[0].acceptance.as_ref().unwrap().status
}

#[test]
fn a_failed_command_goes_back_with_its_output_and_every_round_is_kept() {
    let (run, sim) = play(
        &accepting(json!({"verify": ["true", "fix"]})),
        in_turn(vec![say("draft"), Act::Edit("fix"), say("final")]),
    );
    assert_eq!((status(&run), run.output.as_str(), sim.launches.len()), (AcceptanceStatus::Verified, "final", 1));
    assert!(sim.calls[1].last_heard().contains("`fix` exited with 1.\nfix is missing"));
    assert!(!sim.calls[0].task().contains("acceptance-report"));
    let runs = &run.steps[0].acceptance.as_ref().unwrap().verify_runs;
    let passed: Vec<_> = runs.iter().map(|run| (run.round, run.status == VerifyStatus::Passed)).collect();
    assert_eq!(passed, [(1, true), (1, false), (2, true), (2, true)]);
}

#[test]
fn a_command_has_a_time_limit_and_ends_with_the_run() {
    let plan = accepting(json!({"verify": "hang", "maxFinalizationTurns": 0}));
    let (run, _) = play(&plan, |_| say("done"));
    assert!(run.error.unwrap().contains("timed out after 2m00s") && run.output == "done");
    let mut sim = start(&plan, |_| say("done"));
    let run = sim.until_time(5000).order(json!({"order": "stop"})).finish();
    assert_eq!((ending(&run).as_str(), run.output.as_str(), sim.now / 1000), ("stopped", "done", 5));
    assert_eq!(run.steps[0].acceptance, None);
}

#[test]
fn commands_run_in_the_worktree() {
    let plan = json!({"tasks": [accepting(json!({"verify": "fix"})), {"task": "IDLE", "acceptance": {"verify": "fix"}}], "worktree": true});
    let (run, _) =
        play(
            &plan,
            |call| if call.task().starts_with("BUILD") && call.turn == 0 { Act::Edit("fix") } else { say("ok") },
        );
    assert_eq!(statuses(&run), "complete failed");
    assert_eq!(run.steps[0].worktree.as_ref().unwrap().files, ["fix"]);
}

#[test]
fn a_report_is_stripped_and_one_by_itself_leaves_the_answer_standing() {
    let plan = json!({"chain": [accepting(json!({"evidence": "manual-notes"})), {"task": "NEXT {previous}"}]});
    let mut first = in_turn(vec![say("the answer"), reporting("", json!({"notes": "fine"}))]);
    let (run, sim) = play(&plan, |call| if call.task().starts_with("NEXT") { say("ok") } else { first(call) });
    assert!(sim.calls[1].last_heard().contains("has no `acceptance-report` block"));
    assert_eq!((status(&run), sim.calls[2].task()), (AcceptanceStatus::Checked, "NEXT the answer"));
}

#[test]
fn a_value_stays_the_answer_through_a_report_and_a_rejection() {
    let plan = |acceptance| with(accepting(acceptance), json!({"outputSchema": {"type": "integer"}}));
    let acts = vec![tool("ls", 1), Act::Submit(json!(7)), reporting("", json!({}))];
    let (run, _) = play(&plan(json!("attested")), in_turn(acts));
    assert_eq!((run.success, run.output.as_str()), (true, "7"));
    let (run, _) = play(&plan(json!({"verify": "fix"})), |call| Act::Submit(json!(call.turn)));
    assert_eq!((run.success, run.output.as_str()), (false, "2"));
    let (run, _) =
        play(&plan(json!({"verify": "fix"})), in_turn(vec![Act::Submit(json!(1)), Act::Edit("fix"), say("2")]));
    assert_eq!(run.steps[0].structured_output.as_deref(), Some(&json!(2)));
}

#[test]
fn claims_are_checked_against_the_tree() {
    let table = [
        ("real", json!({"changedFiles": ["real"], "noStagedFiles": true}), None),
        ("real", json!({"changedFiles": ["real", "imagined"]}), Some("but they have not: imagined")),
        ("staged", json!({"noStagedFiles": true}), Some("but these files are: staged")),
    ];
    for (file, report, fault) in table {
        let (run, _) = play(&accepting(json!("attested")), in_turn(vec![Act::Edit(file), reporting("done", report)]));
        assert_eq!(run.success, fault.is_none());
        assert!(fault.is_none_or(|fault| run.error.unwrap().contains(fault)));
    }
}

#[test]
fn only_a_required_criterion_rejects_and_stop_rules_are_only_told() {
    let terms = json!({"criteria": [{"must": "be quick", "severity": "recommended"}], "stopRules": "the API changes"});
    let (run, sim) = play(&accepting(terms), |_| reporting("done", json!({})));
    assert!(run.success && ["be quick", "the API changes"].iter().all(|text| sim.calls[0].task().contains(text)));
}

#[test]
fn a_reviewer_sees_the_task_and_the_diff_of_work_that_has_passed_all_else() {
    let plan = accepting(json!({"verify": "fix", "review": {"agent": "critic", "focus": "bounds"}}));
    let mut worker = in_turn(vec![say("untested"), Act::Edit("fix"), say("draft"), say("final")]);
    let (run, sim) =
        play(&plan, |call| if is_review(call) { judging(call.task().contains("final")) } else { worker(call) });
    let reviews: Vec<_> = sim.calls.iter().filter(|call| is_review(call)).collect();
    assert_eq!((status(&run), reviews.len(), reviews[0].model.as_str()), (AcceptanceStatus::Reviewed, 2, "p/c"));
    assert!(["BUILD", "draft", "+++ fix", "bounds"].iter().all(|part| reviews[0].task().contains(part)));
    assert!(sim.calls[4].last_heard().contains("off by one"));
    assert_eq!((run.steps[0].usage.turns, run.steps[0].children.len()), (6, 2));
}

#[test]
fn a_review_that_fails_accepts_nothing_and_is_not_the_childs_to_mend() {
    let broken = Act::End(ReplyEnd::Error("401".into()));
    let (run, sim) =
        play(
            &accepting(json!({"review": "critic"})),
            |call| if is_review(call) { broken.clone() } else { say("done") },
        );
    assert_eq!((ending(&run).as_str(), sim.calls.len()), ("failed acceptance_rejected", 2));
    assert!(run.error.unwrap().contains("401"));
}

#[test]
fn the_guard_goes_by_the_tree_and_reminds_once() {
    let plan = json!({"task": "t", "completionGuard": true});
    let (run, sim) = play(&plan, in_turn(vec![Act::FailedEdit, say("I will")]));
    assert_eq!((ending(&run).as_str(), run.output.as_str(), sim.calls.len()), ("failed no_changes", "I will", 3));
    let (run, _) = play(&plan, in_turn(vec![say("I will"), Act::Edit("fix"), say("I have")]));
    assert_eq!((run.success, run.output.as_str(), &run.steps[0].acceptance), (true, "I have", &None));
}

#[test]
fn a_watchdog_warns_as_the_child_works_and_its_open_blockers_reject() {
    let plan = accepting(json!({"watchdog": {"agent": "critic", "everyTools": 1}, "maxFinalizationTurns": 0}));
    for (response, expected) in [(Act::Edit("patched"), "complete"), (tool("ls", 1), "failed acceptance_rejected")] {
        let mut worker = in_turn(vec![Act::Edit("flawed"), tool("bash", 5000), response, say("done")]);
        let (run, sim) =
            play(&plan, |call| if is_review(call) { judging(call.task().contains("patched")) } else { worker(call) });
        let third = sim.calls.iter().find(|call| !is_review(call) && call.turn == 2).unwrap();
        assert_eq!((ending(&run).as_str(), third.last_heard().contains("off by one")), (expected, true));
    }
    let (run, sim) = play(&plan, in_turn(vec![tool("ls", 1), say("nothing to change")]));
    assert_eq!((run.success, sim.launches.len()), (true, 1));
}

pub fn fan_out<'a>(node: Value, mut script: impl FnMut(&Call) -> Act + 'a) -> (Document, Sim<'a>) {
    let node =
        with(json!({"expand": {"from": {"output": "list"}, "maxItems": 2}, "parallel": {"task": "ITEM {item}"}}), node);
    let plan = json!({"chain": [{"task": "LIST", "as": "list", "outputSchema": {}}, node]});
    play(&plan, move |call| if call.task() == "LIST" { Act::Submit(json!(["a", "b"])) } else { script(call) })
}

#[test]
fn a_fan_outs_acceptance_is_over_all_of_its_children() {
    let one_edits =
        |call: &Call| if call.task().starts_with("ITEM b") && call.turn == 0 { Act::Edit("fix") } else { say("ok") };
    let verify = json!({"acceptance": {"verify": "fix"}});
    let (run, _) = fan_out(verify.clone(), one_edits);
    assert_eq!(statuses(&run), "complete complete complete");
    assert_eq!(run.workflow_graph.nodes[1].acceptance.as_ref().unwrap().status, AcceptanceStatus::Verified);
    let (run, _) = fan_out(verify.clone(), |_| say("ok"));
    assert_eq!(
        (ending(&run), statuses(&run)),
        ("failed acceptance_rejected".into(), "complete complete complete failed".into())
    );
    let (run, _) = fan_out(with(verify, json!({"worktree": true})), one_edits);
    assert_eq!(statuses(&run), "complete failed complete");

    let (run, sim) =
        fan_out(
            json!({"acceptance": {"review": "critic"}}),
            |call| if is_review(call) { judging(true) } else { say("ok") },
        );
    assert!(run.success && sim.calls[3].task().contains("=== Dynamic Item 2"));
    assert_eq!((sim.calls.len(), run.steps[3].usage.turns), (4, 1));
}

#[test]
fn a_fan_out_needs_evidence_from_one_child_and_its_criteria_from_each() {
    for (notes, accepted) in [("seen", true), ("", false)] {
        let report = |call: &Call| json!({"manualNotes": if call.task().starts_with("ITEM b") { notes } else { "" }});
        let (run, _) =
            fan_out(json!({"acceptance": {"evidence": "manual-notes"}}), |call| reporting("ok", report(call)));
        assert_eq!(run.success, accepted);
    }
    let both = json!({"acceptance": {"criteria": "all"}, "parallel": {"acceptance": {"criteria": "own"}}});
    let (run, _) = fan_out(both, |_| {
        reporting("ok", json!({"criteriaSatisfied": [{"id": "criterion-1", "status": "satisfied"}]}))
    });
    assert!(run.error.unwrap().contains("`group-criterion-1` is not reported as satisfied: all"));
}

#[test]
fn a_command_that_may_fail_earns_verified_only_by_passing() {
    for (command, status) in [("never", AcceptanceStatus::Attested), ("true", AcceptanceStatus::Verified)] {
        let plan = json!({"task": "t", "acceptance": {"verify": {"command": command, "allowFailure": true}}});
        let (run, _) = play(&plan, |_| say("ok"));
        assert_eq!((run.success, run.steps[0].acceptance.as_ref().unwrap().status), (true, status));
    }
}
