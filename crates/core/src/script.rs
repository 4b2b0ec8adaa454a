//! What passes between a run and the interpreter of its script.
//!
//! The interpreter is a pure function of the orders that it gets, so the same orders bring a script to the same point
//! again. Each [`Order`] is followed by one [`Turn`]: all that the script did until it had to wait.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Refusal, StepId, Timestamp};

pub const MAX_SOURCE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub text: Arc<str>,
    /// What an error calls it, as in `FILE:LINE`.
    pub file: String,
}

impl Source {
    pub fn new(text: &str, file: Option<&str>) -> Self {
        Self { text: text.into(), file: file.unwrap_or("script").to_owned() }
    }

    pub fn too_large() -> Refusal {
        let message = format!("the script is larger than {} MiB", MAX_SOURCE_BYTES >> 20);
        Refusal::new("", message, "put long text in files, and name them in a call's `reads`")
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "order", rename_all = "camelCase")]
pub enum Order {
    /// `seed` is for its random numbers.
    Start {
        source: Source,
        args: Option<Value>,
        task: Option<Arc<str>>,
        seed: String,
        moment: Moment,
    },
    Answer {
        request: RequestId,
        value: Value,
        moment: Moment,
    },
}

/// What a script can read of the world during one turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Moment {
    pub now: Timestamp,
    pub tokens_spent: u64,
    pub token_budget: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RequestId(pub u64);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Turn {
    pub requests: Vec<Request>,
    pub notes: Vec<Note>,
    pub warnings: Vec<String>,
    pub end: Option<End>,
}

impl Turn {
    pub fn failed(error: String) -> Self {
        Self { end: Some(End::Failed(error)), ..Self::default() }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum End {
    /// `forgotten` has the place of each call that is still open, and was not left behind by a race.
    Returned { output: Arc<str>, forgotten: Vec<String> },
    /// With its place.
    Failed(String),
}

/// Something that a script awaits.
#[derive(Clone, Debug, Deserialize)]
pub struct Request {
    pub id: RequestId,
    /// As `FILE:LINE`.
    pub place: String,
    pub wants: Wanted,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Wanted {
    Call(Call),
    /// A message for the child of an earlier request.
    Steer {
        call: RequestId,
        text: String,
        is_follow_up: bool,
    },
    Status {
        call: RequestId,
    },
    /// Another script, named as a plan would name it.
    Load(Map<String, Value>),
}

/// One step.
#[derive(Clone, Debug, Deserialize)]
pub struct Call {
    pub task: String,
    pub label: Option<String>,
    pub phase: Option<String>,
    /// The step's other fields.
    pub fields: Map<String, Value>,
    #[serde(flatten)]
    pub links: Links,
    /// Why its dialect could make no step of it.
    pub fault: Option<String>,
}

impl Call {
    pub(crate) fn may_fail(&self) -> bool {
        self.fields.get("allowFailure") == Some(&Value::Bool(true))
    }

    pub(crate) fn is_approval(&self) -> bool {
        self.fields.get("approve").is_some_and(|question| !question.is_null())
    }
}

/// The earlier steps that a call goes on from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Links {
    /// Its worktree starts from this one's result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<StepId>,
    /// Its conversation starts as a copy of this one's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<StepId>,
}

/// Something that a script says along the way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Note {
    Log(String),
    Emit(Value),
}

/// The answer to a request that is no call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Reply {
    Value(Value),
    /// `project_file` is set if its commands need trust.
    Loaded {
        source: Source,
        project_file: Option<PathBuf>,
    },
    Refused(String),
}
