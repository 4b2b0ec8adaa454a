//! What differs between the agents that call the tool.

use muster_core::RunId;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::definition::NAME;

/// The agent that calls the tool, as far as the tool's words depend on it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Parent {
    /// The tool's name, as its model sees it.
    pub tool_name: String,
    /// How it learns that a background run has ended.
    pub updates: Updates,
}

/// How a parent learns of its background runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Updates {
    /// A message starts a turn of its model.
    #[default]
    Pushed,
    /// Its model must ask.
    OnRequest,
}

impl Default for Parent {
    fn default() -> Self {
        Self { tool_name: NAME.into(), updates: Updates::Pushed }
    }
}

impl Parent {
    /// A call of the tool, for the model to copy. `more` is further JSON fields, each after a comma.
    pub(crate) fn call(&self, run: &RunId, action: &str, more: &str) -> String {
        format!(r#"{} {{"action":"{action}","id":"{run}"{more}}}"#, self.tool_name)
    }
}
