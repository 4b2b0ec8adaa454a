//! Removes a worktree: on request, or once its patch is known to hold all that matters in it.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use muster_platform::paths::from_bytes;

use super::ignored::Depth;
use super::patch::Reverted;
use super::{IgnoredWork, PatchFiles, Worktree, build_folder, git_folder};
use crate::command::{Git, answer};
use crate::delete::{remove_folder, remove_large_folder};
use crate::error::{Context, GitError};
use crate::named;
use crate::repo::Repo;
use crate::scan::Scan;
use crate::scratch::{Lifetime, Scratch};

/// What [`Worktree::remove_if_rebuildable`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Removal {
    /// The files are gone, and [`Worktree::restore`] can bring them back.
    Removed,
    /// The files stay, for this reason.
    Kept(String),
}

impl Worktree {
    /// Removes the worktree's files if its baseline and its patch give them back. Any doubt keeps them.
    pub fn remove_if_rebuildable(&self, git: &Git, patch: &PatchFiles, ignored: &IgnoredWork) -> Removal {
        let attempt = || match self.reason_to_keep(git, patch, ignored)? {
            Some(reason) => Ok(Removal::Kept(reason)),
            None => self.remove_files(git).and_then(|()| self.unregister(git)).map(|()| Removal::Removed),
        };
        attempt().unwrap_or_else(|error: GitError| Removal::Kept(error.to_string()))
    }

    /// Removes the worktree and its repository, whatever they hold. Safe to repeat.
    pub fn discard(&self, git: &Git) -> Result<(), GitError> {
        Self::remove_all_at(git, &self.path)?;
        self.unregister(git)?;
        match (&self.linked_id, self.base.open(git)) {
            (Some(id), Ok(repo)) => repo.git(&["update-ref", "-d", &format!("refs/muster/{id}")]).run(),
            _ => Ok(()),
        }
    }

    /// What the worktree's files hold that its patch does not.
    pub fn reason_to_keep(
        &self,
        git: &Git,
        patch: &PatchFiles,
        ignored: &IgnoredWork,
    ) -> Result<Option<String>, GitError> {
        if !self.path.exists() {
            return Ok(None);
        }
        let mut files = self.written_ignored_files(git, &ignored.written)?;
        let others = self.new_ignored_files(git, if ignored.in_folders { Depth::InFolders } else { Depth::Loose })?;
        let others: Vec<_> = others.into_iter().filter(|path| !files.contains(path)).collect();
        files.extend(others);
        if !files.is_empty() {
            return Ok(Some(format!("the patch leaves out files that git ignores: {}", named(&files))));
        }
        let repo = self.open(git)?;
        let (scratch, found) = self.scan(&repo, Lifetime::Temporary)?;
        if let Some(reason) = self.changed_repository(&scratch, &found)? {
            return Ok(Some(reason));
        }
        let work = self.work(&scratch, &found, patch, &Reverted::default())?;
        if !work.left_out.is_empty() {
            return Ok(Some(format!("the patch leaves out large or unreadable files: {}", named(&work.left_out))));
        }
        let (old, new) = self.patched(&scratch, patch)?;
        let in_patch: BTreeMap<_, _> =
            scratch.differences(&old, &new)?.into_iter().map(|it| (it.path, it.new)).collect();
        let on_disk: BTreeMap<_, _> = work.changes.into_iter().map(|(path, (_, new))| (path, new)).collect();
        if let Some(path) = in_patch.keys().chain(on_disk.keys()).find(|path| in_patch.get(*path) != on_disk.get(*path))
        {
            return Ok(Some(format!("the patch does not give {} as it is in the worktree", path.display())));
        }
        // In format 1 the stash is the user's own.
        if repo.git_dir == repo.common_dir
            && answer(repo.git(&["rev-parse", "-q", "--verify", "refs/stash"]).run())?.is_some()
        {
            return Ok(Some("the child left changes in its `git stash`, which the patch lacks".into()));
        }
        let abandoned = abandoned_commit(&repo)?;
        Ok(abandoned.map(|commit| {
            format!("the child made commit {commit} and then checked out another, so the patch lacks it")
        }))
    }

    /// A patch has the files of nested repositories that the worktree started with, but not their commits.
    fn changed_repository(&self, scratch: &Scratch, found: &Scan) -> Result<Option<String>, GitError> {
        if let Some(path) = found.left_out.first() {
            return Ok(Some(format!("{} is a repository of its own, which a patch cannot carry", path.display())));
        }
        let starts: BTreeMap<_, _> = self.base.members.iter().map(|member| &member.path).zip(&self.starts).collect();
        let moved = found.members.iter().skip(1).find(|member| starts.get(&member.path) != Some(&&member.head));
        let staged = self.start().map(|start| scratch.differences(start, &found.staged)).transpose()?;
        let restaged = staged.into_iter().flatten().find(|it| it.is_of_submodule() && self.was_submodule_or_is(it));
        let path = moved.map(|member| member.path.0.clone()).or(restaged.map(|it| it.path));
        Ok(path.map(|path| {
            format!("the commit of the submodule {} was changed, which a patch cannot carry", path.display())
        }))
    }

    /// `git add -A` stages an untracked clone as if it were a submodule, which changes nothing.
    fn was_submodule_or_is(&self, difference: &crate::object::Difference) -> bool {
        difference.old.is_some() || !self.base.members.iter().any(|member| *member.path == difference.path)
    }

    /// Removes the worktree's files, whatever they hold. Its repository stays.
    pub fn remove_files(&self, git: &Git) -> Result<(), GitError> {
        remove_files_at(git, &self.path)
    }

    /// Removes whatever there is of a worktree at `path`, for when its record is lost.
    pub fn remove_all_at(git: &Git, path: &Path) -> Result<(), GitError> {
        remove_files_at(git, path).and_then(|()| remove_folder(&git_folder(path)))
    }

    /// Removes the checkout's record of a worktree of format 1. `git worktree prune` would also forget the user's own,
    /// if they are on a disk that is not mounted.
    fn unregister(&self, git: &Git) -> Result<(), GitError> {
        let Some(checkout) = self.linked_id.as_ref().and_then(|_| self.base.open(git).ok()) else { return Ok(()) };
        for record in fs::read_dir(checkout.common_dir.join("worktrees")).into_iter().flatten().flatten() {
            let target = fs::read(record.path().join("gitdir")).unwrap_or_default();
            if from_bytes(target.trim_ascii_end()) == self.path.join(".git") {
                remove_folder(&record.path())?;
            }
        }
        Ok(())
    }
}

/// Once the files are moved aside they count as removed. If `git` is cancelled, deleting them is left to the next call.
fn remove_files_at(git: &Git, path: &Path) -> Result<(), GitError> {
    // Moved aside first, so that a removal that is cut short never looks like files that the child deleted.
    let doomed = path.with_added_extension("removing");
    if path.symlink_metadata().is_ok() {
        fs::create_dir_all(&doomed).cannot("make", &doomed)?;
        fs::rename(path, doomed.join(uuid::Uuid::new_v4().simple().to_string())).cannot("remove", path)?;
    }
    match [doomed, build_folder(path), git_folder(path).join("lfs")]
        .iter()
        .try_for_each(|it| remove_large_folder(git, it))
    {
        Err(GitError::Cancelled) => Ok(()),
        removed => removed,
    }
}

/// A commit made in the worktree that a checkout left behind. One that was amended or reset was meant to go.
fn abandoned_commit(repo: &Repo) -> Result<Option<String>, GitError> {
    let log = answer(repo.git(&["log", "--walk-reflogs", "--format=%H %gs", "HEAD", "--"]).output())?;
    let log = String::from_utf8_lossy(log.as_deref().unwrap_or_default());
    let newest_first: Vec<_> = log.lines().filter_map(|line| line.split_once(' ')).collect();
    let made: HashSet<_> = newest_first.iter().filter(|(_, how)| how.starts_with("commit")).map(|it| it.0).collect();
    for ((_, how), (left, _)) in newest_first.iter().zip(newest_first.iter().skip(1)) {
        if how.starts_with("checkout:") && made.contains(left) && !repo.is_ancestor(left, "HEAD")? {
            return Ok(Some((*left).to_owned()));
        }
    }
    Ok(None)
}
