//! A run's transcripts, for views.

use muster_core::Status;
use muster_core::layout::RunDir;
use muster_core::view::{EntryKind, StepRow, Transcript, TranscriptEntry};

use crate::error::Error;
use crate::supervisor::store::transcript::{Window, read};

/// A part of the transcript of a step whose row is at hand. It blocks while it reads.
#[doc(hidden)]
pub fn transcript_of(dir: &RunDir, row: &StepRow, window: Window) -> Result<Transcript, Error> {
    let dir = dir.step(&row.id);
    let transcript = read(&dir, window, row.started_at.unwrap_or_default());
    let mut transcript = transcript.map_err(|error| Error::storage(&dir.transcript(), &error))?;
    if row.status != Status::Running && row.started_at.is_some() {
        transcript.current = transcript.current.into_iter().map(TranscriptEntry::cut_off).collect();
    }
    if !transcript.more {
        // The row may be older than the transcript.
        let is_news = |entry: &TranscriptEntry| transcript.next == 0 || entry.kind == EntryKind::Steer;
        transcript.current.extend(row.upcoming_entries().into_iter().filter(is_news));
    }
    Ok(transcript)
}

/// All of it, with what is under way last.
#[doc(hidden)]
pub fn whole_transcript(dir: &RunDir, row: &StepRow) -> Result<Vec<TranscriptEntry>, Error> {
    let (mut entries, mut window) = (Vec::new(), Window::default());
    loop {
        let part = transcript_of(dir, row, window)?;
        entries.extend(part.entries.into_iter().chain(part.current));
        if !part.more {
            return Ok(entries);
        }
        window.after = part.next;
    }
}
