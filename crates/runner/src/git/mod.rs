//! What muster asks of git: what a child changed, and worktrees whose work comes back as a patch.
//!
//! Every call blocks, and any number may run at once on one repository. Only [`apply`] changes the caller's
//! files, and nothing changes the caller's index, HEAD, branches or stash.
//!
//! Two ideas keep the user's configuration out of the results. The trees made here hold files as the bytes on
//! disk, with no line-ending conversion and no filter (`scan`). And they are hashed, compared, patched and merged
//! in a throwaway git directory that shares nothing with the repository but its objects (`sandbox`).

mod apply;
mod base;
mod command;
mod error;
mod fingerprint;
mod guard;
mod merge;
mod mirror;
mod patch;
mod removal;
mod repo;
mod sandbox;
mod scan;
mod snapshot;
mod swap;
#[cfg(test)]
mod tests;
mod worktree;

pub use apply::{Applied, apply};
pub use base::{Base, base};
pub use error::ApplyError;
pub use fingerprint::Fingerprint;
pub use mirror::{Mirror, Shipment, Wanted};
pub use patch::{Patch, capture, summary};
pub use removal::{Removal, discard, ignored_folder, remove_if_rebuildable};
pub use snapshot::{Changes, Snapshot, changes_since, snapshot};
pub use worktree::{Worktree, create, reserve, restore};

/// The most file names that one result lists.
pub const MAX_LISTED_FILES: usize = 1000;

/// Paths as text for a result: no more than [`MAX_LISTED_FILES`], with U+FFFD for what is not UTF-8.
fn listed<'a>(paths: impl IntoIterator<Item = &'a std::path::PathBuf>) -> Vec<String> {
    paths.into_iter().take(MAX_LISTED_FILES).map(|path| path.to_string_lossy().into_owned()).collect()
}
