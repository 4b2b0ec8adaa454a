//! Watching and controlling one run, whichever process supervises it.

use std::sync::Arc;

use muster_core::journal::Live;
use muster_core::layout::RunDir;
use muster_core::view::Document;
use muster_core::{Refusal, RunId};
use serde_json::value::RawValue;
use tokio::sync::{broadcast, oneshot};

use crate::store::journal::{self, Reader};
use crate::supervisor::{Link, Notice, Request};
use crate::{Error, store};

/// One run, live or ended.
#[derive(Clone, Debug)]
pub struct RunHandle {
    pub(crate) id: RunId,
    pub(crate) dir: RunDir,
    /// Set if this process supervises it.
    pub(crate) link: Option<Link>,
}

impl RunHandle {
    /// The run's ID.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// The run's folder.
    pub fn dir(&self) -> &RunDir {
        &self.dir
    }

    /// The run document as it is now.
    pub async fn document(&self) -> Result<Document, Error> {
        let Some(link) = &self.link else { return store::document(&self.dir) };
        let (reply, document) = oneshot::channel();
        let _ = link.requests.send(Request::Describe(reply)).await;
        match document.await {
            Ok(document) => Ok(document),
            Err(_) => self.wait().await,
        }
    }

    /// The run document, once the run has ended and none of its processes is left.
    pub async fn wait(&self) -> Result<Document, Error> {
        if let Some(link) = &self.link
            && let Ok(result) = link.result.clone().wait_for(Option::is_some).await
            && let Some(document) = &*result
        {
            return Ok(Document::clone(document));
        }
        released(&self.dir).await;
        store::document(&self.dir)
    }

    /// The run's `output`, not cut at `maxOutput`.
    pub fn whole_output(&self) -> Result<Arc<str>, Error> {
        Ok(journal::replay(&self.dir)?.output())
    }

    /// Asks the run to stop, and returns at once. A run that has ended stays as it is.
    pub async fn stop(&self) -> Result<(), Error> {
        match &self.link {
            Some(link) => drop(link.requests.send(Request::Stop).await),
            None if store::is_live(&self.dir) => {
                let message = format!("run {} belongs to another muster process", self.id);
                return Err(Refusal::new("runId", message, "stop it there; its `pid` is in the run document").into());
            }
            None => {}
        }
        Ok(())
    }

    /// The run's events after `after_seq`: its history first, with no gaps, then what happens next.
    pub fn subscribe(&self, after_seq: u64) -> Result<Feed, Error> {
        let source = match &self.link {
            Some(link) => {
                link.notices.upgrade().map_or(Source::Drained, |notices| Source::Notices(notices.subscribe()))
            }
            None => Source::Elsewhere,
        };
        Ok(Feed { journal: Reader::open(&self.dir)?, dir: self.dir.clone(), after_seq, readable: u64::MAX, source })
    }
}

/// A thread of its own, because a runtime waits for its blocking tasks before it exits.
async fn released(dir: &RunDir) {
    let (dir, (done, released)) = (dir.clone(), oneshot::channel());
    if store::is_live(&dir)
        && std::thread::Builder::new().spawn(move || done.send(store::wait_for_release(&dir))).is_ok()
    {
        let _ = released.await;
    }
}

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
