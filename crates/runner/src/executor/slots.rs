//! The machine-wide cap on live children.
//!
//! A slot is a lock on one of a fixed number of files, so it holds across processes and cannot
//! leak: it dies with its holder.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use muster_core::run::shared::OuterStep;
use muster_platform::files::create_private;
use muster_platform::lock::Lock;
use tokio::sync::{Mutex, Notify, OwnedSemaphorePermit, Semaphore};

use crate::blocking::blocking;

/// Nothing can wait on "any of these locks", so the first in each process's queue looks this often.
const RETRY: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Slots {
    folder: PathBuf,
    count: usize,
    /// The file that stands for the slot of the child that has started this process, which lends it.
    lent: Option<PathBuf>,
    /// Serves waiting children in order. It holds the slot at which the next search begins.
    queue: Mutex<usize>,
    freed: Arc<Notify>,
}

/// A child's place. A waiting parent lends its own to one of its children at a time, so nested
/// work always has somewhere to run.
#[derive(Debug, Default)]
pub(crate) struct Slot {
    lock: Option<(Lock, Arc<Notify>)>,
    _loan: Option<OwnedSemaphorePermit>,
}

impl Slots {
    pub fn new(folder: PathBuf, count: usize) -> Self {
        Self { folder, count, lent: None, queue: Mutex::default(), freed: Arc::default() }
    }

    /// Adds the slot of an outer run's child, which waits for this process.
    pub fn borrowing_from(self, outer: Option<&OuterStep>) -> Self {
        Self { lent: outer.map(|outer| outer.run_dir.step(&outer.step).path().join("slot.lock")), ..self }
    }

    /// Safe to cancel.
    pub async fn acquire(&self, loan: Option<Arc<Semaphore>>) -> Slot {
        let borrowed = async {
            match loan {
                Some(loan) => loan.acquire_owned().await.ok(),
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            permit = borrowed => Slot { lock: None, _loan: permit },
            lock = self.next_free() => Slot { lock: lock.map(|lock| (lock, self.freed.clone())), _loan: None },
        }
    }

    async fn next_free(&self) -> Option<Lock> {
        let mut next = self.queue.lock().await;
        loop {
            match self.search(&mut next).await {
                Ok(None) => drop(tokio::time::timeout(RETRY, self.freed.notified()).await),
                Ok(lock) => return lock,
                // The cap guards the machine's load, and is no reason to fail a step.
                Err(error) => {
                    tracing::warn!(%error, folder = %self.folder.display(), "the cap on live children is not applied");
                    return None;
                }
            }
        }
    }

    /// Tries each slot once, from `next` on, on a thread that may block.
    async fn search(&self, next: &mut usize) -> io::Result<Option<Lock>> {
        // A run folder that is gone, or is on another machine, lends nothing.
        if let Some(lent) = self.lent.clone()
            && let Ok(Some(lock)) = blocking(move || Lock::try_acquire(&lent)).await
        {
            return Ok(Some(lock));
        }
        let folder = self.folder.clone();
        let order = (*next..self.count).chain(0..*next);
        let found = blocking(move || first_free(&folder, order)).await?;
        let Some((slot, lock)) = found else { return Ok(None) };
        *next = slot + 1;
        Ok(Some(lock))
    }
}

fn first_free(folder: &Path, slots: impl Iterator<Item = usize>) -> io::Result<Option<(usize, Lock)>> {
    create_private(folder)?;
    for slot in slots {
        if let Some(lock) = Lock::try_acquire(&folder.join(slot.to_string()))? {
            return Ok(Some((slot, lock)));
        }
    }
    Ok(None)
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some((lock, freed)) = self.lock.take() {
            drop(lock);
            freed.notify_one();
        }
    }
}
