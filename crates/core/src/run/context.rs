//! What every decision reads and writes: the ledger, the time, the timers and the effects.

use super::Effect;
use super::timers::Timers;
use crate::journal::{Entry, Fact};
use crate::{Ledger, Timestamp};

const MAX_WARNINGS: usize = 200;

#[derive(Debug)]
pub(super) struct Context {
    pub ledger: Ledger,
    pub now: Timestamp,
    pub timers: Timers,
    effects: Vec<Effect>,
    wake: Option<Timestamp>,
}

impl Context {
    pub fn new(ledger: Ledger, now: Timestamp) -> Self {
        Self { ledger, now, timers: Timers::default(), effects: Vec::new(), wake: None }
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
