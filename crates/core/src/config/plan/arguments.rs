//! A plan as a model writes it: in the arguments of a tool call.
//!
//! Models fill fields that they have no use for with `""`, `[]`, `0` or `"false"`, and put JSON inside strings.
//! A plan in a file gets no such leniency: there, `tools: []` means no tools.

use serde_json::{Map, Value, json};

use crate::Refusal;
use crate::config::input::{Place, Read, as_bool, as_number, same_name, word};
use crate::plan::{MAX_PLAN_DEPTH, Plan, Script};
use crate::types::markdown::fences;

type Object = Map<String, Value>;

/// Prose, which may well look like JSON.
const TEXT: [&str; 10] =
    ["systemPrompt", "task", "message", "text", "label", "command", "run", "approve", "script", "callingMessage"];
/// The user's own data, in which an empty value means something.
const FREE_FORM: [&str; 4] = ["args", "items", "outputSchema", "env"];
const STEP_LISTS: [&str; 4] = ["tasks", "chain", "parallel", "repeat"];
const NEVER_FALSE: [&str; 13] = [
    "workflow",
    "script",
    "pick",
    "action",
    "id",
    "step",
    "agent",
    "model",
    "cwd",
    "context",
    "as",
    "options",
    "outputSchema",
];
const NEVER_ZERO: [&str; 8] =
    ["concurrency", "timeoutMs", "maxTurns", "maxTokens", "maxCost", "maxExecutionTimeMs", "costUsd", "tokens"];
/// The fields that make a step one with no model.
const ACTIONS: [&str; 2] = ["run", "approve"];
const SHARED_BY_STEPS: [&str; 5] = ["agent", "model", "thinking", "context", "acceptance"];

/// The arguments of one tool call, without their filler. The caller takes out its own fields, and the rest is a plan.
#[derive(Debug)]
pub struct Arguments(Object);

impl Arguments {
    /// Reads the arguments as the model meant them.
    pub fn read(written: Value) -> Result<Self, Refusal> {
        match unquoted(written) {
            Value::Object(fields) => object(fields, 0).and_then(with_fenced_script).map(Self),
            other => Err(Place::default().expected("an object", &other)),
        }
    }

    /// Removes the first of these fields that is there.
    #[allow(private_bounds, reason = "other crates read with core's readers, and add none")]
    pub fn take<T: Read>(&mut self, names: &[&str]) -> Result<Option<T>, Refusal> {
        let found = names.iter().find_map(|name| Some((take(&mut self.0, name)?, name)));
        found.map(|(value, name)| T::read(&value, &Place::default().key(name))).transpose()
    }

    /// Removes a field that holds one of a few words, and returns that word's meaning.
    pub fn take_word<T: Copy>(&mut self, name: &str, words: &[(&'static str, T)]) -> Result<Option<T>, Refusal> {
        take(&mut self.0, name).map(|value| word(&value, &Place::default().key(name), words)).transpose()
    }

    /// Removes the field that asks for a run in the background, and says whether it does.
    pub fn in_background(&mut self) -> Result<bool, Refusal> {
        Ok(self.take(&["async", "background", "runInBackground"])?.unwrap_or_default())
    }

    /// Whether no field is left.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the fields that are left name any work.
    pub fn has_plan(&self) -> bool {
        self.0.keys().any(|key| is_among(key, &["task", "tasks", "chain", "workflow"]))
            || has_action(&self.0)
            || Script::is_shape_of(&self.0)
    }

    /// The fields that are left, in the form that a plan file has.
    pub fn into_plan(self) -> Value {
        plan(self.0)
    }

    /// The plan in a child's call. A child may copy its parent's calls, but it can only start a plan and wait for it.
    pub(crate) fn into_nested_plan(mut self) -> Result<Value, Refusal> {
        self.take_word("action", &[("run", ())])?;
        self.in_background()?;
        Ok(self.into_plan())
    }
}

/// Removes a field, however its name is spelt.
fn take(fields: &mut Object, name: &str) -> Option<Value> {
    let key = fields.keys().find(|key| same_name(key, name))?.clone();
    fields.shift_remove(&key)
}

/// With pi-subagents' `workflow: true`, the script is a fenced block in the message that makes the call.
fn with_fenced_script(mut fields: Object) -> Result<Object, Refusal> {
    let message = take(&mut fields, "callingMessage");
    if fields.get("workflow").and_then(as_bool) != Some(true) {
        return Ok(fields);
    }
    fields.shift_remove("workflow");
    if !Script::is_shape_of(&fields) {
        let blocks = fences(message.as_ref().and_then(Value::as_str).unwrap_or_default());
        let tagged = |tags: [&str; 2]| blocks.iter().filter(|block| tags.contains(&block.tag)).collect::<Vec<_>>();
        let (marked, plain) = (tagged(["js workflow", "javascript workflow"]), tagged(["js", "javascript"]));
        let (([block], _) | ([], [block])) = (marked.as_slice(), plain.as_slice()) else {
            let message = "your message does not have exactly one block that is tagged `js workflow`";
            return Err(Refusal::new("workflow", message, "give the source in `script`, and leave this out"));
        };
        fields.insert("script".into(), block.body.into());
    }
    Ok(fields)
}

/// The tool's schema offers the fields of every shape at once. This moves or drops those that the chosen one lacks.
fn plan(mut fields: Object) -> Value {
    let is_script = Script::is_shape_of(&fields);
    if is_script || fields.contains_key("workflow") {
        take(&mut fields, "label");
    }
    if !fields.contains_key("tasks") {
        if !is_script {
            take(&mut fields, "concurrency");
        }
        take(&mut fields, "failFast");
        fields.retain(|key, value| key != "allowFailure" || value != false);
    }
    if fields.contains_key("chain") && fields.get("worktree").and_then(as_bool) == Some(false) {
        take(&mut fields, "worktree");
    }
    if has_action(&fields) {
        take(&mut fields, "context");
        fields.retain(|key, value| key != "worktree" || value != false);
    }
    if let Some(list) = ["tasks", "chain"].into_iter().find(|list| fields.contains_key(*list)) {
        take(&mut fields, "label");
        // A chain has an `acceptance` of its own, which admission gives to the steps that can edit.
        let names = SHARED_BY_STEPS.iter().filter(|name| (list, **name) != ("chain", "acceptance"));
        let shared = names.filter_map(|name| fields.shift_remove_entry(*name)).collect();
        fields.get_mut(list).into_iter().for_each(|steps| share(steps, &shared));
    }
    fields.into()
}

fn share(node: &mut Value, shared: &Object) {
    match node {
        Value::Array(nodes) => nodes.iter_mut().for_each(|node| share(node, shared)),
        // Of what steps share, only `acceptance` can apply without a model, and it is never dropped.
        Value::Object(fields) if has_action(fields) => {
            fill(fields, shared.clone().into_iter().filter(|(name, _)| name == "acceptance").collect());
        }
        Value::Object(fields) => match fields.iter_mut().find(|(key, _)| is_among(key, &STEP_LISTS)) {
            Some((_, inner)) => share(inner, shared),
            None => fill(fields, shared.clone()),
        },
        _ => {}
    }
}

fn has_action(fields: &Object) -> bool {
    fields.keys().any(|key| is_among(key, &ACTIONS))
}

fn fill(fields: &mut Object, defaults: Object) {
    for (key, value) in defaults {
        fields.entry(key).or_insert(value);
    }
}

fn object(written: Object, depth: usize) -> Result<Object, Refusal> {
    if depth > MAX_PLAN_DEPTH {
        return Err(Plan::too_deep());
    }
    let fans_out = written.get("expand").is_some_and(|expand| !is_blank("expand", expand));
    let mut fields = Object::new();
    for (key, value) in written {
        if key == "equals" || key == "notEquals" {
            fields.insert(key, value);
            continue;
        }
        let value = if is_among(&key, &TEXT) { value } else { unquoted(value) };
        let value = match value {
            _ if is_blank(&key, &value) || is_among(&key, &FREE_FORM) => value,
            _ if is_among(&key, &STEP_LISTS) && !fans_out => steps(value, depth)?,
            _ => inside(value, depth)?,
        };
        if !is_blank(&key, &value) {
            fields.insert(key, value);
        }
    }
    match take(&mut fields, "options") {
        Some(Value::Object(options)) => fill(&mut fields, options),
        Some(other) => return Err(Place::default().key("options").expected("a valid JSON object", &other)),
        None => {}
    }
    Ok(fields)
}

fn inside(value: Value, depth: usize) -> Result<Value, Refusal> {
    match value {
        Value::Object(fields) => object(fields, depth + 1).map(Value::Object),
        Value::Array(mut items) => {
            items.retain(|item| !is_blank("", item));
            Ok(items.into())
        }
        scalar => Ok(scalar),
    }
}

/// One step stands for a list of one, and a sentence for a step with that task.
fn steps(value: Value, depth: usize) -> Result<Value, Refusal> {
    let items = match value {
        Value::Array(items) => items,
        Value::Object(_) => vec![value],
        // Most likely broken JSON, which must not become a child's task.
        other => return Ok(other),
    };
    let step = |item| match unquoted(item) {
        Value::String(task) => inside(json!({"task": task}), depth),
        other => inside(other, depth),
    };
    let steps: Vec<Value> = items.into_iter().map(step).collect::<Result<_, _>>()?;
    let is_filler = |step: &Value| step.as_object().is_some_and(|fields| fields.values().all(|value| value == false));
    Ok(steps.into_iter().filter(|step| !step.is_null() && !is_filler(step)).collect())
}

fn unquoted(value: Value) -> Value {
    let json = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
    json.and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value)
}

fn is_blank(key: &str, value: &Value) -> bool {
    let empty = match value {
        Value::Null => true,
        Value::String(text) if is_among(key, &TEXT) => text.trim().is_empty(),
        Value::String(text) => ["", "null", "undefined"].contains(&text.trim()),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    };
    let is_false = value == false || value == "false";
    empty
        || (is_false && (is_among(key, &NEVER_FALSE) || is_among(key, &STEP_LISTS)))
        || (value == false && is_among(key, &ACTIONS))
        || (as_number(value) == Some(0.0) && is_among(key, &NEVER_ZERO))
}

fn is_among(key: &str, names: &[&str]) -> bool {
    names.iter().any(|name| same_name(key, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(written: Value) -> Value {
        Arguments::read(written).unwrap().into_plan()
    }

    #[test]
    fn fillers_are_dropped() {
        let written = json!({
            "task": "null", "agent": "", "model": "false", "cwd": null, "tools": [], "tasks": [{"task": ""}], "chain": "[]",
            "timeoutMs": 0, "failFast": false, "usageBudget": {"costUsd": 0}, "acceptance": {"verify": [""]},
        });
        assert_eq!(read(written), json!({"task": "null"}));
    }

    #[test]
    fn json_in_strings_is_read_but_not_in_a_task() {
        let written = json!({"tasks": r#"["one", {"task": "[1]", "options": "{\"maxTurns\": 3}"}]"#, "model": "m"});
        let tasks = json!([{"task": "one", "model": "m"}, {"task": "[1]", "maxTurns": 3, "model": "m"}]);
        assert_eq!(read(written), json!({"tasks": tasks}));
    }

    #[test]
    fn empty_values_that_mean_something_stay() {
        let when = json!({"output": "a", "equals": []});
        let step = json!({"task": "t", "when": when, "outputSchema": {"const": ""}, "graceTurns": 0});
        let fan_out = json!({"expand": {"maxItems": 2}, "parallel": {"task": "{item}"}});
        let written = json!({"chain": [step, fan_out]});
        assert_eq!(read(written.clone()), written);
    }

    #[test]
    fn a_step_with_no_model_gets_none_of_a_models_defaults() {
        let written = json!({"model": "m", "chain": [{"run": "[ -f a ]", "approve": ""}, {"approve": "{}"}, "t"]});
        let chain = json!([{"run": "[ -f a ]"}, {"approve": "{}"}, {"task": "t", "model": "m"}]);
        assert_eq!(read(written), json!({"chain": chain}));
    }

    #[test]
    fn broken_json_is_refused() {
        assert_eq!(Arguments::read(json!({"task": "t", "options": "{oops"})).unwrap_err().path, "options");
        assert_eq!(Plan::from_value(&read(json!({"tasks": "[{oops"}))).unwrap_err().path, "tasks");
    }
}
