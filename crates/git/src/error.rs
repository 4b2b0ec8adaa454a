//! What can go wrong, in words that say what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use crate::named;

/// The first to have `GIT_CONFIG_GLOBAL`.
pub(crate) const OLDEST_VERSION: (u32, u32) = (2, 32);

/// A git operation that could not be carried out.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum GitError {
    #[error("git was not found; install git {}.{} or later and put it on PATH", OLDEST_VERSION.0, OLDEST_VERSION.1)]
    NotInstalled,
    #[error("{0} is too old; install git {major}.{minor} or later", major = OLDEST_VERSION.0, minor = OLDEST_VERSION.1)]
    TooOld(String),
    #[error("{0} is not in a git working tree; run `git init` there, or run without `worktree`")]
    NotARepository(PathBuf),
    #[error("`git {command}` failed in {dir}: {message}; put that right and try again")]
    Failed { command: String, dir: PathBuf, message: String },
    #[error("cannot {action} {path}: {source}; check the path, its permissions and the free space")]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("git listed too many files in {0}; add generated folders to .gitignore")]
    TooManyFiles(PathBuf),
    #[error("the name of the folder {0} is not UTF-8; rename it, or run without `worktree`")]
    NotUtf8(PathBuf),
    #[error("{0} is not a text file of patterns; save it as UTF-8")]
    BadPatterns(PathBuf),
    #[error("cannot make a worktree at {0}, as something is there already; move it away")]
    Occupied(PathBuf),
    #[error("{0} is no longer a git worktree; copy what you need from it, then discard it")]
    NotAWorktree(PathBuf),
    #[error("the checkout is no longer at {0}; move it back there")]
    CheckoutGone(PathBuf),
    #[error("the state that {0} started from is gone, as after a discard; try `git apply` on its patch")]
    BaselineGone(PathBuf),
    #[error("a stored git state cannot be read ({0}); the run's journal is damaged, so start a new run")]
    BadToken(#[from] serde_json::Error),
    #[error("`baseRef`: there is no commit `{0}` in {1}; name a branch, a tag or a commit that is there")]
    UnknownRef(String, PathBuf),
    #[error("{0} is outside {1}, which the worktree that it starts from is a copy of; correct `cwd` or `from`")]
    OutsideCheckout(PathBuf, PathBuf),
    #[error("it was interrupted")]
    Cancelled,
}

/// Why a patch was not applied.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// The patch and the working tree disagree. Nothing was changed.
    #[error("it conflicts with the checkout's changes to {}", named(files))]
    Conflict {
        /// The files in conflict, from the repository root.
        files: Vec<String>,
    },
    /// This file was saved each time that it was about to be replaced. Nothing was changed.
    #[error("{0} keeps changing; stop what writes to it")]
    KeepsChanging(PathBuf),
    /// It was being taken back, and these files had been edited meanwhile in ways that do not merge.
    #[error(
        "it was taken back, but not from {}, which had been edited meanwhile; their earlier text is in {backup}",
        named(files)
    )]
    Partial {
        /// The files, from the repository root.
        files: Vec<PathBuf>,
        /// The folder that holds their earlier text.
        backup: PathBuf,
    },
    /// Anything else. Nothing was changed.
    #[error(transparent)]
    Git(#[from] GitError),
}

/// Why a patch did not become commits.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum CommitError {
    #[error("git allows no branch to be called `{0}`")]
    BadName(String),
    #[error("the branch `{0}` exists already")]
    BranchExists(String),
    #[error("a merge, rebase or cherry-pick is under way in the checkout; finish that first")]
    UnderWay,
    #[error("it is for another repository, {0}")]
    OtherRepository(PathBuf),
    #[error("it changes files in {0}, a repository of its own, which a commit cannot carry")]
    InSubmodule(PathBuf),
    #[error("it builds on your uncommitted work in {0}; commit that first")]
    NeedsUncommitted(String),
    #[error("it conflicts with what you have staged in {0}; commit or unstage that first")]
    Staged(String),
    #[error("it conflicts with the commits before it, in {}", named(files))]
    Conflict { files: Vec<String> },
    #[error(transparent)]
    Git(#[from] GitError),
}

/// Adds what was tried, and where, to an I/O error.
pub(crate) trait Context<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, GitError>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, GitError> {
        self.map_err(|source| GitError::Io { action, path: path.to_owned(), source })
    }
}
