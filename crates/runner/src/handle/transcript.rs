//! A run's transcripts, for views.

use muster_core::Status;
use muster_core::layout::RunDir;
use muster_core::view::{StepRow, Transcript, TranscriptEntry};

use super::RunHandle;
use crate::blocking::briefly;
use crate::error::Error;
use crate::supervisor::store::transcript::{Window, read};
use crate::supervisor::wall_clock;

impl RunHandle {
    /// A part of one step's transcript. With no step, the run as a whole in the same form.
    #[doc(hidden)]
    pub async fn transcript(&self, step: Option<&str>, window: Window) -> Result<Transcript, Error> {
        let document = self.document().await?;
        let Some(step) = step else {
            return Ok(Transcript { current: document.entries(wall_clock()), ..Transcript::default() });
        };
        let (dir, row) = (self.dir.clone(), document.step(step)?.clone());
        briefly(move || transcript_of(&dir, &row, window)).await
    }
}

/// A part of the transcript of a step whose row is at hand. It blocks while it reads.
#[doc(hidden)]
pub fn transcript_of(dir: &RunDir, row: &StepRow, window: Window) -> Result<Transcript, Error> {
    let dir = dir.step(&row.id);
    let transcript = read(&dir, window, row.started_at.unwrap_or_default());
    let mut transcript = transcript.map_err(|error| Error::storage(&dir.transcript(), &error))?;
    if row.status != Status::Running {
        transcript.current = transcript.current.into_iter().map(TranscriptEntry::cut_off).collect();
    }
    if !transcript.more {
        transcript.current.extend(row.upcoming_entries(wall_clock()));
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
