//! What waits for a provider or a budget: passing the gate's decisions on, showing the wait, and pausing a long one.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Run;
use super::child::Input;
use super::gate::{Closure, Wait};
use super::timers::Timer;
use crate::journal::Fact;
use crate::ledger::{FlowIx, StepIx};
use crate::text::duration;
use crate::{Status, StepId, StopReason, Verdict};

const ATTACHED_MAX_WAIT_MS: u64 = 5 * 60_000;
const DETACHED_MAX_WAIT_MS: u64 = 6 * 3_600_000;

/// Why a child's request to its model is held back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitReason {
    /// Its provider's rate limit.
    RateLimit,
    /// A sibling is writing their shared prompt to the provider's cache.
    Cache,
    /// The requests in flight may use all that a budget has left.
    Budget,
}

impl WaitReason {
    #[doc(hidden)]
    pub fn words(self) -> &'static str {
        match self {
            Self::RateLimit => "rate-limited",
            Self::Cache => "for the prompt cache",
            Self::Budget => "for room in the budget",
        }
    }

    fn of(wait: &Wait) -> Self {
        match wait {
            Wait::RateLimit(_) | Wait::Width => Self::RateLimit,
            Wait::Prefix(_) => Self::Cache,
            Wait::Room => Self::Budget,
        }
    }
}

#[derive(Debug)]
pub(super) struct Waiting {
    /// The steps whose requests the gate has held back, in its latest pass.
    pub held_requests: BTreeMap<StepIx, WaitReason>,
    default_max_wait_ms: u64,
    /// The steps that a rate limit has kept from starting, in the scheduler's latest pass.
    held_starts: Vec<(StepIx, Wait)>,
    /// The steps that wait for a rate-limited reviewer or nested child.
    held_owners: BTreeSet<StepIx>,
}

impl Default for Waiting {
    fn default() -> Self {
        Self {
            held_requests: BTreeMap::new(),
            default_max_wait_ms: ATTACHED_MAX_WAIT_MS,
            held_starts: Vec::new(),
            held_owners: BTreeSet::new(),
        }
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
    /// The steps whose requests are held back, and why.
    pub(crate) fn waits(&self) -> impl Iterator<Item = (&StepId, WaitReason)> {
        self.waiting.held_requests.iter().map(|(step, reason)| (&self.cx.ledger[*step].id, *reason))
    }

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
        self.waiting.held_requests = waits.iter().map(|(step, wait)| (*step, WaitReason::of(wait))).collect();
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
