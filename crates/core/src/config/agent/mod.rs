//! Agents: a system prompt and default settings, under a name.

mod backends;
mod defaults;
mod dialect;
mod file;
mod model_scope;
mod other_runners;
mod settings;
mod unused;

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::defaults::Defaults;
pub use self::file::AgentFile;
pub(crate) use self::model_scope::{AllowedModels, Enforcement};
pub(crate) use self::settings::Caps;
pub use self::settings::{Ceiling, Settings};
pub(crate) use self::unused::{Unmet, Unused};
use crate::Refusal;
use crate::config::input::same_name;
use crate::machine::Machine;
use crate::plan::ChildOptions;

/// The agent of a step that names none.
pub(crate) const DEFAULT_AGENT: &str = "delegate";
/// What Claude Code calls these agents. Models that know it ask for them by those names.
const FAMILIAR_NAMES: [(&str, &str); 3] =
    [(DEFAULT_AGENT, "general-purpose"), ("scout", "Explore"), ("planner", "Plan")];

/// Whose file an agent or a setting is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Origin {
    /// The project's. Fields that run code need trust.
    Project,
    /// The user's.
    User,
    /// muster's own.
    Builtin,
}

/// What an agent's prompt does to pi's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PromptMode {
    /// It takes the place of pi's.
    Replace,
    /// It follows pi's.
    Append,
}

/// One agent.
#[derive(Clone, Debug)]
pub struct Agent {
    pub(crate) name: String,
    /// `PACKAGE.NAME`, while that is only an alias.
    pub(crate) full_name: Option<String>,
    pub(crate) aliases: Vec<String>,
    pub(crate) description: String,
    pub(crate) origin: Origin,
    pub(crate) path: PathBuf,
    pub(crate) prompt: Arc<str>,
    pub(crate) traits: Traits,
    /// Why it cannot be used. It keeps its name, so that no other agent stands in for it unnoticed.
    pub(crate) fault: Option<Refusal>,
}

impl Agent {
    /// An agent that has no file, and sets nothing.
    pub(crate) fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            aliases: Vec::new(),
            description: String::new(),
            origin: Origin::Builtin,
            path: PathBuf::new(),
            prompt: "".into(),
            traits: Traits::default(),
            full_name: None,
            fault: None,
        }
    }
}

/// What an agent file sets, and a settings override can set over it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Traits {
    pub options: ChildOptions,
    pub description: Option<String>,
    pub prompt: Option<Arc<str>>,
    pub prompt_mode: Option<PromptMode>,
    pub inherit_project_context: Option<bool>,
    pub inherit_skills: Option<bool>,
    pub max_depth: Option<u64>,
    pub disabled: Option<bool>,
    /// The provider of a model that is named without one.
    pub default_provider: Option<String>,
    /// Whether a step's own `tools` may only choose among those that read.
    pub read_only: bool,
    /// Extensions that it loads besides any others.
    pub added_extensions: Vec<String>,
    pub unused: Unused,
}

/// The agents in reach of a folder, and the settings that apply to them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Catalog {
    pub(crate) agents: Vec<Agent>,
    /// pi's settings, the project's before the user's.
    pub settings: Vec<Settings>,
    /// Files that could not be read, and why.
    pub warnings: Vec<String>,
    /// pi's `enabledModels`, which a `modelScope` calls `scoped`.
    #[doc(hidden)]
    pub enabled_models: Vec<String>,
}

impl Catalog {
    /// Adds an agent, unless an earlier one has its name.
    pub fn add(&mut self, mut agent: Agent) {
        if self.agents.iter().any(|earlier| earlier.name.eq_ignore_ascii_case(&agent.name)) {
            agent = agent.under_full_name();
        }
        let familiar = FAMILIAR_NAMES.iter().find(|(ours, _)| agent.name.eq_ignore_ascii_case(ours));
        agent.aliases.extend(familiar.map(|(_, theirs)| theirs.to_string()));
        if let Some(fault) = &agent.fault {
            self.warnings.push(fault.to_string());
        }
        match self.agents.iter().find(|earlier| earlier.name.eq_ignore_ascii_case(&agent.name)) {
            None => self.agents.push(agent),
            Some(earlier) if earlier.origin == agent.origin => self.warnings.push(format!(
                "{}: not used, because {} is also named `{}`",
                agent.path.display(),
                earlier.path.display(),
                agent.name
            )),
            Some(_) => {}
        }
    }

    /// The user's machines. A project cannot define one: it would choose where the user's code and commands go.
    pub fn machines(&self) -> impl Iterator<Item = Machine> {
        let users = self.settings.iter().filter(|settings| settings.origin == Origin::User);
        users.flat_map(|settings| &settings.machines).map(|(name, it)| Machine { name: name.clone(), ..it.clone() })
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Agent> {
        let name = name.trim();
        let by_alias = |agent: &&Agent| agent.aliases.iter().any(|alias| alias.eq_ignore_ascii_case(name));
        let by_name = |agent: &&Agent| agent.name.eq_ignore_ascii_case(name);
        self.agents.iter().find(by_name).or_else(|| self.agents.iter().find(by_alias))
    }

    /// Whether a step that asked for `name` would get this agent.
    pub(crate) fn is_named(&self, agent: &Agent, name: &str) -> bool {
        self.find(name).is_some_and(|found| std::ptr::eq(found, agent))
    }

    /// Everything that sets an agent's traits under any parent, strongest first.
    pub(crate) fn layers<'a>(&'a self, agent: &'a Agent) -> impl Iterator<Item = Layer<'a>> {
        self.layers_under(None, agent)
    }

    /// The same under a parent whose model is this provider's.
    pub(crate) fn layers_under<'a>(
        &'a self,
        provider: Option<&str>,
        agent: &'a Agent,
    ) -> impl Iterator<Item = Layer<'a>> {
        let overrides = self.settings.iter().flat_map(move |settings| {
            let applying = settings.overrides.iter().filter(move |it| {
                it.provider.as_deref().is_none_or(|its| Some(its) == provider) && self.is_named(agent, &it.agent)
            });
            applying.map(|it| Layer { traits: &it.traits, origin: settings.origin, file: &settings.path })
        });
        overrides.chain([Layer { traits: &agent.traits, origin: agent.origin, file: &agent.path }])
    }

    /// Whether the user lets this agent, or else every agent, run without a restriction.
    pub(crate) fn waives(&self, agent: Option<&Agent>, unmet: &Unmet) -> bool {
        let users = self.settings.iter().filter(|settings| settings.origin == Origin::User);
        users.flat_map(|settings| &settings.waivers).any(|(name, fields)| {
            (name == "*" || agent.is_some_and(|agent| self.is_named(agent, name)))
                && fields.0.iter().any(|field| same_name(field, &unmet.refusal.path))
        })
    }

    /// Whether a plan must not run on models that have not been checked.
    #[doc(hidden)]
    pub fn has_model_scope(&self) -> bool {
        let mut lists = self.settings.iter().flat_map(|settings| &settings.model_scope.0);
        lists.any(|list| list.enforcement != Enforcement::Off)
    }

    pub(crate) fn is_disabled(&self, agent: &Agent) -> bool {
        let builtins_off = || self.settings.iter().find_map(|settings| settings.disable_builtins) == Some(true);
        let disabled = self.layers(agent).find_map(|layer| layer.traits.disabled);
        disabled.unwrap_or_else(|| agent.origin == Origin::Builtin && builtins_off())
    }

    pub(crate) fn usable(&self) -> impl Iterator<Item = &Agent> {
        self.agents.iter().filter(|agent| agent.fault.is_none() && !self.is_disabled(agent))
    }
}

/// What one file sets for an agent.
#[derive(Clone, Copy)]
pub(crate) struct Layer<'a> {
    pub traits: &'a Traits,
    pub origin: Origin,
    pub file: &'a std::path::Path,
}
