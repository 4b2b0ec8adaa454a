//! What muster asks of git: what a child changed, and worktrees whose work comes back as a patch.
//!
//! This crate is shared between muster's own crates, and promises nothing to others. Every call blocks, and any number
//! may run at once on one repository.
//!
//! Only [`apply`] writes to the user's checkout, and only a [`Series`] to its `.git`. Three things make that so:
//!
//! - Trees are hashed, compared and merged in a throwaway git directory (`scratch`), which reads the repository's
//!   objects and writes its own elsewhere. It has none of the user's settings, so those cannot change a result.
//! - Those trees hold files as the bytes on disk. Filtered and large files stay out of them (`scan`).
//! - A worktree has a repository of its own, which borrows the checkout's objects (`worktree`).

#![doc(hidden)]

mod apply;
mod branches;
mod command;
mod commit;
mod delete;
mod distrust;
mod error;
mod fingerprint;
mod folders;
mod merge;
mod mirror;
mod name;
mod object;
mod repo;
mod scan;
mod scratch;
mod snapshot;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod worktree;

pub use apply::{Applied, ApplyLock, Recovery, apply};
pub use branches::branches;
pub use command::Git;
pub use commit::Series;
pub use delete::remove_folder;
pub use error::{ApplyError, CommitError, GitError};
pub use fingerprint::Fingerprint;
pub use merge::OnConflict;
pub use mirror::{Manifest, Mirror, Wanted};
pub use snapshot::{Changes, Snapshot, changes_since, snapshot};
pub use worktree::{Base, CheckStart, Environment, IgnoredWork, Patch, PatchFiles, Removal, Restored, Worktree};

/// The most file names that one result lists.
pub const MAX_LISTED_FILES: usize = 1000;
/// The most file names that one sentence gives.
const MAX_NAMED_FILES: usize = 10;

/// Paths as text for a result: no more than [`MAX_LISTED_FILES`], with U+FFFD for what is not UTF-8.
fn listed(paths: impl IntoIterator<Item: AsRef<std::path::Path>>) -> Vec<String> {
    paths.into_iter().take(MAX_LISTED_FILES).map(|path| path.as_ref().to_string_lossy().into_owned()).collect()
}

/// Paths as a part of a sentence.
pub fn named(paths: &[impl AsRef<std::path::Path>]) -> String {
    let names = listed(paths.iter().take(MAX_NAMED_FILES)).join(", ");
    match paths.len().saturating_sub(MAX_NAMED_FILES) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}
