//! One row of the run document.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::acceptance::{AcceptanceStatus, ReviewResult, VerifyRun, Worktree};
use crate::backend::{Ability, Backend};
use crate::child::{Job, ToolCall};
use crate::control::{Activity, Question, Steer};
use crate::ledger::{ModelAttempt, WholeAnswer};
use crate::plan::Host;
use crate::run::WaitReason;
use crate::{Status, StepId, StopReason, TimeoutPhase, Timestamp, Usage};

/// One child.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StepRow {
    /// It never changes, and is never reused.
    pub id: StepId,
    /// Who does the work.
    pub agent: String,
    /// Its name in views.
    pub label: String,
    /// The start of its task, on one line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The stage of the workflow that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// In a fan-out: its item's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item_key: Option<String>,
    /// Where it stands.
    pub status: Status,
    /// Why it ended as it did, for programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
    /// What went wrong, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// With `timeout`: what it was doing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_phase: Option<TimeoutPhase>,
    /// Its answer, or its text so far, cut at `maxOutput`.
    pub output: String,
    /// What it wrote before, if `output` is only a short remark after that. It is cut in the same way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long_reply: Option<String>,
    /// The file that holds its whole text, once it has ended.
    pub output_path: PathBuf,
    /// Whether `output` or `longReply` was cut.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// Its answers from before each follow-up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_outputs: Vec<EarlierOutput>,
    /// The `output` file that got its answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved_path: Option<PathBuf>,
    /// Why its answer could not be saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_save_error: Option<String>,
    /// The value that matched its `outputSchema`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured_output: Option<Arc<Value>>,
    /// The model that answered; before that, the one that will.
    pub model: Option<String>,
    /// The model that it was started on.
    pub requested_model: Option<String>,
    /// Each model that it has tried.
    pub model_attempts: Vec<ModelAttempt>,
    /// All that it has consumed, with its reviewers and nested runs.
    pub usage: Usage,
    /// The share of those prompt tokens that the provider's cache served, from 0 to 1. Absent with no sign of a cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_hit_rate: Option<f64>,
    /// Whether it answered after being told to wrap up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wrapped_up: bool,
    /// Set for each candidate of a `pick`: whether it is the one whose answer and patch go on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub picked: Option<bool>,
    /// Why it was picked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pick_reason: Option<String>,
    /// Whether the run has gone on without it, by `allowFailure` or `pick`. It then counts for no verdict.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub excused: bool,
    /// How its work was checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acceptance: Option<AcceptanceLedger>,
    /// Its worktree, and its patch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Worktree>,
    /// Without a worktree: the first 200 files that its file tools have changed, and its commands if git was asked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edited_files: Vec<String>,
    /// The messages that were sent to it, with their receipts.
    pub steers: Vec<Steer>,
    /// What it waits to be told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<Question>,
    /// What it last said of its progress.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    /// Why it may be worth a look.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity_state: Option<Activity>,
    /// Its reviewers, and the children of its nested runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<StepRow>,
    /// The tool that is running now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current_tool: Option<String>,
    /// While it runs: its latest tool calls, the newest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Why its request to its model is held back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<WaitReason>,
    /// Where it runs.
    pub host: Host,
    /// The kind of program that it is.
    #[serde(default)]
    pub backend: Backend,
    /// A shell step's command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The machine that it runs on, unless that is the supervisor's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// Its latest job, on Slurm or with the `job` backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    /// SHA-256 of the task, prompt, model, tools and other settings that it was launched with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch_digest: Option<String>,
    /// Its session: pi's own file, or one that names another backend's.
    pub session_file: PathBuf,
    /// When a script called for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub called_at: Option<Timestamp>,
    /// When it started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
}

impl StepRow {
    /// Its long reply, its `output` and its value.
    #[doc(hidden)]
    pub fn whole_answer(&self) -> WholeAnswer<'_> {
        // A command's value would only repeat its output.
        let value = self.structured_output.as_deref().filter(|_| self.run.is_none());
        WholeAnswer { long_reply: self.long_reply.as_deref(), output: &self.output, value }
    }

    /// What it has consumed without its reviewers and nested runs, which have rows of their own.
    #[doc(hidden)]
    pub fn own_usage(&self) -> Usage {
        self.usage.since(self.children.iter().map(|child| child.usage).sum())
    }

    /// Whether its child, once started, can be told something more.
    #[doc(hidden)]
    pub fn takes_messages(&self) -> bool {
        self.backend.can(Ability::Resume)
    }
}

/// An answer that a follow-up has replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EarlierOutput {
    /// The answer, cut at `maxOutput`.
    pub output: String,
    /// The file that holds it whole.
    pub output_path: PathBuf,
}

/// How a step's work was checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AcceptanceLedger {
    /// What its last round earned.
    pub status: AcceptanceStatus,
    /// The commands of every round, in order.
    pub verify_runs: Vec<VerifyRun>,
    /// Every round.
    pub rounds: Vec<AcceptanceRound>,
}

/// One round of acceptance. Its commands are in `verifyRuns`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AcceptanceRound {
    /// The child's report block.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Arc<Value>>,
    /// What reviewers said.
    pub reviews: Vec<ReviewResult>,
    /// Why the work was not accepted. Empty if it was.
    pub failures: Vec<String>,
}
