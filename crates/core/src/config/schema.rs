//! Output schemas: checking values against them, and finding a value in prose.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Refusal;
use crate::config::input::{Place, Read};
use crate::config::schema_faults::describe;
use crate::text::excerpt;
use crate::types::markdown::fences;

const ERRORS_SHOWN: usize = 20;

/// A JSON Schema that a child's structured output must match.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OutputSchema {
    json: Arc<Value>,
    #[serde(skip)]
    compiled: Arc<OnceLock<Result<Validator, String>>>,
}

impl OutputSchema {
    fn validator(&self) -> Result<&Validator, &String> {
        let compile = || {
            jsonschema::validator_for(&self.json).map_err(|error| match error.kind() {
                ValidationErrorKind::Referencing(_) => "a `$ref` or `$schema` leads to nothing inside it".into(),
                _ => {
                    let (place, found) = (at(error.instance_path().as_str()), error.instance().to_string());
                    format!("{place}`{}` is not allowed there", excerpt(&found, 100))
                }
            })
        };
        self.compiled.get_or_init(compile).as_ref()
    }

    /// How `value` differs from one of muster's own schemas, with one line for each fault.
    #[doc(hidden)]
    pub fn faults(schema: Value, value: &Value) -> Option<String> {
        Self { json: Arc::new(schema), compiled: Arc::default() }.check(value).err()
    }

    /// Checks `value`. The error has one line for each fault, with its path.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        let faults = self.validator()?.iter_errors(value).take(ERRORS_SHOWN);
        let lines: Vec<String> = faults
            .map(|fault| format!("- {}{}", at(fault.instance_path().as_str()), excerpt(&describe(&fault), 300)))
            .collect();
        if lines.is_empty() { Ok(()) } else { Err(lines.join("\n")) }
    }

    /// The value that a child submitted, if it matches. Models often send JSON inside a string.
    pub(crate) fn accept(&self, value: Value) -> Result<Value, String> {
        let Err(faults) = self.check(&value) else { return Ok(value) };
        match value.as_str().and_then(|text| serde_json::from_str(text).ok()) {
            Some(inner) => self.check(&inner).map(|()| inner),
            None => Err(faults),
        }
    }

    /// The last matching value in a final message, or the faults of the last value in it.
    pub(crate) fn find_in(&self, text: &str) -> Option<Result<Value, String>> {
        let mut last_faults = None;
        for value in json_values(text) {
            match self.check(&value) {
                Ok(()) => return Some(Ok(value)),
                Err(faults) => last_faults = last_faults.or(Some(faults)),
            }
        }
        last_faults.map(Err)
    }
}

fn at(pointer: &str) -> String {
    format!("at {}: ", if pointer.is_empty() { "/".into() } else { excerpt(pointer, 200) })
}

/// The JSON values in a message, the likeliest first: the whole, the fenced blocks from the last, and a value that
/// ends the message after some prose.
pub(crate) fn json_values(text: &str) -> impl Iterator<Item = Value> {
    let text = text.trim();
    let closing_value = [text.rfind("\n{"), text.rfind("\n["), text.find('{')].into_iter().flatten();
    let mut candidates: Vec<&str> = closing_value.map(|start| &text[start..]).collect();
    candidates.extend(fences(text).into_iter().map(|fence| fence.body));
    candidates.push(text);
    candidates.into_iter().rev().filter_map(|json| serde_json::from_str(json).ok())
}

impl PartialEq for OutputSchema {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl Read for OutputSchema {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let json = match value {
            Value::String(text) => serde_json::from_str(text).unwrap_or(Value::Null),
            other => other.clone(),
        };
        if !json.is_object() {
            return Err(place.expected("a JSON Schema object", value));
        }
        let schema = Self { json: Arc::new(json), compiled: Arc::default() };
        if let Err(error) = schema.validator() {
            let hint = "correct it: a `type` is object, array, string, number, integer, boolean or null, `required` is \
                        a list, and a `$ref` points inside the schema, as in `#/$defs/name`";
            return Err(Refusal::new(place, format!("invalid JSON Schema: {error}"), hint));
        }
        Ok(schema)
    }
}

impl schemars::JsonSchema for OutputSchema {
    fn schema_name() -> Cow<'static, str> {
        "OutputSchema".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "object", "description": "A JSON Schema with no remote `$ref`."})
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema(json: Value) -> Result<OutputSchema, Refusal> {
        OutputSchema::read(&json, &Place::default())
    }

    #[test]
    fn a_value_is_found_bare_fenced_or_after_prose() {
        let files = schema(json!({"type": "object", "required": ["files"]})).unwrap();
        let value = "{\"files\": [\"```\"]}";
        for text in [
            value.to_owned(),
            format!("Here:\n```json\n{value}\n```\nand an aside:\n```\n{{}}\n```"),
            format!("Here {{it}} is:\n{value}"),
        ] {
            assert_eq!(files.find_in(&text), Some(Ok(json!({"files": ["```"]}))), "{text}");
        }
        assert_eq!(files.find_in("no value here"), None);
    }

    #[test]
    fn faults_name_their_paths() {
        let list = schema(json!({"properties": {"n": {"items": {"type": "integer"}}}})).unwrap();
        assert_eq!(
            list.check(&json!({"n": [1, "x"]})).unwrap_err(),
            "- at /n/1: found \"x\"; write a value of type integer"
        );
    }

    #[test]
    fn references_never_leave_the_schema() {
        for target in ["https://example.com/s.json", "file:///etc/hostname", "#/$defs/absent"] {
            assert!(schema(json!({"$ref": target})).is_err(), "{target}");
        }
        assert!(schema(json!({"type": "strnig"})).is_err());
    }

    #[test]
    fn a_schema_that_refers_to_itself_terminates() {
        let looped = json!({"$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"allOf": [{"$ref": "#/$defs/a"}]}}, "$ref": "#/$defs/a", "type": "object"});
        assert!(schema(looped).unwrap().check(&json!(1)).is_err());
    }
}
