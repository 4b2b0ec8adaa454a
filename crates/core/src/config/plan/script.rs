//! A plan that is a script, and the fields of the steps that it asks for.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde_json::{Map, Value};

use super::{Step, read};
use crate::Refusal;
use crate::config::input::{Fields, same_name};
use crate::config::restricting::restriction_meant;

/// These say what one step is, so no call can take them as a default.
const OF_ONE_STEP: [&str; 6] = ["run", "approve", "env", "as", "label", "phase"];

/// What a step with `run` takes of the defaults. The rest are meant for a model.
const FOR_COMMANDS: [&str; 4] = ["worktree", "machine", "acceptance", "maxExecutionTimeMs"];

/// JavaScript that decides which children run.
#[derive(Clone, Debug, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Script {
    /// The source: the body of an async function.
    pub script: Option<String>,
    /// The file to read it from. Beside `script`, only its name in errors.
    pub script_path: Option<String>,
    #[serde(skip)]
    pub args: Option<Value>,
    /// Text for the script's `args`.
    pub task: Option<String>,
    /// How many of its calls run at once. Default 8.
    pub concurrency: Option<NonZeroU64>,
    /// The step fields beside it, which are defaults for each call: as written, and as read.
    #[serde(skip)]
    pub defaults: (Map<String, Value>, Step),
}

impl Script {
    /// Whether a plan, as it is written, has this shape.
    pub fn is_shape_of(plan: &Map<String, Value>) -> bool {
        plan.iter().any(|(key, value)| (same_name(key, "script") || same_name(key, "scriptPath")) && !value.is_null())
    }

    pub(super) fn take_from(fields: &mut Fields) -> Result<Self, Refusal> {
        for name in ["chain", "tasks"].into_iter().chain(OF_ONE_STEP) {
            if fields.left_over().any(|(key, _)| same_name(key, name)) && fields.take::<Value>(name)?.is_some() {
                let hint = "keep either this or the script, which gives each of its calls its own fields";
                fields.place.report(Refusal::new(fields.place.key(name), "it cannot stand beside a script", hint))?;
            }
        }
        let concurrency = fields.take("concurrency")?.or(fields.take("globalConcurrencyLimit")?);
        let (script, script_path) = (fields.take("script")?, fields.take("scriptPath")?);
        let (args, task) = (fields.take("args")?, fields.take("task")?);
        let written = fields.left_over().map(|(key, value)| (key.to_owned(), value.clone())).collect();
        Ok(Self { script, script_path, args, task, concurrency, defaults: (written, read::step(fields)?) })
    }
}

/// A call's fields, as the node of a chain.
pub(crate) struct CallNode {
    pub node: Map<String, Value>,
    /// Why each of the others has no effect.
    pub warnings: Vec<String>,
}

impl CallNode {
    /// An unknown field is left out with a warning. One that reads like a restriction stays, to be refused.
    pub fn of(own: &Map<String, Value>, defaults: &Map<String, Value>) -> Self {
        let known = [Fields::asked_by(read::step), vec!["allowFailure"]].concat();
        let (mut node, mut warnings) = (Map::new(), Vec::new());
        for (key, value) in own.iter().filter(|(_, value)| !value.is_null()) {
            if known.iter().any(|name| same_name(name, key)) || restriction_meant(key, value, &known).is_some() {
                node.insert(key.clone(), value.clone());
            } else {
                let Refusal { message, hint, .. } = Refusal::unknown("", "option", key, known.iter().copied());
                let nearest = if hint.starts_with("did you mean") { format!("; {hint}") } else { String::new() };
                warnings.push(format!("{message} has no effect{nearest}"));
            }
        }
        let has = |node: &Map<String, Value>, name: &str| node.keys().any(|key| same_name(key, name));
        let (is_command, is_approval) = (has(&node, "run"), has(&node, "approve"));
        for (key, value) in defaults {
            let applies = !is_approval && (!is_command || FOR_COMMANDS.iter().any(|name| same_name(name, key)));
            if applies && !has(&node, key) {
                node.insert(key.clone(), value.clone());
            } else if let (Some(Value::Object(own)), Value::Object(rules)) = (node.get_mut("permissions"), value)
                && same_name(key, "permissions")
            {
                let limits =
                    rules.iter().filter(|(tool, rule)| *rule != "allow" && own.get(*tool) != Some(&"deny".into()));
                own.extend(limits.map(|(tool, rule)| (tool.clone(), rule.clone())).collect::<Vec<_>>());
            }
        }
        // A stand-in, so that calls which differ only in their tasks are admitted once.
        if !is_approval {
            node.insert("task".into(), "-".into());
        }
        Self { node, warnings }
    }
}
