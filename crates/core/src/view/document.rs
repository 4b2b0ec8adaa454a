//! The run document: `status.json`, `result.json`, `--json` and the RPC all carry it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Graph, NamedOutput, StepRow};
use crate::control::no_open_question;
use crate::control::{Activity, ResumeNeeds};
use crate::layout::RunDir;
use crate::plan::UsageBudget;
use crate::text::excerpt;
use crate::types::step_name;
use crate::workflow::Mode;
use crate::{Refusal, RunId, Status, StopReason, Timestamp, Usage};

const SUMMARY_CHARS: usize = 200;

/// Everything about one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Document {
    /// The version of this document's format.
    pub format_version: u32,
    /// The run.
    pub run_id: RunId,
    /// Its plan's `name`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What it was asked, within 4,000 bytes: its plan's `task`, or else those of its first steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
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
    /// What a resume must change, or the run would end in the same way again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume_needs: Option<ResumeNeeds>,
    /// What `{previous}` would be after the last node that ran, cut at `maxOutput`. A structured value that came with
    /// no words stands alone. For a script, what it has returned.
    pub output: String,
    /// Whether `output` was cut. Each step's `outputPath` has its part whole.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// The lines that its script has logged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
    /// The values that its script has emitted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub emitted: Vec<serde_json::Value>,
    /// The answers that have names. Their `text` is cut at `maxOutput`, and so is each `text` in a collection.
    pub outputs: BTreeMap<String, NamedOutput>,
    /// All that the run has consumed.
    pub usage: Usage,
    /// The share of those prompt tokens that the provider's cache served, from 0 to 1. Absent with no sign of a cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_hit_rate: Option<f64>,
    /// What it may consume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage_budget: Option<UsageBudget>,
    /// When a rate limit lets it go on. A run that is paused for one keeps this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_until: Option<Timestamp>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub mode: Mode,
    pub state: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
    pub usage: Usage,
    pub cwd: PathBuf,
    pub started_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_until: Option<Timestamp>,
    /// The start of its task, on one line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// Whether it has an open question.
    #[serde(default)]
    pub asking: bool,
    /// The start of the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// Whether a child needs attention.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stuck: bool,
    /// How many rows its `steps` has. 0 if an earlier release listed it.
    #[serde(default)]
    pub steps: usize,
    /// How many of those are complete.
    #[serde(default)]
    pub done: usize,
    /// How many patches of complete work are neither applied nor discarded.
    #[serde(default)]
    pub patches: usize,
}

impl Document {
    /// Refuses a model's reply, unless a child's question is open. One sent blindly could meet an approval as it opens.
    #[doc(hidden)]
    pub fn check_model_may_reply(&self) -> Result<(), Refusal> {
        let rows = self.all_steps();
        match rows.iter().find_map(|row| Some((&row.id, row.question.as_ref()?))) {
            Some((step, question)) if question.approval => {
                let hint =
                    format!("tell the user, who can answer in a dialog, or with `muster reply {} yes`", self.run_id);
                Err(Refusal::new("step", format!("{step} is an approval, which only a person can answer"), hint))
            }
            None if !self.state.is_over() => Err(no_open_question()),
            _ => Ok(()),
        }
    }

    /// Every row, each followed by the rows nested in it.
    pub fn all_steps(&self) -> Vec<&StepRow> {
        let (mut rows, mut stack) = (Vec::new(), self.steps.iter().rev().collect::<Vec<_>>());
        while let Some(row) = stack.pop() {
            stack.extend(row.children.iter().rev());
            rows.push(row);
        }
        rows
    }

    /// The row with this ID, or the only one with this label. Nested rows count too.
    #[doc(hidden)]
    pub fn step(&self, name: &str) -> Result<&StepRow, Refusal> {
        let rows = self.all_steps();
        let names: Vec<_> = rows.iter().map(|row| (&row.id, row.label.clone())).collect();
        step_name::position(name, &names).map(|position| rows[position])
    }

    /// This run's line in a list.
    pub fn summary(&self) -> RunSummary {
        let Self { mode, state, stop_reason, usage, started_at, ended_at, waiting_until, .. } = *self;
        let question = self.all_steps().into_iter().find_map(|row| row.question.as_ref());
        RunSummary {
            task: self.task.as_deref().map(|task| excerpt(task, SUMMARY_CHARS)),
            asking: question.is_some(),
            question: question.map(|question| excerpt(&question.text, SUMMARY_CHARS)),
            stuck: self.all_steps().iter().any(|row| row.activity_state == Some(Activity::NeedsAttention)),
            steps: self.steps.len(),
            done: self.steps.iter().filter(|row| row.status == Status::Complete).count(),
            patches: self.patches_on_offer().len(),
            run_id: self.run_id.clone(),
            name: self.name.clone(),
            mode,
            state,
            stop_reason,
            usage,
            cwd: self.cwd.clone(),
            started_at,
            ended_at,
            waiting_until,
        }
    }
}
