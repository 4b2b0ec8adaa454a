//! Text, JSON and YAML, as people's editors save them.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use muster_core::Refusal;
use muster_core::text::excerpt;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// At most `limit` bytes; `None` if there are more.
pub(super) fn read_bounded(reader: impl Read, limit: usize) -> Result<Option<Vec<u8>>, Refusal> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|error| unreadable(&error))?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

pub(super) fn unreadable(error: &std::io::Error) -> Refusal {
    Refusal::new("", format!("cannot be read: {error}"), "check the path and its permissions")
}

pub(super) fn read_text(path: &Path, limit: usize) -> Result<String, Refusal> {
    // Opening a named pipe would wait for ever.
    if path.exists() && !path.is_file() {
        return Err(Refusal::new("", "not a regular file", "put a text file there"));
    }
    let bytes = read_bounded(File::open(path).map_err(|error| unreadable(&error))?, limit)?;
    decode(&bytes.ok_or_else(|| Refusal::new("", format!("larger than {} KiB", limit >> 10), "shorten it"))?)
}

/// UTF-8 or UTF-16, with LF line ends. Other encodings cannot be told apart, and are refused.
pub(super) fn decode(bytes: &[u8]) -> Result<String, Refusal> {
    let encoding = Encoding::for_bom(bytes).map(|(encoding, _)| encoding).unwrap_or(match bytes {
        [0, 1..=255, ..] => UTF_16BE,
        [1..=255, 0, ..] => UTF_16LE,
        _ => UTF_8,
    });
    let (text, malformed) = encoding.decode_with_bom_removal(bytes);
    if malformed || text.contains('\0') {
        let line = text.lines().position(|line| line.contains(['\u{fffd}', '\0'])).unwrap_or_default() + 1;
        return Err(Refusal::new(
            format!("line {line}"),
            format!("not valid {}", encoding.name()),
            "save the file as UTF-8",
        ));
    }
    // Old Windows tools end a file with Ctrl-Z.
    Ok(text.trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Text that was pasted from a chat often still has its Markdown fence.
fn unfenced(text: &str) -> &str {
    let inner = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inner.and_then(|inner| Some(&inner[inner.find('\n')?..])).unwrap_or(text)
}

/// JSON, with comments allowed.
pub(super) fn parse_json(text: &str) -> Result<Value, Refusal> {
    let text = unfenced(text);
    let mut bare = String::new();
    let stripped = json_comments::StripComments::new(text.as_bytes()).read_to_string(&mut bare);
    let parsed = muster_protocol::parse_json::<Unique>(if stripped.is_ok() { &bare } else { text }.as_bytes());
    parsed
        .map(|unique| unique.0)
        .map_err(|error| Refusal::new("", format!("not valid JSON: {error}"), "correct it there"))
}

pub(super) fn parse_yaml(text: &str) -> Result<Value, Refusal> {
    let options = serde_saphyr::options! {
        // Otherwise `thinking: off` and `task: no` turn into booleans, and `007` into 7.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_nodes: 2_000_000, max_events: 4_000_000, max_recorded_anchor_events: 100_000, enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::from_str_with_options(unfenced(text), options).map_err(|error| {
        let hint = match text {
            _ if text.lines().any(|line| line.starts_with('\t')) => "indent with spaces, not tabs",
            _ if text.contains('\u{a0}') => "replace its no-break spaces with plain ones",
            _ => "correct it there; text that holds `: ` or starts with `{` needs quotes",
        };
        Refusal::new("", format!("not valid YAML: {}", excerpt(&error.to_string(), 300)), hint)
    })
}

/// A JSON value in which no object has a key twice. serde_json would silently keep the last.
struct Unique(Value);

impl<'de> Deserialize<'de> for Unique {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UniqueVisitor).map(Self)
    }
}

struct UniqueVisitor;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, scalar: $type) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for UniqueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element::<Unique>().transpose()).map(|item| Ok(item?.0)).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some((key, Unique(value))) = entries.next_entry::<String, _>()? {
            if map.contains_key(&key) {
                return Err(de::Error::custom(format_args!("`{}` is given twice", excerpt(&key, 100))));
            }
            map.insert(key, value);
        }
        Ok(map.into())
    }
}
