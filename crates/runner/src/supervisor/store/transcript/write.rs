//! Stores the changes to a running step's transcript.
//!
//! A failed write is ignored: the session file holds the same, so nothing is lost but the view.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::time::UNIX_EPOCH;

use muster_core::Timestamp;
use muster_core::layout::StepDir;
use muster_core::text::printable;
use muster_core::view::{Change, EntryKind, TranscriptEntry};
use serde::Serialize;

use super::read::{current, from_plain_log};
use crate::files::{append_private, write_private};

const MAX_LOG_BYTES: u64 = 50 << 20;
const MAX_ENTRIES_BYTES: u64 = 32 << 20;
const LOG_CUT: &str = "\n[muster] This log has reached 50 MiB, and ends here. session.jsonl has the rest.\n";
const ENTRIES_CUT: &str = "This transcript has reached 32 MiB, and ends here. session.jsonl has the rest.";

pub(in crate::supervisor::store) struct TranscriptWriter {
    dir: StepDir,
    log: File,
    log_bytes: u64,
    entries_bytes: u64,
}

impl TranscriptWriter {
    /// Opens it, and notes the task; or, for a step that has run before, that it goes on.
    pub fn open(dir: StepDir, at: Timestamp, task: &str) -> io::Result<Self> {
        let earlier = if dir.transcript().exists() { left_under_way(&dir) } else { from_plain_log(&dir, at) };
        // Made even with no entry, since a log without it is taken for one of muster 0.1.0.
        let entries_bytes = append_private(&dir.transcript())?.metadata()?.len();
        let log = append_private(&dir.log())?;
        let mut writer = Self { log_bytes: log.metadata()?.len(), dir, log, entries_bytes };
        let is_new = entries_bytes == 0 && earlier.is_empty();
        let _ = writer.end_torn_line();
        earlier.into_iter().for_each(|entry| writer.finish(entry.cut_off()));
        let first = match is_new {
            true => TranscriptEntry::new(at, EntryKind::Task, "task").saying(task),
            false => TranscriptEntry::new(at, EntryKind::Resumed, "resumed"),
        };
        if !is_new || !task.is_empty() {
            writer.finish(first);
        }
        if !is_new {
            writer.apply(Change::Current(Vec::new()));
        }
        Ok(writer)
    }

    pub fn is_log_full(&self) -> bool {
        self.log_bytes > MAX_LOG_BYTES
    }

    pub fn apply(&mut self, change: Change) {
        let current = self.dir.current_entries();
        let _ = match change {
            Change::Log(text) => self.add_to_log(&text),
            Change::Finished(entry) => return self.finish(*entry),
            Change::Current(entries) if entries.is_empty() => fs::remove_file(current),
            Change::Current(entries) => {
                // Renamed into place, so that a reader never finds it empty.
                let draft = current.with_extension("new");
                write_private(&draft, &entries.iter().map(line).collect::<String>())
                    .and_then(|()| fs::rename(draft, current))
            }
            Change::More(text) => append_private(&current).and_then(|mut file| file.write_all(line(&text).as_bytes())),
        };
    }

    fn add_to_log(&mut self, text: &str) -> io::Result<()> {
        if self.is_log_full() {
            return Ok(());
        }
        let text = printable(text);
        self.log_bytes += text.len() as u64;
        self.log.write_all(if self.is_log_full() { LOG_CUT } else { &text }.as_bytes())
    }

    fn finish(&mut self, entry: TranscriptEntry) {
        if self.entries_bytes > MAX_ENTRIES_BYTES && entry.kind != EntryKind::End {
            return;
        }
        let mut text = line(&entry);
        self.entries_bytes += text.len() as u64;
        if self.entries_bytes > MAX_ENTRIES_BYTES && entry.kind != EntryKind::End {
            text += &line(&TranscriptEntry::new(entry.at, EntryKind::Note, "muster").saying(ENTRIES_CUT));
        }
        let _ = append_private(&self.dir.transcript()).and_then(|mut file| file.write_all(text.as_bytes()));
    }

    /// A crash or a full disk can leave half a line, which would swallow the next entry.
    fn end_torn_line(&self) -> io::Result<()> {
        let (mut file, mut last) = (File::open(self.dir.transcript())?, [0]);
        file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last))?;
        if last == *b"\n" { Ok(()) } else { append_private(&self.dir.transcript())?.write_all(b"\n") }
    }
}

/// What a supervisor that died was in the middle of. It lasted until its last sign of life.
fn left_under_way(dir: &StepDir) -> Vec<TranscriptEntry> {
    let written = fs::metadata(dir.current_entries()).and_then(|file| file.modified()).ok();
    let until = written.and_then(|at| at.duration_since(UNIX_EPOCH).ok()).map(|at| Timestamp(at.as_millis() as u64));
    let timed =
        |entry: TranscriptEntry| TranscriptEntry { duration_ms: until.map(|until| until.since(entry.at)), ..entry };
    current(dir).into_iter().map(timed).collect()
}

fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default() + "\n"
}
