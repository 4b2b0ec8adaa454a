//! A child's text on the page: as Markdown, as a program's output, or as a diff.

use std::borrow::Cow;

use maud::{Markup, PreEscaped, html};
use muster_core::text::printable;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::render::transcript::as_last_seen;

pub fn plain(text: &str) -> Cow<'_, str> {
    printable(text.trim_end())
}

pub fn output(text: &str) -> String {
    plain(&as_last_seen(text)).into_owned()
}

/// HTML in it is shown as it was written, and a link or an image as its words and its address.
pub fn markdown(text: &str) -> Markup {
    if serde_json::from_str::<serde_json::Value>(text).is_ok_and(|value| value.is_object() || value.is_array()) {
        return html! { pre { (plain(text)) } };
    }
    let mut addresses = Vec::new();
    let events =
        Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(|event| match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                addresses.push(dest_url);
                Event::Text("".into())
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                Event::Text(format!(" ({})", addresses.pop().as_deref().unwrap_or_default()).into())
            }
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::SoftBreak => Event::HardBreak,
            other => other,
        });
    let mut page = String::new();
    pulldown_cmark::html::push_html(&mut page, events);
    html! { div.prose { (PreEscaped(printable(&page))) } }
}

/// The hunks of a unified diff.
pub fn diff(text: &str) -> Markup {
    let class = |line: &str| match line.as_bytes() {
        [b'+', ..] => Some("added"),
        [b'-', ..] => Some("removed"),
        [b'@', b'@', ..] => Some("quiet"),
        _ => None,
    };
    let text = plain(text);
    let lines: Vec<&str> = text.lines().collect();
    html! {
        pre.diff { @for alike in lines.chunk_by(|a, b| class(a) == class(b)) { div class=[class(alike[0])] { (alike.join("\n")) } } }
    }
}

/// A patch of git's, file by file.
pub fn patch(text: &str) -> Markup {
    let text = format!("\n{text}");
    let files = text.split("\ndiff --git ").skip(1).map(|file| {
        let (header, hunks) = file.split_at(file.find("\n@@").map_or(file.len(), |at| at + 1));
        let name = |sign| header.lines().find_map(|line| line.strip_prefix(sign));
        let name = name("+++ b/").or(name("--- a/")).or(header.lines().next()).unwrap_or_default();
        let notes = ["new file", "deleted file", "rename to", "new mode", "GIT binary patch"];
        let note = notes.into_iter().find(|note| header.lines().any(|line| line.starts_with(note)));
        (name, note.map(|note| note.trim_start_matches("GIT ").trim_end_matches(" to")), hunks)
    });
    html! {
        @for (name, note, hunks) in files {
            p.file { code { (plain(name)) } " " span.quiet { (note.unwrap_or_default()) } }
            @if !hunks.is_empty() { (diff(hunks)) }
        }
    }
}
