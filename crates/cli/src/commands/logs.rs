//! `muster logs`: the steps' transcripts, as they are or as they grow.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use muster_core::view::{EntryKind, Mark, StepRow, TranscriptEntry};
use muster_core::{Status, StepId};
use muster_runner::{Error, RunHandle, Window, select_steps, transcript_of, wall_clock, whole_transcript};
use ratatui::text::{Line, Span};
use serde_json::json;

use crate::output::{Output, print, say};
use crate::render::styled::{BOLD, DIM, safe, to_text};
use crate::render::transcript::{Layout, Length, after};
use crate::render::{ending, screen_width};

/// Any number of events cause one look in this time.
const PAUSE: Duration = Duration::from_millis(100);
/// What a command prints on stderr, or the start of a wait, is no event.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub async fn logs(run: &RunHandle, step: Option<&str>, length: Length, output: Output) -> Result<(), Error> {
    let document = run.document().await?;
    let rows = select_steps(&document, step, |row| row.started_at.is_some())?;
    if output == Output::Json {
        let of_step = |row: &&StepRow| {
            let log = std::fs::read(run.dir().step(&row.id).log()).unwrap_or_default();
            let (log, entries) = (String::from_utf8_lossy(&log), whole_transcript(run.dir(), row)?);
            Ok(json!({"id": row.id, "label": row.label, "log": log, "entries": entries}))
        };
        let steps = rows.iter().map(of_step).collect::<Result<Vec<_>, Error>>()?;
        return print(&json!({"runId": run.id(), "steps": steps}).to_string());
    }
    let (layout, now) = (Layout { width: screen_width(), length }, wall_clock());
    for (index, row) in rows.iter().enumerate() {
        let title =
            Span::styled(format!("== {} {} ({}) ==", row.id, safe(&row.label), row.shown_standing().word()), BOLD);
        let mut lines = Vec::from_iter((index > 0).then(Line::default).into_iter().chain([title.into()]));
        let entries = TranscriptEntry::with_whole_outputs(whole_transcript(run.dir(), row)?);
        lines.extend(entries.iter().flat_map(|entry| layout.entry(entry, now)));
        print(&to_text(&lines))?;
    }
    Ok(())
}

/// Prints each entry after its step's ID, until the run ends.
pub async fn follow(run: &RunHandle, only: Option<&str>, length: Length) -> Result<(), Error> {
    let only = match only {
        Some(name) => Some(run.document().await?.step(name)?.id.clone()),
        None => None,
    };
    let (mut feed, mut is_last_look) = (run.subscribe(0).await?, false);
    let mut followers = HashMap::<StepId, Follower>::new();
    loop {
        let began = Instant::now();
        let document = run.document().await?;
        for row in document.all_steps() {
            if row.started_at.is_some() && only.as_ref().is_none_or(|only| *only == row.id) {
                if !followers.contains_key(&row.id) {
                    print(&to_text(&[Span::styled(format!("== {} {} ==", row.id, safe(&row.label)), BOLD).into()]))?;
                }
                followers.entry(row.id.clone()).or_default().catch_up(run, row, length)?;
            }
        }
        // A large run takes its supervisor long to describe.
        let pause = PAUSE.max(began.elapsed() * 5);
        if is_last_look {
            if document.state == Status::Lost {
                say(&ending(&document));
            }
            return Ok(());
        }
        if let Ok(event) = tokio::time::timeout(LONGEST_PAUSE, feed.next()).await {
            is_last_look = event?.is_none();
        }
        let rest_of_burst = async { while let Ok(Some(_)) = feed.next().await {} };
        let _ = tokio::time::timeout(pause, rest_of_burst).await;
    }
}

/// What has been printed of one step.
#[derive(Default)]
struct Follower {
    after: u64,
    /// Whether the last entry was an end.
    has_ended: bool,
    /// The headings of the calls and waits that were announced as they began.
    announced: HashSet<(u64, String)>,
    /// How much has been printed of the text that was still growing.
    streamed_bytes: usize,
    /// How the step stood when it was last read to its end.
    read_as: Option<(Status, Option<muster_core::Timestamp>)>,
}

impl Follower {
    fn catch_up(&mut self, run: &RunHandle, row: &StepRow, length: Length) -> Result<(), Error> {
        let standing = Some((row.status, row.ended_at));
        if row.status != Status::Running && self.read_as == standing {
            return Ok(());
        }
        let prefix = format!("{} | ", row.id);
        let layout = Layout { width: screen_width().map(|width| width.saturating_sub(prefix.len())), length };
        loop {
            let part = transcript_of(run.dir(), row, Window { after: self.after, last: None })?;
            let mut lines: Vec<_> = part.entries.iter().flat_map(|entry| self.finished(entry, layout)).collect();
            lines.extend(part.current.iter().flat_map(|entry| self.under_way(entry, row, layout)));
            self.announced.retain(|(at, _)| part.more || part.current.iter().any(|entry| entry.at.0 == *at));
            let lines: Vec<_> = lines.into_iter().map(|line| after(Span::styled(prefix.clone(), DIM), line)).collect();
            print(&to_text(&lines))?;
            self.after = part.next;
            self.has_ended = part.entries.last().map_or(self.has_ended, |entry| entry.kind == EntryKind::End);
            if !part.more {
                // The end is stored a moment after the row says that it has come.
                self.read_as = standing.filter(|_| self.has_ended);
                return Ok(());
            }
        }
    }

    fn finished(&mut self, entry: &TranscriptEntry, layout: Layout) -> Vec<Line<'static>> {
        if entry.is_own_output() || entry.kind == EntryKind::Note && entry.label == "log" {
            return layout.output(entry.text.get(std::mem::take(&mut self.streamed_bytes)..).unwrap_or_default());
        }
        layout.entry(entry, wall_clock())
    }

    /// A call is announced, and a program's output is printed line by line. A reply waits until it is whole.
    fn under_way(&mut self, entry: &TranscriptEntry, row: &StepRow, layout: Layout) -> Vec<Line<'static>> {
        let is_last_chance = row.status != Status::Running;
        match entry.kind {
            // A note is the plain log of a supervisor of muster 0.1.0.
            EntryKind::Output | EntryKind::Note => {
                let rest = entry.text.get(self.streamed_bytes..).unwrap_or_default();
                let lines = if is_last_chance { rest } else { &rest[..rest.rfind('\n').map_or(0, |end| end + 1)] };
                self.streamed_bytes += lines.len();
                layout.output(lines)
            }
            EntryKind::Steer => Vec::new(),
            EntryKind::Reply if !is_last_chance => Vec::new(),
            _ if self.announced.insert((entry.at.0, format!("{}{}", entry.label, entry.subject))) => {
                // What a call has printed so far comes with its end.
                let text = if entry.mark == Some(Mark::Running) { String::new() } else { entry.text.clone() };
                layout.entry(&TranscriptEntry { text, ..entry.clone() }, entry.at)
            }
            _ => Vec::new(),
        }
    }
}
