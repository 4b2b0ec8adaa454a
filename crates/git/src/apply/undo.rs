//! Takes a transaction back, however far it got. It goes by what is on the disk, so it can itself be cut short and
//! repeated. What the user has edited since stays.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use muster_platform::entries::{identity, inherit_permissions, rename_new};

use super::transaction::{Staged, Swap, Transaction, holds, replace_if, spare};
use crate::command::{Git, answer};
use crate::error::{Context, GitError};
use crate::fingerprint::Fingerprint;

/// How often to look again at a file that is being saved.
const ATTEMPTS: usize = 10;

impl Transaction {
    /// Gives the files that it could not put back. Their earlier versions are then in `backup`.
    pub fn undo(&self, git: &Git, backup: &Path) -> Result<Vec<PathBuf>, GitError> {
        if !self.root.exists() {
            return Err(GitError::CheckoutGone(self.root.clone()));
        }
        if !self.stage.exists() {
            // The user has cleaned the checkout, and the originals went with the stage.
            let is_in =
                |swap: &&Swap| swap.new.as_ref().is_some_and(|new| holds(&self.root.join(&swap.path), &new.content));
            return Ok(self.swaps.iter().filter(is_in).map(|swap| swap.path.0.clone()).collect());
        }
        let mut stuck = Vec::new();
        let (deletions, writes): (Vec<_>, Vec<_>) = self.swaps.iter().enumerate().partition(|it| it.1.new.is_none());
        let mut undo_all = |swaps: Vec<(usize, &Swap)>| {
            for (number, swap) in swaps {
                let slot = self.slot(number);
                if !self.undo_one(git, swap, &slot)? {
                    let copy = backup.join(&swap.path);
                    let keep =
                        || copy.parent().map(fs::create_dir_all).transpose().and_then(|_| fs::copy(&slot, &copy));
                    slot.is_file().then(keep).transpose().cannot("write", &copy)?;
                    stuck.push(swap.path.0.clone());
                }
            }
            Ok::<_, GitError>(())
        };
        undo_all(writes)?;
        self.new_folders.iter().rev().for_each(|folder| drop(fs::remove_dir(self.root.join(folder))));
        undo_all(deletions)?;
        Ok(stuck)
    }

    /// Returns false if the user's edits are in the way.
    fn undo_one(&self, git: &Git, swap: &Swap, slot: &Path) -> Result<bool, GitError> {
        let file = self.root.join(&swap.path);
        if slot.symlink_metadata().is_err() || file.symlink_metadata().is_err() {
            let _ = fs::rename(spare(slot), slot);
        }
        let in_slot = identity(slot).ok();
        match (&swap.old, &swap.new, in_slot) {
            // It was not swapped, or has been swapped back.
            (_, Some(new), Some(found)) if found == new.identity => Ok(true),
            (Some(_), _, None) | (None, None, _) => Ok(true),
            (None, Some(new), _) => remove_if(&file, slot, new).cannot("remove", &file),
            (Some(_), None, Some(_)) => put_back(slot, &file).cannot("write", &file),
            (Some(old), Some(new), Some(_)) => {
                let is_back = holds(&file, old) && holds(slot, old);
                Ok(is_back || self.swap_back(git, swap, new, slot)?)
            }
        }
    }

    fn swap_back(&self, git: &Git, swap: &Swap, new: &Staged, slot: &Path) -> Result<bool, GitError> {
        let (file, draft) = (self.root.join(&swap.path), slot.with_added_extension("merged"));
        for _ in 0..ATTEMPTS {
            let Ok(current) = Fingerprint::of_content(&file) else {
                return put_back(slot, &file).cannot("write", &file);
            };
            let _ = fs::remove_file(&draft);
            if current == new.content {
                fs::hard_link(slot, &draft).or_else(|_| fs::copy(slot, &draft).map(drop)).cannot("write", &draft)?;
            } else {
                // The user has edited the patched file, so only the patch's own lines are taken out of it.
                let merge = git.command(&self.stage, &["merge-file", "--quiet"]).arg(&draft);
                let merge = merge.arg(self.pristine(&swap.path)).arg(slot);
                if file.is_symlink() || fs::copy(&file, &draft).is_err() || answer(merge.run())?.is_none() {
                    return Ok(false);
                }
                file.metadata().and_then(|found| inherit_permissions(&found, &draft)).cannot("write", &draft)?;
            }
            if !replace_if(&file, &draft, &current).cannot("write", &file)? {
                continue;
            }
            if holds(&draft, &current) {
                return fs::remove_file(slot).map(|()| true).cannot("remove", slot);
            }
            // It was saved in that very instant, so the user's version goes back, to be merged in the next round.
            let ours = Fingerprint::of_content(&file).cannot("read", &file)?;
            replace_if(&file, &draft, &ours).cannot("write", &file)?;
        }
        Ok(false)
    }
}

/// Takes a new file away again, unless the user has edited it.
fn remove_if(file: &Path, slot: &Path, new: &Staged) -> io::Result<bool> {
    if !holds(file, &new.content) {
        return Ok(file.symlink_metadata().is_err());
    }
    fs::rename(file, slot)?;
    if holds(slot, &new.content) { Ok(true) } else { rename_new(slot, file).map(|()| false) }
}

/// Returns false if the user has put another file there.
fn put_back(slot: &Path, file: &Path) -> io::Result<bool> {
    file.parent().map(fs::create_dir_all).transpose()?;
    match rename_new(slot, file) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Ok(Fingerprint::of_content(slot).is_ok_and(|content| holds(file, &content)))
        }
        done => done.map(|()| true),
    }
}
