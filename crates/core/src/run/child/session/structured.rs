//! A child's structured output: taken from its tool call or its final message, with a few tries.

use std::sync::Arc;

use serde_json::Value;

use super::requests::Response;
use crate::backend::Ability;
use crate::journal::Fact;
use crate::run::child::context::StepContext;
use crate::run::child::phase::Transition;
use crate::run::pick;
use crate::run::prompts::{self, answers};
use crate::workflow::Role;
use crate::{StopReason, Verdict};

const TRIES: u8 = 3;

#[derive(Debug, Default)]
pub(super) struct Submissions {
    failures: u8,
}

/// Why a child has no structured output.
pub(super) enum Missing {
    NoValue,
    /// What is wrong with the value, one fault a line.
    Faults(String),
}

impl Submissions {
    /// Takes the value of a `structured_output` call. The error is the child's end, after its last try.
    pub fn submit(&mut self, cx: &mut StepContext, value: Value) -> Result<Response, Verdict> {
        let Some(schema) = &cx.spec.output_schema else { return Ok(Response::deny(answers::NO_SCHEMA)) };
        match schema.accept(value).and_then(|value| usable(cx, value)) {
            Ok(value) => {
                cx.record(Fact::StepSubmitted { step: cx.id(), value: Arc::new(value) });
                Ok(Response::grant_with(answers::VALUE_ACCEPTED))
            }
            Err(faults) => self.use_up_a_try(cx, Missing::Faults(faults)).map(Response::deny),
        }
    }

    /// The child has said its last word. That is an answer only with the value that is due.
    pub fn answered(&mut self, cx: &mut StepContext) -> Transition {
        match find(cx) {
            Ok(()) => Transition::Answered,
            Err(missing) => self.use_up_a_try(cx, missing).map_or_else(Transition::Finish, Transition::say),
        }
    }

    /// What to tell the child, or its end if that was the last try.
    fn use_up_a_try(&mut self, cx: &StepContext, missing: Missing) -> Result<String, Verdict> {
        self.failures += 1;
        let can_retry = cx.spec.can(Ability::Resume);
        let faults = match &missing {
            Missing::NoValue => None,
            Missing::Faults(faults) => Some(faults.as_str()),
        };
        if can_retry && self.failures < TRIES {
            return Ok(prompts::submit_again(cx.spec, faults));
        }
        let last = faults.map_or("The last reply held no value.".into(), |faults| format!("The last one:\n{faults}"));
        let tries = if can_retry { format!(" in {} tries", self.failures) } else { String::new() };
        Err(Verdict::partial(StopReason::SchemaMismatch, format!("no value matched `outputSchema`{tries}. {last}")))
    }
}

/// Makes sure that the ledger has the structured output, if one is due. JSON in the final message counts.
pub(super) fn find(cx: &mut StepContext) -> Result<(), Missing> {
    let Some(schema) = &cx.spec.output_schema else { return Ok(()) };
    let work = cx.work();
    // A value from the tool outranks prose, unless that prose answers a later message.
    let may_use_text = work.structured.is_none() || work.text_is_newer_than_value();
    match may_use_text
        .then(|| schema.find_in(&work.text))
        .flatten()
        .map(|found| found.and_then(|value| usable(cx, value)))
    {
        Some(Ok(value)) if work.structured.as_deref() != Some(&value) => {
            cx.record(Fact::StepSubmitted { step: cx.id(), value: Arc::new(value) });
            Ok(())
        }
        _ if work.structured.is_some() => Ok(()),
        Some(Err(faults)) => Err(Missing::Faults(faults)),
        _ => Err(Missing::NoValue),
    }
}

/// A judge's value must also name a candidate, which no schema could say beforehand.
fn usable(cx: &StepContext, value: Value) -> Result<Value, String> {
    if cx.spec.role == Role::Judge {
        pick::chosen(cx.ledger(), cx.state().node, &value)?;
    }
    Ok(value)
}
