//! What a child is started with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::job::JobState;
use super::providers::{Providers, Registration};
use super::sandbox::SandboxSetup;
use crate::agent::{Ceiling, PromptMode};
use crate::backend::Recipe;
use crate::plan::{Host, Sandbox, SandboxMode, Thinking};
use crate::{OutputSchema, StepId};

/// How the names of tools begin, and the built-in extension of pi's that provides them.
const BUILT_IN_TOOLS: [(&str, &str); 3] =
    [("mcp__", "builtin:mcp"), ("codemode", "builtin:codemode"), ("tool_search", "builtin:tool-search")];

/// Everything needed to start a child. It waits for a [`super::ChildCommand::Prompt`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Launch {
    /// The program that it is.
    pub recipe: Recipe,
    /// The folder that it works in.
    pub cwd: PathBuf,
    /// Where it runs.
    pub host: Host,
    /// Its session file. If that exists, the child continues it. `None` keeps no session.
    pub session: Option<PathBuf>,
    /// The step that waits for it, if it is a reviewer or a nested child. Its place under the
    /// machine's cap may be lent to this child, so that waiting parents cannot fill the machine.
    pub parent: Option<StepId>,
    /// Its model.
    pub model: ModelChoice,
    /// What it may use.
    pub powers: Powers,
    /// How it behaves.
    pub setup: Setup,
    /// Variables for it and for all that it starts. The runner adds to them.
    #[doc(hidden)]
    #[serde(default)]
    pub env: Vec<(String, String)>,
    /// With the `job` backend, what the journal has of its job.
    #[doc(hidden)]
    #[serde(default)]
    pub job: JobState,
}

impl Launch {
    /// A pi child with no session, on its default model.
    pub fn new(cwd: PathBuf, host: Host, powers: Powers) -> Self {
        Self { cwd, host, powers, ..Self::default() }
    }
}

/// A model, and how hard it thinks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelChoice {
    /// `provider/id`. `None` is pi's default model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// `None` is pi's default level.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<Thinking>,
}

/// What a child may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Powers {
    /// Its only tools, as names and `*` patterns. `None` is pi's default set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// Tools that it never gets.
    pub exclude_tools: Vec<String>,
    /// Whether it may reach MCP servers.
    pub mcp: Ambient,
    /// Whether it loads the extensions that pi finds.
    pub ambient_extensions: Ambient,
    /// Extensions that it loads besides, as pi's `-e` takes them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    /// Whether it is offered the skills that pi finds.
    pub ambient_skills: Ambient,
    /// Whether it reads `AGENTS.md` and `CLAUDE.md`.
    pub context_files: Ambient,
    /// Whether pi trusts the project. `None` leaves that to pi's saved decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_trusted: Option<bool>,
    /// The ceiling that any muster it starts must inherit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ceiling: Option<Ceiling>,
    /// What its commands and file tools are held to.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Sandbox>,
}

impl Powers {
    /// Whether its lists leave a child this tool.
    pub(crate) fn allow(&self, tool: &str) -> bool {
        let covers = |patterns: &[String]| patterns.iter().any(|pattern| crate::config::tools::matches(pattern, tool));
        self.tools.as_deref().is_none_or(covers) && !covers(&self.exclude_tools)
    }

    /// The MCP tools that its list names, unless it also has one of the tools through which pi reaches those.
    pub(crate) fn mcp_tools_to_offer(&self) -> Vec<String> {
        let is_needed = self.mcp == Ambient::On && !self.allow("codemode") && !self.allow("tool_search");
        self.tools.iter().flatten().filter(|tool| is_needed && tool.starts_with("mcp__")).cloned().collect()
    }

    /// pi drops its built-in extensions with the user's. This keeps those that provide a tool on the list.
    pub(crate) fn keep_listed_built_ins(&mut self) {
        if self.ambient_extensions == Ambient::On || self.ceiling.as_ref().is_some_and(|c| c.deny_extensions) {
            return;
        }
        for (name, source) in BUILT_IN_TOOLS {
            let is_listed = self.tools.iter().flatten().any(|tool| tool.starts_with(name));
            if is_listed && !self.extensions.iter().any(|extension| extension == source) {
                self.extensions.push(source.into());
            }
        }
    }

    /// The sandbox for an agent that cannot be given tools one by one. Only the `edit` tool, by name, lets it write.
    #[doc(hidden)]
    pub fn sandbox_mode(&self) -> SandboxMode {
        let names_edit = self.tools.iter().flatten().any(|tool| tool == "edit");
        let by_tools = if names_edit && self.allow("edit") { SandboxMode::Workspace } else { SandboxMode::ReadOnly };
        self.sandbox.as_ref().map_or(by_tools, |sandbox| sandbox.mode.min(by_tools))
    }

    /// A child with a choice of extensions of its own does not share a process: their code could end it.
    pub fn need_own_process(&self) -> bool {
        !self.extensions.is_empty() || self.ambient_extensions == Ambient::Off
    }
}

/// Whether a child gets something that pi would find by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ambient {
    /// It does.
    #[default]
    On,
    /// It does not.
    Off,
}

impl Ambient {
    pub(crate) fn when(on: bool) -> Self {
        if on { Self::On } else { Self::Off }
    }

    pub(crate) fn is_on(&self) -> bool {
        *self == Self::On
    }
}

/// What muster's code inside a child does for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Setup {
    /// Takes the place of pi's system prompt.
    pub replace_prompt: Option<Arc<str>>,
    /// Follows the system prompt, and the user's own additions to it.
    pub append_prompt: String,
    /// With a schema, the child gets the `structured_output` tool.
    pub output_schema: Option<OutputSchema>,
    /// Whether it asks before each tool runs.
    pub ask_before_tools: bool,
    /// Whether it must ask before each request to a model. A pi child always does.
    pub ask_before_model: bool,
    /// The agents that it may delegate to, if any. It then gets the `subagent` tool.
    pub subagent: Option<String>,
    /// Set if it works in a worktree. It then asks before each file tool runs.
    #[doc(hidden)]
    #[serde(default)]
    pub worktree: Option<WorktreeRoots>,
    /// The MCP tools to offer its model directly, as names and `*` patterns.
    #[doc(hidden)]
    #[serde(default)]
    pub mcp_tools: Vec<String>,
    /// The parent's keys and registered providers. The runner fills this in.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Providers::is_empty")]
    pub providers: Providers,
    /// The providers of its models that the parent had registered. It does not start without them.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub required_providers: BTreeMap<String, Registration>,
    /// What is particular to this child, and must outlast a compaction. It follows the task, so that siblings have the
    /// same system prompt.
    #[doc(hidden)]
    #[serde(default)]
    pub notes: Vec<String>,
    /// Whether its siblings may work in other folders. Its own is then named in a note, and not in the system prompt.
    #[doc(hidden)]
    #[serde(default)]
    pub has_own_folder: bool,
    /// Set if its session begins as a copy of its parent's.
    #[doc(hidden)]
    #[serde(default)]
    pub fork: Option<ForkSetup>,
    /// How [`Powers::sandbox`] is enforced. The runner fills this in.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxSetup>,
}

/// How a fork goes on from its parent's conversation.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ForkSetup {
    /// Tells it that it is now the child.
    pub notice: String,
    /// The result of each tool call that the parent had open.
    pub open_call_result: String,
    /// If the model has cached this much of the parent's, the fork's requests keep the parent's system prompt and tools.
    /// With none, they never do.
    pub min_shared_tokens: Option<u64>,
}

/// A worktree, and what it is a copy of.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorktreeRoots {
    /// The worktree's root.
    pub path: PathBuf,
    /// The root of the user's checkout.
    pub checkout: PathBuf,
    /// Whether the child reads the `AGENTS.md` files above that.
    pub context_files: bool,
}

/// An agent's system prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Persona {
    /// The prompt.
    pub text: Arc<str>,
    /// What it does to pi's.
    pub mode: PromptMode,
}

/// The models that a user's pi can call.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Models {
    /// Each as `provider/id`.
    pub available: Vec<String>,
    /// The one that pi picks when none is named.
    pub default: Option<String>,
}

impl Models {
    /// These models, with that default.
    pub fn new(available: Vec<String>, default: Option<String>) -> Self {
        Self { available, default }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sandbox_is_writable_only_with_the_edit_tool() {
        let mode = |tools: Option<&str>, excluded: &str| {
            let tools = tools.map(|tool| vec![tool.to_owned()]);
            Powers { tools, exclude_tools: vec![excluded.into()], ..Powers::default() }.sandbox_mode()
        };
        assert_eq!(mode(Some("edit"), "bash"), SandboxMode::Workspace);
        assert_eq!([mode(Some("bash"), "x"), mode(Some("edit"), "ed*"), mode(None, "x")], [SandboxMode::ReadOnly; 3]);
    }
}
