//! What the run adds to a child's conversation as its limits draw near.
//!
//! A note stays there for as long as the child's program lives, so each is given once.

use crate::journal::{Fact, WRAPPED_UP};
use crate::run::budget::{self, Standing, WrapUpCause};
use crate::run::child::context::StepContext;
use crate::run::prompts::{self, answers};

#[derive(Debug, Default)]
pub(super) struct Notes {
    given: Vec<Note>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Note {
    WrapUp,
    FewerTools,
}

impl Notes {
    /// The note that goes with the request that is about to leave.
    pub fn next(&mut self, cx: &mut StepContext, tool_calls: u64) -> Option<String> {
        self.wrap_up(cx).or_else(|| self.fewer_tools(cx, tool_calls))
    }

    fn wrap_up(&mut self, cx: &mut StepContext) -> Option<String> {
        let cause = match budget::standing(cx.ledger(), cx.step, cx.now()) {
            Standing::WrapUp(cause) => cause,
            _ if cx.run.gate.is_nearly_spent(cx.ledger(), cx.step) => WrapUpCause::HardBudget,
            _ => return None,
        };
        let limit = cause.own_limit();
        // A limit of its own starts its grace turns, so that is recorded even after one of the run's.
        if cx.work().wrap_up.is_none_or(|told| told.limit.is_none() && limit.is_some()) {
            cx.record(Fact::StepWrappingUp { step: cx.id(), limit });
        }
        let why = match cause {
            WrapUpCause::HardBudget => Some("a hard budget was nearly spent"),
            WrapUpCause::SoftBudget => Some("a soft budget was reached"),
            WrapUpCause::Deadline => Some("the deadline was near"),
            WrapUpCause::OwnLimit { .. } => None,
        };
        if let Some(why) = why {
            cx.run.warn(format!("{why}, {WRAPPED_UP}"));
        }
        self.give(Note::WrapUp).then(|| prompts::wrap_up(cx.spec, cause))
    }

    fn fewer_tools(&mut self, cx: &StepContext, tool_calls: u64) -> Option<String> {
        let soft = cx.spec.limits.tool_budget.as_ref()?.soft?;
        (tool_calls >= soft && self.give(Note::FewerTools)).then(|| answers::fewer_tools(tool_calls))
    }

    /// Returns whether this is the first time.
    fn give(&mut self, note: Note) -> bool {
        let is_new = !self.given.contains(&note);
        self.given.extend(is_new.then_some(note));
        is_new
    }
}
