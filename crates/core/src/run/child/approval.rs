//! An approval: a step that asks a person, and has no program and no time limit.

use super::context::StepContext;
use super::phase::Transition;
use crate::control::{Question, is_consent};
use crate::journal::Fact;
use crate::ledger::{FlowIx, Placeholders};
use crate::text::excerpt;
use crate::{Status, StopReason, Verdict};

/// Opens the question. With nobody to see it, the run is paused, and a resume asks again.
pub(super) fn ask(cx: &mut StepContext) -> Transition {
    if cx.run.is_unattended {
        let error = format!("{} needs a person's approval, and there is nobody to ask; `resume` asks again", cx.id());
        let verdict = Verdict { error: Some(error), ..Verdict::paused() };
        cx.run.halt(FlowIx::ROOT, verdict.clone());
        return Transition::Cancel(verdict);
    }
    let text = Placeholders { ledger: cx.ledger(), step: cx.step }.task().unwrap_or_default();
    let question = Question { approval: true, ..Question::after(cx.ledger().seq, text) };
    cx.record(Fact::QuestionAsked { step: cx.id(), question });
    Transition::AwaitApproval
}

pub(super) fn replied(cx: &mut StepContext, reply: String) -> Transition {
    let verdict = if is_consent(&reply) {
        Verdict::COMPLETE
    } else {
        let error = format!("{} was declined: {}", cx.id(), excerpt(&reply, 1000));
        let verdict = Verdict { status: Status::Stopped, ..Verdict::failed(StopReason::Declined, error) };
        cx.run.halt(FlowIx::ROOT, verdict.clone());
        verdict
    };
    close_question(cx, Some(reply));
    Transition::Finish(verdict)
}

pub(super) fn close_question(cx: &mut StepContext, reply: Option<String>) {
    if let Some(id) = cx.state().inbox.questions.first().map(|question| question.id.clone()) {
        cx.record(Fact::QuestionClosed { step: cx.id(), id, reply });
    }
}
