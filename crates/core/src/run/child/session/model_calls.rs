//! A child's requests to its model: taking each to the gate, and telling the gate what has become of it.

use super::conversation::{self, Conversation, Outcome};
use super::monitor::{Hold, Monitor};
use super::notes::Notes;
use super::requests::Response;
use crate::child::ChildEvent;
use crate::child::model::{ModelRequest, RateLimit, RequestPurpose};
use crate::journal::Fact;
use crate::run::child::context::StepContext;
use crate::run::gate::{Billing, Call, Decision};
use crate::run::prompts::answers;
use crate::{StopReason, Usage};

/// It lasts as long as one program of the child's.
#[derive(Debug, Default)]
pub(super) struct ModelCalls {
    /// The ID of the request that waits at the gate.
    waiting: Option<String>,
    /// Whether a rate limit has refused a request since the last reply or prompt.
    was_refused: bool,
    notes: Notes,
}

impl ModelCalls {
    /// The gate answers through [`Self::decided`].
    pub fn enqueue(&mut self, cx: &mut StepContext, monitor: &mut Monitor, id: String, call: Call) {
        self.waiting = Some(id);
        monitor.hold(Hold::Gate, cx.now());
        cx.run.gate.enqueue(call);
        cx.run.request_scheduling();
    }

    /// The request that was waiting, and its answer.
    pub fn decided(
        &mut self,
        cx: &mut StepContext,
        monitor: &mut Monitor,
        conversation: &mut Conversation,
        decision: Decision,
        tool_calls: u64,
    ) -> Option<(String, Response)> {
        let id = self.leave_gate(cx, monitor)?;
        let outcome = match decision {
            Decision::Go => {
                let note = conversation.is_in_turn().then(|| self.notes.next(cx, tool_calls)).flatten();
                return Some((id, note.map_or(Response::GRANT, Response::grant_with)));
            }
            Decision::OutOfBudget(verdict) => Outcome::Partial(verdict),
            Decision::FallBack(error) => Outcome::ModelFailed(StopReason::ProviderError, error),
        };
        conversation.deny(outcome);
        Some((id, Response::deny(answers::NOT_NOW)))
    }

    pub fn observe(&mut self, cx: &mut StepContext, monitor: &mut Monitor, event: &ChildEvent) {
        let (step, now) = (cx.step, cx.now());
        match event {
            ChildEvent::Text(_) | ChildEvent::Progress if cx.run.gate.reply_began(step, now) => {
                cx.run.request_scheduling();
            }
            ChildEvent::Reply(reply) => {
                self.leave_gate(cx, monitor);
                cx.run.gate.replied(step, reply, now);
                self.was_refused &= reply.usage.turns == 0;
            }
            ChildEvent::Settled => {
                self.leave_gate(cx, monitor);
                cx.run.gate.end(step, now);
            }
            ChildEvent::Retrying { delay_ms } if self.was_refused => monitor.excuse(*delay_ms),
            _ => {}
        }
    }

    pub fn refused(&mut self, cx: &mut StepContext, limit: &RateLimit) {
        self.was_refused = true;
        cx.run.gate.refused(cx.step, limit, cx.run.now);
        cx.run.request_scheduling();
    }

    /// Whether refusals have used up any of the program's own retries. A new prompt gives it them all again.
    pub fn take_refusal(&mut self) -> bool {
        std::mem::take(&mut self.was_refused)
    }

    /// Returns the ID of the request that was waiting there.
    pub fn leave_gate(&mut self, cx: &mut StepContext, monitor: &mut Monitor) -> Option<String> {
        cx.run.gate.withdraw(cx.step);
        cx.run.request_scheduling();
        monitor.release(Hold::Gate, cx.now());
        self.waiting.take()
    }
}

/// All that is known of the request of a child that only asks for leave.
pub(super) fn undescribed(cx: &StepContext, conversation: &Conversation) -> (ModelRequest, Billing) {
    let model = cx.work().attempts.last().map(|attempt| attempt.model.as_str()).unwrap_or_default();
    let request = ModelRequest {
        purpose: if conversation.is_in_turn() { RequestPurpose::Turn } else { RequestPurpose::Compaction },
        // Another program's account is not pi's, even for a model of the same name.
        model: format!("{}:{model}", cx.spec.recipe.backend()),
        prompt_tokens: 0,
        prices: None,
        prefix: None,
    };
    (request, Billing::Later)
}

/// The answer to a request that is not worth a wait. `is_done` says that the child has nothing more to reply to.
pub(super) fn answer_at_once(cx: &mut StepContext, request: &ModelRequest, is_done: bool) -> Option<Response> {
    match request.purpose {
        RequestPurpose::CacheWarming => {
            let has_room = cx.run.gate.has_room_to_spare(cx.ledger(), cx.step, &request.model, cx.now());
            let may_warm = has_room && cx.out_of_budget().is_none();
            Some(if may_warm { Response::GRANT } else { Response::deny(answers::NOT_NOW) })
        }
        // Only a later prompt would read the summary, and the child can compact then.
        RequestPurpose::Compaction if is_done => {
            conversation::await_settling(cx);
            Some(Response::deny(answers::NOT_NOW))
        }
        RequestPurpose::Turn | RequestPurpose::Compaction => None,
    }
}

/// A payment for something other than a reply.
pub(super) fn charge(cx: &mut StepContext, usage: Usage) {
    cx.run.gate.paid(cx.step, usage, cx.run.now);
    cx.record(Fact::StepSpent { step: cx.id(), usage, model: None, text: None, answer: false });
}

/// Charges an estimate for a reply whose provider has not said what it cost.
pub(super) fn charge_unmetered(cx: &mut StepContext, output_tokens: u64) {
    let Some((model, usage)) = cx.run.gate.estimate_usage(cx.step, output_tokens) else { return };
    let warning = format!("{model} reports no usage, so its tokens and dollars are estimated from the text");
    cx.run.warn(warning);
    charge(cx, usage);
}
