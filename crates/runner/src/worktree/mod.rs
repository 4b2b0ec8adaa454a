//! A step's worktree and its patch, as they are kept in the step's folder.

mod away;

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use muster_core::layout::StepDir;
use muster_core::{NodeId, acceptance};
use tokio::sync::OnceCell;

use crate::files::{read_json, write_json};
use crate::git::{self, Applied, ApplyError, Base, Removal};

/// Every call blocks. An error is text that names its cause and its fix.
#[derive(Clone)]
pub(crate) struct StepWorktree {
    dir: StepDir,
    git: git::Worktree,
}

/// What has become of a patch.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Fate {
    Applied,
    Discarded,
}

const FOLDER: &str = "worktree";
const RECORD: &str = "worktree.json";
const APPLIED: &str = "applied.patch";
/// There while the worktree is only partly made again, so that a kill never passes for files that the child deleted.
const RESTORING: &str = "restoring";
const FATE: &str = "patch-fate.json";

fn text(error: impl ToString) -> String {
    error.to_string()
}

/// Does work that blocks on another thread.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(text)?
}

type SharedBase = Arc<OnceCell<Result<Base, String>>>;

/// The state of the checkout that each group's worktrees start from, on whichever machine.
#[derive(Clone, Default)]
pub(crate) struct Bases(Arc<Mutex<HashMap<(NodeId, PathBuf), SharedBase>>>);

impl Bases {
    fn cell(&self, group: &NodeId, cwd: &Path) -> SharedBase {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry((group.clone(), cwd.to_owned()))
            .or_default()
            .clone()
    }

    /// The first to ask records it.
    pub async fn of(&self, group: &NodeId, cwd: &Path) -> Result<Base, String> {
        let (cell, cwd) = (self.cell(group, cwd), cwd.to_owned());
        cell.get_or_init(|| blocking(move || git::base(&cwd).map_err(text))).await.clone()
    }

    /// Takes one that was recorded on another machine.
    pub fn settle(&self, group: &NodeId, cwd: &Path, base: Base) {
        let _ = self.cell(group, cwd).set(Ok(base));
    }
}

impl StepWorktree {
    pub fn open(dir: StepDir) -> Option<Self> {
        Some(Self { git: read_json(&dir.path().join(RECORD)).ok()??, dir })
    }

    /// The one that a step goes on with.
    pub fn reopen(dir: StepDir) -> Result<Self, String> {
        let worktree = Self::open(dir).ok_or("the record of its worktree is gone; start a new run")?;
        if worktree.fate() == Some(Fate::Discarded) {
            return Err("its worktree was discarded; start a new run".into());
        }
        Ok(worktree)
    }

    pub fn create(dir: StepDir, base: &Base) -> Result<Self, String> {
        Self::replace(dir, |path| git::create(base, path).map_err(text))
    }

    /// One that is there already was never handed to a child, or the journal would say so.
    fn replace(dir: StepDir, make: impl FnOnce(&Path) -> Result<git::Worktree, String>) -> Result<Self, String> {
        let path = dir.path().join(FOLDER);
        Self::open(dir.clone()).map(|unused| git::discard(&unused.git)).transpose().map_err(text)?;
        let _ = fs::remove_dir_all(&path);
        let worktree = Self { git: make(&path)?, dir };
        worktree.forget_fate();
        worktree.record().map(|()| worktree)
    }

    /// There may be more work in it from now on.
    fn forget_fate(&self) {
        let _ = fs::remove_file(self.dir.path().join(FATE));
    }

    fn record(&self) -> Result<(), String> {
        write_json(&self.dir.path().join(RECORD), &self.git).map(drop).map_err(text)
    }

    /// What is in the worktree now is not the child's work.
    pub fn mark_baseline(&mut self) -> Result<(), String> {
        self.git.mark_baseline().map_err(text)?;
        self.record()
    }

    pub fn restore(&self) -> Result<(), String> {
        let (_lock, restoring) = (self.lock(), self.dir.path().join(RESTORING));
        if !self.is_whole() {
            fs::write(&restoring, "").map_err(text)?;
            self.git.path().exists().then(|| fs::remove_dir_all(self.git.path())).transpose().map_err(text)?;
        }
        git::restore(&self.git, &self.patch_path()).map_err(text)?;
        restoring.exists().then(|| fs::remove_file(restoring)).transpose().map_err(text)?;
        self.forget_fate();
        Ok(())
    }

    fn is_whole(&self) -> bool {
        self.git.path().exists() && !self.dir.path().join(RESTORING).exists()
    }

    /// `diff` takes the patch from another process, and must never put an older one over the last.
    fn lock(&self) -> Option<File> {
        File::open(self.dir.path()).ok().filter(|folder| folder.lock().is_ok())
    }

    pub fn describe(&self) -> acceptance::Worktree {
        let mut described = acceptance::Worktree::default();
        (described.path, described.cwd) = (self.git.path().to_owned(), self.git.cwd());
        described
    }

    /// Adds a patch to a description. `kept` says why the worktree stays, and is asked only if there is a patch.
    fn with_patch(
        &self,
        mut described: acceptance::Worktree,
        patch: Result<git::Patch, String>,
        kept: impl FnOnce() -> Option<String>,
    ) -> acceptance::Worktree {
        match patch {
            Ok(patch) => {
                (described.patch_path, described.kept) = (Some(self.patch_path()), kept().or(described.kept));
                (described.files, described.files_changed) = (patch.files, patch.files_changed);
                (described.insertions, described.deletions) = (patch.insertions, patch.deletions);
            }
            Err(error) => described.kept = Some(format!("its patch could not be taken: {error}")),
        }
        described
    }

    pub fn patch_path(&self) -> PathBuf {
        self.dir.path().join("changes.patch")
    }

    /// Takes the patch, and removes the worktree if that loses nothing.
    pub fn collect(&self, keep: Option<&str>) -> acceptance::Worktree {
        let _lock = self.lock();
        let patch = git::capture(&self.git, &self.patch_path()).map_err(text);
        let removal = || match git::remove_if_rebuildable(&self.git, &self.patch_path()) {
            Removal::Removed => None,
            Removal::Kept(why) => Some(why),
        };
        self.with_patch(self.describe(), patch, || keep.map(str::to_owned).or_else(removal))
    }

    /// A worktree that is still there may be ahead of its patch: its step is running, or was lost.
    pub fn refresh_patch(&self) -> Result<(), String> {
        let _lock = self.lock();
        if self.is_whole() { git::capture(&self.git, &self.patch_path()).map(drop).map_err(text) } else { Ok(()) }
    }

    pub fn apply(&self) -> Result<Applied, ApplyError> {
        let earlier = self.dir.path().join(APPLIED);
        let applied = git::apply(&self.git, &self.patch_path(), Some(earlier.as_path()).filter(|it| it.exists()))?;
        // A patch is only ever replaced whole, so a link keeps this one. Without it, the next apply may conflict.
        let _ = (fs::remove_file(&earlier), fs::hard_link(self.patch_path(), &earlier));
        // Without this note `gc` only keeps the run for longer.
        let _ = write_json(&self.dir.path().join(FATE), &Fate::Applied);
        Ok(applied)
    }

    pub fn discard(&self) -> Result<(), String> {
        git::discard(&self.git).map_err(text)?;
        write_json(&self.dir.path().join(FATE), &Fate::Discarded).map_err(text)?;
        let _ = (fs::remove_file(self.patch_path()), fs::remove_file(self.dir.path().join(APPLIED)));
        Ok(())
    }

    pub fn fate(&self) -> Option<Fate> {
        read_json(&self.dir.path().join(FATE)).ok()?
    }

    /// Whether removing the step's folder would lose work.
    pub fn holds_unapplied_work(&self) -> bool {
        let has_patch = fs::metadata(self.patch_path()).is_ok_and(|patch| patch.len() > 0);
        self.is_whole() || (has_patch && self.fate().is_none())
    }
}
