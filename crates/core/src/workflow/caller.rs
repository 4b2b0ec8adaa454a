//! The parent that a plan comes from.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::Ceiling;
use crate::plan::{LimitFlags, Thinking};

/// Who hands over the plan. Children inherit from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Caller {
    /// The folder that a plan's relative paths start from.
    pub cwd: Option<PathBuf>,
    /// The parent's model, as `provider/id`.
    pub model: Option<String>,
    /// The parent's thinking level.
    pub thinking: Option<Thinking>,
    /// The parent's session, for `context: "fork"`.
    pub session_file: Option<PathBuf>,
    /// Whether the user trusts the project at `cwd`. Left out, pi's saved decision holds.
    pub project_trusted: Option<bool>,
    /// The most that any child may have.
    pub ceiling: Ceiling,
    /// Extensions that every child loads, whatever its own list says.
    pub required_extensions: Vec<String>,
    /// Nobody is likely to see a child's question, so it waits only briefly for a reply.
    pub unattended: bool,
    /// The limits that its command line sets for this one plan.
    #[doc(hidden)]
    #[serde(skip)]
    pub limit_flags: LimitFlags,
    /// Set when the caller is itself a child. Its plan may then do nothing that its own tools could not.
    #[schemars(skip)]
    pub(crate) is_child: bool,
}

impl Caller {
    /// This context in place of an earlier one, whose ceiling and required extensions still hold.
    #[must_use]
    pub fn after(mut self, earlier: &Self) -> Self {
        self.ceiling = self.ceiling.narrowed_by(&earlier.ceiling);
        self.required_extensions.retain(|extension| !earlier.required_extensions.contains(extension));
        self.required_extensions.extend(earlier.required_extensions.iter().cloned());
        self
    }
}
