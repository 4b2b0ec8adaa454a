//! The table of a run's timers.

use std::collections::{BTreeMap, BTreeSet};

use crate::Timestamp;
use crate::ledger::{FlowIx, StepIx};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// `timeoutMs`.
    Deadline(FlowIx),
    /// A wait at the request gate is over.
    Gate,
    Child(StepIx, ChildTimer),
    /// A request that got no room in a shared budget asks again.
    Claim,
    /// A script may look at a child's status again.
    Script,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ChildTimer {
    /// The child has not become ready.
    Start,
    /// The child has answered, but has not said that it is done.
    Settle,
    /// One of its time limits or notices is due.
    Alarm,
    /// It has been cancelled, and its `Save` has had its time.
    Save,
}

#[derive(Debug, Default)]
pub(super) struct Timers {
    due: BTreeMap<Timer, Timestamp>,
    by_time: BTreeSet<(Timestamp, Timer)>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, at: Timestamp) {
        self.clear(timer);
        self.due.insert(timer, at);
        self.by_time.insert((at, timer));
    }

    /// Leaves a timer that is due sooner as it is.
    pub fn set_by(&mut self, timer: Timer, at: Timestamp) {
        if self.due.get(&timer).is_none_or(|due| at < *due) {
            self.set(timer, at);
        }
    }

    /// Puts a timer off, if it is set.
    pub fn postpone(&mut self, timer: Timer, ms: u64) {
        if let Some(at) = self.due.get(&timer) {
            self.set(timer, at.plus(ms));
        }
    }

    pub fn is_set(&self, timer: Timer) -> bool {
        self.due.contains_key(&timer)
    }

    pub fn clear(&mut self, timer: Timer) {
        if let Some(at) = self.due.remove(&timer) {
            self.by_time.remove(&(at, timer));
        }
    }

    pub fn next(&self) -> Option<Timestamp> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<Timer> {
        let (_, timer) = *self.by_time.first().filter(|(at, _)| *at <= now)?;
        self.clear(timer);
        Some(timer)
    }
}
