//! A run's events, from its journal and its supervisor.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use muster_core::journal::Live;
use muster_core::layout::RunDir;
use serde_json::value::RawValue;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::blocking::briefly;
use crate::error::Error;
use crate::supervisor::control::Notice;
use crate::supervisor::store::{self, journal::Reader};

const POLL: Duration = Duration::from_millis(200);
/// How much of the journal is read ahead.
const READ_AHEAD_BYTES: usize = 64 << 10;
/// As the limit of what may be read: all that the journal has.
const TO_THE_END: u64 = u64::MAX;

/// A subscription to a run.
#[derive(Debug)]
pub struct Feed {
    dir: RunDir,
    journal: Entries,
    /// Entries up to this `seq` come before the next notice.
    readable: u64,
    source: Source,
}

/// How a feed learns that there is more to read.
#[derive(Debug)]
enum Source {
    Notices(broadcast::Receiver<Notice>),
    /// The run's supervisor, if it has one, sends this feed no notices. The journal is looked at again at this time.
    Polling(Instant),
    /// The run has no supervisor, so the journal is all there is.
    Ended,
}

/// One event of a run.
#[derive(Debug, serde::Serialize)]
#[serde(untagged)]
pub enum Update {
    /// A [`muster_core::journal::Entry`], as the journal has it.
    Recorded(Box<RawValue>),
    /// News of a running child. A slow reader misses some.
    Live(Live),
}

impl Feed {
    pub(super) async fn open(
        dir: RunDir,
        after_seq: u64,
        notices: Option<broadcast::Receiver<Notice>>,
    ) -> Result<Self, Error> {
        let (reader, dir) = briefly(move || (Reader::open(&dir), dir)).await;
        let reader = Arc::new(Mutex::new(reader?));
        let journal = Entries { reader, given: after_seq, read: VecDeque::new(), reading: None };
        let source = notices.map_or_else(|| Source::Polling(Instant::now()), Source::Notices);
        Ok(Self { dir, journal, readable: TO_THE_END, source })
    }

    /// The next event; `None` once the run has no supervisor and the journal is read. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Update>, Error> {
        loop {
            if self.journal.given < self.readable {
                match self.journal.next().await.map_err(|error| Error::storage(&self.dir.journal(), &error))? {
                    Some(entry) => return Ok(Some(Update::Recorded(entry))),
                    None => self.readable = self.journal.given,
                }
            }
            match &mut self.source {
                Source::Notices(notices) => match notices.recv().await {
                    Ok(Notice::Live(live)) => return Ok(Some(Update::Live(live))),
                    Ok(Notice::Recorded(seq)) => self.readable = seq,
                    Err(RecvError::Lagged(_)) => self.readable = TO_THE_END,
                    Err(RecvError::Closed) => self.read_on(Source::Ended),
                },
                Source::Polling(due) => {
                    tokio::time::sleep_until(*due).await;
                    let dir = self.dir.clone();
                    let is_live = briefly(move || store::is_live(&dir)).await;
                    self.read_on(if is_live { Source::Polling(Instant::now() + POLL) } else { Source::Ended });
                }
                Source::Ended => return Ok(None),
            }
        }
    }

    fn read_on(&mut self, source: Source) {
        self.source = source;
        self.readable = TO_THE_END;
    }
}

/// The lines of a journal, read on another thread.
#[derive(Debug)]
struct Entries {
    reader: Arc<Mutex<Reader>>,
    /// The `seq` of the last entry that the subscriber has, or does not want.
    given: u64,
    read: VecDeque<Box<RawValue>>,
    /// Kept here, so that a cancelled call loses no lines.
    reading: Option<JoinHandle<io::Result<VecDeque<Box<RawValue>>>>>,
}

impl Entries {
    /// The next entry, or `None` if the journal has no more yet. Safe to cancel.
    async fn next(&mut self) -> io::Result<Option<Box<RawValue>>> {
        if self.read.is_empty() {
            let (reader, given) = (Arc::clone(&self.reader), self.given);
            let read = move || read_after(&mut reader.lock().unwrap_or_else(PoisonError::into_inner), given);
            let outcome = self.reading.get_or_insert_with(|| tokio::spawn(briefly(read))).await;
            self.reading = None;
            self.read = outcome??;
        }
        Ok(self.read.pop_front().inspect(|_| self.given += 1))
    }
}

fn read_after(reader: &mut Reader, seq: u64) -> io::Result<VecDeque<Box<RawValue>>> {
    let mut entries = VecDeque::new();
    let mut bytes = 0;
    while bytes < READ_AHEAD_BYTES
        && let Some(line) = reader.next_line()?
    {
        if reader.lines > seq {
            bytes += line.len();
            entries.push_back(RawValue::from_string(line)?);
        }
    }
    Ok(entries)
}
