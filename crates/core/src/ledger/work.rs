//! What a step has produced and spent, and how far that has been judged.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::FlowIx;
use super::answer::LongReplies;
use crate::acceptance::{AcceptanceStatus, Round};
use crate::child::Job;
use crate::child::job::JobState;
use crate::{StopReason, Usage};

#[derive(Clone, Debug, Default)]
pub(crate) struct Work {
    /// With its reviewers and nested runs.
    pub usage: Usage,
    /// Its own replies.
    pub turns: u64,
    /// What it had used when its limits last began anew, with `turns` as its own.
    pub usage_at_reset: Usage,
    pub wrap_up: Option<WrapUp>,
    pub attempts: Vec<ModelAttempt>,
    pub job: Option<Job>,
    /// Whether a child has been at work since the step was last complete.
    pub is_under_way: bool,
    /// Only the `job` backend has one.
    pub job_state: JobState,
    /// The model of its last reply.
    pub answered_by: Option<String>,
    /// Its last text.
    pub text: Arc<str>,
    /// Outdated once a reply without text has followed it.
    pub text_freshness: Freshness,
    pub long_replies: LongReplies,
    pub answer_state: AnswerState,
    /// Its answers from before each follow-up.
    pub earlier: Vec<Arc<str>>,
    pub structured: Option<Arc<Value>>,
    /// Outdated once it has been steered or sent back since it gave that value.
    structured_freshness: Freshness,
    pub report: Option<Arc<Value>>,
    pub rounds: Vec<Round>,
    pub acceptance: Option<AcceptanceStatus>,
    /// Rejections since its limits last began anew.
    pub rejections: u64,
    /// Nested runs whose result its model has not seen.
    pub unreported: Vec<FlowIx>,
    /// Reviews of its present answer that are not yet part of a round.
    pub reviews: Vec<FlowIx>,
    /// As a candidate: what it has changed.
    pub diff: Option<Arc<str>>,
    /// What file tools have written in its worktree, from the worktree's root.
    pub written: BTreeSet<PathBuf>,
    /// What it is known to have changed outside any worktree.
    pub edited: BTreeSet<String>,
}

/// Whether something that a child gave is still its last word.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Freshness {
    Current,
    #[default]
    Outdated,
}

/// Where a step would take up its work, if it were interrupted now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum AnswerState {
    /// Its model has more to do.
    #[default]
    Unanswered,
    /// Its last word is a full answer.
    Answered,
    /// It has answered, and its last round of acceptance is about that answer.
    Judged,
}

/// When a child was told to wrap up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WrapUp {
    /// The limit of its own that it had reached, or `None` for one of the run's.
    pub limit: Option<StopReason>,
    pub after_turn: u64,
}

impl Work {
    pub fn has_answer(&self) -> bool {
        self.answer_state != AnswerState::Unanswered
    }

    /// Its answer as text: its structured output, unless its last reply had words.
    pub fn answer(&self) -> Arc<str> {
        match &self.structured {
            Some(value) if self.text_freshness == Freshness::Outdated => format!("{value:#}").into(),
            _ => self.text.clone(),
        }
    }

    pub fn has_current_value(&self) -> bool {
        self.structured.is_some() && self.structured_freshness == Freshness::Current
    }

    /// Whether its text answers a message that came after its structured output.
    pub fn text_is_newer_than_value(&self) -> bool {
        !self.has_current_value()
            && self.text_freshness == Freshness::Current
            && self.answer_state == AnswerState::Answered
    }

    pub(super) fn paid(&mut self, usage: Usage) {
        self.is_under_way = true;
        self.usage += usage;
        self.turns = self.turns.saturating_add(usage.turns);
        if let Some(attempt) = self.attempts.last_mut() {
            attempt.usage += usage;
        }
        // A reply shows that its model has seen every result so far.
        if usage.turns > 0 {
            self.unreported.clear();
        }
    }

    pub(super) fn attempt_started(&mut self, model: &str) {
        self.is_under_way = true;
        self.attempts.push(ModelAttempt { model: model.into(), success: true, error: None, usage: Usage::default() });
    }

    pub(super) fn attempt_failed(&mut self, error: &str) -> Result<(), &'static str> {
        let attempt = self.attempts.last_mut().ok_or("no attempt has started")?;
        attempt.success = false;
        attempt.error = Some(error.into());
        Ok(())
    }

    pub(super) fn told_to_wrap_up(&mut self, limit: Option<StopReason>) {
        self.wrap_up = Some(WrapUp { limit, after_turn: self.turns });
    }

    /// It goes on without the note to wrap up. A limit of its own still counts its grace turns from that note.
    pub(super) fn resumed(&mut self) {
        let has_answer = self.has_answer();
        self.wrap_up.take_if(|told| told.limit.is_none() && !has_answer);
    }

    pub(super) fn replied(&mut self, text: Option<&Arc<str>>, is_answer: bool) {
        self.text_freshness = if text.is_some() { Freshness::Current } else { Freshness::Outdated };
        self.text = text.unwrap_or(&self.text).clone();
        self.set_answer_state(if is_answer { AnswerState::Answered } else { AnswerState::Unanswered });
    }

    pub(super) fn submitted(&mut self, value: Arc<Value>) {
        self.structured = Some(value);
        self.structured_freshness = Freshness::Current;
        self.set_answer_state(AnswerState::Answered);
    }

    pub(super) fn exited(&mut self, text: &Arc<str>, value: Option<Arc<Value>>, is_answer: bool) {
        self.is_under_way = true;
        self.structured = value;
        self.structured_freshness = Freshness::Current;
        self.replied(Some(text), is_answer);
    }

    pub(super) fn steered(&mut self) {
        self.structured_freshness = Freshness::Outdated;
        self.set_answer_state(AnswerState::Unanswered);
    }

    pub(super) fn checked(&mut self, status: AcceptanceStatus, round: &Round) {
        if !round.failures.is_empty() {
            self.rejections += 1;
            self.structured_freshness = Freshness::Outdated;
        }
        self.acceptance = Some(status);
        self.rounds.push(round.clone());
        self.set_answer_state(AnswerState::Judged);
    }

    /// Its limits and repairs begin anew, and its answer is open to judgement again.
    pub(super) fn reset_limits(&mut self) {
        self.usage_at_reset = Usage { turns: self.turns, ..self.usage };
        self.wrap_up = None;
        self.rejections = 0;
        if self.answer_state == AnswerState::Judged {
            self.answer_state = AnswerState::Answered;
            self.structured_freshness = Freshness::Current;
        }
    }

    fn set_answer_state(&mut self, answer_state: AnswerState) {
        self.answer_state = answer_state;
        self.reviews.clear();
    }
}

/// A child's time on one model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ModelAttempt {
    /// `provider/id`.
    pub model: String,
    /// Whether the model carried the step to an answer.
    pub success: bool,
    /// How it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What the attempt consumed.
    pub usage: Usage,
}
