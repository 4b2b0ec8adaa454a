//! A child's replies: recording each, and judging the last when the child settles.

use std::sync::Arc;

use super::afterword;
use crate::backend::Ability;
use crate::child::{Reply, ReplyEnd};
use crate::journal::{Fact, Live};
use crate::ledger::{Freshness, Step, Work};
use crate::run::child::context::StepContext;
use crate::run::child::phase::{Ending, Phase, Prompt};
use crate::run::timers::ChildTimer;
use crate::run::{Effect, report};
use crate::{StopReason, Usage, Verdict, text};

/// How long a child that has answered may take to say that it is done.
const SETTLE_LIMIT_MS: u64 = 10_000;
const MAX_DRAFT_BYTES: usize = 1 << 20;
const MAX_ERROR_BYTES: usize = 4000;

#[derive(Debug, Default)]
pub(super) struct Conversation {
    /// Our last prompt, until a reply shows that the child's session file has it.
    unanswered: Option<Prompt>,
    /// The last reply since that prompt, unless another turn has begun.
    last: Option<LastReply>,
    /// The text so far of the reply that is arriving, kept in case the child dies before the reply ends.
    draft: String,
    compaction: Compaction,
    /// Whether a request to the model is for a reply, and not for a compaction or a warm cache.
    is_in_turn: bool,
    /// Whether the child has said that the failed reply to come means an overflow.
    expects_overflow: bool,
    /// Why the request of its last turn was not let through.
    denial: Option<Outcome>,
    /// Whether an extension has started more turns after the answer. `last` then stays that answer.
    is_in_afterword: bool,
}

#[derive(Debug)]
struct LastReply {
    end: ReplyEnd,
    has_text: bool,
    is_overflow: bool,
    /// Whether it called a tool whose result the model gets to see, which is any but `structured_output`.
    awaits_results: bool,
}

/// An extension aborts the work in hand to compact, and pi sometimes aborts the reply that follows a compaction. The
/// child is then prompted again, but only once until its model replies.
#[derive(Debug, Default, PartialEq)]
enum Compaction {
    #[default]
    NotLately,
    JustDone,
    Retried,
}

/// What it means that a child has settled.
#[derive(Debug)]
pub(super) enum Outcome {
    Answered,
    CutOffByCompaction,
    /// A fallback model may do better.
    ModelFailed(StopReason, String),
    /// No other model would do better.
    Failed(StopReason, String),
    Partial(Verdict),
}

impl Conversation {
    /// A step that has had a reply has its task in its session file, if its backend keeps one.
    pub fn new(step: &Step, task: Arc<str>) -> Self {
        let work = &step.work;
        let has_text = work.text_freshness == Freshness::Current;
        Self {
            unanswered: (work.turns == 0 || !step.spec.can(Ability::Resume)).then_some(Prompt::Text(task)),
            last: work.has_answer().then_some(LastReply {
                end: ReplyEnd::Done,
                has_text,
                is_overflow: false,
                awaits_results: false,
            }),
            ..Self::default()
        }
    }

    pub fn unanswered(&self) -> Option<&Prompt> {
        self.unanswered.as_ref()
    }

    pub fn has_reply(&self) -> bool {
        self.last.is_some()
    }

    pub fn ends_in_answer(&self) -> bool {
        self.last.as_ref().is_some_and(|last| last.end == ReplyEnd::Done && last.has_text)
    }

    /// Whether its last reply has ended its work, in words or with a value.
    pub fn has_said_all(&self, work: &Work) -> bool {
        let with_value = |last: &LastReply| last.end == ReplyEnd::ToolUse && work.has_current_value();
        self.ends_in_answer() || self.last.as_ref().is_some_and(with_value)
    }

    /// Whether another turn can only come from a new message.
    pub fn would_have_stopped(&self, work: &Work) -> bool {
        work.has_answer() && self.has_said_all(work) && self.last.as_ref().is_some_and(|last| !last.awaits_results)
    }

    pub fn begin_afterword(&mut self) {
        self.is_in_afterword = true;
    }

    /// A steer asks for a new answer.
    pub fn heard(&mut self, work: &Work) {
        if self.is_in_afterword && !work.has_answer() {
            self.is_in_afterword = false;
            self.last = None;
        }
    }

    pub fn tool_started(&mut self, tool: &str) {
        if let Some(last) = &mut self.last {
            last.awaits_results |= tool != "structured_output";
        }
    }

    pub fn ends_in_error(&self) -> bool {
        self.last.as_ref().is_some_and(|last| matches!(last.end, ReplyEnd::Error(_)))
    }

    pub fn is_in_turn(&self) -> bool {
        self.is_in_turn
    }

    pub fn was_denied(&self) -> bool {
        self.denial.is_some()
    }

    pub fn hold(&mut self, prompt: Prompt) {
        self.unanswered = Some(prompt);
    }

    pub fn prompted(&mut self, prompt: Prompt) {
        self.unanswered = Some(prompt);
        self.last = None;
        self.is_in_afterword = false;
    }

    pub fn interrupt(&mut self) {
        self.last = None;
        self.denial = None;
        self.is_in_afterword = false;
    }

    /// A denied turn ends the child when it settles. A denied compaction does not.
    pub fn deny(&mut self, outcome: Outcome) {
        if self.is_in_turn {
            self.denial = Some(outcome);
        }
    }

    pub fn expect_overflow(&mut self) {
        self.expects_overflow = true;
    }

    /// An error stays the last word until a retry has a reply of its own.
    pub fn turn_started(&mut self, cx: &mut StepContext) {
        cx.clear_timer(ChildTimer::Settle);
        self.is_in_turn = true;
        self.last.take_if(|last| !self.is_in_afterword && !matches!(last.end, ReplyEnd::Error(_)));
    }

    pub fn compacting(&mut self, cx: &mut StepContext) {
        cx.clear_timer(ChildTimer::Settle);
        if self.compaction == Compaction::NotLately {
            self.compaction = Compaction::JustDone;
        }
    }

    pub fn streamed(&mut self, cx: &mut StepContext, text: String) {
        let room = MAX_DRAFT_BYTES.saturating_sub(self.draft.len());
        self.draft.push_str(text::head(&text, room, usize::MAX));
        cx.run.emit(Effect::Show(Live::Text { step: cx.id(), text }));
    }

    pub fn replied(&mut self, cx: &mut StepContext, phase: &Phase, reply: Reply) {
        let Reply { text, end, model, usage } = reply;
        let has_text = !text.trim().is_empty();
        let is_overflow = std::mem::take(&mut self.expects_overflow);
        let is_from_model = matches!(end, ReplyEnd::Done | ReplyEnd::ToolUse | ReplyEnd::Length);
        let is_frozen = self.is_answer_frozen(phase);
        let is_kept = has_text && !is_frozen;
        if is_from_model || has_text {
            self.draft = String::new();
        }
        let is_afterword = self.is_in_afterword && *phase == Phase::Working;
        let joined = if is_afterword { afterword::add(cx, &end, &text) } else { None };
        if is_kept || joined.is_some() || usage != Usage::default() {
            let text = if is_kept { without_report(cx, text) } else { joined };
            let answer = if is_frozen { cx.work().has_answer() } else { end == ReplyEnd::Done && has_text };
            cx.record(Fact::StepSpent { step: cx.id(), usage, model: model.filter(|_| is_from_model), text, answer });
        }
        if *phase != Phase::Working {
            return;
        }
        if is_from_model {
            self.compaction = Compaction::NotLately;
        }
        if end == ReplyEnd::Done {
            await_settling(cx);
        }
        self.unanswered = None;
        self.is_in_turn = false;
        if !is_afterword {
            self.last = Some(LastReply { end, has_text, is_overflow, awaits_results: false });
        }
    }

    /// The whole of what was arriving has been recorded.
    pub fn drop_draft(&mut self) {
        self.draft = String::new();
    }

    /// A reply that was cut off is the text so far, and takes the place of any answer before it.
    pub fn keep_draft(&mut self, cx: &mut StepContext, phase: &Phase) {
        let draft = std::mem::take(&mut self.draft);
        if !draft.trim().is_empty() && !self.is_answer_frozen(phase) {
            let text = Some(draft.into());
            cx.record(Fact::StepSpent { step: cx.id(), usage: Usage::default(), model: None, text, answer: false });
        }
    }

    /// An answer that is being checked, or has been judged, must not be given another text.
    fn is_answer_frozen(&self, phase: &Phase) -> bool {
        match phase {
            _ if self.is_in_afterword => true,
            Phase::Closing(Ending::Earned(verdict)) => verdict.is_complete() || self.ends_in_answer(),
            phase => matches!(phase, Phase::Answered | Phase::Checking(_)),
        }
    }

    pub fn settled(&mut self, work: &Work) -> Outcome {
        if let Some(outcome) = self.denial.take().filter(|_| !self.is_in_afterword) {
            return outcome;
        }
        let is_unfinished = self.last.as_ref().is_none_or(|last| match last.end {
            ReplyEnd::Aborted => true,
            ReplyEnd::ToolUse => !work.has_current_value(),
            _ => false,
        });
        if is_unfinished && self.compaction == Compaction::JustDone {
            self.compaction = Compaction::Retried;
            return Outcome::CutOffByCompaction;
        }
        let Some(last) = &self.last else {
            return Outcome::ModelFailed(StopReason::EmptyOutput, "the child stopped without a reply".into());
        };
        match &last.end {
            ReplyEnd::Error(error) if last.is_overflow => {
                let error = format!("the conversation does not fit the model: {}", clip_error(error));
                Outcome::Failed(StopReason::ContextOverflow, error)
            }
            ReplyEnd::Error(error) => Outcome::ModelFailed(StopReason::ProviderError, error.clone()),
            ReplyEnd::Aborted => {
                let error = "the reply was aborted inside the child, by pi or by an extension";
                Outcome::Failed(StopReason::Crashed, error.into())
            }
            ReplyEnd::Length => {
                let error = "the reply reached the model's output limit; ask for less, or have the child write a file";
                Outcome::Partial(Verdict::partial(StopReason::OutputLimit, error))
            }
            ReplyEnd::Done | ReplyEnd::ToolUse if last.has_text || work.has_current_value() => Outcome::Answered,
            ReplyEnd::Done | ReplyEnd::ToolUse => {
                Outcome::ModelFailed(StopReason::EmptyOutput, "the model's last reply was empty".into())
            }
        }
    }
}

/// Treats the child as settled if it does not say so in time.
pub(super) fn await_settling(cx: &mut StepContext) {
    cx.set_timer(ChildTimer::Settle, SETTLE_LIMIT_MS);
}

pub(super) fn clip_error(error: &str) -> &str {
    text::head(error.trim(), MAX_ERROR_BYTES, usize::MAX)
}

/// Records a reply's report block, and returns its prose. With none, the answer before it stands.
fn without_report(cx: &mut StepContext, text: String) -> Option<Arc<str>> {
    if cx.spec.checks().report.is_none() {
        return Some(text.into());
    }
    let (prose, report) = report::split(&text, cx.spec.output_schema.is_none());
    if let Some(report) = report {
        cx.record(Fact::StepReported { step: cx.id(), report: Arc::new(report) });
    }
    (!prose.is_empty()).then(|| prose.into())
}
