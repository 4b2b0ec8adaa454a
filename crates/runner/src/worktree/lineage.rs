//! A worktree that starts from another's result. Its patch holds both, so it applies to the checkout by itself.
//!
//! Every call blocks.

use std::fs;
use std::path::{Path, PathBuf};

use muster_core::StepId;
use muster_git::Fingerprint;

use super::step::{APPLIED, FOLDER, INHERITED, RESTORING, are_same};
use super::{StepWorktree, WorktreeError, Worktrees, instructions, patch_path};
use crate::files::{Cannot, replace_file};

/// The versions that a worktree's patch has gone through, from one step to the next.
pub(crate) struct Lineage {
    /// The worktree that the first was made in.
    first: StepId,
    inherited: Vec<Fingerprint>,
    own: Fingerprint,
}

impl Lineage {
    pub fn is_same(&self, other: &Self) -> bool {
        self.first == other.first && self.own == other.own
    }

    /// Whether its patch has all of the other's work, or has knowingly changed it.
    pub fn holds(&self, other: &Self) -> bool {
        self.is_same(other) || (self.first == other.first && self.inherited.contains(&other.own))
    }
}

impl Worktrees {
    /// Records a worktree that is a copy of `source`, with its commits. Restoring it makes its files.
    pub fn copy(&self, source: &StepId, name: &StepId, cwd: &Path, has_setup: bool) -> Result<(), WorktreeError> {
        let original = self.open(source)?.ok_or_else(|| WorktreeError::SourceDiscarded(source.clone()))?;
        self.discard(name)?;
        let dir = self.step_dir(name);
        let mut copy = StepWorktree { dir: dir.clone(), ..original.clone() };
        copy.record.tree = original.tree().copy_to(&self.git, &dir.path().join(FOLDER), cwd, has_setup)?;
        copy.record.written.clear();
        copy.record.sources.push(source.clone());
        instructions::copy_above(copy.tree().checkout(), copy.tree().path())?;

        original.refresh_patch()?;
        let (from, to, folder) = (original.patch_files(), copy.patch_files(), copy.file(INHERITED));
        fs::create_dir(&folder).cannot("make", &folder)?;
        let earlier = original.record.sources.iter().map(|name| (original.inherited(name), copy.inherited(name)));
        let own =
            [(from.changes, to.changes.clone()), (to.changes, copy.inherited(source)), (from.originals, to.originals)];
        for (from, to) in earlier.chain(own).filter(|(from, _)| from.exists()) {
            fs::File::open(from).and_then(|mut patch| replace_file(&to, &mut patch)).cannot("write", &to)?;
        }
        fs::write(copy.file(RESTORING), "").cannot("write", &copy.file(RESTORING))?;
        Ok(copy.store()?)
    }

    /// `None` if it has no patch that can be read.
    pub fn lineage(&self, name: &StepId) -> Option<Lineage> {
        let worktree = self.open(name).ok()??;
        worktree.refresh_patch().ok()?;
        let sources = &worktree.record.sources;
        Some(Lineage {
            first: sources.first().unwrap_or(name).clone(),
            inherited: sources
                .iter()
                .filter_map(|name| Fingerprint::of_content(&worktree.inherited(name)).ok())
                .collect(),
            own: Fingerprint::of_content(&patch_path(&worktree.dir)).ok()?,
        })
    }
}

impl StepWorktree {
    /// The patch of one of its sources, as it was when it was copied.
    fn inherited(&self, source: &StepId) -> PathBuf {
        self.file(INHERITED).join(format!("{source}.patch"))
    }

    /// As much of its patch as has been applied: as its own, or as that of a source.
    pub(super) fn applied_before(&self) -> Option<PathBuf> {
        let was_applied = |source: &&StepId| {
            are_same(&self.inherited(source), &self.dir.path().with_file_name(source.as_str()).join(APPLIED))
        };
        let of_source = || self.record.sources.iter().rfind(was_applied).map(|source| self.inherited(source));
        Some(self.file(APPLIED)).filter(|own| own.exists()).or_else(of_source)
    }
}
