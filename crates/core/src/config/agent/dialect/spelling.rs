//! Other runners' names for our fields, and their ways to write a value.

use serde_json::{Map, Value};

use crate::Refusal;
use crate::agent::PromptMode;
use crate::config::input::{Place, Read, as_bool, as_number, same_name};

const SYNONYMS: [(&str, &str); 20] = [
    ("timeoutMs", "maxExecutionTimeMs"),
    ("maxRuntimeMs", "maxExecutionTimeMs"),
    ("maxSteps", "maxTurns"),
    ("allowedAgents", "spawns"),
    ("allowedSubagents", "spawns"),
    ("spawning", "allowNestedSubagents"),
    ("effort", "thinking"),
    ("thinkingLevel", "thinking"),
    ("reasoningEffort", "thinking"),
    ("modelReasoningEffort", "thinking"),
    ("prompt", "systemPrompt"),
    ("promptMode", "systemPromptMode"),
    ("defaultContext", "context"),
    ("defaultReads", "reads"),
    ("defaultProgress", "progress"),
    ("skill", "skills"),
    ("allowedTools", "tools"),
    ("allowTools", "tools"),
    ("disable", "disabled"),
    ("cli", "runner"),
];

/// With nothing after its name, each of these is an empty list, not a missing one.
const ALLOWLISTS: [&str; 4] = ["tools", "builtinTools", "extensions", "spawns"];

/// The same fields under our names, less those that only restate the default.
pub(super) fn canonical(written: Map<String, Value>) -> Result<Map<String, Value>, Refusal> {
    let mut fields = Map::new();
    for (key, value) in written.into_iter().flat_map(in_our_shape) {
        let name = our_name(&key, &value);
        if let Some(value) = our_value(name, value)
            && fields.insert(name.to_owned(), value).is_some()
        {
            return Err(Refusal::new(&key, format!("`{name}` is set twice, under two names"), "keep one of them"));
        }
    }
    Ok(fields)
}

/// A field that stands for several of ours, or for one in another unit.
fn in_our_shape((key, value): (String, Value)) -> Map<String, Value> {
    let is_in_seconds = same_name(&key, "timeoutSeconds") || same_name(&key, "maxRuntimeSeconds");
    match (as_number(&value).filter(|_| is_in_seconds), value) {
        (Some(seconds), _) => Map::from_iter([("timeoutMs".to_owned(), (seconds * 1000.0).round().into())]),
        (_, Value::Object(limits)) if same_name(&key, "turnBudget") => limits,
        (_, value) => Map::from_iter([(key, value)]),
    }
}

fn our_name<'a>(key: &'a str, value: &Value) -> &'a str {
    let is = |name| same_name(key, name);
    if (is("steps") || is("turnBudget")) && as_number(value).is_some() {
        "maxTurns"
    } else if is("systemPrompt") && PromptMode::read(value, &Place::default()).is_ok() {
        "systemPromptMode"
    } else {
        SYNONYMS.iter().find(|(theirs, _)| is(theirs)).map_or(key, |(_, ours)| ours)
    }
}

/// `None` if the value is the default.
fn our_value(name: &str, value: Value) -> Option<Value> {
    let is = |field: &str| same_name(name, field);
    let says = |word| value.as_str().is_some_and(|text| same_name(text, word));
    Some(match as_bool(&value) {
        flag if (is("skills") || is("extensions")) && (flag == Some(true) || says("all")) => return None,
        _ if is("maxTurns") && as_number(&value) == Some(0.0) => return None,
        _ if is("mode") && (says("subagent") || says("all")) => return None,
        _ if value.is_null() && ALLOWLISTS.into_iter().any(is) => Value::Array(Vec::new()),
        _ if (is("skills") || is("extensions") || is("thinking")) && says("none") => false.into(),
        _ if is("tools") && says("inherit") => true.into(),
        Some(false) if is("context") => "fresh".into(),
        Some(false) if is("machine") => "local".into(),
        _ => value,
    })
}
