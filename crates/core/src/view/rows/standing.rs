//! The word, the symbol and the colour for where a run or a step stands.

use schemars::JsonSchema;
use serde::Serialize;

use crate::Status;

/// What a list says of a run or a step, beyond its status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// It has an open question.
    Asking,
    /// It seems stuck.
    Stuck,
    /// A rate limit or a budget holds it back.
    Waiting,
    Plain(Status),
}

impl Standing {
    pub fn word(self) -> String {
        match self {
            Self::Asking => "asking".into(),
            Self::Stuck => "stuck".into(),
            Self::Waiting => "waiting".into(),
            Self::Plain(status) => status.to_string(),
        }
    }

    pub fn look(self) -> (&'static str, Tone) {
        match self {
            Self::Asking => ("?", Tone::Warning),
            Self::Stuck => ("!", Tone::Warning),
            Self::Waiting => ("◌", Tone::Warning),
            Self::Plain(Status::Pending) => ("·", Tone::Quiet),
            Self::Plain(Status::Skipped) => ("-", Tone::Quiet),
            Self::Plain(Status::Running) => ("●", Tone::Busy),
            Self::Plain(Status::Complete) => ("✓", Tone::Good),
            Self::Plain(Status::Partial) => ("◐", Tone::Warning),
            Self::Plain(Status::Paused) => ("‖", Tone::Warning),
            Self::Plain(Status::Stopped) => ("■", Tone::Warning),
            Self::Plain(Status::Failed | Status::Lost) => ("✗", Tone::Bad),
        }
    }

    /// Lists put the lowest first.
    pub fn rank(self) -> u8 {
        match self {
            Self::Asking => 0,
            Self::Stuck | Self::Waiting => 1,
            Self::Plain(Status::Running) => 2,
            Self::Plain(_) => 3,
        }
    }
}

/// The colour of a row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Quiet,
    Busy,
    Good,
    Warning,
    Bad,
}
