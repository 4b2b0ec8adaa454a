//! Finds the fenced blocks in a model's reply.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

/// A block that is opened and closed by a line of backticks.
pub(crate) struct Fence<'a> {
    pub tag: &'a str,
    pub body: &'a str,
    /// All of it, with its two fence lines.
    pub span: Range<usize>,
}

pub(crate) fn fences(text: &str) -> Vec<Fence<'_>> {
    let outline = outline(text);
    let blocks = Parser::new(&outline).into_offset_iter();
    let fenced = blocks.filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))));
    let fences = fenced.filter_map(|(_, range)| {
        let from_last_byte = outline.as_bytes().get(range.end.checked_sub(1)?..)?;
        let end =
            from_last_byte.iter().position(|byte| *byte == b'\n').map_or(text.len(), |newline| range.end + newline);
        let (opening, rest) = text.get(range.start..end)?.split_once('\n')?;
        let closing = rest.split_inclusive('\n').next_back().filter(|line| is_bare_fence(line))?;
        let tag = opening.trim().trim_start_matches('`').trim();
        Some(Fence { tag, body: &rest[..rest.len() - closing.len()], span: range.start..end })
    });
    fences.collect()
}

/// A copy in which every line keeps its length, but only those that begin with backticks have text, and no indentation.
/// Models indent fences freely and put them right after HTML tags, and CommonMark would see neither as a fence.
fn outline(text: &str) -> String {
    let mut outline = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let content = line.trim_end_matches('\n');
        let kept = Some(content.trim()).filter(|it| it.starts_with("```") && !it.contains('\r')).unwrap_or_default();
        outline.push_str(kept);
        outline.extend(std::iter::repeat_n(' ', content.len() - kept.len()));
        outline.push_str(&line[content.len()..]);
    }
    outline
}

fn is_bare_fence(line: &str) -> bool {
    line.trim().starts_with("```") && line.trim().bytes().all(|byte| byte == b'`')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn found(text: &str) -> Vec<(&str, &str)> {
        fences(text).iter().map(|fence| (fence.tag, fence.body)).collect()
    }

    #[test]
    fn inline_code_at_the_start_of_a_line_opens_no_block() {
        assert_eq!(found("```ls``` shows it.\n```json\n{}\n```"), [("json", "{}\n")]);
    }

    #[test]
    fn a_longer_fence_holds_a_shorter_one() {
        assert_eq!(found("````md\n```sh\nls\n```\n````\n"), [("md", "```sh\nls\n```\n")]);
    }

    #[test]
    fn indentation_tags_and_line_endings_hide_no_block() {
        assert_eq!(found("<answer>\nyes\n</answer>\n```json\n1\n```"), [("json", "1\n")]);
        assert_eq!(found("So:\n\n      ```json\n      1\n      ```\n"), [("json", "      1\n")]);
        assert_eq!(found("~~~~~~\n```json\r\n1\r\n```\r\nend"), [("json", "1\r\n")]);
    }

    #[test]
    fn a_block_that_is_never_closed_is_none() {
        assert_eq!(found("```json\n{}\n"), []);
        assert_eq!(found("```é"), []);
    }

    proptest! {
        #[test]
        fn spans_are_whole_lines_in_order(text in "(```|````|\n|\r| |\t|\u{a0}|\0|a|é|<b>|> ){0,40}") {
            let mut from = 0;
            for Fence { span, .. } in fences(&text) {
                prop_assert!(from <= span.start && (span.start == 0 || text[..span.start].ends_with('\n')));
                prop_assert!(span.end == text.len() || text[span.clone()].ends_with('\n'));
                from = span.end;
            }
        }
    }
}
