//! Why a step cannot run in its sandbox. It then does not run.

use std::path::PathBuf;

use muster_git::GitError;
use muster_platform::sandbox::Unavailable;

use crate::files::FileError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SandboxError {
    #[error("its sandbox cannot be enforced here, so it was not run: {0}; see `muster doctor`")]
    Unavailable(#[from] Unavailable),
    #[error(
        "its sandbox cannot be enforced here, so it was not run: without user namespaces, {} cannot be protected in a \
         folder that it may write; set `worktree: true`, or name narrower folders under `write`, or install bubblewrap",
        .0.display()
    )]
    CannotProtect(PathBuf),
    #[error("no sandbox lets a step write in {}; leave that out of `sandbox.write`, `cwd` and `output`", .0.display())]
    Guarded(PathBuf),
    #[error("{} leads through a link out of what a sandboxed step may write; name the place itself", .0.display())]
    LeadsOut(PathBuf),
    #[error("{} is outside the sandbox of the step that this one runs for; name a place inside", .0.display())]
    OutsideParent(PathBuf),
    #[error("{}, in `sandbox.write`, does not exist; create it, or name its folder", .0.display())]
    Missing(PathBuf),
    #[error("its sandbox was not prepared, so it was not run; this is a fault of muster's")]
    Unprepared,
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Git(#[from] GitError),
}
