//! The session file of an external child: one line of JSON that says where its conversation or its job is.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use muster_core::backend::CommandLine;
use muster_core::child::Launch;
use muster_core::child::job::{JobState, Stored};
use serde::{Deserialize, Serialize};

use crate::blocking::briefly;
use crate::files::{Cannot, FileError, write_json};

/// The file holds one of these, or `null` once there is nothing to remember.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Record {
    /// Another agent's thread or session.
    Conversation { id: String },
    /// A job's `start` command is about to run.
    Submitting,
    /// A job, and what it takes to cancel it.
    Job { id: String, state: Progress, cancel: CommandLine, cwd: PathBuf },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Progress {
    Open,
    Cancelled,
    Completed,
}

/// A file that cannot be read is never taken for a missing one, or work would be started twice.
#[derive(Debug, thiserror::Error)]
#[error("{0}; delete it to start afresh")]
pub(crate) struct Unreadable(#[from] FileError);

/// A child without a session has no path, and then nothing is read or written.
pub(super) struct SessionFile(Option<PathBuf>);

impl SessionFile {
    pub fn of(launch: &Launch) -> Self {
        Self(launch.session.clone())
    }

    pub fn path(&self) -> &Path {
        self.0.as_deref().unwrap_or(Path::new(""))
    }

    pub async fn read_conversation(&self) -> Result<Option<String>, Unreadable> {
        let Some(bytes) = self.read().await?.filter(|bytes| !bytes.is_empty()) else { return Ok(None) };
        Ok(match self.parse(&bytes)? {
            Some(Record::Conversation { id }) => Some(id),
            _ => None,
        })
    }

    pub async fn write_conversation(&self, id: String) -> Result<(), FileError> {
        self.write(Some(Record::Conversation { id })).await
    }

    pub async fn read_job(&self) -> Stored<Unreadable> {
        let record = match self.read().await {
            Ok(None) => return Stored::Missing,
            Ok(Some(bytes)) => self.parse(&bytes),
            Err(error) => Err(error),
        };
        Stored::Holds(match record {
            Err(error) => return Stored::Damaged(error.into()),
            Ok(None) => JobState::NotSubmitted,
            Ok(Some(Record::Submitting | Record::Conversation { .. })) => JobState::Submitting,
            Ok(Some(Record::Job { id, state: Progress::Open, .. })) => JobState::Open { id },
            Ok(Some(Record::Job { id, state: Progress::Cancelled, .. })) => JobState::Cancelled { id },
            Ok(Some(Record::Job { id, state: Progress::Completed, .. })) => JobState::Completed { id },
        })
    }

    pub async fn write_job(&self, state: &JobState, cancel: &CommandLine, cwd: &Path) -> Result<(), FileError> {
        let job = |id: &str, state| Record::Job { id: id.into(), state, cancel: cancel.clone(), cwd: cwd.into() };
        let record = match state {
            JobState::NotSubmitted => None,
            JobState::Submitting => Some(Record::Submitting),
            JobState::Open { id } => Some(job(id, Progress::Open)),
            JobState::Cancelled { id } => Some(job(id, Progress::Cancelled)),
            JobState::Completed { id } => Some(job(id, Progress::Completed)),
        };
        self.write(record).await
    }

    async fn read(&self) -> Result<Option<Vec<u8>>, FileError> {
        let Some(path) = self.0.clone() else { return Ok(None) };
        match briefly(move || fs::read(path)).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => bytes.map(Some).cannot("read", self.path()),
        }
    }

    fn parse(&self, bytes: &[u8]) -> Result<Option<Record>, FileError> {
        serde_json::from_slice(bytes).map_err(io::Error::from).cannot("read", self.path())
    }

    /// The record is on the disk when this returns.
    async fn write(&self, record: Option<Record>) -> Result<(), FileError> {
        let Some(path) = self.0.clone() else { return Ok(()) };
        let written = briefly(move || write_json(&path, &record).and_then(|_| File::open(&path)?.sync_all()));
        written.await.cannot("write", self.path())
    }
}
