//! Swaps many files into a working tree, without ever overwriting one that the user has saved meanwhile.
//!
//! Each new file is written to a slot in a staging folder, and then trades places with the user's. So the user's file
//! is never lost, even if it is saved in that very moment: it is in the slot, where it is checked afterwards.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use muster_platform::entries::{exchange, identity, inherit_permissions, rename_new};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::delete::remove_folder;
use crate::error::{Context, GitError};
use crate::fingerprint::Fingerprint;
use crate::name::Name;
use crate::object::Edit;
use crate::repo::remove_empty_folders_above;
use crate::scratch::Scratch;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Transaction {
    pub root: PathBuf,
    /// In the working tree, because a rename cannot cross file systems.
    pub stage: PathBuf,
    /// Deletions first. Each has the slot of its number.
    pub swaps: Vec<Swap>,
    /// The folders that it has to make.
    pub new_folders: BTreeSet<Name>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Swap {
    pub path: Name,
    /// The user's file as it was merged. `None` if there was none.
    pub old: Option<Fingerprint>,
    /// `None` for a deletion.
    pub new: Option<Staged>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Staged {
    pub content: Fingerprint,
    /// Tells whether the slot still has this file, or the user's.
    pub identity: u64,
}

pub(super) enum Outcome {
    Done,
    /// Nothing has changed, because the user saved this file after it was read.
    SavedMeanwhile(PathBuf),
}

impl Transaction {
    pub fn new(root: PathBuf) -> Self {
        let stage = root.join(format!(".muster-apply-{}", uuid::Uuid::new_v4().simple()));
        Self { root, stage, swaps: Vec::new(), new_folders: BTreeSet::new() }
    }

    pub fn slot(&self, number: usize) -> PathBuf {
        self.stage.join(number.to_string())
    }

    /// A second copy of each new file, which stays as it is. [`Self::undo`] merges with it.
    pub fn pristine(&self, path: &Path) -> PathBuf {
        self.stage.join("pristine").join(path)
    }

    pub fn stage(
        &mut self,
        scratch: &Scratch,
        edits: &[Edit],
        seen: &HashMap<PathBuf, Fingerprint>,
    ) -> Result<(), GitError> {
        let (drafts, pristine) = (self.stage.join("drafts"), self.pristine(Path::new("")));
        let make = || {
            fs::create_dir(&self.stage)?;
            fs::write(self.stage.join(".gitignore"), "*\n")?;
            fs::create_dir(&drafts).and_then(|()| fs::create_dir(&pristine))
        };
        make().cannot("write in", &self.root)?;
        let (writes, deletions): (Vec<_>, Vec<_>) = edits.iter().cloned().partition(|(_, entry)| entry.is_some());
        scratch.clear_index()?;
        scratch.edit(&writes)?;
        scratch.check_out(&drafts)?;
        scratch.check_out(&pristine)?;
        for (path, entry) in deletions.into_iter().chain(writes) {
            let slot = self.slot(self.swaps.len());
            let fill_slot = || {
                fs::rename(drafts.join(&path), &slot)?;
                // Git knows only whether a file is executable, and a private file must stay private.
                if let Some(old) = scratch.repo.stat(&path).filter(|old| old.is_file() && !slot.is_symlink()) {
                    inherit_permissions(&old, &slot)?;
                }
                Ok(Staged { content: Fingerprint::of_content(&slot)?, identity: identity(&slot)? })
            };
            let new = entry.map(|_| fill_slot()).transpose().cannot("write in", &self.stage)?;
            let is_missing = |folder: &&Path| {
                !scratch.repo.stat(folder).is_some_and(|found| found.is_dir())
                    || scratch.repo.is_in_another_case(folder)
            };
            let folders = path.ancestors().skip(1).take_while(is_missing).filter(|_| new.is_some());
            self.new_folders.extend(folders.map(|folder| Name(folder.to_owned())));
            self.swaps.push(Swap { old: seen.get(&path).cloned(), new, path: Name(path) });
        }
        Ok(())
    }

    /// A new file needs no look, as it never replaces another.
    pub fn is_as_merged(&self, swap: &Swap) -> bool {
        swap.old.as_ref().is_none_or(|old| holds(&self.root.join(&swap.path), old))
    }

    pub fn swap_all(&self) -> Result<Outcome, GitError> {
        for (number, swap) in self.swaps.iter().enumerate() {
            let (file, slot) = (self.root.join(&swap.path), self.slot(number));
            let swapped = match (&swap.old, &swap.new) {
                (Some(old), Some(_)) => replace_if(&file, &slot, old),
                (Some(old), None) => Ok(holds(&file, old))
                    .and_then(|is_same| if is_same { fs::rename(&file, &slot).map(|()| true) } else { Ok(false) }),
                (None, _) => {
                    // A folder that the patch has emptied may stand in the place of one that differs only in case.
                    let new_folders = swap.path.ancestors().filter(|folder| self.new_folders.contains(*folder));
                    new_folders.for_each(|folder| drop(fs::remove_dir(self.root.join(folder))));
                    create(&slot, &file)
                }
            };
            if !swapped.cannot("write", &file)? {
                return Ok(Outcome::SavedMeanwhile(swap.path.0.clone()));
            }
        }
        // A program that had a file open goes on writing to it in its slot.
        let is_intact =
            |(number, swap): &(usize, &Swap)| swap.old.as_ref().is_none_or(|old| holds(&self.slot(*number), old));
        let saved = self.swaps.iter().enumerate().find(|it| !is_intact(it));
        Ok(saved.map_or(Outcome::Done, |(_, swap)| Outcome::SavedMeanwhile(swap.path.0.clone())))
    }

    /// After the commit.
    pub fn clear_up(&self) -> Result<(), GitError> {
        if self.stage.exists() {
            let deleted = self.swaps.iter().filter(|swap| swap.new.is_none());
            deleted.for_each(|swap| remove_empty_folders_above(&self.root, &swap.path));
        }
        self.remove_stage()
    }

    pub fn remove_stage(&self) -> Result<(), GitError> {
        remove_folder(&self.stage)
    }
}

pub(super) fn holds(file: &Path, content: &Fingerprint) -> bool {
    Fingerprint::of_content(file).is_ok_and(|found| found == *content)
}

/// Where the file that was replaced waits for an instant, on a file system that cannot exchange two.
pub(super) fn spare(slot: &Path) -> PathBuf {
    slot.with_added_extension("old")
}

/// Makes `file` and `slot` trade places, unless `file` no longer has the `expected` content.
pub(super) fn replace_if(file: &Path, slot: &Path, expected: &Fingerprint) -> io::Result<bool> {
    let trade = || match exchange(slot, file) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => {
            fs::hard_link(file, spare(slot)).or_else(|_| fs::rename(file, spare(slot)))?;
            fs::rename(slot, file)?;
            fs::rename(spare(slot), slot)
        }
        done => done,
    };
    if !holds(file, expected) {
        return Ok(false);
    }
    trade().map(|()| true)
}

/// Returns false if the user has put a file there meanwhile.
fn create(slot: &Path, file: &Path) -> io::Result<bool> {
    if file.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        // The patch has deleted all the files in it.
        WalkDir::new(file).contents_first(true).into_iter().try_for_each(|folder| fs::remove_dir(folder?.path()))?;
    }
    file.parent().map(fs::create_dir_all).transpose()?;
    match rename_new(slot, file) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        done => done.map(|()| true),
    }
}
