//! Reads a part of a step's transcript, which may be growing.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use muster_core::Timestamp;
use muster_core::layout::StepDir;
use muster_core::text::fold;
use muster_core::view::{EntryKind, Transcript, TranscriptEntry};

/// One reading ends with the entry that takes it past this.
const PAGE_BYTES: usize = 1 << 20;
/// More than any entry, or than all that are under way.
const MAX_LINE_BYTES: u64 = 4 << 20;
const MAX_PLAIN_BYTES: u64 = 64 << 20;
/// A plain log is cut into entries of this many lines, so that a long one is not folded.
const PLAIN_LINES: usize = 200;

/// Which of the finished entries to read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    /// Those after this `seq`.
    pub after: u64,
    /// Of those, only so many of the last.
    pub last: Option<u64>,
}

/// `started_at` is the time of all that an earlier release has logged.
pub(crate) fn read(dir: &StepDir, window: Window, started_at: Timestamp) -> io::Result<Transcript> {
    let mut lines = match File::open(dir.transcript()) {
        Ok(file) => BufReader::new(file),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Ok(window_of(from_plain_log(dir, started_at), window));
        }
        Err(error) => return Err(error),
    };
    let mut next = window.after;
    if let Some(last) = window.last {
        next = next.max(skip(&mut lines, u64::MAX)?.saturating_sub(last));
        io::Seek::rewind(&mut lines)?;
    }
    skip(&mut lines, next)?;
    let (mut entries, mut bytes, mut line) = (Vec::new(), 0, Vec::new());
    // A last line without its end is still being written.
    while bytes < PAGE_BYTES && (&mut lines).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        if !line.ends_with(b"\n") && (line.len() as u64) < MAX_LINE_BYTES {
            break;
        }
        (next, bytes) = (next + 1, bytes + line.len());
        let damaged =
            || TranscriptEntry::new(started_at, EntryKind::Note, "muster").saying("An entry is damaged here.");
        entries
            .push(TranscriptEntry { seq: Some(next), ..serde_json::from_slice(&line).unwrap_or_else(|_| damaged()) });
        line.clear();
    }
    let mut current = current(dir);
    // Looked for last, since what is under way follows only the entries that were finished when it was read.
    let more = !lines.fill_buf()?.is_empty();
    current.retain(|_| !more);
    // The writer may be between adding an entry and taking it off the list.
    current
        .retain(|it| !entries.iter().any(|done| (done.at, done.kind, &done.subject) == (it.at, it.kind, &it.subject)));
    Ok(Transcript { entries, current, next, more })
}

/// Passes over up to `count` lines, and returns how many there were.
fn skip(lines: &mut impl BufRead, count: u64) -> io::Result<u64> {
    let mut skipped = 0;
    while skipped < count && lines.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    Ok(skipped)
}

/// The entries that are under way, or were when the supervisor died. A line that is being written is left out.
pub(super) fn current(dir: &StepDir) -> Vec<TranscriptEntry> {
    let mut entries: Vec<TranscriptEntry> = Vec::new();
    let Ok(file) = File::open(dir.current_entries()) else { return entries };
    for line in BufReader::new(file.take(MAX_LINE_BYTES)).lines().map_while(Result::ok) {
        match (serde_json::from_str::<String>(&line), entries.last_mut()) {
            (Ok(piece), Some(last)) => last.text += &piece,
            _ => entries.extend(serde_json::from_str(&line).ok()),
        }
    }
    entries
}

/// The transcript of a step that has run under muster 0.1.0, which kept only the task and the plain log.
pub(super) fn from_plain_log(dir: &StepDir, at: Timestamp) -> Vec<TranscriptEntry> {
    let text_of = |path| {
        let mut bytes = Vec::new();
        File::open(path).ok()?.take(MAX_PLAIN_BYTES).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    let Some(log) = text_of(dir.log()).filter(|log| !log.is_empty()) else { return Vec::new() };
    let task = text_of(dir.input()).map(|task| TranscriptEntry::new(at, EntryKind::Task, "task").saying(&task));
    let lines: Vec<&str> = log.split_inclusive('\n').collect();
    let part = |lines: &[&str]| TranscriptEntry {
        text: fold(&lines.concat(), PAGE_BYTES).into_owned(),
        ..TranscriptEntry::new(at, EntryKind::Note, "log")
    };
    task.into_iter().chain(lines.chunks(PLAIN_LINES).map(part)).collect()
}

/// The last entry counts as under way, since a supervisor of that release may still be adding to it.
fn window_of(mut all: Vec<TranscriptEntry>, Window { after, last }: Window) -> Transcript {
    let (current, count) = (Vec::from_iter(all.pop()), all.len() as u64);
    let after = after.max(last.map_or(0, |last| count.saturating_sub(last)));
    let numbered = all.into_iter().zip(1..).filter(|(_, seq)| *seq > after);
    let entries = numbered.map(|(entry, seq)| TranscriptEntry { seq: Some(seq), ..entry }).collect();
    Transcript { entries, current, next: count.max(after), more: false }
}
