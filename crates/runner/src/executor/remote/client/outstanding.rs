//! The outcomes that a server still owes, so that none is given twice and none is left out.

use std::collections::HashMap;

use muster_core::StepId;
use muster_core::run::{Effect, Event, Pending};

use super::Queued;
use super::save::SaveRequest;

#[derive(Default)]
pub(super) struct Outstanding {
    /// The steps between `Prepare` and `Saved`, the owner first.
    steps: Vec<StepId>,
    pending: Vec<Pending>,
    saves: HashMap<StepId, SaveRequest>,
}

impl Outstanding {
    pub fn add(&mut self, Queued { effect, cancel }: &Queued) {
        self.pending.extend(effect.pending());
        match effect {
            Effect::Prepare(step, _) => self.steps.push(step.clone()),
            Effect::Save(step, save) => {
                self.saves.insert(step.clone(), SaveRequest { save: save.clone(), cancel: cancel.clone() });
            }
            _ => {}
        }
    }

    /// Whether the server may send this: it is about one of its steps, and is no outcome that was not asked for.
    pub fn allows(&self, event: &Event) -> bool {
        event.step().is_some_and(|step| self.steps.contains(step))
            && event.settles().is_none_or(|pending| self.contains(&pending))
    }

    /// Notes that the run has been given this event.
    pub fn settle(&mut self, event: &Event) {
        if let Some(settled) = event.settles() {
            self.pending.retain(|pending| *pending != settled);
        }
        if let Event::Saved(saved, _) = event {
            self.steps.retain(|step| step != saved);
            self.saves.remove(saved);
        }
    }

    pub fn contains(&self, pending: &Pending) -> bool {
        self.pending.contains(pending)
    }

    pub fn oldest(&self) -> Option<Pending> {
        self.pending.first().cloned()
    }

    pub fn steps(&self) -> Vec<StepId> {
        self.steps.clone()
    }

    /// The step's `Save`, as the run asked for it.
    pub fn save_of(&self, step: &StepId) -> Option<SaveRequest> {
        self.saves.get(step).cloned()
    }
}
