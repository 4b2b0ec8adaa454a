//! A run's worktrees, as they are kept in its steps' folders. [`muster_git`] does the work on each.

mod error;
mod instructions;
mod lineage;
mod remote;
mod step;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use muster_core::layout::{RunDir, StepDir};
use muster_core::run::Origin;
use muster_core::{NodeId, StepId};
use muster_git::{ApplyLock, Base, Git, GitError};
use muster_platform::process::Shim;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

pub(crate) use self::error::WorktreeError;
pub(crate) use self::lineage::Lineage;
pub(crate) use self::step::{StepWorktree, fate_in_format_1, patch_path, record_fate_in_format_1, unstored_folder};
use crate::blocking::blocking;

/// The state of the checkout that each group's worktrees start from, by the group, its working folder and its ref.
type Bases = HashMap<(NodeId, PathBuf, Option<String>), Arc<OnceCell<Base>>>;

/// The way to one run's worktrees. Clones share the groups' bases. Every method that is not `async` blocks.
#[derive(Clone)]
pub(crate) struct Worktrees {
    pub git: Git,
    dir: RunDir,
    /// Holds the records of the applies that are under way, in any run.
    applying: PathBuf,
    cancel: CancellationToken,
    bases: Arc<Mutex<Bases>>,
}

impl Worktrees {
    pub fn new(shim: Shim, home: &Path, dir: RunDir) -> Self {
        Self {
            git: Git::new(shim, home, dir.path().join("git")),
            dir,
            applying: applying_folder(home),
            cancel: CancellationToken::new(),
            bases: Arc::default(),
        }
    }

    /// The same, but its work ends soon after `cancel` is cancelled.
    pub fn cancelled_by(&self, cancel: &CancellationToken) -> Self {
        Self { git: self.git.cancelled_by(cancel), cancel: cancel.clone(), ..self.clone() }
    }

    /// A file beside the run's git objects.
    pub fn file_in_store(&self, name: &str) -> PathBuf {
        self.dir.path().join("git").join(name)
    }

    pub fn run_dir(&self) -> &RunDir {
        &self.dir
    }

    pub fn step_dir(&self, step: &StepId) -> StepDir {
        self.dir.step(step)
    }

    /// The first step of a group to ask records it. If that step is cancelled meanwhile, the next one does.
    pub async fn base(&self, group: &NodeId, cwd: &Path, origin: Option<&Origin>) -> Result<Base, GitError> {
        let revision = if let Some(Origin::Ref(revision)) = origin { Some(revision.clone()) } else { None };
        let cell = self.base_cell(group, cwd, revision.clone());
        let record = || {
            let (git, cwd) = (self.git.clone(), cwd.to_owned());
            blocking(move || revision.iter().try_fold(Base::of(&git, &cwd)?, |base, revision| base.at(&git, revision)))
        };
        // The step that records it waits until its git has ended. One that only waits for another need not.
        let is_recording = std::sync::atomic::AtomicBool::new(false);
        let base = cell.get_or_try_init(|| {
            is_recording.store(true, std::sync::atomic::Ordering::Relaxed);
            record()
        });
        tokio::pin!(base);
        match self.cancel.run_until_cancelled(&mut base).await {
            Some(base) => base.cloned(),
            None if is_recording.load(std::sync::atomic::Ordering::Relaxed) => base.await.cloned(),
            None => Err(GitError::Cancelled),
        }
    }

    /// Takes a base that was recorded on another machine.
    pub fn set_base(&self, group: &NodeId, cwd: &Path, base: Base) {
        let _ = self.base_cell(group, cwd, None).set(base);
    }

    fn base_cell(&self, group: &NodeId, cwd: &Path, revision: Option<String>) -> Arc<OnceCell<Base>> {
        let mut bases = self.bases.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(bases.entry((group.clone(), cwd.to_owned(), revision)).or_default())
    }

    /// Waits until no other patch is being applied.
    pub fn apply_lock(&self) -> Result<ApplyLock, GitError> {
        ApplyLock::acquire(&self.git, &self.applying)
    }
}

pub(crate) fn applying_folder(home: &Path) -> PathBuf {
    home.join("applying")
}

/// What an apply of this step's patch is called in that folder: `RUN.STEP`.
pub(crate) fn apply_name(run: &RunDir, step: &StepId) -> String {
    format!("{}.{step}", run.path().file_name().unwrap_or_default().display())
}
