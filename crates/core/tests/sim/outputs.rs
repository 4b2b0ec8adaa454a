//! A step's `output` file: whose text it ends up with, however the run is interrupted.

use std::path::{Path, PathBuf};

use muster_core::control::Resume;
use muster_core::journal::Fact;
use serde_json::json;

use crate::disk::{CHILDS_TEXT, Write};
use crate::pretend::{Act, say};
use crate::simulator::{Call, Sim, play, start};

const REMARK: &str = "I wrote the report";

fn writer(call: &Call) -> Act {
    if call.tools.is_empty() { Act::Edit("report.md") } else { say(REMARK) }
}

fn talker(_: &Call) -> Act {
    say(REMARK)
}

/// A finished run whose `output` file was there before it, and the path of that file.
fn over_a_stale_file(model: fn(&Call) -> Act) -> (Sim<'static>, PathBuf) {
    let step = json!({"task": "t", "output": "report.md", "acceptance": {"verify": "true"}});
    let path = play(&step, model).0.steps[0].saved_path.clone().unwrap();
    let mut started = start(&step, model);
    started.disk.0.push((0, Write::Output(path.clone(), "stale".into())));
    // Its first `Prepare` has already looked at the disk, so this one starts over.
    let mut sim = started.resume_at(1, &Resume::default(), model).unwrap().unwrap();
    sim.finish();
    (sim, path)
}

fn text_of<'a>(sim: &'a Sim, path: &Path) -> &'a str {
    sim.disk.versions(path).last().unwrap()
}

#[test]
fn after_a_crash_at_any_entry_the_childs_file_stays_and_a_stale_one_is_replaced() {
    for (model, expected) in [(writer as fn(&Call) -> Act, CHILDS_TEXT), (talker, REMARK)] {
        let (whole, path) = over_a_stale_file(model);
        for entries in 1..whole.journal.len() {
            let mut sim = whole.resume_at(entries, &Resume::default(), model).unwrap().unwrap();
            let run = sim.finish();
            assert_eq!((run.output.as_str(), text_of(&sim, &path)), (expected, expected), "after entry {entries}");
            assert!(run.success && run.warnings.is_empty(), "after entry {entries}: {:?}", run.warnings);
        }
    }
}

#[test]
fn a_follow_up_replaces_the_earlier_answer() {
    let (first, path) = over_a_stale_file(talker);
    let mut sim = first.resume(json!({"message": "more"}), |_| say("second"));
    assert_eq!((sim.finish().output.as_str(), text_of(&sim, &path)), ("second", "second"));
}

#[test]
fn without_a_recorded_baseline_a_file_that_may_be_the_childs_is_left_alone() {
    let (mut old, path) = over_a_stale_file(writer);
    for entry in &mut old.journal {
        if let Fact::StepPrepared { workplace, .. } = &mut entry.fact {
            workplace.output_baseline = None;
        }
    }
    let answered = old.facts().position(|fact| matches!(fact, Fact::StepSpent { answer: true, .. })).unwrap();
    // A second crash must not turn the doubt into a baseline.
    let mut first = old.resume_at(answered + 1, &Resume::default(), writer).unwrap().unwrap();
    first.until(|sim| matches!(sim.facts().last(), Some(Fact::StepPrepared { .. })));
    let mut sim = first.resume(json!({}), writer);
    let run = sim.finish();
    assert_eq!((text_of(&sim, &path), &run.steps[0].saved_path), (CHILDS_TEXT, &None));
    assert!(run.warnings[0].contains("left as it is"));
}
