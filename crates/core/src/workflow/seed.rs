//! What one run passes on to another.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What a run starts from: the result of an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seed {
    pub(crate) previous: Option<Arc<str>>,
    pub(crate) outputs: BTreeMap<String, NamedOutput>,
    /// For nodes that are appended to a run: the worktree that its chain shares.
    #[serde(skip)]
    pub(crate) worktree: Option<super::WorktreeSpec>,
    /// For those too: the run's arguments.
    #[serde(skip)]
    pub(crate) args: Option<Arc<Map<String, Value>>>,
}

/// An answer that has a name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NamedOutput {
    /// The answer.
    pub text: Arc<str>,
    /// What its step wrote before, if `text` is only a short remark after that.
    #[serde(default, rename = "longReply", skip_serializing_if = "Option::is_none")]
    pub long_reply: Option<Arc<str>>,
    /// Its structured output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured: Option<Arc<Value>>,
}

impl NamedOutput {
    /// An output whose text is its JSON.
    pub(crate) fn of_value(value: Value) -> Self {
        Self { text: value.to_string().into(), long_reply: None, structured: Some(Arc::new(value)) }
    }
}
