//! The tool as a model is offered it. `cargo xtask codegen` copies this into the extension and the child scripts.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::call::action_names;

/// The tool's name, unless its parent gives it another.
pub const NAME: &str = "subagent";

const FOR_PARENT: &str = "\
Delegate to child agents and get their answers. A child sees only its task, so make that self-contained. Give one of:
- task: one child
- tasks: children side by side
- chain: steps in order; a failure ends it. A task may hold {previous}, {outputs.NAME} and {task}.
- script: JavaScript that awaits agent(prompt) and returns a result; read the guide first.
Or give an action, with a run's id. Action \"guide\" explains fan-out, best of N, loops, conditions, structured output, reviews, \
limits and all other fields.
Agents (default: delegate):
";

const FOR_CHILD: &str = "\
Delegates work, and returns the answers. Give one of: `task`; `tasks`, which run side by side; or `chain`, whose steps \
run in order and see {previous}. A child knows only its task. Allowed agents: ";

/// A child always waits for its plan, and has no runs to act on, so it is offered only these.
const CHILD_FIELDS: [&str; 4] = ["agent", "task", "tasks", "chain"];

/// What a model is told of the tool. Each of its requests pays for this, so only the common fields are declared.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Definition {
    /// The tool's name.
    pub name: &'static str,
    /// One line, for a list of tools.
    pub summary: &'static str,
    /// The description, up to the list of agents that ends it.
    pub description: &'static str,
    /// Stands for that list when it could not be read.
    pub unknown_agents: &'static str,
    /// A JSON Schema with no unions or references, which some providers refuse.
    pub parameters: Value,
}

impl Definition {
    /// For the agent that owns the conversation.
    pub fn for_parent() -> Self {
        Self {
            name: NAME,
            summary: "Delegate work to child agents: one, several in parallel, or a chain",
            description: FOR_PARENT,
            unknown_agents: r#"Action "list" names them."#,
            parameters: parameters(),
        }
    }

    /// For a parent other than pi, which has no model or conversation to pass on.
    pub fn for_other_parent() -> Self {
        let mut definition = Self::for_parent();
        let fields = &mut definition.parameters["properties"];
        fields["model"]["description"] = "provider/id; leave it out for the user's default".into();
        fields["context"]["description"] = "Only fresh works here".into();
        definition
    }

    /// For a child that may delegate.
    pub fn for_child() -> Self {
        let mut definition = Self { description: FOR_CHILD, ..Self::for_parent() };
        keep_only(&mut definition.parameters, &CHILD_FIELDS);
        definition
    }
}

fn parameters() -> Value {
    let text = json!({"type": "string"});
    let step = json!({"agent": text, "task": text, "label": text, "model": text, "options": text});
    let mut node = step.clone();
    node["as"] = described("string", "Names the answer");
    node["run"] = described("string", "A shell command, in place of a child");
    node["approve"] = described("string", "Asks the user this; only a yes goes on");
    node["parallel"] = list_of(&step);
    let verify = "Shell commands that must pass; the child repairs failures";
    object(&json!({
        "agent": text,
        "task": text,
        "label": described("string", "Short name shown to the user"),
        "model": described("string", "provider/id; default: yours"),
        "context": one_of(&["fresh", "fork"], "fork: the child also sees this conversation"),
        "cwd": text,
        "worktree": described("boolean", "Edit a copy of the checkout; apply the changes afterwards"),
        "acceptance": object(&json!({"verify": {"type": "array", "description": verify, "items": text}})),
        "tasks": list_of(&step),
        "chain": list_of(&node),
        "script": text,
        "concurrency": described("integer", "Default 8"),
        "usageBudget": object(&json!({"costUsd": described("number", "Dollar limit of the whole run")})),
        "timeoutMs": described("integer", "For the whole run"),
        // For providers that allow no undeclared field.
        "options": described("string", "Here or on a step: any other fields, as a JSON object"),
        "async": described("boolean", "Run in the background, and return at once"),
        "action": one_of(&action_names(), "Default: run. wait without id waits for all your runs"),
        "id": described("string", "A run's ID"),
        "step": described("string", "One child's ID or label"),
        "only": {"type": "string", "enum": ["complete"]},
        "message": described("string", "For steer, reply and resume"),
    }))
}

fn described(kind: &str, description: &str) -> Value {
    json!({"type": kind, "description": description})
}

fn one_of(words: &[&str], description: &str) -> Value {
    json!({"type": "string", "description": description, "enum": words})
}

fn object(properties: &Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn list_of(properties: &Value) -> Value {
    json!({"type": "array", "items": object(properties)})
}

/// Removes every other property from a schema, at any depth.
fn keep_only(schema: &mut Value, names: &[&str]) {
    if let Some(items) = schema.get_mut("items") {
        keep_only(items, names);
    }
    if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        Map::retain(properties, |name, _| names.contains(&name.as_str()));
        properties.values_mut().for_each(|property| keep_only(property, names));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_is_offered_plans_and_no_actions() {
        let text = json!({"type": "string"});
        let steps = list_of(&json!({"agent": text, "task": text}));
        let expected = object(&json!({"agent": text, "task": text, "tasks": steps, "chain": steps}));
        assert_eq!(Definition::for_child().parameters, expected);
    }
}
