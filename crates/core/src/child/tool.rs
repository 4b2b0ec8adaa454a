//! What is known of a child's tool calls, for people who watch.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::text::excerpt;

/// More about a call that has started and not yet ended. An empty part says nothing.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolDetail {
    pub call: String,
    /// Its command or its arguments, if its summary does not have them whole.
    pub input: String,
    pub output: String,
    /// Whether `output` is only the latest of a call that goes on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
    /// Its edit, as the hunks of a unified diff.
    pub diff: String,
    /// The files that it changes.
    pub edits: Vec<PathBuf>,
}

impl ToolDetail {
    /// How much is kept of each text.
    pub const PART_BYTES: usize = 16 << 10;
}

/// One of a running child's latest tool calls, or the verify command that is running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolCall {
    /// The tool's name, or `verify`.
    pub tool: String,
    /// Its command or path, on one short line.
    pub subject: String,
    /// When it started.
    pub started_at: Timestamp,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// Whether it gave an error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

impl ToolCall {
    pub(crate) fn running(tool: &str, subject: &str, started_at: Timestamp) -> Self {
        Self { tool: excerpt(tool, 100), subject: excerpt(subject, 120), started_at, ended_at: None, failed: false }
    }
}

/// Whether this tool's arguments are tasks, which `redactTasks` keeps out of views.
pub(crate) fn holds_tasks(tool: &str) -> bool {
    tool == "subagent"
}
