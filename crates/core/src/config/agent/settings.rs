//! The `subagents` section of pi's `settings.json`, and capability ceilings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Defaults, Origin, Traits};
use crate::Refusal;
use crate::backend::CliSettings;
use crate::config::input::{Fields, Names, Place, Read, object};
use crate::config::tools::{ToolList, intersect};
use crate::machine::Machine;
use crate::plan::{DailyBudget, Permission, Thinking};

/// What one of pi's settings files says about subagents.
#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) path: PathBuf,
    pub(crate) origin: Origin,
    pub(crate) default_model: Option<String>,
    pub(crate) default_thinking: Option<Thinking>,
    pub(crate) defaults: Defaults,
    pub(crate) daily_budget: DailyBudget,
    pub(crate) disable_builtins: Option<bool>,
    pub(crate) overrides: BTreeMap<String, Traits>,
    pub(crate) permissions: BTreeMap<String, Permission>,
    pub(crate) ceiling: Ceiling,
    pub(crate) required_extensions: Vec<String>,
    pub(crate) backends: CliSettings,
    pub(crate) machines: BTreeMap<String, Machine>,
    /// What the file says that has no effect.
    pub(crate) ignored: Vec<String>,
}

impl Settings {
    /// Reads the contents of a `settings.json`. `None` if it says nothing about subagents.
    pub fn from_value(file: &Value, path: PathBuf, origin: Origin) -> Result<Option<Self>, Refusal> {
        let shown = path.display().to_string();
        let section = Fields::of(file, &Place::default()).and_then(|mut fields| fields.take::<Value>("subagents"));
        let read = section.and_then(|section| section.map(|section| Self::read(&section, path, origin)).transpose());
        read.map_err(|refusal| refusal.within(shown))
    }

    fn read(section: &Value, path: PathBuf, origin: Origin) -> Result<Self, Refusal> {
        let place = Place::default().key("subagents");
        let mut fields = Fields::of(section, &place)?;
        let mut ignored = Vec::new();
        let mut overrides = BTreeMap::new();
        for (name, written) in fields.take::<BTreeMap<String, Value>>("agentOverrides")?.unwrap_or_default() {
            let place = place.key("agentOverrides").key(&name);
            let mut written = written.as_object().ok_or_else(|| place.expected("an object", &written))?.clone();
            // In an override, `model: false` clears the agent's own.
            written.entry("model").and_modify(|model| {
                if *model == false {
                    *model = "inherit".into();
                }
            });
            let mut notes = Vec::new();
            overrides.insert(name, Traits::from_fields(written, &mut notes).map_err(|fault| fault.within(&place))?);
            ignored.extend(notes.into_iter().map(|note| format!("{place}.{note}")));
        }
        let thinking = Ceiling { max_thinking: fields.take("maxThinking")?, ..Ceiling::default() };
        let mut settings = Self {
            path,
            origin,
            default_model: fields.take("defaultModel")?,
            default_thinking: fields.take("defaultThinking")?,
            defaults: fields.take("defaults")?.unwrap_or_default(),
            daily_budget: fields.take("dailyBudget")?.unwrap_or_default(),
            disable_builtins: fields.take("disableBuiltins")?,
            overrides,
            permissions: fields.take("permissions")?.unwrap_or_default(),
            ceiling: fields.take::<Ceiling>("ceiling")?.unwrap_or_default().narrowed_by(&thinking),
            required_extensions: fields.take::<Names>("requiredExtensions")?.unwrap_or_default().0,
            backends: fields.take("backends")?.unwrap_or_default(),
            machines: fields.take("machines")?.unwrap_or_default(),
            ignored,
        };
        settings.ignored.extend(fields.left_over().map(|key| format!("{}: muster has no such field", place.key(key))));
        if origin == Origin::Project && settings.backends != CliSettings::default() {
            settings.ignored.push(format!("{}: only the user's own settings may set this", place.key("backends")));
        }
        Ok(settings)
    }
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
}

impl Ceiling {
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
