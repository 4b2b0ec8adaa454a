//! The agents in reach: the answer of `muster agents`.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::PlanSummary;
use crate::agent::{Agent, Catalog, Origin, Unused};
use crate::config::tools::matches;
use crate::plan::Thinking;

/// The agents in reach of a folder.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct AgentList {
    /// Those that can run, by name.
    pub agents: Vec<AgentSummary>,
    /// The saved plans, by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plans: Vec<PlanSummary>,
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
        let mut warnings =
            [catalog.warnings.clone(), Self::unused_in_settings(catalog), Self::unmet_in_agents(catalog)].concat();
        let mut agents: Vec<_> = catalog.usable().map(|agent| summary(catalog, agent, &mut warnings)).collect();
        agents.sort_by(|a, b| a.name.cmp(&b.name));
        Self { agents, plans: Vec::new(), warnings }
    }

    /// What the settings say that has no effect, or that refuses every step.
    #[doc(hidden)]
    pub fn unused_in_settings(catalog: &Catalog) -> Vec<String> {
        let mut notes = Vec::new();
        for settings in &catalog.settings {
            let of_overrides = settings.overrides.iter().flat_map(|it| &it.traits.unused.ignored);
            let ignored = settings.unused.ignored.iter().chain(of_overrides).cloned();
            notes.extend(ignored.map(|note| format!("{}: {note}", settings.path.display())));
            notes.extend(refusals(catalog, None, &settings.unused, &settings.path));
        }
        notes
    }

    /// Why agents that are listed would be refused.
    #[doc(hidden)]
    pub fn unmet_in_agents(catalog: &Catalog) -> Vec<String> {
        let of_agent = |agent| {
            catalog.layers(agent).flat_map(move |it| refusals(catalog, Some(agent), &it.traits.unused, it.file))
        };
        catalog.usable().flat_map(of_agent).collect()
    }
}

fn refusals(catalog: &Catalog, agent: Option<&Agent>, unused: &Unused, file: &Path) -> Vec<String> {
    let name = agent.map_or("*", |agent| &agent.name);
    let in_force = unused.unmet.iter().filter(|unmet| !catalog.waives(agent, unmet));
    in_force.map(|unmet| unmet.refusal_for(name).within(file.display()).to_string()).collect()
}

fn summary(catalog: &Catalog, agent: &Agent, warnings: &mut Vec<String>) -> AgentSummary {
    let options = || catalog.layers(agent).map(|layer| &layer.traits.options);
    let tools = options().find_map(|options| options.tools.as_ref());
    warnings
        .extend(tools.iter().flat_map(|list| list.warnings()).map(|note| format!("{}: {note}", agent.path.display())));
    let exclude_tools: Vec<String> = options().flat_map(|options| options.denied_tools()).collect();
    let mut tools = tools.and_then(|list| list.allowed());
    tools.iter_mut().for_each(|tools| tools.retain(|tool| !exclude_tools.iter().any(|pattern| matches(pattern, tool))));
    let description = catalog.layers(agent).find_map(|layer| layer.traits.description.as_ref());
    AgentSummary {
        name: agent.name.clone(),
        aliases: agent.aliases.clone(),
        description: description.unwrap_or(&agent.description).clone(),
        source: agent.origin,
        path: agent.path.clone(),
        model: options().find_map(|options| options.model.clone()),
        thinking: options().find_map(|options| options.thinking),
        tools,
        exclude_tools,
        ignored: agent.traits.unused.ignored.clone(),
    }
}
