//! Why work on another machine cannot go on. Each message continues "cannot use machine `NAME`: " or "was lost: ".

use std::io;
use std::path::PathBuf;

use muster_git::GitError;

use super::transport::ConnectError;
use super::wire::WireError;
use crate::executor::health::NotShared;
use crate::executor::local::sandbox::SandboxError;
use crate::executor::local::session::ForkError;
use crate::executor::tasks::Panicked;
use crate::files::FileError;
use crate::worktree::WorktreeError;

#[derive(Debug, thiserror::Error)]
pub(super) enum RemoteError {
    #[error("the step has ended")]
    Cancelled,
    #[error("it spoke out of turn")]
    OutOfTurn,
    #[error("it sent {}, which is no step's file", .0.display())]
    UnexpectedFile(PathBuf),
    /// The server has given up, and has sent the text of its own error.
    #[error("{0}")]
    ServerLeft(String),
    #[error("{} is outside the run's folder", .0.display())]
    OutsideRun(PathBuf),

    #[error("muster was told to end there, as by `scancel`, a time limit or a shutdown")]
    Terminated,
    #[error("the supervisor was lost: {0}")]
    ClientLost(#[source] WireError),
    #[error("git did not finish there, and held up the end of the step")]
    Stuck,
    #[error("the supervisor spoke out of turn")]
    ClientOutOfTurn,
    #[error("cannot lock {}: {source}; use a file system that has `flock`", path.display())]
    Unlockable { path: PathBuf, source: io::Error },
    #[error("an earlier muster still works on this step; end the one that holds {}", .0.display())]
    Claimed(PathBuf),
    #[error("{0}; its copy of the step may hold work, so it is kept. Delete that file to start from the last patch")]
    UnnamedReplica(#[source] FileError),
    #[error("{}: {why}", worktree.display())]
    NoPatch { worktree: PathBuf, why: String },

    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Fork(#[from] ForkError),
    #[error(transparent)]
    NotShared(#[from] NotShared),
    #[error(transparent)]
    Panicked(#[from] Panicked),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Worktree(#[from] WorktreeError),
}
