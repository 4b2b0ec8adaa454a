//! Merges a worktree's patch into the user's files.
//!
//! The merge is worked out first, and writes nothing. A [`transaction`] then swaps its files in, and a [`log`] of that
//! lets the next command take it back if this one is killed.

mod log;
mod transaction;
mod undo;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

pub use self::log::{ApplyLock, Recovery};
use self::transaction::Outcome;
use crate::command::Git;
use crate::error::{ApplyError, Context, GitError};
use crate::fingerprint::Fingerprint;
use crate::listed;
use crate::merge::{Merged, OnConflict, mark, merge};
use crate::object::{Edit, Oid};
use crate::repo::Repo;
use crate::scan::import;
use crate::scratch::{Lifetime, Scratch};
use crate::worktree::{PatchFiles, Worktree};

/// How often to merge again when the user has saved a file meanwhile.
const ATTEMPTS: usize = 4;
/// Git merges nothing larger.
const MAX_MERGED_BYTES: u64 = 1 << 30;

/// What [`apply`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Applied {
    /// The working tree now has the patch.
    Changed {
        /// The files written or deleted, from the repository root.
        files: Vec<String>,
    },
    /// The working tree now has the patch, with conflict markers.
    Marked {
        /// The files that have those, from the repository root.
        files: Vec<String>,
    },
    /// The working tree already had all of it.
    Already,
    /// The patch holds no change.
    Empty,
}

/// Merges a patch into the checkout that `worktree` was made from: all of it, or none. The worktree's files need not
/// exist, and the user's index stays as it is.
///
/// `earlier` is a patch of this worktree that was applied before. Unless the user has undone it, only what has changed
/// since is merged, or the child's work would conflict with itself.
///
/// Once the caller has recorded that the patch is in, it calls [`ApplyLock::forget`] with the same `name`.
pub fn apply(
    git: &Git,
    lock: &ApplyLock,
    name: &str,
    worktree: &Worktree,
    patch: &PatchFiles,
    earlier: Option<&Path>,
    on_conflict: OnConflict,
) -> Result<Applied, ApplyError> {
    let repo = worktree.base.open(git)?;
    let scratch = Scratch::new(&repo, Lifetime::Temporary)?;
    let (base, theirs) = worktree.patched(&scratch, patch)?;
    let earlier = match earlier {
        Some(earlier) => scratch.read_tree(&base).and_then(|()| scratch.patch(earlier))?,
        None => base.clone(),
    };
    let trees = Trees { base, earlier, theirs };
    let touched = [&trees.theirs, &trees.earlier].map(|tree| scratch.differences(&trees.base, tree));
    let touched: Vec<_> = touched.into_iter().collect::<Result<_, _>>()?;
    let touched: BTreeSet<_> = touched.into_iter().flatten().map(|it| it.path).collect();
    if touched.is_empty() {
        return Ok(Applied::Empty);
    }

    let mut saved = PathBuf::new();
    for _ in 0..ATTEMPTS {
        // Taken before the files are read, so that any later save shows.
        let seen = contents(&repo, &touched)?;
        let Merged { edits, conflicts } = plan(&scratch, &trees, &touched, on_conflict)?;
        if edits.is_empty() {
            return Ok(Applied::Already);
        }
        match lock.transact(&scratch, name, &edits, &seen)? {
            Outcome::Done if !conflicts.is_empty() => return Ok(Applied::Marked { files: listed(&conflicts) }),
            Outcome::Done => return Ok(Applied::Changed { files: listed(edits.iter().map(|(path, _)| path)) }),
            Outcome::SavedMeanwhile(path) => saved = path,
        }
    }
    Err(ApplyError::KeepsChanging(saved))
}

struct Trees {
    base: Oid,
    /// `base` with the patch that was applied before, if any.
    earlier: Oid,
    theirs: Oid,
}

fn contents(repo: &Repo, paths: &BTreeSet<PathBuf>) -> Result<HashMap<PathBuf, Fingerprint>, GitError> {
    let content = |path: &PathBuf| {
        let file = repo.root.join(path);
        Ok((path.clone(), Fingerprint::of_content(&file).cannot("read", &file)?))
    };
    present(repo, paths).into_iter().map(content).collect()
}

/// Those of `paths` that are files. Of two that differ only in case, a disk that ignores case has at most one.
fn present<'a>(repo: &Repo, paths: &'a BTreeSet<PathBuf>) -> Vec<&'a PathBuf> {
    let folded = |path: &Path| path.to_string_lossy().to_lowercase();
    let mut spellings = HashMap::<String, usize>::new();
    paths.iter().for_each(|path| *spellings.entry(folded(path)).or_default() += 1);
    let is_its_twin = |path: &Path| spellings.get(&folded(path)) > Some(&1) && repo.is_in_another_case(path);
    paths.iter().filter(|path| repo.has_file(path) && !is_its_twin(path)).collect()
}

/// What must change in the user's files, and which of them get conflict markers.
fn plan(
    scratch: &Scratch,
    trees: &Trees,
    touched: &BTreeSet<PathBuf>,
    on_conflict: OnConflict,
) -> Result<Merged, ApplyError> {
    let ours = users_tree(scratch, touched)?;
    let applied_before = scratch.differences(&trees.base, &trees.earlier)?;
    let is_undone = !applied_before.is_empty() && !merge(scratch, &trees.base, &ours, applied_before)?.edits.is_empty();
    let base = if is_undone { &trees.base } else { &trees.earlier };
    let Merged { mut edits, mut conflicts } = merge(scratch, base, &ours, scratch.differences(base, &trees.theirs)?)?;
    let mut marked = Vec::new();
    if on_conflict == OnConflict::Mark && !conflicts.is_empty() {
        let sides = [scratch.entries(&ours)?, scratch.entries(base)?, scratch.entries(&trees.theirs)?];
        for path in std::mem::take(&mut conflicts) {
            match mark(scratch, sides.each_ref().map(|side| side.get(&path)))? {
                Some(entry) => {
                    edits.push((path.clone(), Some(entry)));
                    marked.push(path);
                }
                None => conflicts.push(path),
            }
        }
    }
    conflicts.extend(obstructed(scratch.repo, &edits));
    conflicts.sort();
    if conflicts.is_empty() {
        Ok(Merged { edits, conflicts: marked })
    } else {
        Err(ApplyError::Conflict { files: listed(&conflicts) })
    }
}

/// The touched files as the user has them now.
fn users_tree(scratch: &Scratch, touched: &BTreeSet<PathBuf>) -> Result<Oid, GitError> {
    let repo = scratch.repo;
    let present = present(repo, touched);
    let files: Vec<_> = present.iter().map(|path| repo.root.join(path)).collect();
    let mut entries = Vec::new();
    for (path, entry) in present.into_iter().zip(import(scratch, &files, MAX_MERGED_BYTES)?) {
        let unreadable = || std::io::Error::other("it has just changed, or is larger than a gigabyte");
        entries.push((path.clone(), Some(entry.ok_or_else(unreadable).cannot("read", &repo.root.join(path))?)));
    }
    if repo.sparse_patterns().exists() {
        let absent = repo.outside_sparse_checkout()?.into_iter().filter(|file| touched.contains(&file.path));
        entries.extend(absent.map(|file| (file.path, Some(file.entry))));
    }
    scratch.clear_index()?;
    scratch.edit(&entries)?;
    scratch.write_tree()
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

/// Leaves things as a kill would, after this many files have been swapped.
#[cfg(test)]
#[cfg(unix)]
pub(crate) fn cut_short(git: &Git, lock: &ApplyLock, worktree: &Worktree, patch: &PatchFiles, swaps: usize) {
    let repo = worktree.base.open(git).unwrap();
    let scratch = Scratch::new(&repo, Lifetime::Temporary).unwrap();
    let (base, theirs) = worktree.patched(&scratch, patch).unwrap();
    let touched = scratch.differences(&base, &theirs).unwrap().into_iter().map(|it| it.path).collect();
    let edits =
        plan(&scratch, &Trees { earlier: base.clone(), base, theirs }, &touched, OnConflict::Refuse).unwrap().edits;
    let mut transaction = transaction::Transaction::new(repo.root.clone());
    transaction.stage(&scratch, &edits, &contents(&repo, &touched).unwrap()).unwrap();
    lock.write("test", log::State::Swapping, &transaction).unwrap();
    transaction.swaps.truncate(swaps);
    transaction.swap_all().unwrap();
}
