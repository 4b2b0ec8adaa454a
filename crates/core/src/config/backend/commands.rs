//! The commands that a step gives for `run`, and for the `command` and `job` backends.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Refusal;
use crate::config::input::{Place, Read, object};

/// Text for `sh -c`, or a program and its arguments. No placeholder is filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum CommandLine {
    /// Text for `sh -c`.
    Shell(String),
    /// A program and its arguments.
    Words(Vec<String>),
}

impl CommandLine {
    /// The program and its arguments.
    pub fn argv(&self) -> Vec<String> {
        match self {
            Self::Shell(script) => vec!["sh".into(), "-c".into(), script.clone()],
            Self::Words(words) => words.clone(),
        }
    }
}

impl Default for CommandLine {
    fn default() -> Self {
        Self::Words(Vec::new())
    }
}

/// A program that is a child by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Program {
    /// What to run.
    pub command: CommandLine,
    /// After this much silence, a change in its folder counts as activity.
    pub look_after_ms: u64,
}

/// The command of a shell step.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Script {
    /// Text for `sh -c`.
    pub command: String,
    /// Variables to add. In a launch, their placeholders are filled in.
    pub env: BTreeMap<String, String>,
}

/// How to reach work that runs elsewhere. Every command but `start` finds the job's ID in `MUSTER_JOB_ID`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobCommands {
    /// Takes the task on stdin, submits it, and prints the job's ID as its last line.
    pub start: CommandLine,
    /// Prints `queued`, `running`, `completed` or `failed`, and then any reason.
    pub status: CommandLine,
    /// Prints the answer of a completed job.
    pub result: CommandLine,
    /// Ends the job.
    pub cancel: CommandLine,
    /// The time between two `status` commands. Default 2 s.
    #[serde(default = "default_poll_ms")]
    pub poll_ms: NonZeroU64,
}

fn default_poll_ms() -> NonZeroU64 {
    NonZeroU64::MIN.saturating_add(1999)
}

impl Read for CommandLine {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let (line, words) = match value {
            Value::Array(_) => Vec::<String>::read(value, place).map(|words| (Self::Words(words.clone()), words))?,
            _ => String::read(value, place).map(|script| (Self::Shell(script.clone()), vec![script]))?,
        };
        if words.first().is_none_or(|first| first.trim().is_empty()) || words.iter().any(|word| word.contains('\0')) {
            return Err(place.expected("a command, or a list of a program and its arguments,", value));
        }
        Ok(line)
    }
}

impl Read for JobCommands {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |fields| {
            Ok(Self {
                start: fields.need("start")?,
                status: fields.need("status")?,
                result: fields.need("result")?,
                cancel: fields.need("cancel")?,
                poll_ms: fields.take("pollMs")?.unwrap_or_else(default_poll_ms),
            })
        })
    }
}
