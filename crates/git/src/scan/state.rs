//! Tells whether a file has changed, without storing it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::SystemTime;

use muster_platform::entries::is_executable;
use serde::{Deserialize, Serialize};

use super::import::read;
use crate::fingerprint::Fingerprint;
use crate::name::Name;

/// A larger file is known by its size and time alone, so touching it counts as a change.
const MAX_HASHED_BYTES: u64 = 1 << 20;
const HASHING_BUDGET: u64 = 64 << 20;

/// The files that a scan did not store.
pub(crate) type Unstored = BTreeMap<Name, FileState>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileState {
    pub size: u64,
    modified_ns: u64,
    executable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    content: Option<Fingerprint>,
}

/// Reads the states of many files, and hashes the small ones as far as its budget goes.
pub(crate) struct StateReader {
    budget: u64,
}

impl StateReader {
    pub fn new() -> Self {
        Self { budget: HASHING_BUDGET }
    }

    /// `None` if there is no such file.
    pub fn read(&mut self, path: &Path) -> Option<FileState> {
        let found = fs::symlink_metadata(path).ok().filter(|found| !found.is_dir())?;
        let content = read(path, MAX_HASHED_BYTES.min(self.budget)).ok().map(|(_, bytes)| {
            self.budget = self.budget.saturating_sub(bytes.len() as u64);
            Fingerprint::of_bytes(&bytes)
        });
        let modified = found.modified().ok().and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
        let modified_ns = modified.and_then(|since| since.as_nanos().try_into().ok()).unwrap_or_default();
        Some(FileState { size: found.len(), modified_ns, executable: is_executable(&found), content })
    }
}

impl FileState {
    /// Stands for many files at once.
    pub fn of_many(content: Fingerprint) -> Self {
        Self { size: 0, modified_ns: 0, executable: false, content: Some(content) }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        let same_content = match (&self.content, &other.content) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.modified_ns == other.modified_ns,
        };
        same_content && self.size == other.size && self.executable == other.executable
    }

    /// False also where the content was never hashed.
    pub fn has_content_of(&self, path: &Path) -> bool {
        self.content.is_some() && StateReader::new().read(path).is_some_and(|other| other.content == self.content)
    }

    pub fn is_state_of(&self, path: &Path) -> bool {
        StateReader::new().read(path).is_some_and(|now| now.is_same(self))
    }
}

/// The paths that only one side has, or that have changed.
pub(crate) fn changed<'a>(before: &'a Unstored, now: &'a Unstored) -> impl Iterator<Item = &'a Name> {
    let differs = |(path, state): &(&Name, &FileState)| !now.get(*path).is_some_and(|now| now.is_same(state));
    let new = now.keys().filter(|path| !before.contains_key(*path));
    before.iter().filter(differs).map(|(path, _)| path).chain(new)
}
