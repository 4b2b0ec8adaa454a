//! Writes a live run's folder for its supervisor, a batch at a time and on another thread.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use muster_core::journal::Entry;
use muster_core::view::{Change, Document, StepRow};
use muster_core::{Refusal, StepId, Timestamp};
use tokio::sync::{mpsc, oneshot};

use super::journal::Journal;
use super::transcript::TranscriptWriter;
use super::{Lease, SOCKET, stderr_log};
use crate::blocking::blocking;
use crate::error::Error;
use crate::files::{create_private, write_json, write_private};

pub(crate) enum Write {
    Entry(Box<Entry>),
    /// Makes a step's folder, with its `input.md`, and opens its transcript.
    StepBegun {
        step: StepId,
        input: Arc<str>,
        at: Timestamp,
    },
    Transcript(StepId, Vec<Change>),
    /// Writes a step's `meta.json`, and closes its transcript.
    StepEnded(Box<StepRow>),
    Status(Box<Document>),
    /// The last write. The run's lease is free by the time of its receipt.
    Result(Arc<Document>),
}

pub(crate) struct Batch {
    pub writes: Vec<Write>,
    pub done: oneshot::Sender<Receipt>,
}

/// How a batch went.
#[derive(Default)]
pub(crate) struct Receipt {
    pub journal_error: Option<Error>,
    /// The steps whose folders could not be made.
    pub unprepared: Vec<(StepId, Error)>,
    pub warnings: Vec<String>,
    /// The size of `status.json`, if it was written.
    pub status_bytes: Option<u64>,
}

impl Receipt {
    /// Stands in for the receipt of a batch whose writer has panicked.
    pub fn of_lost_writer() -> Self {
        let refusal = Refusal::new("", "muster had an internal error while it wrote the run's files", "resume the run");
        Self { journal_error: Some(Error::Failed(refusal)), ..Self::default() }
    }
}

/// Starts the writer. It takes one batch at a time, and holds a thread only while it has one.
pub(crate) fn spawn(lease: Lease, journal: Journal) -> mpsc::Sender<Batch> {
    let (sender, mut batches) = mpsc::channel::<Batch>(1);
    let mut idle = Some(Writer { lease, journal, transcripts: HashMap::new() });
    tokio::spawn(async move {
        while let Some(writer) = idle.take()
            && let Some(Batch { writes, done }) = batches.recv().await
        {
            let (writer, receipt) = blocking(move || writer.write_all(writes)).await;
            idle = writer;
            let _ = done.send(receipt);
        }
    });
    sender
}

struct Writer {
    lease: Lease,
    journal: Journal,
    transcripts: HashMap<StepId, TranscriptWriter>,
}

impl Writer {
    /// Gives itself back, unless it has written the result.
    fn write_all(mut self, writes: Vec<Write>) -> (Option<Self>, Receipt) {
        let mut receipt = Receipt::default();
        let is_last = writes.iter().any(|write| matches!(write, Write::Result(_)));
        writes.into_iter().for_each(|write| self.write(write, &mut receipt));
        stderr_log::trim(&self.lease.dir);
        ((!is_last).then_some(self), receipt)
    }

    fn write(&mut self, write: Write, receipt: &mut Receipt) {
        match write {
            Write::Entry(entry) => {
                tracing::debug!(run = %self.lease.id, seq = entry.seq, "recording");
                if let Err(error) = self.journal.append(*entry) {
                    receipt.journal_error.get_or_insert(Error::storage(&self.lease.dir.journal(), &error));
                }
            }
            Write::StepBegun { step, input, at } => {
                if let Err(error) = self.begin_step(&step, &input, at) {
                    let error = Error::storage(self.lease.dir.step(&step).path(), &error);
                    receipt.unprepared.push((step, error));
                }
            }
            Write::Transcript(step, changes) => {
                let Some(transcript) = self.transcripts.get_mut(&step) else { return };
                let was_full = transcript.is_log_full();
                changes.into_iter().for_each(|change| transcript.apply(change));
                if transcript.is_log_full() && !was_full {
                    receipt.warnings.push(format!("{step}: its transcript.log is full, and ends early"));
                }
            }
            Write::StepEnded(row) => self.end_step(&row),
            Write::Status(document) => {
                self.journal.sync_in_background();
                match self.lease.write_status(&document) {
                    Ok(bytes) => receipt.status_bytes = Some(bytes),
                    Err(error) => tracing::warn!(run = %self.lease.id, %error, "status.json was not written"),
                }
            }
            Write::Result(document) => {
                receipt.warnings.extend(self.finish(&document).err().map(|error| error.to_string()))
            }
        }
    }

    fn begin_step(&mut self, step: &StepId, input: &str, at: Timestamp) -> io::Result<()> {
        let dir = self.lease.dir.step(step);
        create_private(dir.path())?;
        write_private(&dir.input(), input)?;
        self.transcripts.insert(step.clone(), TranscriptWriter::open(dir, at, input)?);
        Ok(())
    }

    /// The journal has all that `meta.json` does, so a failure loses nothing.
    fn end_step(&mut self, row: &StepRow) {
        self.transcripts.remove(&row.id);
        let mut fields = serde_json::to_value(row).unwrap_or_default();
        // The answer has a file of its own.
        fields.as_object_mut().map(|fields| fields.shift_remove("output"));
        if let Err(error) = write_json(&self.lease.dir.step(&row.id).metadata(), &fields) {
            tracing::warn!(%error, "meta.json was not written");
        }
    }

    fn finish(&mut self, document: &Document) -> Result<(), Error> {
        let _ = std::fs::remove_file(self.lease.dir.path().join(SOCKET));
        // A full disk can keep the run's end out of the journal. Whoever resumes it would then end every process that
        // has this supervisor's marker, those of its other runs included.
        let _ = self.lease.unsign();
        let recorded = self.journal.catch_up();
        self.journal.sync_in_background();
        // A success that the journal lacks is left as a lost run, which a resume completes.
        if let Err(error) = recorded
            && document.success
        {
            let (problem, hint) = (format!("the run's end is not on record: {error}"), "make room, and resume the run");
            return Err(Error::Failed(Refusal::new(self.lease.dir.journal().display(), problem, hint)));
        }
        self.lease.write_result(document).map_err(|error| Error::storage(&self.lease.dir.result(), &error))
    }
}
