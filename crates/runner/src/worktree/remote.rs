//! A step's worktree whose files are on another machine. Each end has a record of it, and a patch.

use std::fs;
use std::path::{Path, PathBuf};

use muster_core::layout::StepDir;
use muster_core::{StepId, acceptance};
use muster_git::{Base, Mirror, Worktree};
use muster_platform::RealPath;

use super::step::{FOLDER, is_applied, remove, unstored_folder};
use super::{StepWorktree, WorktreeError, Worktrees, patch_path};
use crate::files::{Cannot, write_private};

impl Worktrees {
    /// The client's record, with an empty patch and no files.
    pub fn reserve(&self, step: &StepId, base: &Base) -> Result<StepWorktree, WorktreeError> {
        self.discard(step)?;
        let dir = self.step_dir(step);
        write_private(&patch_path(&dir), "").cannot("write", &patch_path(&dir))?;
        self.record(step, Worktree::reserve(base, &dir.path().join(FOLDER)))
    }

    /// The server's record of a worktree that has been worked in elsewhere, ready to be restored.
    pub fn mirror(&self, step: &StepId, mirror: &Mirror) -> Result<StepWorktree, WorktreeError> {
        let dir = self.step_dir(step);
        let path = dir.path().real_path().cannot("open", dir.path())?.join(FOLDER);
        self.record(step, mirror.worktree(&path, &unstored_folder(&dir)))
    }
}

impl StepWorktree {
    pub fn dir(&self) -> &StepDir {
        &self.dir
    }

    pub fn git(&self) -> &muster_git::Git {
        &self.git
    }

    /// Where its files are in a step's folder, at either end.
    pub fn folder(&self) -> PathBuf {
        self.dir.path().join(FOLDER)
    }

    /// The server is ready to work in it. If its setup command changed files, `setup` is the patch of that.
    pub fn hand_over(&mut self, setup: &Path) -> Result<(), WorktreeError> {
        if fs::metadata(setup).is_ok_and(|patch| patch.len() > 0) {
            self.record.tree.adopt_setup(&self.git, setup)?;
            self.store()?;
        }
        remove(setup)?;
        Ok(self.forget_fate_of_format_1()?)
    }

    /// Describes it without the server's help, from the patch or from any files that can be seen. Nothing is removed.
    pub fn survey(&self, mut description: acceptance::Worktree) -> acceptance::Worktree {
        let patch = self.refresh_patch().and_then(|()| Ok(self.tree().summary(&self.git, &self.patch_files())?));
        match patch {
            Ok(patch) => self.add_patch(&mut description, patch),
            Err(error) => description.kept = Some(format!("its patch could not be taken: {error}")),
        }
        if self.is_whole() {
            description.kept.get_or_insert_with(|| "its machine was not there to clear it away".into());
        }
        description
    }

    /// Makes the server's description name the patch and the checkout here.
    pub fn localize(&self, description: &mut acceptance::Worktree) {
        description.patch_path = description.patch_path.as_ref().map(|_| patch_path(&self.dir));
        description.checkout = Some(self.tree().checkout().to_owned());
        description.applied = is_applied(&self.dir);
    }
}
