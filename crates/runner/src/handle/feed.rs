//! A run's events, from its journal and its supervisor.

use muster_core::journal::Live;
use muster_core::layout::RunDir;
use serde_json::value::RawValue;
use tokio::sync::broadcast;

use super::released;
use crate::Error;
use crate::supervisor::Notice;
use crate::supervisor::store::journal::Reader;

/// A subscription to a run.
#[derive(Debug)]
pub struct Feed {
    dir: RunDir,
    journal: Reader,
    after_seq: u64,
    /// Entries up to here come before the next notice.
    readable: u64,
    source: Source,
}

#[derive(Debug)]
enum Source {
    Notices(broadcast::Receiver<Notice>),
    /// Its supervisor cannot be reached, so the rest is read once that has gone.
    Elsewhere,
    Drained,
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
    pub(super) fn open(
        dir: &RunDir,
        after_seq: u64,
        notices: Option<broadcast::Receiver<Notice>>,
    ) -> Result<Self, Error> {
        let source = notices.map_or(Source::Elsewhere, Source::Notices);
        Ok(Self { journal: Reader::open(dir)?, dir: dir.clone(), after_seq, readable: u64::MAX, source })
    }

    /// The next event; `None` once the run has no supervisor and the journal is read. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Update>, Error> {
        let unreadable = |dir: &RunDir, error: std::io::Error| Error::storage(&dir.journal(), &error);
        loop {
            while self.journal.lines < self.readable
                && let Some(line) = self.journal.next_line().map_err(|error| unreadable(&self.dir, error))?
            {
                if self.journal.lines > self.after_seq {
                    let entry = RawValue::from_string(line).map_err(|error| unreadable(&self.dir, error.into()))?;
                    return Ok(Some(Update::Recorded(entry)));
                }
            }
            self.readable = 0;
            match &mut self.source {
                Source::Notices(notices) => match notices.recv().await {
                    Ok(Notice::Live(live)) => return Ok(Some(Update::Live(live))),
                    Ok(Notice::Recorded(seq)) => self.readable = seq,
                    Err(broadcast::error::RecvError::Lagged(_)) => self.readable = u64::MAX,
                    Err(broadcast::error::RecvError::Closed) => {
                        (self.source, self.readable) = (Source::Drained, u64::MAX)
                    }
                },
                Source::Elsewhere => {
                    released(&self.dir).await;
                    (self.source, self.readable) = (Source::Drained, u64::MAX);
                }
                Source::Drained => return Ok(None),
            }
        }
    }
}
