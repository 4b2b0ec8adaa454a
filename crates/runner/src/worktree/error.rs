//! What can go wrong with a step's worktree.

use std::path::PathBuf;

use muster_git::{ApplyError, CommitError, GitError};

use crate::files::FileError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum WorktreeError {
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Apply(#[from] ApplyError),
    #[error(transparent)]
    Commit(#[from] CommitError),
    #[error("its files are in the checkout, but are not committed: {0}")]
    Uncommitted(CommitError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("the record of its worktree is damaged ({source}); `git apply {}` may still work", patch.display())]
    Damaged { patch: PathBuf, source: FileError },
    #[error("its worktree was discarded; start a new run")]
    Discarded,
    #[error("it starts from the worktree of {0}, which was discarded; start a new run")]
    SourceDiscarded(muster_core::StepId),
}
