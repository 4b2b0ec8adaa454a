//! The run as one child's helpers see it.

use crate::backend::Ability;
use crate::child::ChildCommand;
use crate::journal::Fact;
use crate::ledger::{Step, StepIx, Work};
use crate::run::Effect;
use crate::run::budget::{self, Standing};
use crate::run::context::Context;
use crate::run::timers::{ChildTimer, Timer};
use crate::workflow::ChildSpec;
use crate::{Ledger, StepId, Timestamp, Verdict};

pub(super) struct StepContext<'a> {
    pub run: &'a mut Context,
    pub step: StepIx,
    pub spec: &'a ChildSpec,
}

impl StepContext<'_> {
    pub fn id(&self) -> StepId {
        self.state().id.clone()
    }

    pub fn now(&self) -> Timestamp {
        self.run.now
    }

    pub fn ledger(&self) -> &Ledger {
        &self.run.ledger
    }

    /// What the ledger says of the step.
    pub fn state(&self) -> &Step {
        &self.run.ledger[self.step]
    }

    pub fn work(&self) -> &Work {
        &self.state().work
    }

    /// Why the child may not be prompted again, if so.
    pub fn out_of_budget(&self) -> Option<Verdict> {
        match budget::standing(self.ledger(), self.step, self.now()) {
            Standing::Shut(verdict) => Some(verdict),
            Standing::Open | Standing::WrapUp(..) => self.run.gate.shared.exhausted(),
        }
    }

    pub fn may_prompt_again(&self) -> bool {
        self.spec.can(Ability::Resume) && self.out_of_budget().is_none()
    }

    pub fn record(&mut self, fact: Fact) {
        self.run.record(fact);
    }

    /// Warns the user about this step.
    pub fn warn(&mut self, message: &str) {
        self.run.warn(format!("{}: {message}", self.id()));
    }

    pub fn send(&mut self, command: ChildCommand) {
        self.run.emit(Effect::Send(self.id(), command));
    }

    pub fn set_timer(&mut self, timer: ChildTimer, after_ms: u64) {
        self.run.timers.set(Timer::Child(self.step, timer), self.run.now.plus(after_ms));
    }

    pub fn clear_timer(&mut self, timer: ChildTimer) {
        self.run.timers.clear(Timer::Child(self.step, timer));
    }
}
