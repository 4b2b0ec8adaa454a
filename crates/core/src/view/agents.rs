//! The agents in reach: the answer of `muster agents`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use crate::agent::{Agent, Catalog, Origin};
use crate::config::tools::matches;
use crate::plan::Thinking;

/// The agents in reach of a folder.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct AgentList {
    /// Those that can run, by name.
    pub agents: Vec<AgentSummary>,
    /// Files that could not be read, unknown tools, and settings that have no effect.
    pub warnings: Vec<String>,
}

/// One agent, with the settings' overrides applied.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentSummary {
    /// What a step calls it.
    pub name: String,
    /// Its other names.
    pub aliases: Vec<String>,
    /// What it is for.
    pub description: String,
    /// Whose it is.
    pub source: Origin,
    /// Its file.
    pub path: PathBuf,
    /// Its model, as written; null is the parent's.
    pub model: Option<String>,
    /// Its thinking level; null is the parent's.
    pub thinking: Option<Thinking>,
    /// Its only tools; null is pi's default set.
    pub tools: Option<Vec<String>>,
    /// The tools that it never gets.
    pub exclude_tools: Vec<String>,
    /// What its file says that has no effect.
    pub ignored: Vec<String>,
}

impl AgentList {
    /// Lists a catalog.
    pub fn of(catalog: &Catalog) -> Self {
        let mut warnings = catalog.warnings.clone();
        for settings in &catalog.settings {
            warnings.extend(settings.ignored.iter().map(|note| format!("{}: {note}", settings.path.display())));
        }
        let mut agents: Vec<_> = catalog.usable().map(|agent| summary(catalog, agent, &mut warnings)).collect();
        agents.sort_by(|a, b| a.name.cmp(&b.name));
        Self { agents, warnings }
    }
}

fn summary(catalog: &Catalog, agent: &Agent, warnings: &mut Vec<String>) -> AgentSummary {
    let options = || catalog.layers(agent).map(|layer| &layer.traits.options);
    let tools = options().find_map(|options| options.tools.as_ref());
    warnings
        .extend(tools.iter().flat_map(|list| list.warnings()).map(|note| format!("{}: {note}", agent.path.display())));
    let exclude_tools: Vec<String> = options().flat_map(|options| options.denied_tools()).collect();
    let mut tools = tools.and_then(|list| list.allowed());
    tools.iter_mut().for_each(|tools| tools.retain(|tool| !exclude_tools.iter().any(|pattern| matches(pattern, tool))));
    AgentSummary {
        name: agent.name.clone(),
        aliases: agent.aliases.clone(),
        description: agent.description.clone(),
        source: agent.origin,
        path: agent.path.clone(),
        model: options().find_map(|options| options.model.clone()),
        thinking: options().find_map(|options| options.thinking),
        tools,
        exclude_tools,
        ignored: agent.ignored.clone(),
    }
}
