//! A child's requests to its model: taking each to the gate, and the notes that go with it.

use super::conversation::{Conversation, Outcome};
use super::requests::Response;
use crate::child::model::{ModelRequest, RateLimit, RequestPurpose};
use crate::journal::Fact;
use crate::run::budget::{self, Standing, WrapUpCause};
use crate::run::child::context::StepContext;
use crate::run::gate::{Billing, Call, Decision};
use crate::run::prompts::{self, answers};
use crate::{StopReason, Usage};

#[derive(Debug, Default)]
pub(super) struct ModelCalls {
    /// A note stays in the conversation for as long as the child's program lives, so each is given once.
    told: Vec<Note>,
    /// Whether a rate limit has refused a request since the last reply or prompt.
    was_refused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Note {
    WrapUp,
    FewerTools,
}

/// All that is known of the request of a child that only asks for leave.
pub(super) fn undescribed(cx: &StepContext, conversation: &Conversation) -> ModelRequest {
    let model = cx.work().attempts.last().map(|attempt| attempt.model.as_str()).unwrap_or_default();
    ModelRequest {
        purpose: if conversation.is_in_turn() { RequestPurpose::Turn } else { RequestPurpose::Compaction },
        // Another program's account is not pi's, even for a model of the same name.
        model: format!("{}:{model}", cx.spec.recipe.backend()),
        prompt_tokens: 0,
        prices: None,
        prefix: None,
    }
}

pub(super) fn enqueue(
    cx: &mut StepContext,
    request: ModelRequest,
    billing: Billing,
    fallbacks: Vec<String>,
) -> Response {
    if request.purpose == RequestPurpose::CacheWarming {
        let has_room = cx.run.gate.has_room_to_spare(cx.ledger(), cx.step, &request.model, cx.now());
        return if has_room && cx.out_of_budget().is_none() {
            Response::GRANT
        } else {
            Response::deny(answers::NOT_NOW)
        };
    }
    cx.run.gate.enqueue(Call { step: cx.step, request, billing, fallbacks, since: cx.run.now });
    cx.run.request_scheduling();
    Response::AwaitGate
}

/// Charges an estimate for a reply whose provider has not said what it cost.
pub(super) fn unmetered(cx: &mut StepContext, output_tokens: u64) -> Option<Usage> {
    let (model, usage) = cx.run.gate.estimate_usage(cx.step, output_tokens)?;
    let warning = format!("{model} reports no usage, so its tokens and dollars are estimated from the text");
    cx.run.warn(warning);
    Some(usage)
}

impl ModelCalls {
    pub fn decided(
        &mut self,
        cx: &mut StepContext,
        decision: Decision,
        conversation: &mut Conversation,
        tool_calls: u64,
    ) -> Response {
        let outcome = match decision {
            Decision::Go if conversation.is_in_turn() => {
                let note = self.wrap_up(cx).or_else(|| self.fewer_tools(cx, tool_calls));
                return note.map_or(Response::GRANT, Response::grant_with);
            }
            Decision::Go => return Response::GRANT,
            Decision::OutOfBudget(verdict) => Outcome::Partial(verdict),
            Decision::FallBack(error) => Outcome::ModelFailed(StopReason::ProviderError, error),
        };
        conversation.deny(outcome);
        Response::deny(answers::NOT_NOW)
    }

    pub fn refused(&mut self, cx: &mut StepContext, limit: &RateLimit) {
        self.was_refused = true;
        cx.run.gate.refused(cx.step, limit, cx.run.now);
        cx.run.request_scheduling();
    }

    pub fn was_refused(&self) -> bool {
        self.was_refused
    }

    /// The child's program has all of its own retries again.
    pub fn begin_anew(&mut self) {
        self.was_refused = false;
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
        if cause == WrapUpCause::HardBudget {
            cx.run.warn("a hard budget was nearly spent, so children were told to wrap up; see `wrappedUp`".into());
        }
        self.first_time(Note::WrapUp).then(|| prompts::wrap_up(cx.spec, cause))
    }

    fn fewer_tools(&mut self, cx: &StepContext, tool_calls: u64) -> Option<String> {
        let soft = cx.spec.limits.tool_budget.as_ref()?.soft?;
        (tool_calls >= soft && self.first_time(Note::FewerTools)).then(|| answers::fewer_tools(tool_calls))
    }

    fn first_time(&mut self, note: Note) -> bool {
        let is_new = !self.told.contains(&note);
        self.told.extend(is_new.then_some(note));
        is_new
    }
}
