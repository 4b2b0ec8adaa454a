//! The whole answer: a long reply before a closing remark, and a value beside prose.

use muster_core::control::Resume;
use serde_json::json;

use crate::pretend::{Act, say};
use crate::simulator::{Call, in_turn, play};

fn report() -> String {
    "finding ".repeat(100)
}

fn both() -> String {
    format!("{}\n\nDone.", report())
}

/// Answers a task that starts with `FIND` at length, and then calls a tool. Any other task it repeats.
fn finder(call: &Call) -> Act {
    match call.task() {
        task if task.starts_with("LIST") => Act::Submit(json!([1])),
        task if task.starts_with("FIND") && call.tools.is_empty() => Act::SayAndCallTool(report()),
        task if task.starts_with("FIND") => say("Done."),
        task => say(task),
    }
}

#[test]
fn later_steps_and_the_file_get_both_and_conditions_the_last_after_a_crash_at_any_entry() {
    let when = json!({"output": "found", "equals": "Done."});
    let plan = json!({"chain": [
        {"task": "FIND", "as": "found", "output": "found.md"},
        {"task": "{previous}", "when": when},
        {"task": "{outputs.found}"},
    ]});
    let whole = play(&plan, finder).1;
    for entries in 1..whole.journal.len() {
        let mut sim = whole.resume_at(entries, &Resume::default(), finder).unwrap().unwrap();
        let run = sim.finish();
        let outputs: Vec<&str> = run.steps.iter().map(|step| step.output.as_str()).collect();
        assert_eq!(outputs, ["Done.", &both(), &both()], "after entry {entries}");
        assert_eq!(run.steps[0].long_reply, Some(report()));
        assert_eq!(*sim.disk.versions(run.steps[0].saved_path.as_ref().unwrap()).last().unwrap(), both());
    }
}

#[test]
fn groups_collections_and_later_runs_get_both() {
    let expand = json!({"from": {"output": "list"}, "maxItems": 1});
    let plan = json!({"chain": [
        {"task": "LIST", "as": "list", "outputSchema": {"type": "array"}},
        {"expand": expand, "parallel": {"task": "FIND"}, "collect": {"as": "all"}},
        {"task": "{previous}", "when": {"output": "all", "path": "/0/text", "equals": "Done."}},
        {"task": "FIND"},
    ]});
    let (run, sim) = play(&plan, finder);
    assert!(run.steps[2].output.ends_with(&both()));
    assert_eq!(run.outputs["all"].structured.as_ref().unwrap()[0]["text"], both());
    assert_eq!((&run.output, &json!(sim.replay().seed())["previous"]), (&both(), &json!(both())));
}

#[test]
fn a_delegating_child_and_a_reviewer_get_both() {
    let script = |call: &Call| match call.task() {
        "BOSS" if call.tools.is_empty() => Act::Delegate(json!({"task": "FIND", "acceptance": {"review": "critic"}})),
        task if task.starts_with("Review") => Act::Submit(json!({"verdict": "no-blockers"})),
        _ => finder(call),
    };
    let sim = play(&json!({"task": "BOSS", "spawns": "*"}), script).1;
    let result = sim.results.last().unwrap();
    assert!(result.contains(&both()) && result.ends_with("[Run step-1-run1: $0.30]"), "{result}");
    assert!(sim.calls.iter().any(|call| call.task().starts_with("Review") && call.task().contains(&both())));
}

#[test]
fn a_remark_after_a_repair_or_a_follow_up_keeps_the_report() {
    let acts = vec![say(&report()), Act::Edit("fix"), say("Done.")];
    assert_eq!(play(&json!({"task": "t", "acceptance": {"verify": "fix"}}), in_turn(acts)).0.output, both());

    let first = play(&json!({"task": "t"}), |_| say(&report())).1;
    assert_eq!(first.resume(json!({"message": "Sure?"}), |_| say("Done.")).finish().output, both());
}

#[test]
fn a_reply_that_broke_off_is_no_part_of_the_answer() {
    let (run, first) = play(&json!({"task": "t", "maxExecutionTimeMs": 1000}), |_| Act::Hang(report()));
    assert_eq!(run.output, report());
    assert_eq!(first.resume(json!({}), |_| say("Done.")).finish().output, "Done.");
}

#[test]
fn a_bare_value_stays_alone_for_programs_and_the_next_step_gets_the_report_too() {
    let step = json!({"task": "t", "outputSchema": {"type": "array"}, "output": "value.json"});
    let acts = || in_turn(vec![say(&report()), Act::Submit(json!([]))]);
    let (run, sim) = play(&step, acts());
    assert_eq!(run.output, "[]");
    assert_eq!(*sim.disk.versions(run.steps[0].saved_path.as_ref().unwrap()).last().unwrap(), "[]");

    let sim = play(&json!({"chain": [step, {"task": "{previous}"}]}), acts()).1;
    assert_eq!(sim.calls.last().unwrap().task(), format!("{}\n\n[]", report()));
}
