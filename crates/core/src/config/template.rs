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
    /// A name, and the dotted path into its value (empty for all of it).
    Output(&'a str, &'a str),
    Arg(&'a str, &'a str),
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
    /// The text between each pair of braces, with the range that those cover.
    fn braces(self) -> impl Iterator<Item = (std::ops::Range<usize>, &'a str)> {
        self.text.match_indices('{').filter_map(move |(open, _)| {
            let rest = &self.text[open + 1..];
            let length = rest.bytes().take(MAX_PLACEHOLDER_BYTES).position(|b| b == b'}' || b == b'{')?;
            rest[length..].starts_with('}').then(|| (open..open + length + 2, &rest[..length]))
        })
    }

    fn scan(self) -> impl Iterator<Item = (std::ops::Range<usize>, Placeholder<'a>)> {
        self.braces().filter_map(move |(range, name)| Some((range, self.classify(name)?)))
    }

    /// What stands in braces and is no placeholder. A shell's `${NAME}` is left out.
    pub fn other_braces(self) -> impl Iterator<Item = &'a str> {
        let others = self.braces().filter(move |(_, name)| self.classify(name).is_none());
        others.filter(move |(range, _)| !self.text[..range.start].ends_with('$')).map(|(_, name)| name)
    }

    fn classify(self, name: &'a str) -> Option<Placeholder<'a>> {
        if name.contains(char::is_whitespace) {
            return None;
        }
        match split(name) {
            _ if name.ends_with('.') => None,
            ("task", "") => Some(Placeholder::Task),
            ("previous", "") => Some(Placeholder::Previous),
            ("chain_dir", "") => Some(Placeholder::ChainDir),
            ("outputs", rest) if !rest.is_empty() => Some(Placeholder::Output(split(rest).0, split(rest).1)),
            ("args", rest) if !rest.is_empty() && self.item != Some("args") => {
                Some(Placeholder::Arg(split(rest).0, split(rest).1))
            }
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

/// A dotted name's first word, and the rest.
pub(crate) fn split(name: &str) -> (&str, &str) {
    name.split_once('.').unwrap_or((name, ""))
}

/// The part of a value at a dotted path, as it appears in a task.
pub(crate) fn part_text<'v>(whole: &'v Value, path: &str) -> Option<Cow<'v, str>> {
    let part = path.split('.').filter(|key| !key.is_empty()).try_fold(whole, |value, key| match value {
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
            Placeholder::Item(path) => part_text(&item, path),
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
