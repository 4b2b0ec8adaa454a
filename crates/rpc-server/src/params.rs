//! The methods' parameters, and the results that only the server has.

use std::path::PathBuf;

use muster_core::admit::Caller;
use muster_core::child::Providers;
use muster_core::control::{Only, SteerMode};
use muster_core::journal::{Entry, Live};
use muster_core::plan::{Plan, UsageBudget};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Initialize {
    #[serde(flatten)]
    pub caller: Caller,
    /// The command that starts the caller's pi. `MUSTER_PI` outranks it.
    pub pi_command: Option<Vec<String>>,
    /// What the caller has in its memory alone. Its pi children get it, and nothing stores it.
    pub providers: Option<Providers>,
}

/// What the server speaks.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Initialized {
    /// The version of this protocol.
    pub protocol_version: u32,
    /// The version of the run document and the journal.
    pub format_version: u32,
    /// muster's version.
    pub version: &'static str,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WithPlan {
    /// A plan, or the name of a saved one.
    #[schemars(with = "PlanOrName")]
    pub plan: Box<RawValue>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// A plan, or the name of a saved one.
    #[schemars(with = "PlanOrName")]
    pub plan: Box<RawValue>,
    /// Gives the run a supervisor of its own, so that it outlives this server.
    #[serde(default)]
    pub detach: bool,
}

/// A plan, or the name of a saved one.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the wire")]
enum PlanOrName {
    Plan(Box<Plan>),
    Name(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WithRun {
    /// A run's ID, or a unique prefix of it.
    #[serde(alias = "run_id")]
    pub run_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Subscribe {
    /// A run's ID, or a unique prefix of it.
    #[serde(alias = "run_id")]
    pub run_id: String,
    /// Events up to this `seq` are left out.
    #[serde(alias = "after_seq")]
    pub after_seq: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WithStep {
    /// A run's ID, or a unique prefix of it.
    #[serde(alias = "run_id")]
    pub run_id: String,
    /// One step's ID, or a label that only it has.
    #[serde(alias = "stepId", alias = "step_id")]
    pub step: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Apply {
    /// A run's ID, or a unique prefix of it.
    #[serde(alias = "run_id")]
    pub run_id: String,
    /// One step's ID, or a label that only it has.
    #[serde(alias = "stepId", alias = "step_id")]
    pub step: Option<String>,
    /// Leaves out every step that is not complete.
    pub only: Option<Only>,
    /// Makes a new branch, and leaves the checkout alone. `{step}` in the name gives each step its own.
    pub branch: Option<String>,
    /// Commits the changes too.
    pub commit: Option<bool>,
    /// Writes conflict markers where they conflict.
    #[serde(rename = "3way", alias = "threeWay")]
    pub three_way: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Diff {
    /// A run's ID, or a unique prefix of it.
    #[serde(alias = "run_id")]
    pub run_id: String,
    /// One step's ID.
    #[serde(alias = "stepId", alias = "step_id")]
    pub step: Option<String>,
    /// Gives only each patch's size, file by file.
    pub stat: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Steer {
    /// A run's ID, or a unique prefix of it.
    #[serde(alias = "run_id")]
    pub run_id: String,
    /// One step's ID, or a label that only it has.
    #[serde(alias = "stepId", alias = "step_id")]
    pub step: Option<String>,
    /// The message.
    #[serde(alias = "message")]
    pub text: String,
    #[serde(default)]
    pub mode: SteerMode,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Reply {
    /// A run's ID, or a unique prefix of it.
    #[serde(alias = "run_id")]
    pub run_id: String,
    /// One step's ID, or a label that only it has.
    #[serde(alias = "stepId", alias = "step_id")]
    pub step: Option<String>,
    /// The message.
    #[serde(alias = "message")]
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Append {
    /// A run's ID, or a unique prefix of it.
    #[serde(alias = "run_id")]
    pub run_id: String,
    /// A plan, one node, or a list of nodes.
    #[schemars(with = "serde_json::Value")]
    pub plan: Box<RawValue>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Resume {
    /// A run's ID, or a unique prefix of it.
    #[serde(alias = "run_id")]
    pub run_id: String,
    /// One step's ID, or a label that only it has.
    #[serde(alias = "stepId", alias = "step_id")]
    pub step: Option<String>,
    /// A message for the interrupted children, or a follow-up for a finished one.
    #[serde(alias = "text")]
    pub message: Option<String>,
    /// Replaces the run's budget. What is spent already counts.
    #[serde(alias = "usage_budget")]
    pub usage_budget: Option<UsageBudget>,
    /// Replaces the run's script. Every call whose content is unchanged is reused.
    pub script: Option<String>,
    /// The file to read that from. Beside `script`, only its name in errors.
    #[serde(alias = "script_path")]
    pub script_path: Option<String>,
    /// Replaces the `maxItems` of the fan-out that had too many.
    #[serde(alias = "max_items")]
    pub max_items: Option<u64>,
    /// Replaces the run's `maxChildren`.
    #[serde(alias = "max_children")]
    pub max_children: Option<u64>,
    /// As for `run.start`.
    #[serde(default)]
    pub detach: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Unsubscribe {
    /// What `run.subscribe` returned.
    #[serde(alias = "subscriptionId", alias = "id")]
    pub subscription: serde_json::Value,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InFolder {
    /// Default: the `cwd` of `initialize`, else the server's.
    pub cwd: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Nothing {}

/// An event of a run: an entry of its journal, or live news, which has no `seq`.
#[derive(JsonSchema)]
#[serde(untagged)]
pub enum RunEvent {
    /// A fact. A text over 64 KiB is cut short, and `texts` names the file in the run's `texts/` that has it whole.
    Entry(Box<Entry>),
    /// News of a running child.
    Live(Live),
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OfTranscript {
    /// A run's ID, or a unique prefix of it.
    #[serde(alias = "run_id")]
    pub run_id: String,
    /// One step's ID, or a label that only it has. Without it, `current` describes the run as a whole.
    #[serde(alias = "stepId", alias = "step_id")]
    pub step: Option<String>,
    /// Entries up to this `seq` are left out.
    pub after: Option<u64>,
    /// So are all but this many of the last.
    pub last: Option<u64>,
}
