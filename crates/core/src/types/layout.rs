//! Where things are in a run's folder.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::StepId;

/// A run's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct RunDir(PathBuf);

impl RunDir {
    /// The run folder at this absolute path.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// The folder itself.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The journal.
    pub fn journal(&self) -> PathBuf {
        self.0.join("events.jsonl")
    }

    /// The run document, kept up to date.
    pub fn status(&self) -> PathBuf {
        self.0.join("status.json")
    }

    /// The run document, once the run has ended.
    pub fn result(&self) -> PathBuf {
        self.0.join("result.json")
    }

    /// The result, for people.
    pub fn summary(&self) -> PathBuf {
        self.0.join("summary.md")
    }

    /// What a parent was last told of the run, for another process that has the same conversation open.
    #[doc(hidden)]
    pub fn account(&self) -> PathBuf {
        self.0.join("account.json")
    }

    /// `{chain_dir}`: a folder that the run's children share.
    pub fn shared(&self) -> PathBuf {
        self.0.join("chain")
    }

    /// The notes of children that have `progress` set.
    pub fn progress(&self) -> PathBuf {
        self.shared().join("progress.md")
    }

    /// One step's folder.
    pub fn step(&self, step: &StepId) -> StepDir {
        StepDir(self.0.join("steps").join(step.as_str()))
    }
}

/// A step's folder.
#[derive(Clone, Debug)]
pub struct StepDir(PathBuf);

impl StepDir {
    /// The folder itself.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The task, as the child got it.
    pub fn input(&self) -> PathBuf {
        self.0.join("input.md")
    }

    /// The whole answer. One that follows `earlier` answers has a file of its own.
    pub fn output(&self, earlier: usize) -> PathBuf {
        self.0.join(if earlier == 0 { "output.md".into() } else { format!("output-{}.md", earlier + 1) })
    }

    /// The step's row of the run document, without its answer.
    pub fn metadata(&self) -> PathBuf {
        self.0.join("meta.json")
    }

    /// The finished entries of the transcript.
    #[doc(hidden)]
    pub fn transcript(&self) -> PathBuf {
        self.0.join("transcript.jsonl")
    }

    /// The entries that are under way.
    #[doc(hidden)]
    pub fn current_entries(&self) -> PathBuf {
        self.0.join("current.jsonl")
    }

    /// The transcript as plain text, written as things happen.
    pub fn log(&self) -> PathBuf {
        self.0.join("transcript.log")
    }

    /// The child's own session file.
    pub fn session(&self) -> PathBuf {
        self.0.join("session.jsonl")
    }
}
