//! The right to write a run's folder. It ends with its holder, so it also tells a live run from a lost one.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use muster_core::RunId;
use muster_core::layout::RunDir;
use muster_core::view::Document;
use muster_platform::lock::{self, Lock};
use muster_platform::process::Marker;

use super::LISTING;
use crate::blocking::blocking;
use crate::error::Error;
use crate::files::{write_json, write_private};

/// Readers hold the lock for an instant, and a supervisor that is ending soon lets go, so it is tried for a second.
const ATTEMPTS: u32 = 50;
const RETRY: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(crate) struct Lease {
    pub id: RunId,
    pub dir: RunDir,
    /// The marker on the processes of the run's last supervisor, unless that ended in good order.
    pub(in crate::supervisor) previous_supervisor: Option<Marker>,
    lock: Lock,
}

fn lock_file(dir: &RunDir) -> PathBuf {
    dir.path().join("supervisor.lock")
}

impl Lease {
    pub(super) fn of_new_run(id: RunId, dir: RunDir) -> io::Result<Self> {
        Ok(Self { lock: Lock::acquire(&lock_file(&dir))?, id, dir, previous_supervisor: None })
    }

    /// `None` if a supervisor has it.
    pub async fn take(id: &RunId, dir: &RunDir) -> Result<Option<Self>, Error> {
        for _ in 0..ATTEMPTS {
            let (id, run) = (id.clone(), dir.clone());
            let attempt = blocking(move || Self::try_take(id, run)).await;
            match attempt.map_err(|error| Error::storage(&lock_file(dir), &error))? {
                Some(lease) => return Ok(Some(lease)),
                None => tokio::time::sleep(RETRY).await,
            }
        }
        Ok(None)
    }

    fn try_take(id: RunId, dir: RunDir) -> io::Result<Option<Self>> {
        let Some(lock) = Lock::try_acquire(&lock_file(&dir))? else { return Ok(None) };
        let previous_supervisor = lock.read_note().ok().and_then(|note| Marker::parse(&note));
        Ok(Some(Self { id, dir, previous_supervisor, lock }))
    }

    /// Notes the marker that this supervisor's processes carry, for whoever takes over if it dies.
    pub fn sign(&self) -> io::Result<()> {
        self.lock.write_note(Marker::of_this_process().as_str())
    }

    pub fn unsign(&self) -> io::Result<()> {
        self.lock.write_note("")
    }

    /// Returns the size of `status.json`.
    pub fn write_status(&self, document: &Document) -> io::Result<u64> {
        write_json(&self.dir.path().join(LISTING), &document.summary())?;
        write_json(&self.dir.status(), document)
    }

    pub fn write_result(&self, document: &Document) -> io::Result<()> {
        write_json(&self.dir.result(), document)?;
        self.write_status(document)?;
        write_private(&self.dir.summary(), &document.to_markdown())
    }

    /// Deletes the result and the summary of an earlier ending, when the run is resumed.
    pub fn remove_result(&self) {
        for file in [self.dir.result(), self.dir.summary()] {
            let _ = std::fs::remove_file(file);
        }
    }
}

pub(crate) fn is_live(dir: &RunDir) -> bool {
    lock::is_held(&lock_file(dir))
}

/// Blocks until the run has no supervisor.
pub(crate) fn wait_for_release(dir: &RunDir) -> io::Result<()> {
    lock::wait_until_free(&lock_file(dir))
}
