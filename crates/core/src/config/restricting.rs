//! Whether a field that muster does not know is there to restrict. Such a one is refused, where any other is a warning.

use serde_json::Value;

use super::input::{as_bool, as_number, same_name};
use super::tools::{is_known, tool_name};

/// An unknown field with one of these in its name is taken to restrict.
const RESTRICTING_WORDS: [&str; 13] = [
    "allowed",
    "allowlist",
    "whitelist",
    "deny",
    "denied",
    "disallow",
    "blocked",
    "blocklist",
    "blacklist",
    "forbid",
    "restrict",
    "permission",
    "sandbox",
];

/// So is one that names a `max` of one of these.
const SPENDING: [&str; 8] = ["iteration", "toolcall", "cost", "budget", "spend", "time", "duration", "minutes"];

/// A misspelling of one of these would drop a restriction.
const RESTRICTING_FIELDS: [&str; 12] = [
    "tools",
    "excludeTools",
    "disallowedTools",
    "permissions",
    "readonly",
    "sandbox",
    "maxCost",
    "maxTurns",
    "maxTokens",
    "ceiling",
    "modelScope",
    "dailyBudget",
];

pub(super) fn letters(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}

pub(super) fn edits(a: &str, b: &str) -> usize {
    strsim::damerau_levenshtein(&letters(a), &letters(b))
}

pub(super) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => as_bool(value) == Some(false) || as_number(value) == Some(0.0) || value == "",
    }
}

/// A restriction that has been put inside another field, as happens to a TOML key that follows a table.
pub(super) fn restriction_inside(value: &Value) -> Option<&str> {
    value.as_object()?.iter().find_map(|(key, inner)| {
        let is_ours =
            ["sandboxMode", "usageBudget", "dailyBudget", "disallowedTools"].iter().any(|name| same_name(name, key));
        let denies_a_tool = is_known(&tool_name(key)) && !key.contains('*') && (inner == false || inner == "deny");
        if is_ours || denies_a_tool { Some(key.as_str()) } else { restriction_inside(inner) }
    })
}

/// How to write an unknown field, if its name or its value shows that it is there to restrict.
pub(super) fn restriction_meant(key: &str, value: &Value, known: &[&str]) -> Option<String> {
    let name = letters(key);
    let says = |words: &[&str]| value.as_str().is_some_and(|text| words.iter().any(|word| same_name(word, text)));
    let says_no = as_bool(value) == Some(false) || says(&["none", "deny", "ask"]);
    let is_meant = |field: &&&str| edits(key, field) <= 1 + field.len() / 10;
    let has_restricting_word = RESTRICTING_WORDS.iter().any(|word| name.contains(word));
    let is_limit = name.starts_with("max") && SPENDING.iter().any(|word| name.contains(word)) && !is_empty(value);
    let tool = tool_name(name.trim_start_matches("can"));
    Some(match RESTRICTING_FIELDS.iter().find(is_meant) {
        Some(field) if known.contains(field) => format!("write `{field}`"),
        Some(field) => format!("`{field}` belongs elsewhere: see docs/agents.md"),
        None if is_known(&tool) && says_no => format!("put a rule on `{tool}` under `permissions`, indented"),
        None if is_limit => "write `maxTurns`, `maxCost`, `toolBudget` or `timeoutMs`".into(),
        None if says(&["read-only"]) => "write `readonly: true`".into(),
        None if (has_restricting_word && (name.starts_with("allow") || !is_empty(value)))
            || (says_no && (name.starts_with("allow") || name.contains("network"))) =>
        {
            "say it with `tools`, `excludeTools` or `permissions`".into()
        }
        None => return None,
    })
}
