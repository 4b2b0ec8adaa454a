//! The session file of a child that keeps its own conversation: one line that says where that is.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use muster_core::backend::CommandLine;
use serde::{Deserialize, Serialize};

use crate::files::write_json;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Record {
    /// Another agent's thread or session.
    Conversation { id: String },
    /// A job's `start` command is about to run.
    Submitting,
    /// A job, and all that is needed to cancel it.
    Job { id: String, state: JobState, cancel: CommandLine, cwd: PathBuf },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum JobState {
    Open,
    /// `cancel` has run. It may have come too late, so only `status` can say that the job has failed.
    Cancelled,
    Completed,
}

pub(super) struct Session {
    path: Option<PathBuf>,
    pub record: Option<Record>,
}

impl Session {
    /// A file that cannot be read is never taken for a missing one, or work would be started twice.
    pub fn open(path: Option<PathBuf>) -> Result<Self, String> {
        let Some(file) = &path else { return Ok(Self { path, record: None }) };
        let record = match fs::read(file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.to_string()),
            Ok(bytes) if bytes.is_empty() => Ok(None),
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| error.to_string()),
        };
        let record =
            record.map_err(|error| format!("cannot read {}: {error}; delete it to start afresh", file.display()))?;
        Ok(Self { path, record })
    }

    pub fn id(&self) -> Option<&str> {
        match self.record.as_ref()? {
            Record::Conversation { id } | Record::Job { id, .. } => Some(id),
            Record::Submitting => None,
        }
    }

    pub fn mark_job(&mut self, now: JobState) -> Result<(), String> {
        let mut record = self.record.clone();
        if let Some(Record::Job { state, .. }) = &mut record {
            *state = now;
        }
        self.store(record)
    }

    pub fn shown(&self) -> String {
        self.path.as_ref().map(|path| path.display().to_string()).unwrap_or_default()
    }

    /// No record is written as `null`, so that the change travels like any other.
    pub fn store(&mut self, record: Option<Record>) -> Result<(), String> {
        if std::mem::replace(&mut self.record, record) == self.record {
            return Ok(());
        }
        let stored =
            self.path.iter().try_for_each(|path| write_json(path, &self.record).and(File::open(path))?.sync_all());
        stored.map_err(|error| format!("cannot write {}: {error}", self.shown()))
    }
}
