//! A child's conversation: counting its replies, and judging it each time it settles.

use std::sync::Arc;

use super::context::Context;
use super::life::{Child, Phase};
use super::timers::ChildTimer;
use super::{Effect, brief};
use crate::child::{ChildCommand, ChildEvent, ModelChoice, Reply, ReplyEnd};
use crate::journal::{Fact, Live};
use crate::{StopReason, Usage, Verdict, text};

/// How long a child that has answered may take to say that it is done.
const SETTLE_LIMIT_MS: u64 = 10_000;
const SCHEMA_TRIES: u8 = 3;
const MAX_DRAFT_BYTES: usize = 1 << 20;
const MAX_ERROR_BYTES: usize = 4000;
const MAX_OPEN_TOOLS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Conversation {
    /// Our last message, until a reply shows that the child's session has it.
    unanswered: Option<Arc<str>>,
    /// The last reply since that message, unless another has begun.
    last: Option<LastReply>,
    /// The reply that is arriving. It is all that is left of it if the child dies.
    draft: String,
    tools: Vec<OpenTool>,
    /// How many fallback models have been used.
    fallbacks_used: usize,
    /// The model that the ledger's open attempt is on.
    attempt: Option<usize>,
    schema_failures: u8,
    compaction: Compaction,
    /// The child has said that the failed reply to come means an overflow.
    pub overflowed: bool,
}

#[derive(Debug)]
struct LastReply {
    end: ReplyEnd,
    has_text: bool,
    overflowed: bool,
}

#[derive(Debug)]
struct OpenTool {
    call: String,
    tool: String,
    summary: String,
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
    pub fn opening_with(task: Arc<str>) -> Self {
        Self { unanswered: Some(task), ..Self::default() }
    }

    /// The conversation will go on from the session file.
    pub fn interrupt(&mut self) {
        self.last = None;
    }
}

impl Child {
    pub fn model(&self) -> &ModelChoice {
        let fallback = self.talk.fallbacks_used.checked_sub(1).and_then(|index| self.spec.fallbacks.get(index));
        fallback.unwrap_or(&self.spec.model)
    }

    pub fn current_tool(&self) -> Option<&str> {
        self.talk.tools.last().map(|open| open.tool.as_str())
    }

    /// Spend and text are kept in every phase. Only a working child is judged.
    pub fn converse(&mut self, cx: &mut Context, event: ChildEvent) {
        match (&self.phase, event) {
            (_, ChildEvent::Reply(reply)) => self.replied(cx, reply),
            (_, ChildEvent::Spent(usage)) => {
                cx.record(Fact::StepSpent { step: self.id.clone(), usage, model: None, text: None });
            }
            (_, ChildEvent::Text(text)) => {
                let room = MAX_DRAFT_BYTES.saturating_sub(self.talk.draft.len());
                self.talk.draft.push_str(text::head(&text, room, usize::MAX));
                cx.emit(Effect::Show(Live::Text { step: self.id.clone(), text }));
            }
            (_, ChildEvent::Asked { id, request }) => self.asked(cx, id, request),
            (Phase::Starting, ChildEvent::Ready { model, .. }) => self.ready(cx, model),
            (Phase::Starting | Phase::Working, ChildEvent::Refused(error)) => {
                self.model_failed(cx, StopReason::SpawnError, &error);
            }
            (Phase::Working, ChildEvent::TurnStarted | ChildEvent::Retrying { .. }) => {
                self.clear_timer(cx, ChildTimer::Settle);
                self.talk.last = self.talk.last.take().filter(|last| matches!(last.end, ReplyEnd::Error(_)));
            }
            (Phase::Working, ChildEvent::Compacting) => {
                self.clear_timer(cx, ChildTimer::Settle);
                if self.talk.compaction == Compaction::NotLately {
                    self.talk.compaction = Compaction::JustDone;
                }
            }
            (Phase::Working, ChildEvent::ToolStarted { call, tool, summary })
                if self.talk.tools.len() < MAX_OPEN_TOOLS =>
            {
                self.talk.tools.push(OpenTool { call, tool: text::excerpt(&tool, 100), summary });
                self.show_tool(cx);
            }
            (Phase::Working, ChildEvent::ToolEnded { call, .. }) => {
                self.talk.tools.retain(|open| open.call != call);
                self.show_tool(cx);
            }
            (Phase::Working, ChildEvent::Settled) => self.settled(cx),
            _ => {}
        }
    }

    fn show_tool(&self, cx: &mut Context) {
        let (tool, summary) = self.talk.tools.last().map(|open| (open.tool.clone(), open.summary.clone())).unzip();
        cx.emit(Effect::Show(Live::Tool { step: self.id.clone(), tool, summary }));
    }

    pub fn forget_tools(&mut self, cx: &mut Context) {
        if !std::mem::take(&mut self.talk.tools).is_empty() {
            self.show_tool(cx);
        }
    }

    fn ready(&mut self, cx: &mut Context, actual: Option<String>) {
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
                self.open_attempt(cx, actual);
                let prompt = self.talk.unanswered.clone().unwrap_or_else(|| brief::CONTINUE.into());
                self.prompt(cx, prompt);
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

    pub fn fail_attempt(&mut self, cx: &mut Context, error: &str) {
        if self.talk.attempt.take().is_some() {
            cx.record(Fact::AttemptFailed { step: self.id.clone(), error: error.to_owned() });
        }
    }

    pub fn prompt(&mut self, cx: &mut Context, text: Arc<str>) {
        (self.phase, self.talk.last) = (Phase::Working, None);
        self.talk.unanswered = Some(text.clone());
        self.send(cx, ChildCommand::Prompt(text));
    }

    fn replied(&mut self, cx: &mut Context, reply: Reply) {
        let Reply { text, end, model, usage } = reply;
        let text = (!text.trim().is_empty()).then(|| Arc::from(text));
        let last = LastReply { end, has_text: text.is_some(), overflowed: std::mem::take(&mut self.talk.overflowed) };
        let answered = matches!(last.end, ReplyEnd::Done | ReplyEnd::ToolUse | ReplyEnd::Length);
        // A verdict that has been reached must not be given another text.
        let text = text.filter(|_| !matches!(&self.phase, Phase::Closing(super::life::Ending::Earned(_))));
        if answered || text.is_some() {
            self.talk.draft = String::new();
        }
        if text.is_some() || usage != Usage::default() {
            cx.record(Fact::StepSpent { step: self.id.clone(), usage, model: model.filter(|_| answered), text });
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
        (self.talk.unanswered, self.talk.last) = (None, Some(last));
    }

    /// Whether the last reply is a full answer, so that the child's death costs nothing.
    pub fn has_answered(&mut self, cx: &mut Context) -> bool {
        match (&self.talk.last, &self.spec.output_schema) {
            (Some(LastReply { end: ReplyEnd::Done, has_text, .. }), None) => *has_text,
            (Some(LastReply { end: ReplyEnd::Done, .. }), Some(_)) => self.find_value(cx).is_ok(),
            _ => false,
        }
    }

    fn settled(&mut self, cx: &mut Context) {
        self.clear_timer(cx, ChildTimer::Settle);
        self.forget_tools(cx);
        let Some(last) = &self.talk.last else {
            return self.model_failed(cx, StopReason::EmptyOutput, "the child stopped without a reply");
        };
        let submitted = cx.ledger[self.step].structured.is_some();
        match last.end.clone() {
            ReplyEnd::Error(error) if last.overflowed => {
                let error = format!("the conversation does not fit the model: {}", clip(&error));
                self.fail_attempt(cx, &error);
                self.finish(cx, Verdict::failed(StopReason::ContextOverflow, error));
            }
            ReplyEnd::Error(error) => self.model_failed(cx, StopReason::ProviderError, &error),
            ReplyEnd::Aborted if self.talk.compaction == Compaction::JustDone => {
                self.talk.compaction = Compaction::MadeGood;
                self.prompt(cx, brief::CONTINUE.into());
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
            ReplyEnd::Done | ReplyEnd::ToolUse => match self.find_value(cx) {
                Ok(()) => self.finish(cx, Verdict::COMPLETE),
                Err(faults) => {
                    if let Some(again) = self.schema_failed(cx, faults.as_deref()) {
                        self.prompt(cx, again.into());
                    }
                }
            },
        }
    }

    /// Makes sure of the structured output, if one is due. JSON in the final message counts.
    fn find_value(&self, cx: &mut Context) -> Result<(), Option<String>> {
        let step = &cx.ledger[self.step];
        let Some(schema) = self.spec.output_schema.as_ref().filter(|_| step.structured.is_none()) else {
            return Ok(());
        };
        let value = schema.find_in(&step.text).filter(|_| self.last_has_text()).ok_or(None)?.map_err(Some)?;
        cx.record(Fact::StepSubmitted { step: self.id.clone(), value: Arc::new(value) });
        Ok(())
    }

    /// Uses up a try. Returns what to tell the child, or ends it if that was the last.
    pub fn schema_failed(&mut self, cx: &mut Context, faults: Option<&str>) -> Option<String> {
        self.talk.schema_failures += 1;
        if self.talk.schema_failures < SCHEMA_TRIES {
            return Some(brief::submit_again(faults));
        }
        let last = faults.map_or("The last reply held no value.".into(), |faults| format!("The last one:\n{faults}"));
        let error = format!("no value matched `outputSchema` in {SCHEMA_TRIES} tries. {last}");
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

    fn last_has_text(&self) -> bool {
        self.talk.last.as_ref().is_some_and(|last| last.has_text)
    }

    /// A complete child's answer, or any other child's text so far.
    pub fn text(&self, cx: &Context, complete: bool) -> Arc<str> {
        let step = &cx.ledger[self.step];
        match &step.structured {
            Some(value) if complete && !self.last_has_text() => format!("{value:#}").into(),
            _ if !complete && !self.talk.draft.trim().is_empty() => self.talk.draft.as_str().into(),
            _ => step.text.clone(),
        }
    }
}

fn clip(error: &str) -> &str {
    text::head(error.trim(), MAX_ERROR_BYTES, usize::MAX)
}
