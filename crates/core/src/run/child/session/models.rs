//! Which of its models a child is on, and the ledger's record of each attempt.

use super::conversation::clip_error;
use crate::backend::Backend;
use crate::child::{ChildCommand, ModelChoice};
use crate::journal::Fact;
use crate::run::budget;
use crate::run::child::context::StepContext;
use crate::run::child::phase::Transition;
use crate::run::shared::Unit;
use crate::workflow::ChildSpec;
use crate::{StopReason, Verdict};

#[derive(Debug, Default)]
pub(super) struct Models {
    fallbacks_used: usize,
    /// Whether the ledger has an attempt on the current model that has not failed.
    has_open_attempt: bool,
}

impl Models {
    pub fn current<'a>(&self, spec: &'a ChildSpec) -> &'a ModelChoice {
        self.fallbacks_used.checked_sub(1).and_then(|index| spec.fallbacks.get(index)).unwrap_or(&spec.model)
    }

    /// Opens an attempt on the model that the program says it will use, if that is the one that was asked for.
    pub fn confirm(&mut self, cx: &mut StepContext, actual: Option<String>, priced: bool) -> Result<(), String> {
        // pi matches names loosely, and would answer on a model that nobody named.
        if let (Some(wanted), Some(actual)) = (&self.current(cx.spec).id, &actual)
            && actual != wanted
            && !actual.ends_with(&format!("/{wanted}"))
        {
            return Err(format!("pi has no model `{wanted}`, and offered `{actual}`"));
        }
        if let Some(model) = &actual
            && !priced
            && (budget::counts_dollars(cx.ledger(), cx.step) || cx.run.gate.shared.unit() == Some(Unit::Dollars))
        {
            cx.run.warn(format!("{model} has no price in pi, so a limit in dollars cannot stop it; limit its tokens"));
        }
        if let (None, Some(model)) = (&self.current(cx.spec).id, &actual)
            && cx.spec.recipe.backend() == Backend::Pi
        {
            cx.run.gate.set_default_model(model);
        }
        self.open_attempt(cx, actual);
        Ok(())
    }

    /// The next fallback model takes the conversation over, so no tool call is repeated. With none, the child fails.
    pub fn fall_back(&mut self, cx: &mut StepContext, reason: StopReason, error: &str) -> Transition {
        let Some(ModelChoice { id: Some(id), thinking }) = self.move_on(cx, error) else {
            return Transition::Finish(Verdict::failed(reason, clip_error(error)));
        };
        cx.send(ChildCommand::SwitchModel { id, thinking });
        Transition::AwaitReady
    }

    /// A program that hangs in a request cannot be relied on to change its model, so it is started again.
    pub fn stalled(&mut self, cx: &mut StepContext, verdict: Verdict) -> Transition {
        if let Some(model) = cx.run.gate.replying_model(cx.step) {
            cx.run.warn(format!("{model} stalled in mid-reply; such a reply may be billed, and no budget counts it"));
        }
        if self.fallbacks_left(cx.spec).is_empty() {
            return Transition::Cancel(verdict);
        }
        self.move_on(cx, verdict.error.as_deref().unwrap_or_default());
        Transition::Restart
    }

    pub fn fallbacks_left(&self, spec: &ChildSpec) -> Vec<String> {
        spec.fallbacks.iter().skip(self.fallbacks_used).map_while(|model| model.id.clone()).collect()
    }

    /// Fails the attempt on the current model, and returns the next model.
    fn move_on(&mut self, cx: &mut StepContext, error: &str) -> Option<ModelChoice> {
        self.open_attempt(cx, None);
        self.fail_attempt(cx, clip_error(error));
        let next = cx.spec.fallbacks.get(self.fallbacks_used)?;
        cx.run.gate.fell_back_to(next.id.as_deref()?);
        self.fallbacks_used += 1;
        Some(next.clone())
    }

    pub fn fail_attempt(&mut self, cx: &mut StepContext, error: &str) {
        if std::mem::take(&mut self.has_open_attempt) {
            cx.record(Fact::AttemptFailed { step: cx.id(), error: error.to_owned() });
        }
    }

    fn open_attempt(&mut self, cx: &mut StepContext, actual: Option<String>) {
        if !self.has_open_attempt
            && let Some(model) = actual.or_else(|| self.current(cx.spec).id.clone())
        {
            self.has_open_attempt = true;
            cx.record(Fact::AttemptStarted { step: cx.id(), model });
        }
    }
}
