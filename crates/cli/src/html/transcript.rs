//! One step's transcript on the page.

use maud::{Markup, html};
use muster_core::text::{duration, fold};
use muster_core::view::{EntryKind, Mark, TranscriptEntry};

use super::{class_of, text};
use crate::render::transcript::{clock, tone_of};

/// About what an entry's own markup takes.
const MARKUP_BYTES: usize = 200;
const SHORTEST_FOLD: usize = 400;

/// Within about `most_bytes`, texts are folded first. Then the entries after the task give way to the last ones.
pub fn entries(entries: &[TranscriptEntry], most_bytes: usize) -> Markup {
    let entries: Vec<_> = entries.iter().filter(|entry| entry.is_visible()).collect();
    let size = |entry: &TranscriptEntry, most: usize| {
        MARKUP_BYTES + [&entry.input, &entry.text, &entry.diff].iter().map(|text| text.len().min(most)).sum::<usize>()
    };
    let mut limits =
        std::iter::successors(Some(128 << 10), |most| Some(most / 2).filter(|most| *most >= SHORTEST_FOLD));
    let fits = |most: &usize| entries.iter().map(|entry| size(entry, *most)).sum::<usize>() <= most_bytes;
    let most = limits.find(fits).unwrap_or(SHORTEST_FOLD);
    let Some((first, rest)) = entries.split_first() else { return html! { p.quiet { "Nothing has happened." } } };
    let mut room = most_bytes.saturating_sub(size(first, most));
    let has_room =
        |entry: &&&TranscriptEntry| room.checked_sub(size(entry, most)).inspect(|left| room = *left).is_some();
    // The answer and the end are always there.
    let left_out = rest.len().saturating_sub(rest.iter().rev().take_while(has_room).count().max(2));
    html! {
        (entry(first, most))
        @if left_out > 0 { p.quiet { (left_out) " entries are left out here. " code { "muster logs" } " has them all." } }
        @for later in &rest[left_out..] { (entry(later, most)) }
    }
}

fn entry(entry: &TranscriptEntry, most_bytes: usize) -> Markup {
    let [input, words, diff] = [&entry.input, &entry.text, &entry.diff].map(|text| fold(text, most_bytes));
    let heading = html! {
        time { (clock(entry.at)) }
        b.(class_of(tone_of(entry))) { (entry.mark.map_or("›", Mark::symbol)) " " (entry.label) }
        @if !entry.subject.is_empty() { code { (entry.subject) } }
        @if let Some(ms) = entry.duration_ms { span.quiet { (duration(ms)) } }
    };
    let body = html! {
        @if !input.is_empty() { pre { (text::plain(&input)) } }
        @match entry.kind {
            _ if !diff.is_empty() => (text::diff(&diff)),
            _ if words.trim().is_empty() => {},
            EntryKind::Reply => (text::markdown(&words)),
            EntryKind::Tool | EntryKind::Check | EntryKind::Output => pre { (text::output(&words)) },
            _ => p.task { (text::output(&words)) },
        }
    };
    // What a call that went well has printed is seldom of interest.
    let is_folded = entry.mark == Some(Mark::Ok) && diff.is_empty() && !body.0.is_empty();
    html! {
        @if is_folded { details.entry { summary.heading { (heading) } (body) } } @else { div.entry { div.heading { (heading) } (body) } }
    }
}
