//! What every decision reads and writes: the ledger, the time, the timers and the effects.

use super::Effect;
use super::timers::{Timer, Timers};
use crate::control::{Steer, SteerMode, SteerState};
use crate::journal::{Entry, Fact, StepEnd};
use crate::ledger::{FlowIx, StepIx};
use crate::{Ledger, Status, Timestamp, Verdict};

const MAX_WARNINGS: usize = 200;

#[derive(Debug)]
pub(super) struct Context {
    pub ledger: Ledger,
    pub now: Timestamp,
    pub timers: Timers,
    /// Plans whose children have yet to hear of their halt.
    pub newly_halted: Vec<FlowIx>,
    /// The last entry whose consequences have been drawn.
    concluded: u64,
    effects: Vec<Effect>,
    wake: Option<Timestamp>,
}

impl Context {
    pub fn new(ledger: Ledger, now: Timestamp) -> Self {
        Self {
            ledger,
            now,
            timers: Timers::default(),
            newly_halted: Vec::new(),
            concluded: 0,
            effects: Vec::new(),
            wake: None,
        }
    }

    /// The only way that a run's ledger changes, so a replay cannot differ from the live run.
    pub fn record(&mut self, fact: Fact) {
        let entry = Entry { seq: self.ledger.seq + 1, at: self.now, fact };
        let applied = self.ledger.apply(&entry);
        debug_assert_eq!(applied, Ok(()), "{entry:?}");
        if applied.is_ok() {
            self.effects.push(Effect::Record(entry));
        }
    }

    pub fn warn(&mut self, message: String) {
        if self.ledger.warnings.len() < MAX_WARNINGS && !self.ledger.warnings.contains(&message) {
            self.record(Fact::Warning { message });
        }
    }

    /// Whether anything has been recorded since this was last asked.
    pub fn take_news(&mut self) -> bool {
        std::mem::replace(&mut self.concluded, self.ledger.seq) != self.ledger.seq
    }

    /// Has the plans looked at again, though nothing has been recorded.
    pub fn reconsider(&mut self) {
        self.concluded = 0;
    }

    /// A tick uses up the request for it, even one that comes early.
    pub fn woken(&mut self) {
        self.wake = None;
    }

    /// Cancellation only escalates: a graver reason replaces a lighter one, never the reverse.
    pub fn halt(&mut self, ix: FlowIx, verdict: Verdict) {
        let flow = &self.ledger[ix];
        if flow.end.is_none()
            && flow.halt.as_ref().is_none_or(|halt| halt.status.severity() < verdict.status.severity())
        {
            self.record(match flow.owner {
                Some(_) => Fact::NestedStopping { nested: flow.id.clone(), verdict },
                None => Fact::RunStopping { verdict },
            });
            self.newly_halted.push(ix);
        }
    }

    pub fn set_deadline(&mut self, flow: FlowIx) {
        if let Some(timeout) = self.ledger[flow].workflow.timeout_ms {
            self.timers.set(Timer::Deadline(flow), self.ledger[flow].since.plus(timeout));
        }
    }

    pub fn queue_steer(&mut self, step: StepIx, text: &str, mode: SteerMode) {
        let steer =
            Steer { id: format!("steer-{}", self.ledger.seq + 1), text: text.into(), mode, state: SteerState::Queued };
        self.record(Fact::SteerQueued { step: self.ledger[step].id.clone(), steer });
    }

    pub fn fail_steers(&mut self, step: StepIx) {
        let queued = self.ledger[step].inbox.steers.iter().filter(|steer| steer.state == SteerState::Queued);
        for id in queued.map(|steer| steer.id.clone()).collect::<Vec<_>>() {
            self.record(Fact::SteerFailed { step: self.ledger[step].id.clone(), id });
        }
    }

    /// A paused step keeps its steers for when it goes on.
    pub fn end_step(&mut self, step: StepIx, end: StepEnd) {
        if end.verdict.status != Status::Paused {
            self.fail_steers(step);
        }
        self.record(Fact::step_ended(end));
    }

    pub fn emit(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        let next = self.timers.next().filter(|_| !self.ledger.is_over());
        if next != std::mem::replace(&mut self.wake, next) {
            self.effects.push(Effect::Wake(next));
        }
        std::mem::take(&mut self.effects)
    }
}
