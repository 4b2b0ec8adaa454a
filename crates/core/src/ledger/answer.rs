//! A child's whole answer, which may be more than its last reply.
//!
//! Models often write their report, call one more tool, and close with "Done." Only the replies' sizes and their order
//! tell that from a real last answer, so it works in any language.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use crate::config::schema::json_values;

/// A shorter reply is taken for a note on what the child does next.
const MIN_LONG_BYTES: usize = 300;
/// A longer last reply is an answer by itself.
const MAX_REMARK_BYTES: usize = 1500;

/// The long replies that no later one has replaced. Each is at most half as long as the one before, which bounds them.
#[derive(Clone, Debug, Default)]
pub(crate) struct LongReplies(Vec<Arc<str>>);

impl LongReplies {
    pub(super) fn add(&mut self, reply: &Arc<str>) {
        if reply.len() >= MIN_LONG_BYTES {
            self.0.retain(|earlier| outweighs(earlier, reply));
            self.0.push(reply.clone());
        }
    }

    /// Those of them, in order, after which `last` is only a closing remark.
    pub fn closed_by(&self, last: &str) -> Option<Arc<str>> {
        let kept: Vec<&str> = self.0.iter().map(|reply| &**reply).filter(|reply| outweighs(reply, last)).collect();
        (last.len() <= MAX_REMARK_BYTES && !kept.is_empty()).then(|| kept.join("\n\n").into())
    }
}

/// A later reply of more than half the size is taken to say the same anew.
fn outweighs(earlier: &str, later: &str) -> bool {
    earlier.len() / 2 >= later.len()
}

/// All that a step has answered.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct WholeAnswer<'a> {
    pub(crate) long_reply: Option<&'a str>,
    /// The step's `output`: its last reply, or its value if that reply had no words.
    pub(crate) output: &'a str,
    pub(crate) value: Option<&'a Value>,
}

impl<'a> WholeAnswer<'a> {
    /// The long reply, the last one and the value, each if there is one that the others do not hold.
    pub fn parts(self) -> Vec<Cow<'a, str>> {
        let value = self.value.filter(|value| !json_values(self.output).any(|written| written == **value));
        let value = value.map(|value| format!("{value:#}"));
        // A row's `output` may be the start of its value, cut at `maxOutput`.
        let output = Some(self.output).filter(|output| !value.as_deref().unwrap_or_default().starts_with(output));
        self.long_reply.into_iter().chain(output).map(Cow::Borrowed).chain(value.map(Cow::Owned)).collect()
    }

    /// The parts as one text.
    pub fn text(self) -> String {
        self.parts().join("\n\n")
    }

    /// The same with each part cut by itself, so that a long one hides no other. Also says whether any was cut.
    pub fn shortened(self, cut: impl Fn(&str) -> &str) -> (String, bool) {
        let output = cut(self.output);
        let parts = Self { output, ..self }.parts();
        let is_cut = output.len() < self.output.len() || parts.iter().any(|part| cut(part).len() < part.len());
        (parts.iter().map(|part| cut(part)).collect::<Vec<_>>().join("\n\n"), is_cut)
    }

    /// Whether `output` is the value and nothing else.
    pub fn is_bare_value(self) -> bool {
        self.value.is_some_and(|value| serde_json::from_str::<Value>(self.output).is_ok_and(|output| output == *value))
    }

    /// For a file or a pipe. A program may parse a bare value, so that stays alone.
    pub(crate) fn for_programs(self) -> String {
        if self.is_bare_value() { self.output.to_owned() } else { self.text() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The sizes of the replies that are kept beside the last.
    fn kept(sizes: &[usize]) -> Vec<usize> {
        let mut long = LongReplies::default();
        let replies: Vec<Arc<str>> = sizes.iter().map(|size| "x".repeat(*size).into()).collect();
        replies.iter().for_each(|reply| long.add(reply));
        let kept = long.closed_by(replies.last().unwrap());
        kept.iter().flat_map(|text| text.split("\n\n")).map(str::len).collect()
    }

    #[test]
    fn size_and_order_decide() {
        assert_eq!(kept(&[5000, 5]), [5000]);
        assert_eq!(kept(&[5000, 80, 400, 5]), [5000, 400], "a later note does not replace the report");
        assert_eq!(kept(&[5000, 4000, 5]), [4000], "a rewrite does");
        for alone in [&[5000][..], &[120, 2], &[400, 5000], &[900, 700], &[50_000, 3000]] {
            assert!(kept(alone).is_empty(), "{alone:?}");
        }
    }

    #[test]
    fn a_value_is_shown_once_however_its_prose_is_cut() {
        let value = json!({"a": 1});
        let shown = |output: &str| {
            WholeAnswer { long_reply: None, output, value: Some(&value) }.shortened(|text| &text[..text.len().min(20)])
        };
        assert_eq!(shown("Here:"), (format!("Here:\n\n{value:#}"), false));
        assert_eq!(shown("Here:\n{\"a\": 1}"), ("Here:\n{\"a\": 1}".into(), false));
        assert_eq!(shown(&format!("{value:#}")), (format!("{value:#}"), false));
        assert_eq!(shown("A long introduction:\n{\"a\": 1}"), (format!("A long introduction:\n\n{value:#}"), true));
    }
}
