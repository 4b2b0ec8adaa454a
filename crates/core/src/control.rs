//! What people and programs can tell a run, and what a run tells them back.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::acceptance::Fate;
use crate::plan::UsageBudget;
use crate::workflow::Workflow;
use crate::{Refusal, StepId};

/// The longest steer, reply or question.
pub const MAX_MESSAGE_BYTES: usize = 128 << 10;

/// An order for a live run. Without `step`, it is for the whole run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "order", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's sentence explains its fields")]
pub enum Control {
    /// End now. This overrides a pause.
    Stop { step: Option<String> },
    /// End now, to be resumed.
    Pause { step: Option<String> },
    /// Pass a message to one child, or to all that are running.
    Steer { step: Option<String>, text: String, mode: SteerMode },
    /// Answer an open question.
    Reply { step: Option<String>, text: String },
    /// Add this workflow's nodes to the end of the chain. See [`crate::Ledger::scope_for_appending`].
    Append { workflow: Box<Workflow> },
    /// Record what has become of a step's patch.
    #[doc(hidden)]
    Settle { step: StepId, fate: Fate },
    /// As [`crate::run::Event::Detached`], for a run that has begun with a caller waiting.
    #[doc(hidden)]
    Detach,
}

/// How a run that has ended, or was lost, goes on.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Resume {
    /// The child that gets `message`. Default: those that were interrupted, or else the last.
    pub step: Option<String>,
    /// A message for it. A finished child answers it in the same conversation.
    pub message: Option<String>,
    /// Replaces the run's budget for tokens, dollars or both. What is spent already counts.
    pub usage_budget: Option<UsageBudget>,
    /// Whether nobody is there to give an approval, unless the run is detached.
    #[doc(hidden)]
    #[serde(skip)]
    pub unattended: bool,
    /// Replaces the `maxItems` of the fan-out that had too many.
    pub max_items: Option<u64>,
    /// Replaces the run's `maxChildren`.
    pub max_children: Option<u64>,
    /// Replaces the run's script. Every call whose content is unchanged is reused.
    pub script: Option<String>,
    /// The file to read that from. Beside `script`, only its name in errors.
    pub script_path: Option<String>,
    /// Set if the engine has read that file. It may then be the project's, whose commands need trust.
    #[doc(hidden)]
    #[schemars(skip)]
    pub project_file: Option<std::path::PathBuf>,
}

/// What a [`Resume`] must hold to get a run past the node that has failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ResumeNeeds {
    /// A `maxItems` of at least this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_items: Option<u64>,
    /// A `maxChildren` of at least this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_children: Option<u64>,
    /// A `message` that has this step correct its list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<StepId>,
}

/// When a steer reaches its child.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SteerMode {
    /// As soon as its running tools have ended.
    #[default]
    Steer,
    /// Once it has answered.
    #[serde(alias = "followUp")]
    FollowUp,
}

/// A message for a child, and its receipt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Steer {
    /// Its name in the run.
    pub id: String,
    /// The message.
    pub text: Arc<str>,
    /// When it reaches the child.
    pub mode: SteerMode,
    /// Whether it has.
    pub state: SteerState,
}

/// Whether a steer has reached its child.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SteerState {
    /// Not yet.
    Queued,
    /// It is in the child's conversation.
    Delivered,
    /// The child ended without it.
    Failed,
}

/// Something that a child waits to be told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Question {
    /// Its name in the run.
    pub id: String,
    /// The question.
    pub text: String,
    /// Whether it is an `approve` step's, which only a person can answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approval: bool,
}

impl Question {
    /// A child's question, for the journal's entry after `seq`.
    pub(crate) fn after(seq: u64, text: String) -> Self {
        Self { id: format!("question-{}", seq + 1), text, approval: false }
    }
}

pub(crate) fn no_open_question() -> Refusal {
    Refusal::new("step", "no question is open there", "to tell a child something, use `steer`")
}

/// Whether a reply is a plain yes. For a permission or an approval, any other is a no.
pub(crate) fn is_consent(reply: &str) -> bool {
    const CONSENT: [&str; 6] = ["yes", "y", "allow", "approve", "approved", "ok"];
    CONSENT.contains(&reply.trim().trim_end_matches(['.', '!']).to_lowercase().as_str())
}

/// Why a running child may be worth a look.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activity {
    /// It is working, and has been for long.
    ActiveLongRunning,
    /// It seems stuck.
    NeedsAttention,
}

/// The threshold behind a notice.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each names its threshold")]
pub enum NoticeReason {
    TimeThreshold,
    TurnThreshold,
    TokenThreshold,
    Idle,
    Stalled,
    ToolFailures,
}

impl std::fmt::Display for SteerState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        crate::types::outcome::display_as_serialized(self, f)
    }
}

/// What `apply` makes of patches.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Destination {
    /// Changes to the checkout's files. A patch that conflicts is left out.
    #[default]
    Files,
    /// The same, but a conflict gets markers.
    FilesWithMarkers,
    /// Changes to the files, and commits on HEAD.
    Commit,
    /// A new branch of this name, in which `{step}` is each step's ID. The checkout stays as it is.
    Branch(String),
}

impl Destination {
    /// From the options `branch`, `commit` and `3way`, which exclude each other.
    #[doc(hidden)]
    pub fn of(branch: Option<String>, commit: bool, three_way: bool) -> Result<Self, crate::Refusal> {
        match (branch, commit, three_way) {
            (None, false, false) => Ok(Self::Files),
            (None, false, true) => Ok(Self::FilesWithMarkers),
            (None, true, false) => Ok(Self::Commit),
            (Some(name), false, false) => Ok(Self::Branch(name)),
            _ => Err(crate::Refusal::new("", "`branch`, `commit` and `3way` exclude each other", "keep one of them")),
        }
    }
}

/// Which steps' patches `apply` takes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Only {
    /// Those of complete steps.
    Complete,
}
