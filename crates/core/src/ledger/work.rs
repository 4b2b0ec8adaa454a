//! What a step has produced and spent, and how far that has been judged.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::FlowIx;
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
    pub forgiven: Usage,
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
    /// Whether that text is from its last reply.
    pub text_is_current: bool,
    pub standing: Standing,
    /// Its answers from before each follow-up.
    pub earlier: Vec<Arc<str>>,
    pub structured: Option<Arc<Value>>,
    /// Whether it has been steered or sent back since it gave that value.
    pub structured_is_dated: bool,
    pub report: Option<Arc<Value>>,
    pub rounds: Vec<Round>,
    pub acceptance: Option<AcceptanceStatus>,
    /// Rejections since its limits last began anew.
    pub rejections: u64,
    /// Nested runs whose result its model has not seen.
    pub unreported: Vec<FlowIx>,
    /// Reviews of its present answer that are not yet part of a round.
    pub reviews: Vec<FlowIx>,
    /// What file tools have written in its worktree, from the worktree's root.
    pub written: BTreeSet<PathBuf>,
}

/// Where a step would take up its work, if it were interrupted now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Standing {
    /// Its model has more to do.
    #[default]
    Unanswered,
    /// Its last word is a full answer.
    Answered,
    /// And its last round of acceptance is about that answer.
    Judged,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct WrapUp {
    pub limit: Option<StopReason>,
    pub after_turn: u64,
}

impl Work {
    pub fn has_answer(&self) -> bool {
        self.standing != Standing::Unanswered
    }

    pub(super) fn replied(&mut self, text: Option<&Arc<str>>, is_answer: bool) {
        self.text_is_current = text.is_some();
        self.text = text.unwrap_or(&self.text).clone();
        self.stand(if is_answer { Standing::Answered } else { Standing::Unanswered });
    }

    pub(super) fn submitted(&mut self, value: Arc<Value>) {
        (self.structured, self.structured_is_dated) = (Some(value), false);
        self.stand(Standing::Answered);
    }

    pub(super) fn steered(&mut self) {
        self.structured_is_dated = true;
        self.stand(Standing::Unanswered);
    }

    pub(super) fn checked(&mut self, status: AcceptanceStatus, round: &Round) {
        if !round.failures.is_empty() {
            (self.rejections, self.structured_is_dated) = (self.rejections + 1, true);
        }
        self.acceptance = Some(status);
        self.rounds.push(round.clone());
        self.stand(Standing::Judged);
    }

    /// Its limits begin anew, and its answer is open to judgement again.
    pub(super) fn forgive(&mut self) {
        (self.forgiven, self.wrap_up, self.rejections) = (Usage { turns: self.turns, ..self.usage }, None, 0);
        if self.standing == Standing::Judged {
            (self.standing, self.structured_is_dated) = (Standing::Answered, false);
        }
    }

    fn stand(&mut self, standing: Standing) {
        self.standing = standing;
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
