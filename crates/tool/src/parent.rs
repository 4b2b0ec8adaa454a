//! What differs between the agents that call the tool.

use muster_core::RunId;
use muster_core::plan::Amount;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::definition::NAME;
use crate::size::Size;

/// The agent that calls the tool, as far as the tool's words depend on it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Parent {
    /// The tool's name, as its model sees it.
    pub tool_name: String,
    /// How it learns that a background run has ended.
    pub updates: Updates,
    /// Which program it is.
    pub program: Program,
    /// The most that it shows its model of one result.
    pub result_limit: Option<Size>,
    /// The most that the user lets one of its runs cost.
    pub cost_ceiling: Option<Amount>,
}

/// Which program a parent is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    /// Its children inherit its model, it shows approvals itself, and its foreground runs end with it.
    Pi,
    /// It passes nothing on and remembers no runs, and any call may be its last. So all its runs are detached.
    Other,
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
        Self {
            tool_name: NAME.into(),
            updates: Updates::Pushed,
            program: Program::Pi,
            result_limit: None,
            cost_ceiling: None,
        }
    }
}

impl Parent {
    /// An agent other than pi, which cannot be woken.
    pub fn other(result_limit: Size, cost_ceiling: Option<Amount>) -> Self {
        let (updates, program) = (Updates::OnRequest, Program::Other);
        Self { updates, program, result_limit: Some(result_limit), cost_ceiling, ..Self::default() }
    }

    /// The same parent, for one of `parts` reports in one result.
    pub(crate) fn sharing(&self, parts: usize) -> Self {
        Self { result_limit: self.result_limit.map(|limit| limit.share(parts)), ..self.clone() }
    }

    /// A call of the tool, for the model to copy. `more` is further JSON fields, each after a comma.
    pub(crate) fn call(&self, run: &RunId, action: &str, more: &str) -> String {
        format!(r#"{} {{"action":"{action}","id":"{run}"{more}}}"#, self.tool_name)
    }
}
