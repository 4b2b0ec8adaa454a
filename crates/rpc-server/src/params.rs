//! The methods' parameters, and the results that only the server has.

use std::path::PathBuf;

use muster_core::admit::Caller;
use muster_core::journal::{Entry, Live};
use muster_core::plan::Plan;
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
    /// Only `false` is supported: a run ends with its server.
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
