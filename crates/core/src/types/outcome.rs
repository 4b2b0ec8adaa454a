//! How steps and runs end.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a step or a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Not started yet.
    Pending,
    /// Under way.
    Running,
    /// Answered, and passed what was configured.
    Complete,
    /// Cut short. What was produced is kept.
    Partial,
    /// Ended without a usable result.
    Failed,
    /// Interrupted, to be resumed.
    Paused,
    /// Ended on request.
    Stopped,
    /// A step that did not start.
    Skipped,
    /// A run whose supervisor died.
    Lost,
}

impl Status {
    /// Whether nothing more will happen without a request.
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }

    /// A run takes the status of the step that ranks highest.
    pub(crate) fn severity(self) -> u8 {
        match self {
            Self::Pending | Self::Running | Self::Skipped | Self::Complete => 0,
            Self::Partial => 1,
            Self::Paused => 2,
            Self::Failed | Self::Lost => 3,
            Self::Stopped => 4,
        }
    }
}

/// Why a step or a run ended other than by simply answering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The child reached `maxTurns`.
    MaxTurns,
    /// The child reached `maxTokens`.
    MaxTokens,
    /// The child reached `maxCost`.
    MaxCost,
    /// The run reached the hard level of its `usageBudget`.
    UsageBudget,
    /// The model's own output limit cut the reply.
    OutputLimit,
    /// No value matched the output schema.
    SchemaMismatch,
    /// Out of time.
    Timeout,
    /// One tool call took too long.
    ToolTimeout,
    /// The model went silent.
    Stalled,
    /// The provider failed on every allowed model.
    ProviderError,
    /// The conversation no longer fits the model.
    ContextOverflow,
    /// The last reply held no text.
    EmptyOutput,
    /// The child could not start.
    SpawnError,
    /// The child died.
    Crashed,
    /// A configured check still fails.
    AcceptanceRejected,
    /// `completionGuard` found the tree as it was.
    NoChanges,
    /// A loop used up its rounds.
    MaxRounds,
    /// A fan-out's source holds more than `maxItems`.
    MaxItems,
    /// A fan-out's source cannot be expanded.
    InvalidItems,
    /// A node needs more children than the run has left.
    MaxChildren,
    /// The run folder cannot be written.
    StorageError,
    /// muster itself went wrong.
    InternalError,
    /// A rate limit lasts longer than `control.maxWaitMs`.
    RateLimited,
    /// A shell step's command did not exit with 0.
    CommandFailed,
    /// A person did not say yes to an approval.
    Declined,
    /// A script returned, but a call that had no `allowFailure` failed.
    FailedChildren,
    /// A script threw, or passed one of its limits.
    ScriptError,
}

/// What a child was doing when time ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TimeoutPhase {
    /// Waiting for its turn.
    Queued,
    /// Starting up.
    Starting,
    /// Working.
    Running,
}

/// The judgement on a step, a node or a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Verdict {
    /// How it ended.
    pub status: Status,
    /// Why, for programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
    /// Why, for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// With `timeout`: what the child was doing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_phase: Option<TimeoutPhase>,
}

impl Verdict {
    pub(crate) const COMPLETE: Self = Self::plain(Status::Complete);

    pub(crate) const fn plain(status: Status) -> Self {
        Self { status, stop_reason: None, error: None, timeout_phase: None }
    }

    pub(crate) fn failed(reason: StopReason, error: impl Into<String>) -> Self {
        Self { stop_reason: Some(reason), error: Some(error.into()), ..Self::plain(Status::Failed) }
    }

    pub(crate) fn partial(reason: StopReason, error: impl Into<String>) -> Self {
        Self { status: Status::Partial, ..Self::failed(reason, error) }
    }

    pub(crate) fn stopped() -> Self {
        Self { error: Some("stopped on request".into()), ..Self::plain(Status::Stopped) }
    }

    pub(crate) fn paused() -> Self {
        Self { error: Some("paused on request; `resume` continues it".into()), ..Self::plain(Status::Paused) }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.status == Status::Complete
    }
}

/// Shows a unit variant under the name that it has in JSON.
pub(crate) fn display_as_serialized(value: &impl Serialize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let name = serde_json::to_value(value).map_err(|_| fmt::Error)?;
    f.pad(name.as_str().unwrap_or_default())
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display_as_serialized(self, f)
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display_as_serialized(self, f)
    }
}
