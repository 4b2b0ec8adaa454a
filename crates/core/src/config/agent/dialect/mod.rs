//! One reading of every runner's agent fields. What restricts a child is honoured, or else noted as unmet.

mod codex;
pub(super) mod permissions;
mod powers;
mod runner;
mod spelling;

use std::path::Path;

use serde_json::{Map, Value};

use super::unused::Home;
use super::{PromptMode, Traits};
use crate::Refusal;
use crate::config::input::{Fields, Names, Place, Read, same_name, word};
use crate::plan::{ChildOptions, Context};

/// Fields that only make an agent more convenient. Any other that cannot be read may have been a
/// restriction, so it makes the agent unusable.
const DISPENSABLE: [&str; 11] = [
    "thinking",
    "reads",
    "progress",
    "skills",
    "context",
    "sessionMode",
    "systemPrompt",
    "systemPromptMode",
    "host",
    "command",
    "job",
];

/// Most fields mean the same wherever they are written. `tools` does not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    Common,
    Codex,
    Opencode,
}

impl Dialect {
    /// An opencode agent is known by its folder or, if it has been copied elsewhere, by its `mode`.
    pub fn of(path: &Path, fields: &Map<String, Value>) -> Self {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            return Self::Codex;
        }
        let folders = ["opencode/agent", "opencode/agents", ".opencode/agent", ".opencode/agents"];
        let in_its_folder = path.ancestors().any(|folder| folders.iter().any(|its| folder.ends_with(its)));
        let has_its_mode =
            fields.get("mode").is_some_and(|mode| ["subagent", "primary", "all"].iter().any(|m| mode == m));
        if in_its_folder || has_its_mode { Self::Opencode } else { Self::Common }
    }
}

impl Traits {
    /// Reads front matter or a settings override.
    pub(super) fn from_fields(written: Map<String, Value>, dialect: Dialect) -> Result<Self, Refusal> {
        let mut fields = spelling::canonical(written)?;
        let switched_off = if dialect == Dialect::Codex { codex::take_switches(&mut fields) } else { Vec::new() };
        let place = Place::default();
        let mut unreadable = Vec::new();
        fields.retain(|key, value| {
            if !DISPENSABLE.iter().any(|name| same_name(name, key)) {
                return true;
            }
            let alone = Map::from_iter([(key.clone(), value.clone())]);
            let read = Self::take_from(&mut Fields::of_map(&alone, &place), dialect);
            read.map_err(|fault| unreadable.push(fault.to_string())).is_ok()
        });
        let mut fields = Fields::of_map(&fields, &place);
        let mut traits = Self::take_from(&mut fields, dialect)?;
        if !switched_off.is_empty() {
            traits.deny(switched_off);
        }
        traits.unused.ignored.extend(unreadable);
        traits.unused.add_left_over(&fields, Home::Agent);
        Ok(traits)
    }

    fn take_from(fields: &mut Fields, dialect: Dialect) -> Result<Self, Refusal> {
        // These allow more forms here than in a plan, so they are taken before the fields of a step.
        let models = fields.take::<Models>("model")?.unwrap_or_default().0;
        let powers = powers::Written::take_from(fields)?;
        let mut traits = Self {
            options: ChildOptions::take_from(fields)?,
            description: fields.take("description")?,
            prompt: fields.take::<String>("systemPrompt")?.map(Into::into),
            prompt_mode: fields.take("systemPromptMode")?,
            default_provider: fields.take("defaultProvider")?,
            inherit_project_context: fields.take("inheritProjectContext")?.or(negated(fields, "noContextFiles")?),
            inherit_skills: fields.take("inheritSkills")?,
            max_depth: fields.take("maxSubagentDepth")?,
            disabled: fields.take("disabled")?.or(negated(fields, "enabled")?),
            ..Self::default()
        };
        let options = &mut traits.options;
        if let Some((model, fallbacks)) = models.split_first() {
            options.model = Some(model.clone());
            if !fallbacks.is_empty() {
                options.fallback_models.get_or_insert_default().0.splice(..0, fallbacks.iter().cloned());
            }
        }
        let forks = fields.take::<String>("sessionMode")?.is_some_and(|mode| same_name(&mode, "fork"));
        if forks | (fields.take("inheritContext")? == Some(true)) {
            options.context = Some(Context::Fork);
        }
        // Codex adds these to its own prompt.
        if let Some(instructions) = fields.take::<String>("developerInstructions")? {
            traits.prompt = Some(instructions.into());
            traits.prompt_mode.get_or_insert(PromptMode::Append);
        }
        powers.apply(fields, dialect, &mut traits)?;
        runner::take_from(fields, &mut traits)?;
        if traits.read_only {
            traits.keep_to(&crate::config::tools::READ_ONLY);
        }
        Ok(traits)
    }
}

fn negated(fields: &mut Fields, name: &'static str) -> Result<Option<bool>, Refusal> {
    Ok(fields.take::<bool>(name)?.map(|flag| !flag))
}

/// A model, and any fallbacks after it. `false` clears the model of a weaker source.
#[derive(Default)]
struct Models(Vec<String>);

impl Read for Models {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        Ok(Self(match value {
            Value::Bool(false) => vec!["inherit".into()],
            Value::Array(_) => Names::read(value, place)?.0,
            _ => Names::read(&String::read(value, place)?.into(), place)?.0,
        }))
    }
}

impl Read for PromptMode {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        word(value, place, &[("replace", Self::Replace), ("append", Self::Append)])
    }
}
