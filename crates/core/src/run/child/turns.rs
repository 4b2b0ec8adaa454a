//! A child's conversation: counting its replies, and judging it each time it settles.

use std::sync::Arc;

use super::checks::Stage;
use super::steering::Sent;
use super::{Child, Ending, Phase, Process};
use crate::backend::Ability;
use crate::child::{ChildCommand, ChildEvent, ModelChoice, Reply, ReplyEnd};
use crate::journal::{Fact, Live};
use crate::ledger::{Standing, Step};
use crate::run::budget::{self, Gate};
use crate::run::context::Context;
use crate::run::timers::ChildTimer;
use crate::run::{Effect, brief, report};
use crate::{StopReason, Usage, Verdict, text};

/// How long a child that has answered may take to say that it is done.
const SETTLE_LIMIT_MS: u64 = 10_000;
const SCHEMA_TRIES: u8 = 3;
const MAX_DRAFT_BYTES: usize = 1 << 20;
const MAX_ERROR_BYTES: usize = 4000;

#[derive(Debug, Default)]
pub(super) struct Conversation {
    /// Our last message, until a reply shows that the child's session has it.
    unanswered: Option<Arc<str>>,
    /// The last reply since that message, unless another has begun.
    last: Option<LastReply>,
    /// The reply that is arriving. It is all that is left of it if the child dies.
    draft: String,
    /// How many fallback models have been used.
    fallbacks_used: usize,
    /// The model that the ledger's open attempt is on.
    attempt: Option<usize>,
    schema_failures: u8,
    compaction: Compaction,
    /// Whether a request to its model is for a reply, and not for a compaction or a warm cache.
    pub turn_is_open: bool,
    /// The child has said that the failed reply to come means an overflow.
    pub overflowed: bool,
    /// Why its last turn was not let through.
    pub denied: Option<Verdict>,
}

#[derive(Debug)]
struct LastReply {
    end: ReplyEnd,
    has_text: bool,
    overflowed: bool,
}

/// pi can abort the reply that follows a compaction. That is made good once.
#[derive(Debug, Default, PartialEq)]
enum Compaction {
    #[default]
    NotLately,
    JustDone,
    MadeGood,
}

impl Conversation {
    /// A step that has had a reply has its task in its session, if it has one.
    pub fn of(step: &Step, task: Arc<str>) -> Self {
        let work = &step.work;
        let answer = LastReply { end: ReplyEnd::Done, has_text: work.text_is_current, overflowed: false };
        Self {
            unanswered: (work.turns == 0 || !step.spec.can(Ability::Resume)).then_some(task),
            last: work.has_answer().then_some(answer),
            ..Self::default()
        }
    }

    /// The conversation will go on from the session file.
    pub fn interrupt(&mut self) {
        (self.last, self.denied) = (None, None);
    }

    /// Whether it had answered when the run was resumed.
    pub fn holds_answer(&self) -> bool {
        self.last.is_some()
    }

    pub fn ends_in_answer(&self) -> bool {
        self.last.as_ref().is_some_and(|last| last.end == ReplyEnd::Done && last.has_text)
    }
}

impl Child {
    pub(super) fn model(&self) -> &ModelChoice {
        let fallback = self.talk.fallbacks_used.checked_sub(1).and_then(|index| self.spec.fallbacks.get(index));
        fallback.unwrap_or(&self.spec.model)
    }

    /// Spend and text are kept in every phase. Only a working child is judged.
    pub(super) fn converse(&mut self, cx: &mut Context, event: ChildEvent) {
        match (&self.phase, event) {
            (_, ChildEvent::Reply(reply)) => self.replied(cx, reply),
            (_, ChildEvent::Spent(usage)) => {
                cx.record(Fact::StepSpent { step: self.id.clone(), usage, model: None, text: None, answer: false });
            }
            (_, ChildEvent::Text(text)) => {
                let room = MAX_DRAFT_BYTES.saturating_sub(self.talk.draft.len());
                self.talk.draft.push_str(text::head(&text, room, usize::MAX));
                cx.emit(Effect::Show(Live::Text { step: self.id.clone(), text }));
            }
            (_, ChildEvent::Asked { id, request }) => self.asked(cx, id, request),
            (_, ChildEvent::Heard(text)) => self.heard(cx, &text),
            (Phase::Working, ChildEvent::SteerRefused) => self.steer_refused(),
            (Phase::Starting, ChildEvent::Ready { model, priced }) => self.ready(cx, model, priced),
            (Phase::Starting | Phase::Working, ChildEvent::Refused(error)) => {
                self.unheard.clear();
                self.model_failed(cx, StopReason::SpawnError, &error);
            }
            (Phase::Working, ChildEvent::TurnStarted | ChildEvent::Retrying { .. }) => {
                self.clear_timer(cx, ChildTimer::Settle);
                self.talk.turn_is_open = true;
                self.talk.last = self.talk.last.take().filter(|last| matches!(last.end, ReplyEnd::Error(_)));
            }
            (Phase::Working, ChildEvent::Compacting) => {
                self.clear_timer(cx, ChildTimer::Settle);
                if self.talk.compaction == Compaction::NotLately {
                    self.talk.compaction = Compaction::JustDone;
                }
            }
            (Phase::Working, ChildEvent::ToolStarted { call, tool, summary }) => {
                self.tool_started(cx, call, &tool, summary)
            }
            (Phase::Working, ChildEvent::ToolEnded { call, failed }) => {
                self.tool_ended(cx, &call, failed);
                self.call_watchdog(cx);
            }
            // A steer that came just too late starts the child again by itself.
            (Phase::Working, ChildEvent::Settled) if self.has_steers_under_way() && self.talk.denied.is_none() => {
                self.set_timer(cx, ChildTimer::Settle, SETTLE_LIMIT_MS);
            }
            (Phase::Working, ChildEvent::Settled) => self.settled(cx),
            _ => {}
        }
    }

    fn ready(&mut self, cx: &mut Context, actual: Option<String>, priced: bool) {
        self.clear_timer(cx, ChildTimer::Start);
        match (self.model().id.clone(), actual) {
            // pi matches names loosely, and would answer on a model that nobody named.
            (Some(wanted), Some(actual)) if actual != wanted && !actual.ends_with(&format!("/{wanted}")) => {
                self.model_failed(
                    cx,
                    StopReason::SpawnError,
                    &format!("pi has no model `{wanted}`, and offered `{actual}`"),
                );
            }
            (_, actual) => {
                if let Some(model) =
                    actual.as_ref().filter(|_| !priced && budget::counts_dollars(&cx.ledger, self.step))
                {
                    cx.warn(format!(
                        "{model} has no price in pi, so a limit in dollars cannot stop it; limit its tokens"
                    ));
                }
                self.open_attempt(cx, actual);
                // An empty message stood for steers, and those may have been heard by now.
                let again = self.talk.unanswered.clone().filter(|text| !text.is_empty() || self.has_more_to_hear(cx));
                let text = again.unwrap_or_else(|| brief::continuation(&cx.ledger, self.step).into());
                self.prompt(cx, text);
            }
        }
    }

    fn open_attempt(&mut self, cx: &mut Context, actual: Option<String>) {
        if self.talk.attempt != Some(self.talk.fallbacks_used)
            && let Some(model) = actual.or_else(|| self.model().id.clone())
        {
            self.talk.attempt = Some(self.talk.fallbacks_used);
            cx.record(Fact::AttemptStarted { step: self.id.clone(), model });
        }
    }

    pub(super) fn fail_attempt(&mut self, cx: &mut Context, error: &str) {
        if self.talk.attempt.take().is_some() {
            cx.record(Fact::AttemptFailed { step: self.id.clone(), error: error.to_owned() });
        }
    }

    /// Sends `text`, with any steers that are due. A child that is not there is started first.
    pub(super) fn prompt(&mut self, cx: &mut Context, text: Arc<str>) {
        self.talk.unanswered = Some(text.clone());
        if self.process == Process::None {
            return self.launch(cx);
        }
        (self.phase, self.talk.last) = (Phase::Working, None);
        let text = self.with_steers(cx, &text);
        self.watch.restart(cx.now);
        self.send(cx, ChildCommand::Prompt(text));
    }

    pub(super) fn may_go_on(&self, cx: &Context) -> bool {
        self.spec.can(Ability::Resume) && self.out_of_budget(cx).is_none()
    }

    /// Why the child may not be prompted again, if so.
    pub(super) fn out_of_budget(&self, cx: &Context) -> Option<Verdict> {
        match budget::gate(&cx.ledger, self.step, cx.now) {
            Gate::Shut(verdict) => Some(verdict),
            Gate::Open | Gate::WrapUp(..) => None,
        }
    }

    fn replied(&mut self, cx: &mut Context, reply: Reply) {
        let Reply { text, end, model, usage } = reply;
        let has_text = !text.trim().is_empty();
        let last = LastReply { end, has_text, overflowed: std::mem::take(&mut self.talk.overflowed) };
        let answered = matches!(last.end, ReplyEnd::Done | ReplyEnd::ToolUse | ReplyEnd::Length);
        let judged = self.is_judged();
        let text = Some(text).filter(|_| has_text && !judged).and_then(|text| self.without_report(cx, text));
        if answered || has_text {
            self.talk.draft = String::new();
        }
        if (has_text && !judged) || usage != Usage::default() {
            let answer =
                if judged { cx.ledger[self.step].work.has_answer() } else { last.end == ReplyEnd::Done && has_text };
            cx.record(Fact::StepSpent {
                step: self.id.clone(),
                usage,
                model: model.filter(|_| answered),
                text,
                answer,
            });
        }
        if self.phase != Phase::Working {
            return;
        }
        if answered && self.talk.compaction == Compaction::JustDone {
            self.talk.compaction = Compaction::NotLately;
        }
        if last.end == ReplyEnd::Done {
            self.set_timer(cx, ChildTimer::Settle, SETTLE_LIMIT_MS);
        }
        (self.talk.unanswered, self.talk.last, self.talk.turn_is_open) = (None, Some(last), false);
        self.unheard.retain(Sent::carries_steers);
    }

    /// An answer that is being judged, or has been accepted, must not be given another text.
    fn is_judged(&self) -> bool {
        match &self.phase {
            Phase::Closing(Ending::Earned(verdict)) => verdict.is_complete() || self.talk.ends_in_answer(),
            phase => matches!(phase, Phase::Checking(_)),
        }
    }

    /// A reply that was cut off is the text so far, and takes the place of any answer before it.
    pub(super) fn keep_draft(&mut self, cx: &mut Context) {
        let draft = std::mem::take(&mut self.talk.draft);
        if !draft.trim().is_empty() && !self.is_judged() {
            let (step, text) = (self.id.clone(), Some(draft.into()));
            cx.record(Fact::StepSpent { step, usage: Usage::default(), model: None, text, answer: false });
        }
    }

    /// A reply that holds only a report leaves the answer before it standing.
    fn without_report(&self, cx: &mut Context, text: String) -> Option<Arc<str>> {
        if self.spec.checks.as_ref().is_none_or(|checks| checks.report.is_none()) {
            return Some(text.into());
        }
        let (prose, report) = report::split(&text, self.spec.output_schema.is_none());
        if let Some(report) = report {
            cx.record(Fact::StepReported { step: self.id.clone(), report: Arc::new(report) });
        }
        (!prose.is_empty()).then(|| prose.into())
    }

    fn settled(&mut self, cx: &mut Context) {
        self.clear_timer(cx, ChildTimer::Settle);
        self.forget_tools(cx);
        if let Some(verdict) = self.talk.denied.take() {
            return self.finish(cx, verdict);
        }
        let Some(last) = &self.talk.last else {
            return self.model_failed(cx, StopReason::EmptyOutput, "the child stopped without a reply");
        };
        let work = &cx.ledger[self.step].work;
        let submitted = work.structured.is_some() && !work.structured_is_dated;
        match last.end.clone() {
            ReplyEnd::Error(error) if last.overflowed => {
                let error = format!("the conversation does not fit the model: {}", clip(&error));
                self.fail_attempt(cx, &error);
                self.finish(cx, Verdict::failed(StopReason::ContextOverflow, error));
            }
            ReplyEnd::Error(error) => self.model_failed(cx, StopReason::ProviderError, &error),
            ReplyEnd::Aborted if self.talk.compaction == Compaction::JustDone => {
                self.talk.compaction = Compaction::MadeGood;
                self.prompt(cx, brief::continuation(&cx.ledger, self.step).into());
            }
            ReplyEnd::Aborted => {
                let error = "the reply was aborted inside the child, by pi or by an extension";
                self.fail_attempt(cx, error);
                self.finish(cx, Verdict::failed(StopReason::Crashed, error));
            }
            ReplyEnd::Length => {
                let error = "the reply reached the model's output limit; ask for less, or have the child write a file";
                self.finish(cx, Verdict::partial(StopReason::OutputLimit, error));
            }
            ReplyEnd::Done | ReplyEnd::ToolUse if !last.has_text && !submitted => {
                self.model_failed(cx, StopReason::EmptyOutput, "the model's last reply was empty");
            }
            ReplyEnd::Done | ReplyEnd::ToolUse => self.answered(cx),
        }
    }

    /// The child has said its last word, unless something is still due.
    pub(super) fn answered(&mut self, cx: &mut Context) {
        if let Err(faults) = self.find_value(cx) {
            if let Some(again) = self.schema_failed(cx, faults.as_deref()) {
                self.prompt(cx, again.into());
            }
        } else if !self.follow_up(cx) {
            self.phase = Phase::Checking(Stage::Waiting);
        }
    }

    /// Makes sure of the structured output, if one is due. JSON in the final message counts.
    pub(super) fn find_value(&self, cx: &mut Context) -> Result<(), Option<String>> {
        let work = &cx.ledger[self.step].work;
        let Some(schema) = &self.spec.output_schema else { return Ok(()) };
        // A value from the tool outranks prose, unless that prose answers a later message.
        let is_later = work.structured_is_dated && work.text_is_current && work.standing == Standing::Answered;
        match schema.find_in(&work.text).filter(|_| work.structured.is_none() || is_later) {
            Some(Ok(value)) if work.structured.as_deref() != Some(&value) => {
                cx.record(Fact::StepSubmitted { step: self.id.clone(), value: Arc::new(value) });
                Ok(())
            }
            _ if work.structured.is_some() => Ok(()),
            found => Err(found.and_then(Result::err)),
        }
    }

    /// Uses up a try. Returns what to tell the child, or ends it if that was the last.
    pub(super) fn schema_failed(&mut self, cx: &mut Context, faults: Option<&str>) -> Option<String> {
        self.talk.schema_failures += 1;
        let (tries, can_retry) = (self.talk.schema_failures, self.spec.can(Ability::Resume));
        if can_retry && tries < SCHEMA_TRIES {
            return Some(brief::submit_again(&self.spec, faults));
        }
        let last = faults.map_or("The last reply held no value.".into(), |faults| format!("The last one:\n{faults}"));
        let tries = if can_retry { format!(" in {tries} tries") } else { String::new() };
        let error = format!("no value matched `outputSchema`{tries}. {last}");
        self.finish(cx, Verdict::partial(StopReason::SchemaMismatch, error));
        None
    }

    /// The next fallback model takes the conversation over, so no tool call is repeated.
    fn model_failed(&mut self, cx: &mut Context, reason: StopReason, error: &str) {
        self.open_attempt(cx, None);
        self.fail_attempt(cx, clip(error));
        self.talk.interrupt();
        let next = self.spec.fallbacks.get(self.talk.fallbacks_used).cloned();
        let Some(ModelChoice { id: Some(id), thinking }) = next else {
            return self.finish(cx, Verdict::failed(reason, clip(error)));
        };
        self.talk.fallbacks_used += 1;
        self.await_ready(cx);
        self.send(cx, ChildCommand::SwitchModel { id, thinking });
    }
}

fn clip(error: &str) -> &str {
    text::head(error.trim(), MAX_ERROR_BYTES, usize::MAX)
}
