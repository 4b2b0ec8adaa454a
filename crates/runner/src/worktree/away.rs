//! A step's worktree whose files are on another machine. Each end has a record of it, and a patch.

use std::fs;
use std::path::{Path, PathBuf};

use muster_core::acceptance;
use muster_core::layout::StepDir;

use super::{FOLDER, StepWorktree, text};
use crate::git::{self, Base, Mirror, Shipment, Wanted};

impl StepWorktree {
    /// A record and an empty patch, with no checkout.
    pub fn reserve(dir: StepDir, base: &Base) -> Result<Self, String> {
        let worktree = Self::replace(dir, |path| git::reserve(base, path).map_err(text))?;
        let _ = fs::remove_file(worktree.patch_path());
        crate::files::write_private(&worktree.patch_path(), "").map_err(text)?;
        Ok(worktree)
    }

    /// The far end's record of one that has been worked in before, ready to be restored.
    pub fn mirror(dir: StepDir, mirror: &Mirror) -> Result<Self, String> {
        let path = dir.path().canonicalize().map_err(text)?.join(FOLDER);
        Self::replace(dir, |_| Ok(mirror.worktree(path)))
    }

    pub fn dir(&self) -> &StepDir {
        &self.dir
    }

    /// Where its files are in a step's folder, at either end.
    pub fn folder(&self) -> PathBuf {
        self.dir.path().join(FOLDER)
    }

    pub fn names_of_checkout(&self, cwd: &Path) -> Vec<PathBuf> {
        self.git.names_of_checkout(cwd)
    }

    pub fn shipment(&self) -> Result<Shipment, String> {
        self.git.shipment().map_err(text)
    }

    pub fn bundle(&self, wanted: &Wanted, file: &Path) -> Result<(), String> {
        self.git.bundle(wanted, file).map_err(text)
    }

    /// Writes what its setup command has changed.
    pub fn write_setup(&self, patch: &Path) -> Result<(), String> {
        self.git.write_setup(patch).map_err(text)
    }

    /// The far end is ready to work in it. If its setup command changed files, `setup` is the patch of that.
    pub fn hand_over(&mut self, setup: &Path) -> Result<(), String> {
        if fs::metadata(setup).is_ok_and(|patch| patch.len() > 0) {
            self.git.adopt_setup(setup).map_err(text)?;
            self.record()?;
        }
        let _ = fs::remove_file(setup);
        self.forget_fate();
        Ok(())
    }

    pub fn ignored_folder(&self) -> Result<Option<std::path::PathBuf>, String> {
        git::ignored_folder(&self.git).map_err(text)
    }

    /// Describes it without the far end's help, from the patch or from any files that can be seen. Nothing is removed.
    pub fn survey(&self, there: acceptance::Worktree) -> acceptance::Worktree {
        let patch = self.refresh_patch().and_then(|()| git::summary(&self.git, &self.patch_path()).map_err(text));
        self.with_patch(there, patch, || self.is_whole().then(|| "its machine was not there to clear it away".into()))
    }

    /// Makes the far end's description name the patch here. A stand-in's patch goes into the checkout.
    pub fn land(&self, there: &mut acceptance::Worktree, applies_patch: bool) -> Result<(), String> {
        there.patch_path = there.patch_path.as_ref().map(|_| self.patch_path());
        let Some(Err(error)) = applies_patch.then(|| self.apply()) else { return Ok(()) };
        there.kept = Some("its patch is not in the checkout".into());
        Err(format!("its edits are only in {}: {error}", self.patch_path().display()))
    }
}
