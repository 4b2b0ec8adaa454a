//! The table of a run's timers.

use std::collections::{BTreeMap, BTreeSet};

use crate::Timestamp;
use crate::ledger::StepIx;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// `timeoutMs`.
    Deadline,
    Child(StepIx, ChildTimer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ChildTimer {
    /// The child has not become ready.
    Start,
    /// The child has answered, but has not said that it is done.
    Settle,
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

    pub fn clear(&mut self, timer: Timer) {
        if let Some(at) = self.due.remove(&timer) {
            self.by_time.remove(&(at, timer));
        }
    }

    pub fn clear_child(&mut self, step: StepIx) {
        let its_own = self.due.range(Timer::Child(step, ChildTimer::Start)..).map(|(timer, _)| *timer);
        let its_own: Vec<Timer> =
            its_own.take_while(|timer| matches!(timer, Timer::Child(of, _) if *of == step)).collect();
        its_own.into_iter().for_each(|timer| self.clear(timer));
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
