//! The record of an apply that is under way. It lies outside the checkout, where any later command finds it.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use muster_platform::files::{create_private, persist};
use muster_platform::lock::Lock;
use serde::{Deserialize, Serialize};

use super::transaction::{Outcome, Transaction};
use crate::command::Git;
use crate::error::{ApplyError, Context, GitError};
use crate::fingerprint::Fingerprint;
use crate::object::Edit;
use crate::scratch::Scratch;

const LOCK: &str = "lock";
const EXTENSION: &str = "json";

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub state: State,
    pub transaction: Transaction,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum State {
    /// None of the user's files has changed.
    Staging,
    Swapping,
    /// The patch is in, for good.
    Committed,
}

/// What became of an apply that was cut short.
#[derive(Debug)]
pub enum Recovery {
    /// Its patch is in the checkout. Record that, and then [`ApplyLock::forget`] it.
    Applied,
    /// Nothing of it is in the checkout.
    TakenBack,
    /// It could not be taken back whole.
    Failed(ApplyError),
}

/// The right to apply patches. While it is held, every record in its folder is of an apply that has ended.
pub struct ApplyLock {
    folder: PathBuf,
    _lock: Lock,
}

impl ApplyLock {
    /// Waits for any other apply to end.
    pub fn acquire(git: &Git, folder: &Path) -> Result<Self, GitError> {
        create_private(folder).cannot("make", folder)?;
        Ok(Self { folder: folder.to_owned(), _lock: git.lock(&folder.join(LOCK))? })
    }

    /// The lock, if an apply has been cut short and none is under way.
    pub fn for_recovery(folder: &Path) -> Option<Self> {
        names(folder).first()?;
        Some(Self { folder: folder.to_owned(), _lock: Lock::try_acquire(&folder.join(LOCK)).ok()?? })
    }

    /// Finishes or takes back each apply that was cut short, and gives its name with what became of it.
    pub fn recover(&self, git: &Git) -> Vec<(String, Recovery)> {
        let recover = |name: &str| {
            let file = self.file(name);
            let record: Record =
                fs::read(&file).and_then(|it| Ok(serde_json::from_slice(&it)?)).cannot("read", &file)?;
            match record.state {
                State::Committed => record.transaction.clear_up().map(|()| Recovery::Applied).map_err(Into::into),
                state => self.take_back(git, name, &record.transaction, state).map(|()| Recovery::TakenBack),
            }
        };
        names(&self.folder)
            .into_iter()
            .map(|name| (name.clone(), recover(&name).unwrap_or_else(Recovery::Failed)))
            .collect()
    }

    /// Drops the record of an apply that is over.
    pub fn forget(&self, name: &str) {
        let _ = fs::remove_file(self.file(name));
    }

    /// Makes the edits, all or none. `seen` has the user's files as they were before they were merged.
    pub(super) fn transact(
        &self,
        scratch: &Scratch,
        name: &str,
        edits: &[Edit],
        seen: &HashMap<PathBuf, Fingerprint>,
    ) -> Result<Outcome, ApplyError> {
        let (git, root) = (&scratch.repo.git, scratch.repo.root.clone());
        if self.is_unfinished(name) {
            return Err(io::Error::other("an earlier apply is not yet taken back"))
                .cannot("write", &self.file(name))?;
        }
        let mut transaction = Transaction::new(root);
        self.write(name, State::Staging, &transaction)?;
        let mut state = State::Staging;
        let mut attempt = || {
            transaction.stage(scratch, edits, seen)?;
            if let Some(swap) = transaction.swaps.iter().find(|swap| !transaction.is_as_merged(swap)) {
                return Ok(Outcome::SavedMeanwhile(swap.path.0.clone()));
            }
            git.check_cancelled()?;
            self.write(name, State::Swapping, &transaction)?;
            state = State::Swapping;
            match transaction.swap_all()? {
                Outcome::Done => self.write(name, State::Committed, &transaction).map(|()| Outcome::Done),
                saved => Ok(saved),
            }
        };
        let outcome = attempt();
        match outcome {
            // The patch is in. If the stage cannot go now, that does not undo it.
            Ok(Outcome::Done) => drop(transaction.clear_up()),
            _ => self.take_back(git, name, &transaction, state)?,
        }
        Ok(outcome?)
    }

    /// The record stays only if it is worth another try.
    fn take_back(&self, git: &Git, name: &str, transaction: &Transaction, state: State) -> Result<(), ApplyError> {
        let backup = self.folder.join(format!("{name}-{}", uuid::Uuid::new_v4().simple()));
        let files =
            if state == State::Swapping { transaction.undo(&git.uncancellable(), &backup)? } else { Vec::new() };
        // From here on, a missing staged file must not pass for one that was swapped in.
        self.write(name, State::Staging, transaction)?;
        transaction.remove_stage()?;
        self.forget(name);
        if files.is_empty() { Ok(()) } else { Err(ApplyError::Partial { files, backup }) }
    }

    pub(super) fn write(&self, name: &str, state: State, transaction: &Transaction) -> Result<(), GitError> {
        let write = || -> io::Result<()> {
            let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
            draft.write_all(&serde_json::to_vec(&Record { state, transaction: transaction.clone() })?)?;
            draft.as_file().sync_all()?;
            persist(draft, &self.file(name)).map(drop)
        };
        write().cannot("write", &self.file(name))
    }

    /// Whether an earlier apply of this name has yet to be taken back.
    fn is_unfinished(&self, name: &str) -> bool {
        self.file(name).exists()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name).with_added_extension(EXTENSION)
    }
}

fn names(folder: &Path) -> Vec<String> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let records = files.filter(|file| file.extension().is_some_and(|extension| extension == EXTENSION));
    records.filter_map(|file| Some(file.file_stem()?.to_str()?.to_owned())).collect()
}
