//! The parent that a plan comes from.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::Ceiling;
use crate::child::{Ambient, Launch, Powers, ProviderNames};
use crate::plan::{Host, LimitFlags, Thinking};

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
    /// Whether no project outside `cwd` is trusted, whatever pi has saved.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(skip)]
    pub distrusts_others: bool,
    /// The most that any child may have.
    pub ceiling: Ceiling,
    /// Extensions that every child loads, whatever its own list says.
    pub required_extensions: Vec<String>,
    /// What the parent was given with `-e`, as absolute paths and package sources. Its pi children load these too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    /// `off` for a parent with `--no-extensions`.
    #[serde(skip_serializing_if = "Ambient::is_on")]
    pub ambient_extensions: Ambient,
    /// `off` for a parent with `--no-mcp`.
    #[serde(skip_serializing_if = "Ambient::is_on")]
    pub mcp: Ambient,
    /// The providers that the parent has in its memory alone.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "ProviderNames::is_empty")]
    #[schemars(skip)]
    pub provider_names: ProviderNames,
    /// Nobody is likely to see a child's question, so it waits only briefly for a reply. An approval pauses an attached
    /// run.
    pub unattended: bool,
    /// A model is there to answer questions, but no person to give an approval.
    #[doc(hidden)]
    #[serde(skip)]
    pub is_headless: bool,
    /// The limits that its command line sets for this one plan.
    #[doc(hidden)]
    #[serde(skip)]
    pub limit_flags: LimitFlags,
    /// Whether the plan is a file's, and has been given no task. A `{task}` in it is then no literal text.
    #[doc(hidden)]
    #[serde(skip)]
    pub plan_awaits_task: bool,
    /// Set when the caller is itself a child. Its plan may then do nothing that its own tools could not.
    #[schemars(skip)]
    pub(crate) is_child: bool,
    /// Set when the plan is one call of a script's.
    #[serde(skip)]
    pub(crate) in_script: Option<InScript>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InScript {
    /// The project's file that the script is in, if any.
    pub project_file: Option<PathBuf>,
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

    /// Whether the user has limited it in a way that directing another caller's run could get around.
    #[doc(hidden)]
    pub fn is_confined(&self) -> bool {
        self.ceiling.sandbox.is_some() || self.limit_flags.cost_ceiling.is_some() || self.distrusts_others
    }

    /// The child to ask for its models, given the powers that admission wanted.
    #[doc(hidden)]
    pub fn survey(&self, cwd: PathBuf, mut powers: Powers, default_host: Host) -> Launch {
        let host = if powers.need_own_process() { Host::Process } else { default_host };
        // Only a ceiling switches them off here, and that also keeps a first parent's extensions from its children.
        if powers.ambient_extensions.is_on() || self.is_child {
            self.pass_on(&mut powers);
        }
        Launch::new(cwd, host, powers)
    }

    /// Gives a pi child this caller's extensions, and takes away what the caller has switched off.
    pub(crate) fn pass_on(&self, powers: &mut Powers) {
        powers.extensions.retain(|source| !self.extensions.contains(source));
        powers.extensions.extend(self.extensions.iter().cloned());
        powers.ambient_extensions = Ambient::when(powers.ambient_extensions.is_on() && self.ambient_extensions.is_on());
        powers.mcp = Ambient::when(powers.mcp.is_on() && self.mcp.is_on());
    }
}
