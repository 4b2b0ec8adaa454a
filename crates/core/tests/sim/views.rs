//! Transcripts, rows and the Markdown report.

use std::collections::BTreeMap;

use muster_core::view::{Change, EntryKind, Mark, TranscriptEntry};
use muster_core::{Status, StepId};
use proptest::prelude::*;
use proptest::sample::select;
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use crate::cases::for_all;
use crate::pretend::{after, say};
use crate::provider::Provider;
use crate::simulator::{play, play_on};

/// Each step's transcript, as a supervisor would store it.
#[derive(Default)]
pub struct Transcripts(BTreeMap<StepId, Stored>);

#[derive(Default)]
struct Stored {
    entries: Vec<TranscriptEntry>,
    current: Vec<TranscriptEntry>,
}

impl Transcripts {
    pub fn store(&mut self, changes: impl IntoIterator<Item = (StepId, Vec<Change>)>) {
        for (step, changes) in changes {
            let stored = self.0.entry(step).or_default();
            for change in changes {
                match change {
                    Change::Finished(entry) => stored.entries.push(*entry),
                    Change::Current(entries) => stored.current = entries,
                    Change::More(text) => stored.current.last_mut().unwrap().text += &text,
                    Change::Log(_) => {}
                }
            }
        }
    }

    /// Holds for every run that has ended, however it did.
    pub fn assert_closed(&self) {
        for (step, Stored { entries, current }) in &self.0 {
            assert!(current.is_empty(), "{step} still shows {current:?}");
            assert_eq!(entries.last().map(|entry| entry.kind), Some(EntryKind::End), "{step}");
            assert!(entries.iter().all(|entry| entry.mark != Some(Mark::Running)), "{step}: {entries:?}");
        }
    }
}

#[test]
fn a_rate_limit_is_a_wait_in_the_transcript_and_is_not_the_models_time() {
    let plan = json!({"tasks": [{"task": "t", "count": 4}], "concurrency": 4});
    let (run, sim) = play_on(Provider::taking(1, Some(5000)), &plan, |_| after(1000, say("ok")));
    assert!(run.steps.iter().all(|step| step.status == Status::Complete));
    let times = |kind| {
        let entries = sim.transcripts.0.values().flat_map(|stored| &stored.entries);
        entries.filter(move |entry| entry.kind == kind).map(|entry| entry.duration_ms.unwrap())
    };
    assert!(times(EntryKind::Wait).count() >= 3 && times(EntryKind::Wait).max() >= Some(4000));
    assert!(times(EntryKind::Reply).all(|ms| ms < 1200));
}

#[test]
fn no_text_changes_the_structure_of_a_report() {
    let pieces = [
        "\n", "\r", "|", "```", "`", "~~~", "# ", "<b>", "![a](b)", "[a](b)", "\\", "- ", "> ", "*", "_", "@a", "a",
        "    ",
    ];
    let structure = |text: &str| {
        let plan =
            json!({"name": "x", "tasks": [{"task": format!("t{text}"), "label": format!("l{text}")}, {"task": "t"}]});
        let (mut run, _) = play(&plan, |_| say(&format!("a{text}")));
        run.name = Some(format!("n{text}"));
        run.warnings.push(format!("w{text}"));
        run.steps[0].edited_files.push(format!("f{text}"));
        let report = run.to_markdown();
        let of_event = |event| match event {
            Event::Start(Tag::CodeBlock(_)) => Some("code".to_owned()),
            Event::Start(tag) => Some(format!("{:?}", tag.to_end())),
            Event::Html(_) | Event::InlineHtml(_) => Some("html".into()),
            _ => None,
        };
        Parser::new_ext(&report, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
            .filter_map(of_event)
            .collect::<Vec<_>>()
    };
    let plain = structure("");
    for_all(300, prop::collection::vec(select(pieces.to_vec()), 0..8), |text| {
        assert_eq!(structure(&text.concat()), plain);
    });
}
