//! Lines with styles, which `watch` puts on its screen and other commands print.

use std::sync::LazyLock;

use muster_core::text::printable;
use muster_core::view::Tone;
use ratatui::backend::IntoCrossterm;
use ratatui::crossterm::style::ContentStyle;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use tui_markdown::{Options, StyleSheet};

pub const DIM: Style = Style::new().add_modifier(Modifier::DIM);
pub const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);

pub fn colour(colour: Color) -> Style {
    static IS_PLAIN: LazyLock<bool> = LazyLock::new(|| std::env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty()));
    if *IS_PLAIN { Style::new() } else { Style::new().fg(colour) }
}

pub fn of_tone(tone: Tone) -> Style {
    match tone {
        Tone::Quiet => DIM,
        Tone::Busy => colour(Color::Cyan),
        Tone::Good => colour(Color::Green),
        Tone::Warning => colour(Color::Yellow),
        Tone::Bad => colour(Color::Red),
    }
}

/// Text with nothing in it that a terminal would act on, or whose width depends on its column.
pub fn safe(text: &str) -> String {
    printable(text).replace('\t', "    ")
}

/// Colours that read well on a light background and on a dark one.
#[derive(Clone)]
struct Sheet;

impl StyleSheet for Sheet {
    fn heading(&self, _level: u8) -> Style {
        colour(Color::Magenta).patch(BOLD)
    }

    fn heading_marker(&self, _level: u8) -> &str {
        ""
    }

    fn code(&self) -> Style {
        colour(Color::Cyan)
    }
}

pub fn markdown(text: &str, width: usize) -> Vec<Line<'static>> {
    let options = Options::new(Sheet).table_width(u16::try_from(width).unwrap_or(u16::MAX));
    // Models break a line where they mean to, and two spaces make Markdown keep the break.
    let text = text.replace('\n', "  \n");
    let lines = tui_markdown::from_str_with_options(&text, &options).lines.into_iter().map(|line| {
        // Made safe after parsing, since `&#27;` is an escape character only then.
        let span = |span: Span| {
            let style = line.style.patch(span.style);
            let style = Style { fg: style.fg.and_then(|it| colour(it).fg), bg: None, ..style };
            Span::styled(safe(&span.content).replace('\n', " "), style)
        };
        line.spans.iter().cloned().map(span).collect::<Line>()
    });
    lines.flat_map(|line| wrap(&line, width)).collect()
}

/// Breaks a line between words. What follows the first part keeps the line's indentation, and that of its list item.
pub fn wrap(line: &Line, width: usize) -> Vec<Line<'static>> {
    let whole = line.to_string();
    let body = whole.trim_start().trim_start_matches(|c: char| c.is_ascii_digit() || "-*.".contains(c));
    let indent = whole.len() - if body.starts_with(' ') { body.trim_start() } else { whole.trim_start() }.len();
    let indent = " ".repeat(indent.min(width / 2));
    let (mut parts, mut from) = (Vec::new(), 0);
    for (index, part) in
        textwrap::wrap(&whole, textwrap::Options::new(width.max(1)).subsequent_indent(&indent)).iter().enumerate()
    {
        let (lead, text) = part.split_at_checked(if index == 0 { 0 } else { indent.len() }).unwrap_or_default();
        let start = from + whole[from..].find(text).unwrap_or_default();
        from = whole.ceil_char_boundary(start + text.len());
        parts.push([Span::raw(lead.to_owned())].into_iter().chain(spans_within(line, start, from)).collect());
    }
    parts
}

fn spans_within(line: &Line, start: usize, end: usize) -> Vec<Span<'static>> {
    let mut offset = 0;
    let within = line.spans.iter().filter_map(|span| {
        let (from, to) = (start.saturating_sub(offset), end.saturating_sub(offset).min(span.content.len()));
        offset += span.content.len();
        Some(Span::styled(span.content.get(from..to).filter(|text| !text.is_empty())?.to_owned(), span.style))
    });
    within.collect()
}

/// Lines for stdout, with their styles if it shows colours.
pub fn to_text(lines: &[Line]) -> String {
    let of_span = |span: &Span| match console::colors_enabled() && span.style != Style::new() {
        true => IntoCrossterm::<ContentStyle>::into_crossterm(span.style).apply(&span.content).to_string(),
        false => span.content.to_string(),
    };
    lines.iter().map(|line| line.spans.iter().map(of_span).collect::<String>().trim_end().to_owned() + "\n").collect()
}
