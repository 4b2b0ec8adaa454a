//! The `subagents` section of pi's `settings.json`, and capability ceilings.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dialect::{Dialect, permissions};
use super::model_scope::ModelScope;
use super::unused::Home;
use super::{Defaults, Enforcement, Origin, Traits, Unused};
use crate::Refusal;
use crate::backend::CliSettings;
use crate::config::input::{Fields, Names, Place, Read, object, same_name};
use crate::config::tools::{READ_ONLY, ToolList, intersect};
use crate::machine::Machine;
use crate::plan::{DailyBudget, Permission, Sandbox, SandboxChoice, SandboxMode, Thinking};

/// Limits that no plan can raise. They come from other runners' settings.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Caps {
    pub depth: Option<u64>,
    pub concurrency: Option<NonZeroU64>,
    pub group_size: Option<NonZeroU64>,
}

/// What one of pi's settings files says about subagents.
#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) path: PathBuf,
    pub(crate) origin: Origin,
    pub(crate) default_model: Option<String>,
    pub(crate) default_provider: Option<String>,
    pub(crate) model_scope: ModelScope,
    pub(crate) default_thinking: Option<Thinking>,
    pub(crate) defaults: Defaults,
    pub(crate) daily_budget: DailyBudget,
    pub(crate) disable_builtins: Option<bool>,
    pub(crate) overrides: Vec<Override>,
    pub(crate) permissions: BTreeMap<String, Permission>,
    pub(crate) ceiling: Ceiling,
    pub(crate) required_extensions: Vec<String>,
    /// For pi agents that list no extensions of their own.
    pub(crate) default_extensions: Option<Names>,
    /// For every pi child, besides any others.
    pub(crate) added_extensions: Names,
    pub(crate) backends: CliSettings,
    pub(crate) machines: BTreeMap<String, Machine>,
    pub(crate) caps: Caps,
    /// The restrictions that an agent, or `*`, may run without.
    pub(crate) waivers: BTreeMap<String, Names>,
    scan_dirs: Names,
    exclude_dirs: Names,
    pub(crate) unused: Unused,
}

/// What the settings set over one agent's file.
#[derive(Clone, Debug)]
pub(crate) struct Override {
    pub agent: String,
    /// Set if it holds only under a parent whose model is this provider's.
    pub provider: Option<String>,
    pub traits: Traits,
}

impl Settings {
    /// Reads the contents of a `settings.json`. `None` if it says nothing about subagents.
    pub fn from_value(file: &Value, path: PathBuf, origin: Origin) -> Result<Option<Self>, Refusal> {
        let shown = path.display().to_string();
        let section = Fields::of(file, &Place::default()).and_then(|mut fields| {
            let section = fields.take::<Value>("subagents")?;
            fields.left_over().try_for_each(refuse_stray_limit).map(|()| section)
        });
        let read = section.and_then(|section| section.map(|section| Self::read(&section, path, origin)).transpose());
        read.map_err(|refusal| refusal.within(shown))
    }

    /// Its file, and whose that is.
    #[doc(hidden)]
    pub fn source(&self) -> (&Path, Origin) {
        (&self.path, self.origin)
    }

    /// Further folders of agents, as they are written.
    #[doc(hidden)]
    pub fn scan_dirs(&self) -> &[String] {
        &self.scan_dirs.0
    }

    /// Folders that hold no agents, as they are written.
    #[doc(hidden)]
    pub fn exclude_dirs(&self) -> &[String] {
        &self.exclude_dirs.0
    }

    pub(super) fn read(section: &Value, path: PathBuf, origin: Origin) -> Result<Self, Refusal> {
        let place = Place::default().key("subagents");
        let mut fields = Fields::of(section, &place)?;
        let mut unused = Unused::default();
        let rules = fields.take::<Value>("permissions")?;
        let rules = rules.map(|rules| permissions::read(&rules, &place.key("permissions"), &mut unused)).transpose()?;
        let thinking = Ceiling { max_thinking: fields.take("maxThinking")?, ..Ceiling::default() };
        let mut settings = Self {
            path,
            origin,
            default_model: fields.take("defaultModel")?,
            default_provider: fields.take("defaultProvider")?,
            model_scope: fields.take("modelScope")?.unwrap_or_default(),
            default_thinking: fields.take("defaultThinking")?,
            defaults: fields.take("defaults")?.unwrap_or_default(),
            daily_budget: fields.take("dailyBudget")?.unwrap_or_default(),
            disable_builtins: fields.take("disableBuiltins")?,
            overrides: take_overrides(&mut fields)?,
            permissions: rules.unwrap_or_default(),
            ceiling: fields.take::<Ceiling>("ceiling")?.unwrap_or_default().narrowed_by(&thinking),
            required_extensions: fields.take::<Names>("requiredExtensions")?.unwrap_or_default().0,
            default_extensions: fields.take("defaultExtensions")?,
            added_extensions: fields.take("defaultSubagentOnlyExtensions")?.unwrap_or_default(),
            backends: fields.take("backends")?.unwrap_or_default(),
            machines: fields.take("machines")?.unwrap_or_default(),
            caps: Caps { depth: fields.take("maxSubagentDepth")?, ..Caps::default() },
            waivers: fields.take("waive")?.unwrap_or_default(),
            scan_dirs: fields.take("agentScanDirs")?.unwrap_or_default(),
            exclude_dirs: fields.take("agentExcludeDirs")?.unwrap_or_default(),
            unused,
        };
        settings.unused.add_left_over(&fields, Home::Settings);
        if settings.model_scope.0.iter().any(|list| list.enforcement == Enforcement::Off) {
            settings.unused.ignore(
                place.key("modelScope"),
                "a list has no effect unless it is enforced",
                "set `enforce`",
            );
        }
        let of_user =
            [("backends", settings.backends != CliSettings::default()), ("waive", !settings.waivers.is_empty())];
        for (field, _) in of_user.into_iter().filter(|(_, is_set)| *is_set && origin == Origin::Project) {
            settings.unused.ignored.push(format!("{}: only the user's own settings may set this", place.key(field)));
        }
        Ok(settings)
    }
}

/// The rest of the file is pi's, but a limit of ours that has slipped there must not be dropped.
fn refuse_stray_limit((key, value): (&str, &Value)) -> Result<(), Refusal> {
    let is_limit = |key: &str| same_name(key, "dailyBudget") || same_name(key, "usageBudget");
    let is_like_our_section = ["subagent", "muster"].iter().any(|name| same_name(key, name));
    let mut inner = value.as_object().into_iter().flatten().map(|(key, _)| key);
    if is_limit(key)
        || key.starts_with("subagents.")
        || is_like_our_section && inner.any(|key| is_limit(key) || key == "defaults")
    {
        let hint = r#"move it inside `"subagents": {…}`, as `dailyBudget` or under `defaults`"#;
        return Err(Refusal::new(key, "muster reads no setting here", hint));
    }
    Ok(())
}

/// The overrides, strongest first.
fn take_overrides(fields: &mut Fields) -> Result<Vec<Override>, Refusal> {
    type ByAgent = BTreeMap<String, Value>;
    let by_provider = fields.take::<BTreeMap<String, ByAgent>>("agentOverridesByProvider")?.into_iter().flatten();
    let for_any = fields.take::<ByAgent>("agentOverrides")?.map(|agents| (None, agents));
    let mut overrides = Vec::new();
    for (provider, agents) in by_provider.map(|(provider, agents)| (Some(provider), agents)).chain(for_any) {
        let section = match &provider {
            Some(provider) => fields.place.key("agentOverridesByProvider").key(provider),
            None => fields.place.key("agentOverrides"),
        };
        for (agent, written) in agents {
            let place = section.key(&agent);
            if agent.contains('*') {
                let hint =
                    "put fields for every agent under `subagents.defaults`, and limits under `subagents.ceiling`";
                return Err(Refusal::new(place, "an override names one agent", hint));
            }
            let written = written.as_object().ok_or_else(|| place.expected("an object", &written))?.clone();
            let mut traits = Traits::from_fields(written, Dialect::Common).map_err(|fault| fault.within(&place))?;
            traits.unused.ignored.iter_mut().for_each(|note| *note = format!("{place}.{note}"));
            overrides.push(Override { agent, provider: provider.clone(), traits });
        }
    }
    Ok(overrides)
}

/// The most that any child may have. It is inherited, and can only narrow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", try_from = "Value")]
#[schemars(!try_from, default)]
#[non_exhaustive]
pub struct Ceiling {
    /// Children get no other tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_tools: Option<Vec<String>>,
    /// Children get none of these tools.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied_tools: Vec<String>,
    /// No other agent may run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_agents: Option<Vec<String>>,
    /// Children load no extensions.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deny_extensions: bool,
    /// Children think no harder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_thinking: Option<Thinking>,
    /// Every step runs in this sandbox, or in a narrower one.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<SandboxChoice>")]
    pub sandbox: Option<Sandbox>,
}

impl Ceiling {
    /// Every step runs in this sandbox.
    #[doc(hidden)]
    pub fn sandboxed(mode: SandboxMode, network: bool) -> Self {
        Self { sandbox: Some(Sandbox { network, ..Sandbox::of(mode) }), ..Self::default() }
    }

    /// No step changes anything. The sandbox holds commands, and the list keeps out the tools that no sandbox holds.
    #[doc(hidden)]
    pub fn read_only(network: bool) -> Self {
        let tools = READ_ONLY.into_iter().chain(["bash", "contact_supervisor", "subagent"]).map(String::from);
        Self { allowed_tools: Some(tools.collect()), ..Self::sandboxed(SandboxMode::ReadOnly, network) }
    }

    /// What both ceilings allow.
    #[must_use]
    pub fn narrowed_by(&self, other: &Self) -> Self {
        let both = |a: &Option<Vec<String>>, b: &Option<Vec<String>>| match (a, b) {
            (Some(a), Some(b)) => Some(intersect(a, b)),
            _ => a.clone().or_else(|| b.clone()),
        };
        Self {
            allowed_tools: both(&self.allowed_tools, &other.allowed_tools),
            denied_tools: self
                .denied_tools
                .iter()
                .chain(&other.denied_tools)
                .cloned()
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            allowed_agents: both(&self.allowed_agents, &other.allowed_agents),
            deny_extensions: self.deny_extensions || other.deny_extensions,
            max_thinking: self.max_thinking.into_iter().chain(other.max_thinking).min(),
            sandbox: self.sandbox.iter().chain(&other.sandbox).cloned().reduce(|a, b| a.narrowed_as_written(&b)),
        }
    }
}

impl Read for Ceiling {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |fields| {
            let lowercase = |names: Names| names.0.iter().map(|name| name.to_lowercase()).collect();
            Ok(Self {
                allowed_tools: fields.take::<ToolList>("allowedTools")?.and_then(|tools| tools.allowed()),
                denied_tools: fields.take::<ToolList>("deniedTools")?.map(|tools| tools.denied()).unwrap_or_default(),
                allowed_agents: fields.take("allowedAgents")?.map(lowercase),
                deny_extensions: fields.take("denyExtensions")?.unwrap_or_default(),
                max_thinking: fields.take("maxThinking")?,
                sandbox: fields.take::<SandboxChoice>("sandbox")?.and_then(|choice| choice.0),
            })
        })
    }
}

impl TryFrom<Value> for Ceiling {
    type Error = Refusal;

    fn try_from(value: Value) -> Result<Self, Refusal> {
        Self::read(&value, &Place::default())
    }
}
