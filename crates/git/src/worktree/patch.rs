//! Turns a worktree into a patch, and a patch back into trees.
//!
//! Beside the patch lie the originals of the files that it touches. With those, it merges into a checkout whatever has
//! become of that checkout's history.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use super::Worktree;
use crate::command::{Git, answer};
use crate::error::{Context, GitError};
use crate::listed;
use crate::merge::merge;
use crate::object::{Edit, Entry, Oid};
use crate::repo::Repo;
use crate::scan::{Scan, changed, import};
use crate::scratch::{Lifetime, Scratch};

/// How much of large or filtered files one patch takes. Git applies no patch of a gigabyte.
pub(crate) const MAX_UNSTORED_BYTES: u64 = 256 << 20;

/// Where a worktree's patch is kept.
#[derive(Clone, Debug)]
pub struct PatchFiles {
    /// What the child changed, as `git apply` takes it.
    pub changes: PathBuf,
    /// The earlier versions of those files, as a patch that creates them.
    pub originals: PathBuf,
}

/// What a patch holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patch {
    /// The changed files, from the repository root. A rename gives both names.
    pub files: Vec<String>,
    /// How many there are, listed or not.
    pub files_changed: u64,
    /// Lines added.
    pub insertions: u64,
    /// Lines removed.
    pub deletions: u64,
    /// The changed files that it cannot hold: they are too large or unreadable, or their originals are gone.
    pub left_out: Vec<PathBuf>,
}

/// A file's versions before and after the child's work.
type Change = (Option<Entry>, Option<Entry>);

/// How a worktree differs from its baseline.
pub(super) struct Work {
    pub changes: BTreeMap<PathBuf, Change>,
    pub left_out: Vec<PathBuf>,
}

impl Worktree {
    /// Writes how the worktree's files differ from its baseline, committed or not.
    /// Each file is replaced whole or not at all. The patch is empty if nothing changed.
    pub fn capture(&self, git: &Git, patch: &PatchFiles) -> Result<Patch, GitError> {
        self.base.open(git)?;
        let repo = self.open(git)?;
        let (scratch, mut found) = self.scan(&repo, Lifetime::Temporary)?;
        let reverted = match self.left_start(scratch.repo)? {
            Some(start) => self.put_back_users_work(start, &scratch, &mut found)?,
            None => Reverted::default(),
        };
        let Work { mut changes, left_out } = self.work(&scratch, &found, patch, &reverted)?;
        self.unadjust_moved_links(
            &scratch,
            changes.iter_mut().filter_map(|(path, (_, new))| Some((&**path, new.as_mut()?))),
        )?;

        // The earlier originals stay, since a patch that was applied before may need them.
        let old = if self.linked_id.is_some() {
            self.baseline.clone()
        } else {
            let earlier = originals(&scratch, patch)?;
            scratch.edit(&changes.iter().map(|(path, (old, _))| (path.clone(), old.clone())).collect::<Vec<_>>())?;
            let all = scratch.write_tree()?;
            if all != earlier || !patch.originals.exists() {
                scratch.write_patch(&scratch.empty_tree()?, &all, &patch.originals)?;
            }
            all
        };
        scratch.read_tree(&old)?;
        scratch.edit(&changes.into_iter().map(|(path, (_, new))| (path, new)).collect::<Vec<_>>())?;
        let new = scratch.write_tree()?;
        scratch.write_patch(&old, &new, &patch.changes)?;
        Ok(Patch { left_out, ..describe(&scratch, &old, &new)? })
    }

    /// What the stored patch holds. The worktree's files need not exist.
    pub fn summary(&self, git: &Git, patch: &PatchFiles) -> Result<Patch, GitError> {
        let repo = self.base.open(git)?;
        let scratch = Scratch::new(&repo, Lifetime::Temporary)?;
        let (old, new) = self.patched(&scratch, patch)?;
        describe(&scratch, &old, &new)
    }

    /// The stored patch's size file by file, as `git diff --stat` gives it.
    pub fn stat(&self, git: &Git, patch: &PatchFiles) -> Result<String, GitError> {
        let repo = self.base.open(git)?;
        let scratch = Scratch::new(&repo, Lifetime::Temporary)?;
        let (old, new) = self.patched(&scratch, patch)?;
        let stat = scratch.diff(&old, &new).arg(format!("--stat=100,70,{}", crate::MAX_LISTED_FILES));
        Ok(String::from_utf8_lossy(&stat.output()?).into_owned())
    }

    /// Two trees that differ by the patch. They hold the files that it touches, and may hold others.
    pub(crate) fn patched(&self, scratch: &Scratch, patch: &PatchFiles) -> Result<(Oid, Oid), GitError> {
        // Format 1 has no originals, and keeps the whole baseline in the user's repository.
        let old = if self.linked_id.is_none() {
            originals(scratch, patch)?
        } else if scratch.has(&self.baseline)? {
            scratch.read_tree(&self.baseline).map(|()| self.baseline.clone())?
        } else {
            return Err(GitError::BaselineGone(self.path.clone()));
        };
        Ok((old, scratch.patch(&patch.changes)?))
    }

    /// `reverted` are unstored files that hold the user's uncommitted work no longer.
    pub(super) fn work(
        &self,
        scratch: &Scratch,
        found: &Scan,
        patch: &PatchFiles,
        reverted: &Reverted,
    ) -> Result<Work, GitError> {
        let is_unstored = |path: &Path| self.contents.unstored.contains_key(path) || found.unstored.contains_key(path);
        let stored = scratch.differences(&self.baseline, &found.files)?.into_iter().filter(|it| !is_unstored(&it.path));
        let mut work = Work { changes: stored.map(|it| (it.path, (it.old, it.new))).collect(), left_out: Vec::new() };
        if self.contents.unstored.is_empty() && found.unstored.is_empty() && self.base.unstored.is_empty() {
            return Ok(work);
        }
        // A worktree that was made again got its copies from a checkout that may have had the patch applied. So a
        // file that was in the patch before is always compared with its first original.
        let known = scratch.entries(&originals(scratch, patch)?)?;
        let patched_before = known.keys().filter(|path| self.base.unstored.contains(path.as_path())).cloned();
        let unstored = changed(&self.contents.unstored, &found.unstored).map(|path| path.0.clone());
        let unstored: BTreeSet<_> =
            unstored.chain(patched_before).filter(|path| !reverted.unedited.contains(path)).collect();
        if unstored.is_empty() {
            return Ok(work);
        }

        let baseline = scratch.entries(&self.baseline)?;
        let size = |path: &Path| {
            let sizes = [&self.contents.unstored, &found.unstored].map(|states| states.get(path).map(|it| it.size));
            sizes.into_iter().flatten().sum::<u64>()
        };
        let mut paths: Vec<_> = unstored.into_iter().collect();
        paths.sort_by_key(|path| size(path));
        let mut total = 0;
        let (fitting, rest): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| {
            total += size(path);
            total <= MAX_UNSTORED_BYTES && !reverted.edited.contains(path)
        });
        work.left_out = rest;

        let files: Vec<_> = fitting.iter().map(|path| self.path.join(path)).collect();
        let news = import(scratch, &files, MAX_UNSTORED_BYTES)?;
        let sources: Vec<_> = fitting.iter().map(|path| self.source().join(path)).collect();
        let copies = import(scratch, &sources, MAX_UNSTORED_BYTES)?;
        for ((path, new), copy) in fitting.into_iter().zip(news).zip(copies) {
            let was_copied = self.contents.unstored.contains_key(&*path) && !self.contents.adjusted.contains(&*path);
            let is_still_there = |state: &crate::scan::FileState| state.is_state_of(&self.source().join(&path));
            let old = match known.get(&path) {
                Some(known) => Some(known.clone()),
                None if !was_copied => baseline.get(&path).cloned(),
                None if self.contents.sources.get(&*path).is_some_and(is_still_there) => copy,
                None => self.smudged(scratch, &path, baseline.get(&path))?,
            };
            // Without its original, a changed file is patched in as a new one, and conflicts with the user's.
            let is_unreadable = new.is_none() && found.unstored.contains_key(&*path);
            if is_unreadable || (was_copied && old.is_none() && new.is_none()) {
                work.left_out.push(path);
            } else if old == new {
                work.changes.remove(&path);
            } else {
                work.changes.insert(path, (old, new));
            }
        }
        Ok(work)
    }

    /// The original of a filtered file that the user has changed since, as its filter gives it back.
    fn smudged(&self, scratch: &Scratch, path: &Path, stored: Option<&Entry>) -> Result<Option<Entry>, GitError> {
        let (Some(start), Some(stored), Some(found)) = (self.start(), stored, self.contents.unstored.get(path)) else {
            return Ok(None);
        };
        let (file, mut object) = (scratch.file("smudged"), std::ffi::OsString::from(format!("{}:", start.as_str())));
        object.push(path);
        let smudge = scratch.repo.git(&["cat-file", "--filters"]).arg(object);
        if answer(smudge.stdout_to(File::create(&file).cannot("write", &file)?))?.is_none()
            || !found.has_content_of(&file)
        {
            return Ok(None);
        }
        let entry = import(scratch, &[file], MAX_UNSTORED_BYTES)?.pop().flatten();
        Ok(entry.map(|entry| Entry { mode: stored.mode, ..entry }))
    }

    /// A child that moves HEAD off the commit of the user's uncommitted work drops that work from its files.
    /// This puts it back in `found`, since the patch would otherwise undo it in the user's checkout.
    pub(super) fn put_back_users_work(
        &self,
        start: &Oid,
        scratch: &Scratch,
        found: &mut Scan,
    ) -> Result<Reverted, GitError> {
        let head = self.base.head.clone().map_or_else(|| scratch.empty_tree(), Ok)?;
        let uncommitted = scratch.differences(&head, start)?.into_iter().filter(|it| !it.is_of_submodule());
        let (unstored, stored): (HashSet<_>, HashSet<_>) =
            uncommitted.map(|it| it.path).partition(|path| self.contents.unstored.contains_key(path.as_path()));
        let mut wanted = scratch.differences(&head, &self.baseline)?;
        wanted.retain(|difference| stored.contains(&difference.path));
        // Where the two conflict, the child has rewritten those lines, and its version stands.
        let edits: Vec<Edit> = merge(scratch, &head, &found.files, wanted)?.edits;
        scratch.edit(&edits)?;
        found.files = scratch.write_tree()?;

        let edited = if unstored.is_empty() {
            Vec::new()
        } else {
            scratch.repo.git(&["diff", "--name-only", "-z", head.as_str(), "--"]).listing()?
        };
        let (edited, unedited) = unstored.into_iter().partition(|path| edited.contains(path));
        Ok(Reverted { edited, unedited })
    }

    /// The commit of the user's uncommitted work, if HEAD is no longer on top of it.
    pub(super) fn left_start(&self, repo: &Repo) -> Result<Option<&Oid>, GitError> {
        match self.start().filter(|start| self.base.head.as_ref() != Some(start)) {
            Some(start) if !repo.is_ancestor(start.as_str(), "HEAD")? => Ok(Some(start)),
            _ => Ok(None),
        }
    }
}

/// Filtered files that have lost the user's uncommitted work, because the child checked out another commit.
#[derive(Default)]
pub(super) struct Reverted {
    /// The child has changed these too. Its work cannot be told from that loss.
    edited: HashSet<PathBuf>,
    unedited: HashSet<PathBuf>,
}

/// Leaves the tree in the scratch's index. A worktree that has not been captured yet has no originals.
fn originals(scratch: &Scratch, patch: &PatchFiles) -> Result<Oid, GitError> {
    scratch.clear_index()?;
    if patch.originals.exists() { scratch.patch(&patch.originals) } else { scratch.write_tree() }
}

fn describe(scratch: &Scratch, old: &Oid, new: &Oid) -> Result<Patch, GitError> {
    if old == new {
        return Ok(Patch::default());
    }
    let differences = scratch.differences(old, new)?;
    let summary = String::from_utf8_lossy(&scratch.diff(old, new).arg("--shortstat").output()?).into_owned();
    let count = |what: &str| {
        let part = summary.split(',').find(|part| part.contains(what));
        part.and_then(|part| part.split_whitespace().next()?.parse().ok()).unwrap_or(0)
    };
    Ok(Patch {
        files: listed(differences.iter().map(|found| &found.path)),
        files_changed: differences.len() as u64,
        insertions: count("insertion"),
        deletions: count("deletion"),
        left_out: Vec::new(),
    })
}
