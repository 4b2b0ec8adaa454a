//! A transcript's entries as lines: a heading with the time, and then the text.

use console::{strip_ansi_codes, truncate_str};
use muster_core::Timestamp;
use muster_core::text::duration;
use muster_core::view::{EntryKind, Mark, Tone, TranscriptEntry};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};

use super::local_time;
use super::styled::{self, BOLD, DIM, colour, of_tone, safe};

/// From this width on, texts are indented past the time.
const WIDE: usize = 100;
/// The width of `12:00:00 ✓ `.
const PAST_THE_TIME: usize = 11;
/// Where there is no screen, a folded output's lines are cut here.
const LONGEST_LINE: usize = 400;

#[derive(Clone, Copy, PartialEq)]
pub struct Layout {
    /// `None` for a pipe, which gets replies as they were written, and no line broken.
    pub width: Option<usize>,
    pub length: Length,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Folded,
    Full,
}

/// How a text is drawn.
#[derive(Clone, Copy, PartialEq)]
enum Body {
    Prose,
    /// Prose that may quote an output, and so keeps its end.
    Error,
    Command,
    Output,
    Diff,
}

pub fn tone_of(entry: &TranscriptEntry) -> Tone {
    match (entry.mark, entry.kind) {
        (Some(Mark::Failed), _) | (_, EntryKind::Error) => Tone::Bad,
        (Some(Mark::Interrupted), _) | (_, EntryKind::Question | EntryKind::Wait | EntryKind::Retry) => Tone::Warning,
        (Some(Mark::Ok), _) => Tone::Good,
        (_, EntryKind::Note | EntryKind::Resumed | EntryKind::Output) => Tone::Quiet,
        _ => Tone::Busy,
    }
}

impl Layout {
    pub fn entry(self, entry: &TranscriptEntry, now: Timestamp) -> Vec<Line<'static>> {
        let mut lines = if entry.is_visible() { self.heading(entry, now) } else { return Vec::new() };
        lines.extend(self.body(&entry.input, Body::Command, 6));
        lines.extend(match entry.kind {
            EntryKind::Reply if let Some(width) = self.room() => self.indented(styled::markdown(&entry.text, width)),
            // The diff says what a successful edit's result would.
            EntryKind::Tool if !entry.diff.is_empty() => self.body(&entry.diff, Body::Diff, 40),
            EntryKind::Tool if entry.label == "read" && entry.mark == Some(Mark::Ok) => {
                self.body(&entry.text, Body::Output, 0)
            }
            EntryKind::End | EntryKind::Error => self.body(&entry.text, Body::Error, 6),
            EntryKind::Tool if entry.mark == Some(Mark::Ok) => self.body(&entry.text, Body::Output, 6),
            EntryKind::Tool | EntryKind::Check | EntryKind::Output => self.body(&entry.text, Body::Output, 20),
            EntryKind::Task | EntryKind::Prompt => self.body(&entry.text, Body::Prose, 20),
            _ => self.body(&entry.text, Body::Prose, usize::MAX),
        });
        lines
    }

    /// The lines of a program's output, with no heading.
    pub fn output(self, text: &str) -> Vec<Line<'static>> {
        self.body(text, Body::Output, usize::MAX)
    }

    fn heading(self, entry: &TranscriptEntry, now: Timestamp) -> Vec<Line<'static>> {
        let ms =
            entry.duration_ms.or((entry.mark == Some(Mark::Running)).then(|| now.since(entry.at)).filter(|ms| *ms > 0));
        let took = ms.map(|ms| format!("  {}", duration(ms))).unwrap_or_default();
        let (tone, label) = (of_tone(tone_of(entry)), safe(&entry.label));
        let subject = if entry.subject.is_empty() { String::new() } else { format!(" {}", safe(&entry.subject)) };
        let heading = Line::from_iter([
            Span::styled(clock(entry.at) + " ", DIM),
            Span::styled(format!("{} ", entry.mark.map_or("›", Mark::symbol)), tone),
            Span::styled(label, tone.patch(BOLD)),
            Span::raw(subject),
            Span::styled(took, DIM),
        ]);
        let Some(width) = self.width.filter(|width| heading.width() > *width) else { return vec![heading] };
        let mut parts = styled::wrap(&heading, width.saturating_sub(self.indent()));
        let rest = self.indented(parts.split_off(1.min(parts.len())));
        parts.into_iter().chain(rest).collect()
    }

    fn body(self, text: &str, body: Body, most_lines: usize) -> Vec<Line<'static>> {
        let text = safe(&as_last_seen(text));
        let all: Vec<&str> = text.trim_end().trim_start_matches('\n').lines().collect();
        let left_out = all.len().saturating_sub(most_lines);
        let left_out = if self.length == Length::Folded && left_out > 1 { left_out } else { 0 };
        // A result is at the end of an output, and a change can be anywhere in a diff.
        let (start, rest) = all.split_at(match body {
            _ if left_out == 0 => all.len(),
            Body::Output | Body::Error => most_lines / 3,
            _ => most_lines,
        });
        let gutter = match body {
            Body::Prose | Body::Error => "",
            Body::Command if text.starts_with('{') => "  ",
            Body::Command => "$ ",
            Body::Output | Body::Diff => "│ ",
        };
        let draw = |text: &&str| self.fitted(text, body).into_iter().map(|line| after(Span::styled(gutter, DIM), line));
        let gap = (left_out > 0).then(|| {
            Line::from(Span::styled(
                format!("{gutter}… {left_out} {}lines", if most_lines > 0 { "more " } else { "" }),
                DIM,
            ))
        });
        self.indented(start.iter().flat_map(draw).chain(gap).chain(rest[left_out..].iter().flat_map(draw)).collect())
    }

    /// One line of a text, cut or broken to fit.
    fn fitted(self, text: &str, body: Body) -> Vec<Line<'static>> {
        let is_prose = matches!(body, Body::Prose | Body::Error);
        let room = self.room().map(|room| room.saturating_sub(if is_prose { 0 } else { 2 }));
        let style = match body {
            Body::Diff => diff_style(text),
            Body::Output => DIM,
            Body::Prose | Body::Error | Body::Command => Style::new(),
        };
        let line = |text: &str| Line::from(Span::styled(text.to_owned(), style));
        match room {
            _ if !is_prose && self.length == Length::Folded => {
                vec![line(&truncate_str(text, room.unwrap_or(LONGEST_LINE).max(1), "…"))]
            }
            Some(room) => styled::wrap(&line(text), room),
            None => vec![line(text)],
        }
    }

    fn indent(self) -> usize {
        if self.width.is_none_or(|width| width >= WIDE) { PAST_THE_TIME } else { 2 }
    }

    fn room(self) -> Option<usize> {
        self.width.map(|width| width.saturating_sub(self.indent()))
    }

    fn indented(self, lines: Vec<Line<'static>>) -> Vec<Line<'static>> {
        lines.into_iter().map(|line| after(Span::raw(" ".repeat(self.indent())), line)).collect()
    }
}

/// An entry's time of day, or as many spaces.
pub fn clock(at: Timestamp) -> String {
    if at == Timestamp::default() { " ".repeat(8) } else { local_time(at, "%T") }
}

/// A program's output without its colours, and with only the last state of each line that it has redrawn.
pub fn as_last_seen(text: &str) -> String {
    let plain = strip_ansi_codes(text);
    plain.lines().filter_map(|line| line.trim_end_matches('\r').rsplit('\r').next()).collect::<Vec<_>>().join("\n")
}

pub fn after(start: Span<'static>, mut line: Line<'static>) -> Line<'static> {
    line.spans.insert(0, start);
    line
}

pub fn diff_style(line: &str) -> Style {
    match line.as_bytes() {
        [b'+', ..] => colour(Color::Green),
        [b'-', ..] => colour(Color::Red),
        [b'@', b'@', ..] => colour(Color::Cyan),
        [b' ', ..] | [] => Style::new(),
        _ => BOLD,
    }
}
