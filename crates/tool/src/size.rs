//! How much text a parent takes at once.

use muster_core::text::head;

/// What is kept back for the words around a text, such as the call that comes next.
const MARGIN: Size = Size { bytes: 1000, lines: 20 };
const CUT: &str = "\n[Cut short, to fit one result. Ask about one run or one step at a time]";

/// An amount of text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    /// With JSON's escapes.
    pub bytes: usize,
    /// Line breaks.
    pub lines: usize,
}

impl Size {
    /// This many bytes, in any number of lines.
    pub(crate) const fn of_bytes(bytes: usize) -> Self {
        Self { bytes, lines: usize::MAX }
    }

    pub(crate) fn holds(self, text: &str) -> bool {
        text.len() <= self.bytes && in_json(text) <= self.bytes && text.matches('\n').count() <= self.lines
    }

    /// What each of `parts` texts may take.
    pub(crate) fn share(self, parts: usize) -> Self {
        let share = |whole: usize, margin: usize| whole.saturating_sub(margin) / parts.max(1);
        Self { bytes: share(self.bytes, MARGIN.bytes), lines: share(self.lines, MARGIN.lines) }
    }

    /// The start of `text` that fits.
    pub(crate) fn head(self, text: &str) -> &str {
        let mut start = head(text, self.bytes, self.lines);
        while !start.is_empty() && !self.holds(start) {
            start = head(start, start.len() * 7 / 8, usize::MAX);
        }
        start
    }

    /// `text`, or its start and a note. This is the last resort: a report shortens its own parts first.
    pub(crate) fn fit(self, text: &mut String) {
        if !self.holds(text) {
            text.truncate(self.share(1).head(text).len());
            text.push_str(CUT);
        }
    }
}

/// What counts is the size in a request, with JSON's escapes.
pub(crate) fn in_json(text: &str) -> usize {
    serde_json::Value::from(text).to_string().len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_made_to_fit() {
        let limit = Size { bytes: 3000, lines: 100 };
        for unit in ["x", "é", "\n", "\u{1}", "a\"\n"] {
            let mut text = unit.repeat(5000);
            limit.fit(&mut text);
            assert!(limit.holds(&text) && text.starts_with(unit) && text.ends_with(CUT), "{unit:?}");
        }
    }
}
