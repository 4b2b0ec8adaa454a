//! A saved plan, as a list shows it.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::config::input::same_name;
use crate::text::excerpt;

/// One saved plan.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PlanSummary {
    /// What `workflow` calls it.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// Its arguments and their defaults. One that is null must be given.
    pub args: Map<String, Value>,
    /// Whether it uses `{task}`.
    pub takes_task: bool,
    /// Whether it is a script, which takes any `args`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_script: bool,
}

impl PlanSummary {
    /// Describes a plan as it is written. Whether it can run shows only when it is admitted.
    #[doc(hidden)]
    pub fn of(name: String, plan: &Value) -> Self {
        let field = |name| plan.as_object()?.iter().find(|(key, _)| same_name(key, name)).map(|(_, value)| value);
        Self {
            name,
            description: excerpt(field("description").and_then(Value::as_str).unwrap_or_default(), 400),
            args: field("args").and_then(Value::as_object).cloned().unwrap_or_default(),
            takes_task: field("script").is_none() && plan.to_string().contains("{task}"),
            is_script: field("script").is_some(),
        }
    }

    /// What a caller gives it, as in `audit(task, files, focus="speed")`.
    #[doc(hidden)]
    pub fn signature(&self) -> String {
        let arg = |(name, default): (&String, &Value)| {
            if default.is_null() { name.clone() } else { format!("{name}={}", excerpt(&default.to_string(), 40)) }
        };
        let first = if self.is_script { Some("args") } else { self.takes_task.then_some("task") };
        let given: Vec<String> = first.map(Into::into).into_iter().chain(self.args.iter().map(arg)).collect();
        excerpt(&format!("{}({})", self.name, given.join(", ")), 300)
    }
}
