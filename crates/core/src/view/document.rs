//! The run document: `status.json`, `result.json`, `--json` and the RPC all carry it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Graph, ModelAttempt, NamedOutput};
use crate::acceptance::{AcceptanceStatus, ReviewResult, VerifyRun, Worktree};
use crate::backend::Backend;
use crate::child::Job;
use crate::control::{Activity, Question, Steer};
use crate::layout::RunDir;
use crate::plan::{Host, UsageBudget};
use crate::workflow::Mode;
use crate::{RunId, Status, StepId, StopReason, TimeoutPhase, Timestamp, Usage};

/// Everything about one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Document {
    /// The version of this document's format.
    pub format_version: u32,
    /// The run.
    pub run_id: RunId,
    /// The shape of its plan.
    pub mode: Mode,
    /// Where it stands.
    pub state: Status,
    /// Whether it is complete.
    pub success: bool,
    /// Why it is not, for programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
    /// Why it is not, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What `{previous}` would be after the last node that ran, cut at `maxOutput`.
    pub output: String,
    /// Whether `output` was cut. Each step's `outputPath` has its part whole.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// The answers that have names. Their `text` is cut at `maxOutput`.
    pub outputs: BTreeMap<String, NamedOutput>,
    /// All that the run has consumed.
    pub usage: Usage,
    /// What it may consume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage_budget: Option<UsageBudget>,
    /// What the user should know.
    pub warnings: Vec<String>,
    /// The supervisor's process.
    pub pid: u32,
    /// The folder that the run works in.
    pub cwd: PathBuf,
    /// The folder that holds its files.
    pub run_dir: RunDir,
    /// When it started.
    pub started_at: Timestamp,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// One row for each child, or for a fan-out that has not expanded, in plan order.
    pub steps: Vec<StepRow>,
    /// The same steps, in the plan's structure.
    pub workflow_graph: Graph,
}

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
    /// The file that holds its whole text, once it has ended.
    pub output_path: PathBuf,
    /// Whether `output` was cut.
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
    /// Whether it answered after being told to wrap up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wrapped_up: bool,
    /// How its work was checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acceptance: Option<AcceptanceLedger>,
    /// Its worktree, and its patch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Worktree>,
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
    /// Where it runs.
    pub host: Host,
    /// The kind of program that it is.
    #[serde(default)]
    pub backend: Backend,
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
    /// When it started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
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

/// Runs, the newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RunList {
    /// The runs.
    pub runs: Vec<RunSummary>,
    /// Run folders that could not be read, and why.
    pub warnings: Vec<String>,
}

/// A run in a list. Its fields mean what they do in the run document.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "see `Document`")]
pub struct RunSummary {
    pub run_id: RunId,
    pub mode: Mode,
    pub state: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
    pub usage: Usage,
    pub cwd: PathBuf,
    pub started_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
}

impl Document {
    /// Every row, each followed by the rows nested in it.
    pub fn all_steps(&self) -> Vec<&StepRow> {
        let (mut rows, mut stack) = (Vec::new(), self.steps.iter().rev().collect::<Vec<_>>());
        while let Some(row) = stack.pop() {
            stack.extend(row.children.iter().rev());
            rows.push(row);
        }
        rows
    }

    /// This run's line in a list.
    pub fn summary(&self) -> RunSummary {
        let Self { mode, state, stop_reason, usage, started_at, ended_at, .. } = *self;
        RunSummary {
            run_id: self.run_id.clone(),
            mode,
            state,
            stop_reason,
            usage,
            cwd: self.cwd.clone(),
            started_at,
            ended_at,
        }
    }
}
