//! Merges a worktree's patch into the caller's files.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::error::ApplyError;
use super::listed;
use super::merge::{Merged, merge};
use super::patch::patched;
use super::repo::{Repo, Standing};
use super::sandbox::{Edit, Sandbox};
use super::swap::swap_in;
use super::worktree::Worktree;

/// What [`apply`] did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Applied {
    /// The working tree now has the patch.
    Changed {
        /// The files written or deleted, from the repository root.
        files: Vec<String>,
    },
    /// The working tree already had all of it.
    Already,
    /// The patch holds no change.
    Empty,
}

/// Merges `patch_file` into the working tree that `worktree` was made from: all of it, or none.
/// The worktree's folder need not exist, and the caller's index stays as it is.
///
/// `earlier` is a patch of this worktree that was applied before. Unless the caller has undone it, only what
/// has changed since is merged, or the child's work would conflict with itself.
pub fn apply(worktree: &Worktree, patch_file: &Path, earlier: Option<&Path>) -> Result<Applied, ApplyError> {
    let repo = worktree.open_caller()?;
    let sandbox = Sandbox::new(&repo)?;
    let baseline = &worktree.baseline;
    let theirs = patched(&repo, worktree, patch_file)?;
    let earlier = earlier.map_or_else(|| Ok(baseline.clone()), |patch| patched(&repo, worktree, patch))?;
    let applied_before = sandbox.differences(baseline, &earlier)?;
    let touched: BTreeSet<_> =
        sandbox.differences(baseline, &theirs)?.iter().chain(&applied_before).map(|it| it.path.clone()).collect();
    if touched.is_empty() {
        return Ok(Applied::Empty);
    }

    let _lock = repo.lock()?;
    let (present, absent): (Vec<_>, Vec<_>) = touched.into_iter().partition(|it| repo.has_file(it));
    let absent: HashSet<_> = absent.into_iter().collect();
    // A file outside a sparse checkout is absent without having been deleted.
    let sparse: Vec<_> = (repo.tracked(&repo.index())?.into_iter())
        .filter(|file| file.standing == Standing::Skipped && absent.contains(&file.path))
        .map(|file| (file.path, Some(file.entry)))
        .collect();
    sandbox.edit(&sparse)?;
    sandbox.add(&present)?;
    let ours = sandbox.write_tree()?;
    let undone = !merge(&sandbox, baseline, &ours, applied_before)?.edits.is_empty();
    let base = if undone { baseline } else { &earlier };
    let Merged { edits, mut conflicts } = merge(&sandbox, base, &ours, sandbox.differences(base, &theirs)?)?;

    conflicts.extend(obstructed(&repo, &edits));
    if !conflicts.is_empty() {
        conflicts.sort();
        return Err(ApplyError::Conflict { files: listed(&conflicts) });
    }
    if edits.is_empty() {
        return Ok(Applied::Already);
    }
    swap_in(&repo, &edits)?;
    Ok(Applied::Changed { files: listed(edits.iter().map(|(path, _)| path)) })
}

/// The edits that cannot be made without harming something that the patch does not mention.
fn obstructed(repo: &Repo, edits: &[Edit]) -> Vec<PathBuf> {
    let deleted: HashSet<_> =
        edits.iter().filter(|edit| edit.1.is_none()).map(|edit| repo.root.join(&edit.0)).collect();
    let file_above = |path: &Path| {
        let stays = |above: &Path| !deleted.contains(&repo.root.join(above));
        path.ancestors().skip(1).any(|above| repo.stat(above).is_some_and(|found| !found.is_dir()) && stays(above))
    };
    let files_below = |path: &Path| {
        let goes = |below: &walkdir::DirEntry| below.file_type().is_dir() || deleted.contains(below.path());
        let occupied = repo.stat(path).is_some() && !repo.has_file(path);
        occupied && !WalkDir::new(repo.root.join(path)).into_iter().all(|below| below.is_ok_and(|below| goes(&below)))
    };
    let obstructed = edits.iter().filter(|(path, entry)| match entry {
        Some(_) => file_above(path) || files_below(path),
        // Only the index could record the deletion of a file outside a sparse checkout.
        None => !repo.has_file(path),
    });
    obstructed.map(|(path, _)| path.clone()).collect()
}
