//! JSON and YAML, as people write and paste them.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::io::Read;

use muster_core::Refusal;
use muster_core::text::excerpt;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::ExternalMessageSource;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;

/// Under serde_json's own limit of 128, whose error can be told from others only by its wording.
const MAX_JSON_DEPTH: usize = 120;

/// Why a text could not be parsed.
#[derive(Debug)]
pub(super) enum SyntaxError {
    TooDeep,
    Invalid(Refusal),
}

impl From<SyntaxError> for Refusal {
    fn from(error: SyntaxError) -> Self {
        match error {
            SyntaxError::TooDeep => Self::new("", "it nests too deep", "flatten it"),
            SyntaxError::Invalid(refusal) => refusal,
        }
    }
}

/// JSON, with comments allowed.
pub(super) fn parse_json(text: &str) -> Result<Value, SyntaxError> {
    let text = unfenced(text);
    let mut bare = String::new();
    let stripped = json_comments::StripComments::new(text.as_bytes()).read_to_string(&mut bare);
    match muster_protocol::parse_json(if stripped.is_ok() { bare.as_str() } else { text.as_ref() }.as_bytes()) {
        Ok(Json::Whole(value)) => Ok(value),
        Ok(Json::TooDeep) => Err(SyntaxError::TooDeep),
        Err(error) => {
            Err(SyntaxError::Invalid(Refusal::new("", format!("not valid JSON: {error}"), "correct it there")))
        }
    }
}

pub(super) fn parse_yaml(text: &str) -> Result<Value, SyntaxError> {
    let options = serde_saphyr::options! {
        // Otherwise `thinking: off` and `task: no` turn into booleans, and `007` into 7.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_nodes: 2_000_000, max_events: 4_000_000, max_recorded_anchor_events: 100_000, enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::from_str_with_options(&unfenced(text), options).map_err(|error| {
        if is_too_deep(&error) {
            return SyntaxError::TooDeep;
        }
        let hint = match text {
            _ if text.lines().any(|line| line.starts_with('\t')) => "indent with spaces, not tabs",
            _ if text.contains('\u{a0}') => "replace its no-break spaces with plain ones",
            _ => "correct it there; text that holds `: ` or starts with `{` needs quotes",
        };
        SyntaxError::Invalid(Refusal::new("", format!("not valid YAML: {}", excerpt(&error.to_string(), 300)), hint))
    })
}

/// The YAML reader and the parser under it each have a limit.
fn is_too_deep(error: &serde_saphyr::Error) -> bool {
    match error {
        serde_saphyr::Error::Budget { breach, .. } => matches!(breach, BudgetBreach::Depth { .. }),
        serde_saphyr::Error::ExternalMessage { source, .. } => {
            matches!(&**source, ExternalMessageSource::Parser(error) if *error.kind() == ErrorKind::RecursionLimitExceeded)
        }
        _ => false,
    }
}

/// Text that was pasted from a chat often still has its Markdown fence. Only a fence on the last line closes it,
/// because a task inside may hold fences of its own.
fn unfenced(text: &str) -> Cow<'_, str> {
    let Some((first_line, rest)) = text.trim().split_once('\n').filter(|(line, _)| line.starts_with(['`', '~'])) else {
        return text.into();
    };
    let opens = matches!(Parser::new(first_line).next(), Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))));
    let body = rest.trim_end_matches(|c| first_line.starts_with(c));
    // The first line stays, empty, so that errors count lines as the user does.
    if opens && rest.len() - body.len() >= 3 { format!("\n{body}").into() } else { text.into() }
}

/// JSON in which no object has a key twice. serde_json would silently keep the last.
enum Json {
    Whole(Value),
    TooDeep,
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let too_deep = Cell::new(false);
        let value = JsonReader { depth: 0, too_deep: &too_deep }.deserialize(deserializer)?;
        Ok(if too_deep.get() { Self::TooDeep } else { Self::Whole(value) })
    }
}

/// Reads one value, `depth` levels down.
#[derive(Clone, Copy)]
struct JsonReader<'a> {
    depth: usize,
    too_deep: &'a Cell<bool>,
}

impl JsonReader<'_> {
    fn inner(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }
}

impl<'de> DeserializeSeed<'de> for JsonReader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.depth < MAX_JSON_DEPTH {
            return deserializer.deserialize_any(self);
        }
        self.too_deep.set(true);
        // serde_json skips a value without recursion.
        IgnoredAny::deserialize(deserializer).map(|_| Value::Null)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, scalar: $type) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for JsonReader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self.inner()).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let value = entries.next_value_seed(self.inner())?;
            if map.contains_key(&key) {
                return Err(de::Error::custom(format_args!("`{}` is given twice", excerpt(&key, 100))));
            }
            map.insert(key, value);
        }
        Ok(map.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn depth_is_told_from_other_faults() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(parse_json(&nested(100)).is_ok());
        assert!(matches!(parse_json(&nested(5000)), Err(SyntaxError::TooDeep)));
        assert!(matches!(parse_yaml(&nested(100)), Err(SyntaxError::TooDeep)));
        assert!(matches!(parse_yaml(&nested(5000)), Err(SyntaxError::TooDeep)));
        let twice = r#"{"recursion limit exceeded": 1, "recursion limit exceeded": 2}"#;
        assert!(matches!(parse_json(twice), Err(SyntaxError::Invalid(_))));
    }

    #[test]
    fn any_outer_fence_goes_and_inner_ones_stay() {
        for fence in ["```", "````", "~~~"] {
            let pasted = format!("{fence}yaml\ntask: |\n  ```\n  ls\n  ```\n{fence}\n");
            assert_eq!(parse_yaml(&pasted).unwrap(), json!({"task": "```\nls\n```\n"}));
        }
    }
}
