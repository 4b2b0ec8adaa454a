//! `{placeholders}` in tasks and labels. One pass: inserted text is never scanned again.

use std::borrow::Cow;

use serde_json::Value;

/// The longest text that a template may expand to.
pub(crate) const MAX_EXPANDED_BYTES: usize = 64 << 20;
const MAX_PLACEHOLDER_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Placeholder<'a> {
    Task,
    Previous,
    ChainDir,
    Output(&'a str),
    /// A fan-out's item, with the dotted path into it (empty for the whole item).
    Item(&'a str),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Template<'a> {
    pub text: &'a str,
    /// The fan-out's name for its item. Outside a fan-out, `{item}` is plain text.
    pub item: Option<&'a str>,
}

impl<'a> Template<'a> {
    /// Each placeholder, with the range that it covers.
    fn scan(self) -> impl Iterator<Item = (std::ops::Range<usize>, Placeholder<'a>)> {
        self.text.match_indices('{').filter_map(move |(open, _)| {
            let rest = &self.text[open + 1..];
            let length = rest.bytes().take(MAX_PLACEHOLDER_BYTES).position(|b| b == b'}' || b == b'{')?;
            let placeholder = self.classify(&rest[..length]).filter(|_| rest[length..].starts_with('}'))?;
            Some((open..open + length + 2, placeholder))
        })
    }

    fn classify(self, name: &'a str) -> Option<Placeholder<'a>> {
        if name.contains(char::is_whitespace) {
            return None;
        }
        match name.split_once('.').unwrap_or((name, "")) {
            _ if name.ends_with('.') => None,
            ("task", "") => Some(Placeholder::Task),
            ("previous", "") => Some(Placeholder::Previous),
            ("chain_dir", "") => Some(Placeholder::ChainDir),
            ("outputs", output) if !output.is_empty() => Some(Placeholder::Output(output)),
            (root, path) if self.item.is_some_and(|item| root == item || root == "item") => {
                Some(Placeholder::Item(path))
            }
            _ => None,
        }
    }

    pub fn placeholders(self) -> impl Iterator<Item = Placeholder<'a>> {
        self.scan().map(|(_, placeholder)| placeholder)
    }

    /// Each placeholder's own text, with its braces.
    pub fn as_written(self) -> impl Iterator<Item = &'a str> {
        self.scan().map(move |(range, _)| &self.text[range])
    }

    /// Fills the placeholders in. One that has no value stays as written.
    /// `None` when the result would pass [`MAX_EXPANDED_BYTES`].
    pub fn expand<'v>(self, value_of: impl Fn(Placeholder<'a>) -> Option<Cow<'v, str>>) -> Option<String> {
        let mut expanded = String::new();
        let mut copied = 0;
        for (range, placeholder) in self.scan() {
            let Some(value) = value_of(placeholder) else { continue };
            if expanded.len() + value.len() > MAX_EXPANDED_BYTES {
                return None;
            }
            expanded.push_str(&self.text[copied..range.start]);
            expanded.push_str(&value);
            copied = range.end;
        }
        expanded.push_str(&self.text[copied..]);
        (expanded.len() <= MAX_EXPANDED_BYTES).then_some(expanded)
    }
}

/// The part of `item` at a dotted path, as it appears in a task.
pub(crate) fn item_text<'v>(item: &'v Value, path: &str) -> Option<Cow<'v, str>> {
    let part = path.split('.').filter(|key| !key.is_empty()).try_fold(item, |value, key| match value {
        Value::Array(list) => list.get(key.parse::<usize>().ok()?),
        other => other.get(key),
    })?;
    Some(part.as_str().map_or_else(|| part.to_string().into(), Cow::Borrowed))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn expand(text: &str, previous: &str) -> Option<String> {
        let item = json!({"a": {"b": [7, "x"]}});
        Template { text, item: Some("file") }.expand(|placeholder| match placeholder {
            Placeholder::Previous => Some(previous.into()),
            Placeholder::Item(path) => item_text(&item, path),
            _ => None,
        })
    }

    #[test]
    fn only_known_placeholders_change() {
        let text = "{{previous}} {\"a\": 1} {previous {file.a.b.1} {item.a} {files} {task} {previous.} {";
        let expected = "{P} {\"a\": 1} {previous x {\"b\":[7,\"x\"]} {files} {task} {previous.} {";
        assert_eq!(expand(text, "P").unwrap(), expected);
    }

    #[test]
    fn expansion_is_bounded() {
        assert_eq!(expand(&"{previous}".repeat(65), &"x".repeat(1 << 20)), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn inserted_text_is_never_scanned(inserted in r"(\{previous\}|\{file\}|[{}é.a ]){0,12}") {
            prop_assert_eq!(expand("<{previous}>", &inserted), Some(format!("<{inserted}>")));
        }
    }
}
