//! What waits for a provider or a budget: passing the gate's decisions on, showing the wait, and pausing a long one.

use std::collections::BTreeSet;

use super::Run;
use super::child::Input;
use super::gate::{Closure, Wait};
use super::timers::Timer;
use crate::journal::Fact;
use crate::ledger::{FlowIx, StepIx};
use crate::text::duration;
use crate::{Status, StopReason, Verdict};

const ATTACHED_MAX_WAIT_MS: u64 = 5 * 60_000;
const DETACHED_MAX_WAIT_MS: u64 = 6 * 3_600_000;

#[derive(Debug)]
pub(super) struct Waiting {
    default_max_wait_ms: u64,
    /// The steps that a rate limit has kept from starting, in the scheduler's latest pass.
    held_starts: Vec<(StepIx, Wait)>,
    /// The steps that wait for a rate-limited reviewer or nested child.
    held_owners: BTreeSet<StepIx>,
}

impl Default for Waiting {
    fn default() -> Self {
        Self { default_max_wait_ms: ATTACHED_MAX_WAIT_MS, held_starts: Vec::new(), held_owners: BTreeSet::new() }
    }
}

impl Waiting {
    pub fn detach(&mut self) {
        self.default_max_wait_ms = DETACHED_MAX_WAIT_MS;
    }

    pub fn hold_start(&mut self, step: StepIx, closure: Closure) {
        self.held_starts.push((step, Wait::RateLimit(closure)));
    }
}

impl Run {
    /// Answers every request that has nothing to wait for, and arranges to look at the others again.
    pub(super) fn open_gate(&mut self) {
        let held_starts = std::mem::take(&mut self.waiting.held_starts);
        // A halt reaches its children first.
        if self.is_over() || !self.cx.newly_halted.is_empty() {
            return;
        }
        let (decisions, mut waits) = self.cx.gate.decide(&self.cx.ledger, self.cx.now);
        for (step, decision) in decisions {
            self.tell(step, Input::Gate(decision));
        }
        waits.extend(held_starts);
        self.hold_owners(&waits);
        let waits: Vec<Wait> = waits.into_iter().map(|(_, wait)| wait).collect();
        match waits.iter().filter_map(Wait::until).min() {
            Some(at) => self.cx.timers.set(Timer::Gate, at),
            None => self.cx.timers.clear(Timer::Gate),
        }
        if self.cx.ledger[FlowIx::ROOT].halt.is_none() {
            self.show_wait(&waits);
        }
    }

    /// A rate limit is no more the time of a child that waits for the limited one.
    fn hold_owners(&mut self, waits: &[(StepIx, Wait)]) {
        let ledger = &self.cx.ledger;
        let limited = waits.iter().filter(|(_, wait)| wait.closure().is_some());
        let owners = limited.flat_map(|(step, _)| ledger.with_owners(*step).skip(1));
        let held: BTreeSet<StepIx> = owners.filter(|owner| ledger.awaits_nested(*owner)).collect();
        let before = std::mem::replace(&mut self.waiting.held_owners, held.clone());
        for owner in before.symmetric_difference(&held) {
            self.tell(*owner, Input::NestedRateLimited(held.contains(owner)));
        }
    }

    fn show_wait(&mut self, waits: &[Wait]) {
        let closure = waits.iter().filter_map(Wait::closure).min_by_key(|closure| closure.until);
        let until = closure.map(|closure| closure.until);
        if until != self.cx.ledger.waiting_until {
            self.cx.record(Fact::RunWaiting { until });
        }
        let max_ms = self.cx.ledger.workflow.attention.max_wait_ms.unwrap_or(self.waiting.default_max_wait_ms);
        // A pause cuts every child off, so those that can still work go on first.
        if let Some(closure) = closure
            && waits.iter().all(|wait| wait.closure().is_some_and(|closure| closure.length_ms() > max_ms))
            && self.children.keys().all(|step| self.waits_for_others(*step))
        {
            let error = format!(
                "{}. With the time so far, that is over the control.maxWaitMs of {}; `resume` continues the run",
                closure.describe(self.cx.now),
                duration(max_ms)
            );
            let verdict = Verdict { status: Status::Paused, ..Verdict::failed(StopReason::RateLimited, error) };
            self.cx.halt(FlowIx::ROOT, verdict);
        }
    }

    fn waits_for_others(&self, step: StepIx) -> bool {
        let ledger = &self.cx.ledger;
        self.cx.gate.holds(step) || ledger.awaits_nested(step)
    }
}
