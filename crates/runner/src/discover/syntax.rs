//! JSON and YAML, as people write and paste them.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::fmt;
use std::io::Read;

use muster_core::Refusal;
use muster_core::text::excerpt;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::ExternalMessageSource;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;

/// Under serde_json's own limit of 128, whose error can be told from others only by its wording.
const MAX_JSON_DEPTH: usize = 120;

/// Each value takes far more memory than its text.
const MAX_VALUES: usize = 1_000_000;

/// Why a text could not be parsed.
#[derive(Debug)]
pub(super) enum SyntaxError {
    TooDeep,
    TooManyValues,
    Invalid(Refusal),
}

impl From<SyntaxError> for Refusal {
    fn from(error: SyntaxError) -> Self {
        match error {
            SyntaxError::TooDeep => Self::new("", "it nests too deep", "flatten it"),
            SyntaxError::TooManyValues => {
                Self::new("", format!("it has more than {MAX_VALUES} values"), "put long lists in files, or split it")
            }
            SyntaxError::Invalid(refusal) => refusal,
        }
    }
}

/// JSON, with comments allowed.
pub(super) fn parse_json(text: &str) -> Result<Value, SyntaxError> {
    let text = unfenced(text);
    let mut bare = String::new();
    let stripped = json_comments::StripComments::new(text.as_bytes()).read_to_string(&mut bare);
    let text = if stripped.is_ok() { bare.as_str() } else { text.as_ref() };
    let invalid = |error| SyntaxError::Invalid(json_fault(text, &error));
    if text.len() > MAX_VALUES {
        muster_protocol::parse_json::<Json<false>>(text.as_bytes()).map_err(invalid)?.0?;
    }
    muster_protocol::parse_json::<Json<true>>(text.as_bytes()).map_err(invalid)?.0
}

fn json_fault(text: &str, error: &serde_json::Error) -> Refusal {
    let line_start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let offset = if error.is_eof() { text.len() } else { (line_start + error.column()).saturating_sub(1) };
    let (before, rest) = text.split_at(text.floor_char_boundary(offset));
    let hint = match (before.trim_end().chars().last(), rest.chars().next()) {
        (_, None) => "close each quote and bracket",
        (Some(','), Some('}' | ']')) => "remove the comma before it",
        (Some('\\'), _) => r"write a backslash as `\\`",
        (_, Some('\n' | '\t')) => r"close the quote, or write a line break as `\n` and a tab as `\t`",
        (_, Some('"' | '{' | '[')) => "put a comma or a colon before it",
        _ => "put names and text in straight double quotes, with a colon after each name and a comma between entries",
    };
    unexpected("JSON", text, before.len(), hint)
}

/// The refusal of a text that stops being valid at this byte.
pub(super) fn unexpected(format: &str, text: &str, offset: usize, hint: &str) -> Refusal {
    let (before, rest) = text.split_at(text.floor_char_boundary(offset));
    let problem = match rest.chars().next() {
        None => "the text ends too soon".into(),
        Some('\n') => "the line ends too soon".into(),
        Some(found) if found.is_ascii_punctuation() => format!("`{found}` is not expected here"),
        Some(found) => format!("`{}` is not expected here", found.escape_debug()),
    };
    let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
    invalid(format, before.matches('\n').count() + 1, column, &problem, hint)
}

fn invalid(format: &str, line: impl fmt::Display, column: impl fmt::Display, problem: &str, hint: &str) -> Refusal {
    Refusal::new("", format!("not valid {format} at line {line}, column {column}: {problem}"), hint)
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
        let (problem, hint) = yaml_fault(&error);
        let hint = match text {
            _ if text.lines().any(|line| line.starts_with('\t')) => "indent with spaces, not tabs",
            _ if text.contains('\u{a0}') => "replace its no-break spaces with plain ones",
            _ => hint,
        };
        SyntaxError::Invalid(match error.location() {
            Some(at) => invalid("YAML", at.line(), at.column(), &problem, hint),
            None => Refusal::new("", format!("not valid YAML: {problem}"), hint),
        })
    })
}

/// What is wrong, and how to put it right.
fn yaml_fault(error: &serde_saphyr::Error) -> (String, &'static str) {
    use ErrorKind::*;
    use serde_saphyr::Error;
    let (problem, hint) = match (error.original_error(), parser_fault(error)) {
        (Error::DuplicateMappingKey { key, .. }, _) => {
            return (given_twice(key.as_deref().unwrap_or_default()), "keep one of them");
        }
        (Error::MultipleDocuments { .. }, _) | (_, Some(MultipleDocumentsUnsupported)) => {
            ("a second document starts", "remove the `---` between them")
        }
        (
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } | Error::AliasExpansionLimitExceeded { .. },
            _,
        ) => ("it has too many values", "split it, or use fewer aliases"),
        (Error::UnknownAnchor { .. }, _) | (_, Some(UnknownAnchor | MissingAnchorOrAliasName)) => {
            ("`*` or `&` starts an alias that leads nowhere", "put the text in quotes")
        }
        (_, Some(MappingValueNotAllowed)) => {
            ("a field cannot start here", "put text that holds `: ` in quotes, and line each field up with the others")
        }
        (_, Some(UnclosedQuotedScalar | InvalidQuotedScalarIndent | DocumentIndicatorInQuotedScalar)) => {
            ("a quote is not closed", "close it, and indent any further lines of the text")
        }
        (_, Some(UnknownQuotedScalarEscape | InvalidQuotedScalarHexEscape)) => {
            ("a backslash starts no escape", "double it, or use single quotes")
        }
        (_, Some(UnclosedFlowCollection { .. } | UnexpectedEofFlowSequence | UnexpectedEofFlowMapping)) => {
            ("a bracket is not closed", "close it, or put the text in quotes")
        }
        _ => (
            "this does not fit what comes before it",
            "line it up with the entries beside it; text that holds `: ` or starts with `{` needs quotes",
        ),
    };
    (problem.into(), hint)
}

fn given_twice(key: &str) -> String {
    format!("`{}` is given twice", excerpt(key, 100))
}

fn parser_fault(error: &serde_saphyr::Error) -> Option<&ErrorKind> {
    let serde_saphyr::Error::ExternalMessage { source, .. } = error else { return None };
    if let ExternalMessageSource::Parser(error) = &**source { Some(error.kind()) } else { None }
}

/// The YAML reader and the parser under it each have a limit.
fn is_too_deep(error: &serde_saphyr::Error) -> bool {
    match error {
        serde_saphyr::Error::Budget { breach, .. } => matches!(breach, BudgetBreach::Depth { .. }),
        _ => parser_fault(error) == Some(&ErrorKind::RecursionLimitExceeded),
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

/// JSON in which no object has a key twice. serde_json would silently keep the last. Without `KEEPS`, it is only measured.
struct Json<const KEEPS: bool>(Result<Value, SyntaxError>);

impl<'de, const KEEPS: bool> Deserialize<'de> for Json<KEEPS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (fault, values) = (OnceCell::new(), Cell::new(0));
        let value = JsonReader { depth: 0, keeps: KEEPS, values: &values, fault: &fault }.deserialize(deserializer)?;
        Ok(Self(fault.into_inner().map_or(Ok(value), Err)))
    }
}

/// Reads one value, `depth` levels down.
#[derive(Clone, Copy)]
struct JsonReader<'a> {
    depth: usize,
    keeps: bool,
    values: &'a Cell<usize>,
    fault: &'a OnceCell<SyntaxError>,
}

impl JsonReader<'_> {
    fn inner(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }
}

impl<'de> DeserializeSeed<'de> for JsonReader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.values.update(|count| count + 1);
        if self.depth >= MAX_JSON_DEPTH {
            self.fault.get_or_init(|| SyntaxError::TooDeep);
        } else if self.values.get() > MAX_VALUES {
            self.fault.get_or_init(|| SyntaxError::TooManyValues);
        } else {
            return deserializer.deserialize_any(self);
        }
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
        std::iter::from_fn(|| items.next_element_seed(self.inner()).transpose())
            .filter(|item| self.keeps || item.is_err())
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let value = entries.next_value_seed(self.inner())?;
            if map.contains_key(&key) {
                self.fault
                    .get_or_init(|| SyntaxError::Invalid(Refusal::new("", given_twice(&key), "keep one of them")));
            }
            map.extend(self.keeps.then_some((key, value)));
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
    fn a_fault_is_placed_and_told_in_our_words() {
        let told = |parsed: Result<Value, SyntaxError>| Refusal::from(parsed.unwrap_err()).to_string();
        let json = ["{\"é\": 1,}", "{\n'a': 1}", "{\"a\": 1\n\"b\": 2}", "{\"a\": \"x\ny\"}", r#"["C:\Users"]"#, "[1"];
        let yaml = ["a: b: c", "a: 1\na: 2", "a: \"x", "a: [1", "a: *x", "a: 1\n---\nb: 2", "a:\n  - 1\n b: 2"];
        let faults = json.map(parse_json).into_iter().chain(yaml.map(parse_yaml)).map(told);
        insta::assert_snapshot!(faults.collect::<Vec<_>>().join("\n"));
    }

    #[test]
    fn any_outer_fence_goes_and_inner_ones_stay() {
        for fence in ["```", "````", "~~~"] {
            let pasted = format!("{fence}yaml\ntask: |\n  ```\n  ls\n  ```\n{fence}\n");
            assert_eq!(parse_yaml(&pasted).unwrap(), json!({"task": "```\nls\n```\n"}));
        }
    }
}
