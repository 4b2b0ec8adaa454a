//! A child's requests that have no answer yet: questions to its supervisor, and nested plans.

use crate::Timestamp;
use crate::child::{Answer, ChildCommand};
use crate::control::{MAX_MESSAGE_BYTES, Question, is_consent};
use crate::journal::Fact;
use crate::ledger::FlowIx;
use crate::run::child::context::StepContext;
use crate::run::prompts::answers;

const QUESTION_LIMIT_MS: u64 = 600_000;
const UNATTENDED_QUESTION_LIMIT_MS: u64 = 30_000;
const MAX_OPEN: usize = 64;

/// What to do about a request.
pub(super) enum Response {
    Answer(Answer),
    /// Ask the supervisor, and pass the reply on.
    AskDecision(String),
    /// Ask the supervisor for a yes or a no.
    AskPermission(String),
    AwaitAdmission,
    AwaitNested(FlowIx),
}

impl Response {
    pub const GRANT: Self = Self::Answer(Answer::Granted { note: None });

    pub fn grant_with(note: impl Into<String>) -> Self {
        Self::Answer(Answer::Granted { note: Some(note.into()) })
    }

    pub fn deny(reason: impl Into<String>) -> Self {
        Self::Answer(Answer::Denied { reason: reason.into() })
    }
}

#[derive(Debug, Default)]
pub(super) struct Requests {
    /// The oldest first.
    open: Vec<OpenRequest>,
}

#[derive(Debug)]
struct OpenRequest {
    id: String,
    waits_for: WaitsFor,
}

#[derive(Debug, PartialEq)]
enum WaitsFor {
    Reply { question: String, until: Timestamp, kind: QuestionKind },
    Admission,
    Nested(FlowIx),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum QuestionKind {
    Decision,
    Permission,
}

impl Requests {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn are_full(&self) -> bool {
        self.open.len() >= MAX_OPEN
    }

    pub fn awaits_admission(&self, id: &str) -> bool {
        self.open.iter().any(|request| request.id == id && request.waits_for == WaitsFor::Admission)
    }

    /// The request that started this nested plan, if it is still open.
    pub fn waiting_for(&self, flow: FlowIx) -> Option<String> {
        self.open.iter().find(|request| request.waits_for == WaitsFor::Nested(flow)).map(|request| request.id.clone())
    }

    /// When the oldest question runs out of time.
    pub fn question_deadline(&self) -> Option<Timestamp> {
        self.open.iter().find_map(|request| match request.waits_for {
            WaitsFor::Reply { until, .. } => Some(until),
            WaitsFor::Admission | WaitsFor::Nested(_) => None,
        })
    }

    /// Answers a request, new or open, or notes what it now waits for.
    pub fn respond(&mut self, cx: &mut StepContext, id: String, response: Response) {
        // A question stays until it is closed in the ledger too, even if the child uses its ID again.
        self.open.retain(|request| request.id != id || matches!(request.waits_for, WaitsFor::Reply { .. }));
        let waits_for = match response {
            Response::Answer(answer) => return cx.send(ChildCommand::Answer { id, answer }),
            Response::AskDecision(text) | Response::AskPermission(text) if text.len() > MAX_MESSAGE_BYTES => {
                return self.respond(cx, id, Response::deny(answers::question_too_long(MAX_MESSAGE_BYTES)));
            }
            Response::AskDecision(text) => ask(cx, text, QuestionKind::Decision),
            Response::AskPermission(text) => ask(cx, text, QuestionKind::Permission),
            Response::AwaitAdmission => WaitsFor::Admission,
            Response::AwaitNested(flow) => WaitsFor::Nested(flow),
        };
        self.open.push(OpenRequest { id, waits_for });
    }

    /// Settles the oldest question. Returns whether there was one.
    pub fn close_question(&mut self, cx: &mut StepContext, reply: Option<String>) -> bool {
        let oldest = self.open.extract_if(.., |request| matches!(request.waits_for, WaitsFor::Reply { .. })).next();
        let Some(OpenRequest { id, waits_for: WaitsFor::Reply { question, kind, .. } }) = oldest else { return false };
        let response = match (kind, &reply) {
            (QuestionKind::Decision, Some(reply)) => Response::grant_with(reply),
            (QuestionKind::Decision, None) => Response::deny(answers::NO_DECISION),
            (QuestionKind::Permission, Some(reply)) if is_consent(reply) => Response::GRANT,
            (QuestionKind::Permission, Some(reply)) => Response::deny(answers::not_allowed(reply)),
            (QuestionKind::Permission, None) => Response::deny(answers::NO_APPROVAL),
        };
        cx.record(Fact::QuestionClosed { step: cx.id(), id: question, reply });
        self.respond(cx, id, response);
        true
    }

    /// The child is no longer there to be answered.
    pub fn abandon(&mut self, cx: &mut StepContext) {
        for request in std::mem::take(&mut self.open) {
            if let WaitsFor::Reply { question, .. } = request.waits_for {
                cx.record(Fact::QuestionClosed { step: cx.id(), id: question, reply: None });
            }
        }
    }
}

fn ask(cx: &mut StepContext, text: String, kind: QuestionKind) -> WaitsFor {
    let workflow = &cx.ledger().workflow;
    let default = if workflow.caller.unattended { UNATTENDED_QUESTION_LIMIT_MS } else { QUESTION_LIMIT_MS };
    let until = cx.now().plus(workflow.attention.question_timeout_ms.map_or(default, std::num::NonZero::get));
    let question = Question::after(cx.ledger().seq, text);
    let id = question.id.clone();
    cx.record(Fact::QuestionAsked { step: cx.id(), question });
    WaitsFor::Reply { question: id, until, kind }
}
