//! Follows a run's events and effects, and passes each to the recording of its step. The caller stores the changes.

use std::collections::HashMap;

use super::recording::{Change, Key, Recording};
use super::{EntryKind, Mark, TranscriptEntry};
use crate::journal::Fact;
use crate::run::{Effect, Event, Run, WaitReason};
use crate::{Ledger, StepId, Timestamp};

/// The transcripts of a run's running steps.
#[derive(Debug, Default)]
pub struct Recorder {
    steps: HashMap<StepId, Recording>,
    /// The steps whose requests the gate holds, why, and since when.
    waits: HashMap<StepId, (WaitReason, Timestamp)>,
}

type Changes = Option<(StepId, Vec<Change>)>;

impl Recorder {
    /// Takes an event, before the run does.
    pub fn event(&mut self, now: Timestamp, event: &Event) -> Changes {
        match event {
            Event::Child(step, event) => self.change(step, |it| it.child_event(now, event)),
            Event::Verified(step, outcome) => self.change(step, |it| it.verified(now, outcome)),
            _ => None,
        }
    }

    /// Takes an effect of the run's. A step's first entry, its task, is left to the caller, which knows if it has one.
    pub fn effect(&mut self, now: Timestamp, ledger: &Ledger, effect: &Effect) -> Changes {
        match effect {
            Effect::Prepare(step, prepare) => {
                self.steps.insert(step.clone(), Recording::new(ledger, step, &prepare.input)?);
                None
            }
            Effect::Verify(step, shell) => self.change(step, |it| it.verifying(now, &shell.script)),
            Effect::Send(step, command) => {
                let steers = &ledger[ledger.step_named(step)?].inbox.steers;
                self.change(step, |it| it.command(now, command, steers))
            }
            Effect::Record(entry) => self.fact(now, ledger, &entry.fact),
            _ => None,
        }
    }

    /// Takes what the gate holds back, after the run has taken an event.
    pub fn waits(&mut self, now: Timestamp, run: &Run) -> Vec<(StepId, Vec<Change>)> {
        let held: HashMap<&StepId, WaitReason> = run.waits().collect();
        let ended: Vec<_> = self.waits.extract_if(|step, (reason, _)| held.get(step) != Some(reason)).collect();
        let mut changes = Vec::new();
        for (step, _) in ended {
            changes.extend(self.change(&step, |it| it.stop_waiting(now)));
        }
        for (step, reason) in held {
            if !self.waits.contains_key(step) {
                self.waits.insert(step.clone(), (reason, now));
                let entry = TranscriptEntry::new(now, EntryKind::Wait, "wait").about(reason.words());
                changes.extend(self.change(step, |it| it.begin(Key::Wait, entry)));
            }
        }
        changes
    }

    fn fact(&mut self, now: Timestamp, ledger: &Ledger, fact: &Fact) -> Changes {
        let entry = |kind, label, text: &str| TranscriptEntry::new(now, kind, label).saying(text);
        let (step, entry) = match fact {
            Fact::StepCompleted(end) | Fact::StepFailed(end) => {
                let verdict = &end.verdict;
                let last = TranscriptEntry::of_end(now, verdict.status, verdict.stop_reason, verdict.error.as_deref());
                let changes = self.change(&end.step, |it| {
                    it.interrupt(now);
                    it.add(last);
                });
                self.steps.remove(&end.step);
                return changes;
            }
            Fact::StepChecked { step, round, .. } => return self.change(step, |it| it.reviewed(now, round)),
            Fact::AttemptStarted { step, model } => return self.change(step, |it| it.uses_model(now, model)),
            Fact::QuestionAsked { step, question } => (step, entry(EntryKind::Question, "asks", &question.text)),
            Fact::QuestionClosed { step, reply: Some(reply), .. } => (step, entry(EntryKind::Answer, "answer", reply)),
            Fact::QuestionClosed { step, .. } => (step, entry(EntryKind::Answer, "no answer", "")),
            Fact::StepProgress { step, text } => (step, entry(EntryKind::Note, "progress", text)),
            Fact::StepSubmitted { step, value } => (step, entry(EntryKind::Output, "value", &format!("{value:#}"))),
            Fact::StepMoved { step, reason } => (step, entry(EntryKind::Note, "left the pool", reason)),
            Fact::StepPlaced { step, job } => (step, entry(EntryKind::Note, "placed", "").about(&job.to_string())),
            Fact::SteerDelivered { step, id } | Fact::SteerFailed { step, id } => {
                let steer = ledger[ledger.step_named(step)?].inbox.steers.iter().rfind(|steer| steer.id == *id)?;
                let told = entry(EntryKind::Steer, "steer", &steer.text);
                let is_lost = matches!(fact, Fact::SteerFailed { .. });
                (step, if is_lost { told.about("not delivered").marked(Mark::Failed) } else { told })
            }
            _ => return None,
        };
        self.change(step, |it| it.add(entry))
    }

    fn change(&mut self, step: &StepId, change: impl FnOnce(&mut Recording)) -> Changes {
        let recording = self.steps.get_mut(step)?;
        change(recording);
        let changes = recording.take_changes();
        (!changes.is_empty()).then(|| (step.clone(), changes))
    }
}
