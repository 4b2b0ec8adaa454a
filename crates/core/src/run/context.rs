//! What every decision reads and writes: the ledger, the time, the timers and the effects.

use super::Effect;
use super::gate::Gate;
use super::shared::Sharing;
use super::timers::{Timer, Timers};
use crate::control::{Steer, SteerMode, SteerState};
use crate::journal::{Entry, Fact, StepEnd};
use crate::ledger::{FlowIx, StepIx};
use crate::text::excerpt;
use crate::{Ledger, Status, StopReason, Timestamp, Verdict};

const MAX_WARNINGS: usize = 200;

#[derive(Debug)]
pub(super) struct Context {
    pub ledger: Ledger,
    pub now: Timestamp,
    pub timers: Timers,
    pub gate: Gate,
    /// Plans whose children have yet to hear of their halt.
    pub newly_halted: Vec<FlowIx>,
    /// Set once muster has contradicted itself. The run then only winds down, and ends with this.
    pub fault: Option<Verdict>,
    /// Whether nobody is there to give an approval. Anyone can come back to a detached run.
    pub is_unattended: bool,
    /// Whether anything has changed since the scheduler last looked.
    needs_scheduling: bool,
    effects: Vec<Effect>,
    wake: Option<Timestamp>,
}

impl Context {
    pub fn new(ledger: Ledger, now: Timestamp, sharing: Option<Sharing>) -> Self {
        Self {
            is_unattended: ledger.workflow.caller.unattended || ledger.workflow.caller.is_headless,
            ledger,
            now,
            timers: Timers::default(),
            gate: Gate::new(sharing),
            newly_halted: Vec::new(),
            fault: None,
            needs_scheduling: true,
            effects: Vec::new(),
            wake: None,
        }
    }

    /// The only way that a run's ledger changes, so a replay cannot differ from the live run.
    pub fn record(&mut self, fact: Fact) {
        let entry = Entry { seq: self.ledger.seq + 1, at: self.now, fact };
        match self.ledger.apply(&entry) {
            Ok(()) => {
                if let Fact::StepSpent { usage, .. } = &entry.fact {
                    self.gate.shared.spend(*usage);
                }
                self.effects.push(Effect::Record(entry));
                self.request_scheduling();
            }
            Err(damage) => self.fail(format!("its journal refused {damage}")),
        }
    }

    /// Halts the run for a bug in muster. To go on could repeat the same decision for ever, or pay for work twice.
    pub fn fail(&mut self, problem: String) {
        if self.fault.is_none() {
            let error =
                format!("muster went wrong: {}; please report this, and resume the run", excerpt(&problem, 400));
            let verdict = Verdict::failed(StopReason::InternalError, error);
            self.fault = Some(verdict.clone());
            self.halt(FlowIx::ROOT, verdict);
            self.request_scheduling();
        }
    }

    pub fn warn(&mut self, message: String) {
        if self.ledger.warnings.len() < MAX_WARNINGS && !self.ledger.warnings.contains(&message) {
            self.record(Fact::Warning { message });
        }
    }

    pub fn request_scheduling(&mut self) {
        self.needs_scheduling = true;
    }

    pub fn take_scheduling_request(&mut self) -> bool {
        std::mem::take(&mut self.needs_scheduling)
    }

    /// A tick uses up the [`Effect::Wake`] that asked for it, even one that comes early.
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
        self.effects.extend(self.gate.next_claim(&self.ledger).map(Effect::Claim));
        let next = self.timers.next().filter(|_| !self.ledger.is_over());
        if next != std::mem::replace(&mut self.wake, next) {
            self.effects.push(Effect::Wake(next));
        }
        std::mem::take(&mut self.effects)
    }
}
