//! A run as one page that needs no network, and runs no script. maud escapes every text that is put into it.

mod spending;
mod text;
mod timeline;
mod transcript;

use std::fs::File;
use std::io::Read;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use muster_core::Timestamp;
use muster_core::text::{dollars, excerpt, tokens};
use muster_core::view::{Document, Row, StepRow, Tone, TranscriptEntry};
use muster_runner::{wall_clock, whole_transcript};

use self::timeline::Lane;
use crate::render::{elapsed, folder_name, local_time, name};

/// What all transcripts may take together, and all diffs. A larger page would be slow to open.
const TRANSCRIPTS_BYTES: usize = 6 << 20;
const DIFFS_BYTES: usize = 2 << 20;
/// Even if something should get past the escaping, it could load nothing and run nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// It blocks while it reads the run's folder.
pub fn page(run: &Document) -> String {
    let (rows, steps, now) = (run.rows(), run.all_steps(), wall_clock());
    let share = TRANSCRIPTS_BYTES / steps.len().max(1);
    let (mut lanes, mut transcripts) = (Vec::new(), Vec::new());
    for (row, step) in rows.iter().skip(1).zip(&steps) {
        let entries = whole_transcript(&run.run_dir, step).map(TranscriptEntry::with_whole_outputs);
        lanes.push(Lane::new(row, step, entries.as_deref().unwrap_or_default(), now));
        transcripts.push(html! {
            details.step {
                summary { (state(row)) span.name { (name(row).trim_start()) } span.quiet { (step.id.as_str()) } }
                // A link to something inside opens the fold.
                div.anchor id=(step.id.as_str()) {}
                @match entries {
                    Ok(entries) => (transcript::entries(&entries, share)),
                    Err(error) => p.bad { (error.to_string()) },
                }
            }
        });
    }
    let own = run.summary().row();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (own.symbol) " " (excerpt(&own.name, 80)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (header(run, &own, now))
                (timeline::section(run, lanes))
                @for warning in &run.warnings { p.notice.warning { (text::plain(warning)) } }
                (spending::section(run))
                (result(run))
                (changes(run))
                section { h2 { "Transcripts" } @for transcript in transcripts { (transcript) } }
            }
        }
    };
    page.into_string()
}

fn class_of(tone: Tone) -> &'static str {
    match tone {
        Tone::Quiet => "quiet",
        Tone::Busy => "busy",
        Tone::Good => "good",
        Tone::Warning => "warning",
        Tone::Bad => "bad",
    }
}

fn state(row: &Row) -> Markup {
    html! { span.symbol.(class_of(row.tone)) title=(row.state) { (row.symbol) } }
}

fn header(run: &Document, own: &Row, now: Timestamp) -> Markup {
    let title = run.title();
    let budget = run.budget_in_dollars().map(|limit| format!("of {}", dollars(limit)));
    let cache = run.cache_hit_rate.map(|rate| format!("tokens, {:.0}% cache hits", rate * 100.0));
    let figures = [
        (elapsed(own, now), "time".to_owned()),
        (dollars(own.cost), budget.unwrap_or_else(|| "cost".into())),
        (tokens(own.tokens), cache.unwrap_or_else(|| "tokens".into())),
        (format!("{} of {}", run.summary().done, run.steps.len()), "steps complete".into()),
    ];
    html! {
        header {
            p.quiet { "muster run " (run.run_id.as_str()) " · " (folder_name(&run.cwd)) " · " (local_time(run.started_at, "%F %R %Z")) }
            h1 { (title) }
            @if let Some(task) = run.task.as_ref().filter(|task| **task != title) { p.task { (text::plain(task)) } }
            div.figures {
                div.(class_of(own.tone)) {
                    b { (own.symbol) " " (own.state) }
                    span { (run.stop_reason.map_or("verdict".into(), |reason| reason.to_string())) }
                }
                @for (figure, caption) in figures.iter().filter(|(figure, _)| !figure.is_empty()) { div { b { (figure) } span { (caption) } } }
            }
            @if let Some(error) = &run.error { p.notice.bad { (text::plain(error)) } }
            @for reason in run.pick_reasons() { p.notice.good { (reason) } }
        }
    }
}

fn result(run: &Document) -> Markup {
    let log = run.log.iter().cloned().chain(run.emitted.iter().map(ToString::to_string)).collect::<Vec<_>>().join("\n");
    html! {
        @if !run.output.trim().is_empty() { section { h2 { "Result" } div.card { (text::markdown(&run.output)) } } }
        @if !log.is_empty() { section { h2 { "Script log" } pre { (text::output(&log)) } } }
    }
}

fn changes(run: &Document) -> Markup {
    let patched: Vec<_> = run.all_steps().into_iter().filter_map(|step| Some((step, step.patch_summary()?))).collect();
    let (edited, share) = (run.edited_files(), DIFFS_BYTES / patched.len().max(1));
    let on_offer = run.patches_on_offer();
    let is_open = |step: &StepRow| patched.len() == 1 || on_offer.len() == 1 && on_offer[0].id == step.id;
    html! {
        @if !patched.is_empty() || !edited.is_empty() {
            section {
                h2 { "Changes" }
                @for (step, summary) in &patched {
                    details.step open[is_open(step)] {
                        summary { span.name { (step.label) } span.quiet { (summary) } }
                        (patch(step, share))
                    }
                }
                @if !edited.is_empty() {
                    p.quiet { "In the checkout. The transcripts have each edit." }
                    ul { @for (file, labels) in &edited { li { code { (text::plain(file)) } " " span.quiet { (excerpt(&labels.join(", "), 100)) } } } }
                }
            }
        }
    }
}

fn patch(step: &StepRow, most_bytes: usize) -> Markup {
    let mut bytes = Vec::new();
    let path = step.worktree.as_ref().and_then(|tree| tree.patch_path.as_ref());
    let is_read = path.is_some_and(|path| {
        File::open(path).and_then(|file| file.take(most_bytes as u64).read_to_end(&mut bytes)).is_ok()
    });
    html! {
        @if is_read { (text::patch(&String::from_utf8_lossy(&bytes))) } @else { p.quiet { "Its patch is no longer there." } }
        @if bytes.len() == most_bytes { p.quiet { "It goes on. " code { "muster diff --step " (step.id.as_str()) } " has it whole." } }
    }
}
