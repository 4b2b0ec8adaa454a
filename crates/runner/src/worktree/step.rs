//! One step's worktree and its patch. Every call blocks.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use muster_core::StepId;
use muster_core::acceptance::{self, Fate};
use muster_core::layout::StepDir;
use muster_core::run::{KeepIgnored, Vacated};
use muster_git::{
    Applied, ApplyLock, Base, CheckStart, Git, IgnoredWork, OnConflict, Patch, PatchFiles, Removal, Restored, Series,
    Worktree,
};
use muster_platform::files::create_private;
use muster_platform::lock::Lock;
use serde::{Deserialize, Serialize};

use super::{WorktreeError, Worktrees, instructions};
use crate::files::{Cannot, FileError, read_json, replace_file, write_json};

pub(super) const FOLDER: &str = "worktree";
const RECORD: &str = "worktree.json";
const LOCK: &str = "worktree.lock";
const PATCH: &str = "changes.patch";
const ORIGINALS: &str = "originals.patch";
/// The patch as it was when it was last applied.
pub(super) const APPLIED: &str = "applied.patch";
/// The patch as it was when it was last put on a branch.
const BRANCHED: &str = "branched.patch";
/// The folder of the patch as it was before each follow-up.
const EARLIER: &str = "earlier-patches";
/// The folder of the patches of the worktrees that it comes from.
pub(super) const INHERITED: &str = "inherited-patches";
/// There while the worktree is only partly made again, so that a kill never passes for files that the child deleted.
pub(super) const RESTORING: &str = "restoring";
/// Where format 1 has a patch's fate, which is now in the journal.
const FATE: &str = "patch-fate.json";

#[derive(Clone)]
pub(crate) struct StepWorktree {
    pub(super) git: Git,
    pub(super) dir: StepDir,
    pub(super) record: Record,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    #[serde(flatten)]
    pub tree: Worktree,
    /// What the child's file tools wrote, as of its last ending.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub written: Vec<PathBuf>,
    /// The worktrees whose results it comes from, one from the other, the first first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<StepId>,
}

/// A worktree whose child has ended.
pub(crate) struct Collected {
    pub description: acceptance::Worktree,
    pub warnings: Vec<String>,
    /// Why it has no patch.
    pub error: Option<WorktreeError>,
}

/// A verify command that is under way in a worktree.
pub(crate) struct Check {
    worktree: StepWorktree,
    start: CheckStart,
}

impl Check {
    pub fn end(mut self) -> Result<(), WorktreeError> {
        self.worktree.record.tree.end_check(self.start)?;
        Ok(self.worktree.store()?)
    }
}

impl Worktrees {
    /// `None` if the step has no worktree, or it was discarded.
    pub fn open(&self, step: &StepId) -> Result<Option<StepWorktree>, WorktreeError> {
        let dir = self.step_dir(step);
        let record = read_json(&dir.path().join(RECORD));
        let record = record.map_err(|source| WorktreeError::Damaged { patch: patch_path(&dir), source })?;
        let record = record.filter(|_| fate_in_format_1(&dir) != Some(Fate::Discarded));
        Ok(record.map(|record| StepWorktree { git: self.git.clone(), dir, record }))
    }

    /// The worktree of a step that is known to have had one.
    pub fn reopen(&self, step: &StepId) -> Result<StepWorktree, WorktreeError> {
        self.open(step)?.ok_or(WorktreeError::Discarded)
    }

    /// Also gives warnings, of what the worktree lacks.
    pub fn create(&self, step: &StepId, base: &Base) -> Result<(StepWorktree, Vec<String>), WorktreeError> {
        let source = Some(unstored_folder(&self.step_dir(step))).filter(|folder| folder.exists());
        // A worktree that is there already was never handed to a child, or the journal would say so.
        self.discard(step)?;
        let dir = self.step_dir(step);
        create_private(dir.path()).cannot("make", dir.path())?;
        let (tree, warnings) = Worktree::create(&self.git, base, &dir.path().join(FOLDER), source.as_deref())?;
        if source.is_none() {
            instructions::copy_above(tree.checkout(), tree.path())?;
        }
        Ok((self.record(step, tree)?, warnings))
    }

    pub(super) fn record(&self, step: &StepId, tree: Worktree) -> Result<StepWorktree, WorktreeError> {
        let record = Record { tree, written: Vec::new(), sources: Vec::new() };
        let worktree = StepWorktree { git: self.git.clone(), dir: self.step_dir(step), record };
        worktree.store()?;
        Ok(worktree)
    }

    /// Deletes a step's worktree and its patch, even if its record is damaged. Safe to repeat.
    pub fn discard(&self, step: &StepId) -> Result<(), WorktreeError> {
        let dir = self.step_dir(step);
        match self.open(step) {
            Ok(Some(worktree)) => worktree.record.tree.discard(&self.git)?,
            Ok(None) | Err(_) => Worktree::remove_all_at(&self.git, &dir.path().join(FOLDER))?,
        }
        for folder in [EARLIER, INHERITED].map(|name| dir.path().join(name)).iter().filter(|it| it.exists()) {
            fs::remove_dir_all(folder).cannot("remove", folder)?;
        }
        [PATCH, ORIGINALS, APPLIED, BRANCHED, RESTORING, FATE, RECORD]
            .iter()
            .try_for_each(|name| remove(&dir.path().join(name)))?;
        Ok(())
    }

    /// Removes a shared worktree whose steps have ended, if it may. Gives warnings.
    pub fn clear_away(&self, Vacated { name, keep, keep_ignored }: Vacated) -> Vec<String> {
        let warnings = match self.open(&name) {
            Ok(Some(worktree)) if worktree.is_whole() => {
                let Collected { description, mut warnings, .. } = worktree.collect(keep.clone(), keep_ignored);
                let kept = description.kept.filter(|_| keep.is_none());
                warnings.extend(kept.map(|why| format!("it stays in {}: {why}", description.path.display())));
                warnings
            }
            opened => opened.err().iter().map(ToString::to_string).collect(),
        };
        warnings.iter().map(|warning| format!("{name}: {warning}")).collect()
    }

    /// What removing a step's folder would lose.
    pub fn unapplied_work(&self, step: &StepId) -> Result<Option<String>, WorktreeError> {
        let dir = self.step_dir(step);
        let worktree = self.open(step)?;
        if let Some(worktree) = &worktree {
            worktree.refresh_patch()?;
        }
        if size(&patch_path(&dir))? > 0 && !is_applied(&dir) && !is_still(&dir, BRANCHED) {
            return Ok(Some("a patch that is not applied; apply that, or discard it".into()));
        }
        let reason = match worktree {
            Some(worktree) if worktree.is_whole() => {
                let ignored = IgnoredWork { written: worktree.record.written.clone(), in_folders: true };
                worktree.record.tree.reason_to_keep(&self.git, &worktree.patch_files(), &ignored)?
            }
            Some(_) => None,
            None => dir.path().join(FOLDER).exists().then(|| "it has no record".into()),
        };
        Ok(reason.map(|reason| format!("a worktree, because {reason}; take what you need from it, and discard it")))
    }
}

impl StepWorktree {
    pub fn tree(&self) -> &Worktree {
        &self.record.tree
    }

    pub(super) fn store(&self) -> Result<(), FileError> {
        let file = self.file(RECORD);
        let json = serde_json::to_vec(&self.record).map_err(io::Error::from).cannot("write", &file)?;
        replace_file(&file, &mut json.as_slice()).cannot("write", &file)
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn patch_files(&self) -> PatchFiles {
        PatchFiles { changes: patch_path(&self.dir), originals: self.file(ORIGINALS) }
    }

    /// What is in the worktree now is not the child's work.
    pub fn mark_baseline(&mut self) -> Result<(), WorktreeError> {
        self.record.tree.mark_baseline(&self.git)?;
        Ok(self.store()?)
    }

    /// See [`Worktree::begin_check`].
    pub fn begin_check(self) -> Result<Check, WorktreeError> {
        Ok(Check { start: self.tree().begin_check(&self.git)?, worktree: self })
    }

    /// Makes its files again if they are gone. They do not count until [`Self::finish_restoring`].
    pub fn restore(&mut self) -> Result<Restored, WorktreeError> {
        let _lock = self.lock()?;
        if !self.is_whole() {
            self.keep_earlier_patch()?;
            fs::write(self.file(RESTORING), "").cannot("write", &self.file(RESTORING))?;
            self.record.tree.remove_files(&self.git)?;
        }
        let files = self.patch_files();
        Ok(self.record.tree.restore(&self.git, &files)?)
    }

    /// What comes next may spoil work that was complete.
    fn keep_earlier_patch(&self) -> Result<(), FileError> {
        let (patch, folder) = (patch_path(&self.dir), self.file(EARLIER));
        if size(&patch)? == 0 || self.file(RESTORING).exists() {
            return Ok(());
        }
        fs::create_dir_all(&folder).cannot("make", &folder)?;
        let copy = folder.join(format!("{}.patch", fs::read_dir(&folder).cannot("read", &folder)?.count() + 1));
        fs::File::open(patch).and_then(|mut patch| replace_file(&copy, &mut patch)).cannot("write", &copy)
    }

    /// Takes back what a second setup has done to the child's files.
    pub fn reset_to_patch(&mut self) -> Result<(), WorktreeError> {
        let files = self.patch_files();
        Ok(self.record.tree.reset_to_patch(&self.git, &files)?)
    }

    pub fn finish_restoring(&self) -> Result<(), WorktreeError> {
        self.store()?;
        remove(&self.file(RESTORING))?;
        Ok(self.forget_fate_of_format_1()?)
    }

    /// There may be more work in it from now on.
    pub(super) fn forget_fate_of_format_1(&self) -> Result<(), FileError> {
        remove(&self.file(FATE))
    }

    pub(super) fn is_whole(&self) -> bool {
        self.tree().path().exists() && !self.file(RESTORING).exists()
    }

    /// `diff` takes the patch from another process, and must never put an older one over the last.
    fn lock(&self) -> Result<Lock, WorktreeError> {
        Ok(self.git.lock(&self.file(LOCK))?)
    }

    pub fn describe(&self) -> acceptance::Worktree {
        let mut description = acceptance::Worktree::default();
        description.path = self.tree().path().to_owned();
        description.cwd = self.tree().cwd();
        description.checkout = Some(self.tree().checkout().to_owned());
        description.from = self.record.sources.last().cloned();
        description
    }

    pub(super) fn add_patch(&self, description: &mut acceptance::Worktree, patch: Patch) {
        description.patch_path = Some(patch_path(&self.dir));
        description.files = patch.files;
        description.files_changed = patch.files_changed;
        description.insertions = patch.insertions;
        description.deletions = patch.deletions;
        description.applied = is_applied(&self.dir);
        description.branched = is_still(&self.dir, BRANCHED);
    }

    /// Takes the patch of a worktree that other steps go on working in.
    pub fn take_patch(&self) -> Collected {
        let mut collected = Collected { description: self.describe(), warnings: Vec::new(), error: None };
        match self.lock().and_then(|_lock| self.capture()) {
            Ok(patch) => self.add_patch(&mut collected.description, patch),
            Err(error) => collected.error = Some(error),
        }
        collected
    }

    /// A restore that failed has left the last patch as it was.
    fn capture(&self) -> Result<Patch, WorktreeError> {
        let take = if self.file(RESTORING).exists() { Worktree::summary } else { Worktree::capture };
        Ok(take(self.tree(), &self.git, &self.patch_files())?)
    }

    /// Takes the patch, and removes the worktree unless `keep` says why it must stay, or that would lose something.
    pub fn collect(mut self, keep: Option<String>, ignored: KeepIgnored) -> Collected {
        let mut collected = Collected { description: self.describe(), warnings: Vec::new(), error: None };
        let ignored = IgnoredWork { written: ignored.written, in_folders: ignored.in_folders };
        let mut take_patch = || {
            let _lock = self.lock()?;
            let (tree, files) = (&self.record.tree, self.patch_files());
            let patch = self.capture()?;
            let unpatched = [tree.written_ignored_files(&self.git, &ignored.written)?, patch.left_out.clone()].concat();
            if !unpatched.is_empty() {
                let (names, folder) = (muster_git::named(&unpatched), tree.path().display());
                let warning = format!(
                    "its patch lacks files that are ignored by git, too large or unreadable: {names}; they stay in {folder}"
                );
                collected.warnings.push(warning);
            }
            self.add_patch(&mut collected.description, patch);
            collected.warnings.extend(self.branch_warning()?);
            let removal = || match tree.remove_if_rebuildable(&self.git, &files, &ignored) {
                Removal::Removed => None,
                Removal::Kept(why) => Some(why),
            };
            let may_go = self.is_whole() && keep.is_none() && !ignored.in_folders;
            let folders = if may_go { tree.changed_ignored_folders(&self.git)? } else { Vec::new() };
            collected.description.kept = if self.is_whole() { keep.clone().or_else(removal) } else { None };
            if collected.description.kept.is_none() && !folders.is_empty() {
                collected.warnings.push(format!(
                    "what it installed or built in {} is in no patch, and went with its worktree; install or build \
                     that again after an apply, or in a follow-up",
                    muster_git::named(&folders)
                ));
            }
            Ok::<_, WorktreeError>(())
        };
        if let Err(error) = take_patch() {
            collected.description.kept = Some(format!("its patch could not be taken: {error}"));
            collected.error = Some(error);
        }
        if collected.description.kept.is_some() && self.record.written != ignored.written {
            self.record.written = ignored.written;
            collected.warnings.extend(self.store().err().map(|error| error.to_string()));
        }
        collected
    }

    fn branch_warning(&self) -> Result<Option<String>, WorktreeError> {
        let branches = self.tree().own_branches(&self.git)?;
        Ok((!branches.is_empty()).then(|| {
            format!(
                "the branches that it made or moved ({}) are not in your repository, but in {}, unless that was a \
                 copy on another machine; `apply` with `branch` brings the commits of a worktree's result",
                muster_git::named(&branches),
                self.tree().git_dir().display()
            )
        }))
    }

    /// A worktree that is still there may be ahead of its patch: its step is running, or was lost.
    pub fn refresh_patch(&self) -> Result<(), WorktreeError> {
        let _lock = self.lock()?;
        if self.is_whole() {
            self.tree().capture(&self.git, &self.patch_files())?;
        }
        Ok(())
    }

    /// The caller then records the patch's fate, and has `lock` forget `name`.
    pub fn apply(&self, lock: &ApplyLock, name: &str, on_conflict: OnConflict) -> Result<Applied, WorktreeError> {
        let (files, earlier) = (self.patch_files(), self.applied_before());
        let applied = muster_git::apply(&self.git, lock, name, self.tree(), &files, earlier.as_deref(), on_conflict)?;
        self.note(Fate::Applied);
        Ok(applied)
    }

    /// Its commits for HEAD, which are not yet published.
    pub fn commits(&self, message: &str) -> Result<(Series, Vec<(String, String)>), WorktreeError> {
        let mut series = Series::on_head(&self.git, self.tree())?;
        let commits = series.add(self.tree(), &self.patch_files(), self.applied_before().as_deref(), message)?;
        series.check_index()?;
        Ok((series, commits))
    }

    pub fn add_to_branch(&self, series: &mut Series, message: &str) -> Result<Vec<(String, String)>, WorktreeError> {
        Ok(series.add(self.tree(), &self.patch_files(), None, message)?)
    }

    /// Keeps a copy of the patch as it has met this fate. Without that `gc` only keeps the run for longer, and an apply
    /// after a follow-up may conflict.
    pub fn note(&self, fate: Fate) {
        let name = if fate == Fate::Branched { BRANCHED } else { APPLIED };
        let copied =
            fs::File::open(patch_path(&self.dir)).and_then(|mut patch| replace_file(&self.file(name), &mut patch));
        if let Err(error) = copied {
            tracing::warn!(%error, "{name} was not written");
        }
    }
}

/// On the server: the checkout's filtered and large files, which come apart from its commits.
pub(crate) fn unstored_folder(dir: &StepDir) -> PathBuf {
    dir.path().join("unstored")
}

pub(crate) fn patch_path(dir: &StepDir) -> PathBuf {
    dir.path().join(PATCH)
}

/// Whether the patch is still the one that was applied.
pub(super) fn is_applied(dir: &StepDir) -> bool {
    is_still(dir, APPLIED)
}

/// Whether the patch is the same as its copy of this name.
fn is_still(dir: &StepDir, copy: &str) -> bool {
    are_same(&dir.path().join(copy), &patch_path(dir))
}

pub(super) fn are_same(one: &Path, other: &Path) -> bool {
    let content = |file| muster_git::Fingerprint::of_content(file).ok();
    content(one).is_some_and(|one| Some(one) == content(other))
}

pub(crate) fn fate_in_format_1(dir: &StepDir) -> Option<Fate> {
    read_json(&dir.path().join(FATE)).ok().flatten()
}

/// For a run whose supervisor is of a release that has no such fact.
pub(crate) fn record_fate_in_format_1(dir: &StepDir, fate: Fate) -> Result<(), FileError> {
    let file = dir.path().join(FATE);
    write_json(&file, &fate).map(drop).cannot("write", &file)
}

fn size(file: &Path) -> Result<u64, FileError> {
    match fs::metadata(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
        found => found.map(|found| found.len()).cannot("read", file),
    }
}

pub(super) fn remove(file: &Path) -> Result<(), FileError> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.cannot("remove", file),
    }
}
