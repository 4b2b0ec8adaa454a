//! A child's conversation with its model, which may span several processes.
//!
//! [`Session`] passes each event of the child's program to the part that keeps track of it.

mod afterword;
mod conversation;
mod delegation;
mod model_calls;
mod models;
mod monitor;
mod notes;
mod notices;
mod outbox;
mod permissions;
mod requests;
mod structured;
mod tools;

use std::sync::Arc;

use self::conversation::{Conversation, Outcome};
use self::model_calls::ModelCalls;
use self::models::Models;
use self::monitor::{Alarm, Hold, Limit, Monitor};
use self::outbox::Outbox;
use self::permissions::Permissions;
use self::requests::{Requests, Response};
use self::structured::Submissions;
use super::context::StepContext;
use super::phase::{Phase, Prompt, Transition};
use super::shell;
use crate::backend::Backend;
use crate::child::model::ModelRequest;
use crate::child::{ChildCommand, ChildEvent, ModelChoice, Request, ToolCall};
use crate::journal::Fact;
use crate::ledger::{FlowIx, Step};
use crate::run::gate::{Billing, Call, Decision};
use crate::run::prompts::{self, answers};
use crate::run::timers::ChildTimer;
use crate::workflow::{ChildSpec, Workflow};
use crate::{StopReason, Verdict, text};

const START_LIMIT_MS: u64 = 60_000;
const MAX_PROGRESS_BYTES: usize = 2000;

#[derive(Debug)]
pub(super) struct Session {
    conversation: Conversation,
    models: Models,
    model_calls: ModelCalls,
    outbox: Outbox,
    requests: Requests,
    permissions: Permissions,
    submissions: Submissions,
    monitor: Monitor,
}

// What the child's life cycle tells the session, and asks of it.
impl Session {
    pub fn new(step: &Step, task: Arc<str>) -> Self {
        Self {
            conversation: Conversation::new(step, task),
            models: Models::default(),
            model_calls: ModelCalls::default(),
            outbox: Outbox::default(),
            requests: Requests::default(),
            permissions: Permissions::default(),
            submissions: Submissions::default(),
            monitor: Monitor::default(),
        }
    }

    pub fn model<'a>(&self, spec: &'a ChildSpec) -> &'a ModelChoice {
        self.models.current(spec)
    }

    pub fn latest_calls(&self) -> Vec<ToolCall> {
        self.monitor.tools.latest()
    }

    pub fn current_tool(&self) -> Option<&str> {
        self.monitor.tools.current()
    }

    pub fn has_unsent_steers(&self, cx: &StepContext) -> bool {
        self.outbox.has_unsent(cx)
    }

    /// Whether its last reply is an answer, with any structured output that is due.
    pub fn has_whole_answer(&self, cx: &mut StepContext) -> bool {
        self.conversation.ends_in_answer() && structured::find(cx).is_ok()
    }

    /// An answer from before a crash or a pause is judged as it is, and not paid for again.
    pub fn begin(&mut self, cx: &mut StepContext) -> Transition {
        if self.conversation.has_reply() { self.submissions.answered(cx) } else { Transition::Launch }
    }

    /// Has a child that has answered go on, if a steer waits for it and its budget allows.
    pub fn follow_up(&self, cx: &StepContext) -> Option<Transition> {
        (self.outbox.has_unsent(cx) && cx.may_prompt_again()).then_some(Transition::Prompt(Prompt::Steers))
    }

    pub fn queued(&mut self, cx: &StepContext) {
        self.monitor.queued(cx.now());
    }

    pub fn await_ready(&self, cx: &mut StepContext) {
        cx.set_timer(ChildTimer::Start, START_LIMIT_MS);
    }

    /// Keeps a prompt until the program is ready for it.
    pub fn hold_prompt(&mut self, prompt: Prompt) {
        self.conversation.hold(prompt);
    }

    pub fn send_prompt(&mut self, cx: &mut StepContext, prompt: Prompt) {
        let text = self.outbox.compose(cx, &prompt);
        self.conversation.prompted(prompt);
        self.set_going(cx);
        cx.send(ChildCommand::Prompt(text));
    }

    pub fn send_steers(&mut self, cx: &mut StepContext) {
        self.outbox.send_steers(cx);
    }

    pub fn set_alarm(&self, cx: &mut StepContext, phase: &Phase) {
        self.monitor.set_timer(cx, phase, &self.requests);
    }

    pub fn excuse_silence(&mut self, ms: u64) {
        self.monitor.postpone(ms);
    }

    /// The conversation will go on from the session file.
    pub fn interrupt(&mut self) {
        self.conversation.interrupt();
    }

    pub fn crashed(&mut self, cx: &mut StepContext, reason: StopReason, error: String) -> Transition {
        self.models.fail_attempt(cx, &error);
        Transition::Finish(Verdict::failed(reason, error))
    }

    /// The child is being ended, and gets no more answers.
    pub fn close(&mut self, cx: &mut StepContext) {
        cx.clear_timer(ChildTimer::Start);
        cx.clear_timer(ChildTimer::Settle);
        self.model_calls.leave_gate(cx, &mut self.monitor);
        self.requests.abandon(cx);
    }

    pub fn process_ended(&mut self, cx: &mut StepContext, phase: &Phase) {
        self.monitor.tools.clear(cx);
        self.conversation.keep_draft(cx, phase);
        self.close(cx);
        self.outbox.clear();
        self.model_calls = ModelCalls::default();
        cx.run.gate.forget(cx.step, cx.run.now);
    }
}

// What comes from the child's program, from timers and from those that the child waits for.
impl Session {
    /// Spend and text are kept in every phase. Only a working child is judged.
    pub fn observe(&mut self, cx: &mut StepContext, phase: &Phase, event: ChildEvent) -> Option<Transition> {
        self.monitor.observe(cx, &event);
        self.model_calls.observe(cx, &mut self.monitor, &event);
        if event == ChildEvent::TurnStarted {
            self.set_going(cx);
        }
        match (phase, event) {
            (Phase::Queued, ChildEvent::Spawned) => return Some(Transition::AwaitReady),
            // A busy pool reports progress, and the time that a child waits for it is not the child's start-up.
            (Phase::Starting, ChildEvent::Progress) => return Some(Transition::AwaitReady),
            (Phase::Starting, ChildEvent::Ready { model, priced }) => return Some(self.ready(cx, model, priced)),
            (Phase::Starting | Phase::Working, ChildEvent::Refused(error)) => {
                self.outbox.clear();
                return Some(self.model_failed(cx, StopReason::SpawnError, &error));
            }
            (Phase::Working, ChildEvent::Settled) => return self.settled(cx),
            (_, ChildEvent::Asked { id, request }) => return self.asked(cx, phase, id, request),

            (_, ChildEvent::Reply(reply)) => {
                self.conversation.replied(cx, phase, reply);
                if *phase == Phase::Working {
                    self.outbox.replied();
                }
            }
            (_, ChildEvent::Exited(exited)) => {
                self.conversation.drop_draft();
                return shell::exited(cx, phase, &exited);
            }
            (_, ChildEvent::Spent(usage)) => model_calls::charge(cx, usage),
            (_, ChildEvent::Text(text)) => self.conversation.streamed(cx, text),
            (_, ChildEvent::Heard(text)) => {
                self.outbox.heard(cx, &text);
                self.conversation.heard(cx.work());
            }
            (Phase::Working, ChildEvent::SteerRefused) => self.outbox.refused(),
            (Phase::Working, ChildEvent::TurnStarted | ChildEvent::Retrying { .. }) => {
                // Other programs also go on by themselves after a finished message.
                let is_pi = cx.spec.recipe.backend() == Backend::Pi;
                if is_pi && self.conversation.would_have_stopped(cx.work()) && structured::find(cx).is_ok() {
                    self.conversation.begin_afterword();
                }
                self.conversation.turn_started(cx)
            }
            (Phase::Working, ChildEvent::Compacting) => self.conversation.compacting(cx),
            (Phase::Working, ChildEvent::ToolStarted { call, tool, summary }) => {
                self.conversation.tool_started(&tool);
                self.monitor.tools.start(cx, call, &tool, summary);
            }
            (Phase::Working, ChildEvent::ToolDetail(detail)) => self.monitor.tools.describe(*detail),
            (Phase::Working, ChildEvent::ToolEnded { call, failed }) => self.monitor.tool_ended(cx, &call, failed),
            _ => {}
        }
        None
    }

    /// The child has not said that it is done, and is taken to be.
    pub fn failed_to_settle(&mut self, cx: &mut StepContext, phase: &Phase) -> Option<Transition> {
        self.outbox.stop_waiting();
        self.model_calls.observe(cx, &mut self.monitor, &ChildEvent::Settled);
        if *phase == Phase::Working { self.settled(cx) } else { None }
    }

    pub fn alarm(&mut self, cx: &mut StepContext, phase: &Phase) -> Option<Transition> {
        match self.monitor.due(cx, phase, &self.requests)? {
            Alarm::Limit(limit @ Limit::Silence { .. }) => return Some(self.models.stalled(cx, limit.verdict())),
            Alarm::Limit(limit) => return Some(Transition::Cancel(limit.verdict())),
            Alarm::Notice(reason) => self.monitor.notices.give(cx, reason),
            Alarm::Question => {
                if let Some(question) = cx.state().inbox.questions.first() {
                    cx.warn(&format!("nobody answered its question in time: {}", text::excerpt(&question.text, 500)));
                }
                self.close_question(cx, None);
            }
        }
        None
    }

    /// Settles the child's oldest question, with a reply or for want of one.
    pub fn close_question(&mut self, cx: &mut StepContext, reply: Option<String>) {
        if self.requests.close_question(cx, reply) {
            self.set_going(cx);
        }
    }

    pub fn gate_decided(&mut self, cx: &mut StepContext, decision: Decision) {
        let tool_calls = self.permissions.tool_calls();
        let answer = self.model_calls.decided(cx, &mut self.monitor, &mut self.conversation, decision, tool_calls);
        if let Some((request, response)) = answer {
            self.requests.respond(cx, request, response);
        }
    }

    pub fn nested_is_rate_limited(&mut self, cx: &StepContext, is_limited: bool) {
        if is_limited {
            self.monitor.hold(Hold::Nested, cx.now())
        } else {
            self.monitor.release(Hold::Nested, cx.now())
        }
    }

    pub fn admitted(&mut self, cx: &mut StepContext, request: &str, plan: Result<Box<Workflow>, String>) {
        if self.requests.awaits_admission(request) {
            let response = delegation::start(cx, plan);
            self.requests.respond(cx, request.to_owned(), response);
        }
    }

    pub fn delegation_ended(&mut self, cx: &mut StepContext, flow: FlowIx) {
        if let Some(request) = self.requests.waiting_for(flow) {
            self.set_going(cx);
            self.requests.respond(cx, request, delegation::result(cx.ledger(), flow));
        }
    }

    /// The child has something new to work on, so its silence counts from now, and it can take steers again.
    fn set_going(&mut self, cx: &StepContext) {
        self.monitor.restart(cx.now());
        self.outbox.release();
    }

    fn call_model(&mut self, cx: &mut StepContext, id: String, (request, billing): (ModelRequest, Billing)) {
        let is_done = self.conversation.has_said_all(cx.work()) && !self.outbox.has_steers_under_way();
        if let Some(response) = model_calls::answer_at_once(cx, &request, is_done) {
            return self.requests.respond(cx, id, response);
        }
        let call =
            Call { step: cx.step, request, billing, fallbacks: self.models.fallbacks_left(cx.spec), since: cx.now() };
        self.model_calls.enqueue(cx, &mut self.monitor, id, call);
    }

    fn ready(&mut self, cx: &mut StepContext, model: Option<String>, priced: bool) -> Transition {
        cx.clear_timer(ChildTimer::Start);
        if let Err(error) = self.models.confirm(cx, model, priced) {
            return self.model_failed(cx, StopReason::SpawnError, &error);
        }
        match self.conversation.unanswered() {
            Some(Prompt::Text(text)) => Transition::say(text.clone()),
            Some(Prompt::Steers) if self.outbox.has_unsent(cx) => Transition::Prompt(Prompt::Steers),
            // The session file has all that the child was told.
            Some(Prompt::Steers) | None => Transition::say(prompts::continuation(cx.ledger(), cx.step)),
        }
    }

    fn settled(&mut self, cx: &mut StepContext) -> Option<Transition> {
        // A steer that came just too late starts the child again by itself.
        if self.outbox.has_steers_under_way() && !self.conversation.was_denied() {
            conversation::await_settling(cx);
            return None;
        }
        cx.clear_timer(ChildTimer::Settle);
        self.monitor.tools.clear(cx);
        // Refusals have used up pi's own few retries. The gate decides how long the child goes on trying.
        let is_rate_limited = self.model_calls.take_refusal() && self.conversation.ends_in_error();
        Some(match self.conversation.settled(cx.work()) {
            Outcome::ModelFailed(..) if is_rate_limited => Transition::say(prompts::continuation(cx.ledger(), cx.step)),
            Outcome::Answered => self.submissions.answered(cx),
            Outcome::CutOffByCompaction => Transition::say(prompts::continuation(cx.ledger(), cx.step)),
            Outcome::ModelFailed(reason, error) => self.model_failed(cx, reason, &error),
            Outcome::Failed(reason, error) => self.crashed(cx, reason, error),
            Outcome::Partial(verdict) => Transition::Finish(verdict),
        })
    }

    fn model_failed(&mut self, cx: &mut StepContext, reason: StopReason, error: &str) -> Transition {
        self.conversation.interrupt();
        self.models.fall_back(cx, reason, error)
    }

    fn asked(&mut self, cx: &mut StepContext, phase: &Phase, id: String, request: Request) -> Option<Transition> {
        if let Request::Unmetered { tokens } = request {
            model_calls::charge_unmetered(cx, tokens);
        }
        let response = match request {
            // A child that is being closed gets no answer, so it can do no more before it ends.
            _ if phase.is_ending() || *phase == Phase::Restarting => return None,
            _ if *phase != Phase::Working => Response::deny(answers::BEING_CHECKED),
            _ if self.requests.are_full() => Response::deny(answers::TOO_MANY_CALLS),
            Request::ModelCall => {
                self.call_model(cx, id, model_calls::undescribed(cx, &self.conversation));
                return None;
            }
            Request::ModelRequest(request) => {
                self.call_model(cx, id, (request, Billing::WithReply));
                return None;
            }
            Request::Unmetered { .. } => Response::GRANT,
            Request::ModelAlive => {
                self.monitor.heard(cx);
                Response::GRANT
            }
            Request::RateLimited(limit) => {
                self.model_calls.refused(cx, &limit);
                Response::GRANT
            }
            Request::ToolCall { tool, arguments } => self.permissions.tool_call(cx, &tool, &arguments),
            Request::FileToolCall { tool, arguments, path, access } => {
                self.permissions.file_tool_call(cx, &tool, &arguments, &path, access)
            }
            Request::StructuredOutput { value } => match self.submissions.submit(cx, value) {
                Ok(response) => response,
                Err(verdict) => return Some(Transition::Finish(verdict)),
            },
            Request::Question { text } => Response::AskDecision(text),
            Request::Progress { text } => {
                let text = text::head(&text, MAX_PROGRESS_BYTES, usize::MAX).to_owned();
                cx.record(Fact::StepProgress { step: cx.id(), text });
                Response::grant_with(answers::PROGRESS_NOTED)
            }
            Request::Delegate { plan } => delegation::request(cx, &id, plan, self.models.current(cx.spec)),
            Request::ContextOverflow => {
                self.conversation.expect_overflow();
                Response::GRANT
            }
        };
        self.requests.respond(cx, id, response);
        None
    }
}

pub(super) fn failed_to_start(spec: &ChildSpec) -> Transition {
    let (backend, limit) = (spec.recipe.backend(), text::duration(START_LIMIT_MS));
    let error = format!("{backend} did not start within {limit}; run `muster doctor`, and check its extensions");
    Transition::Cancel(Verdict::failed(StopReason::Timeout, error))
}
