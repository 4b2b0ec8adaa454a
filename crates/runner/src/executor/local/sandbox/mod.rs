//! The sandboxes of a run's steps on this machine.

mod confinement;
mod environment;
mod error;
mod paths;
mod records;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muster_core::StepId;
use muster_core::backend::Backend;
use muster_core::child::Launch;
use muster_core::plan::SandboxMode;
use muster_core::run::Prepare;
use muster_git::{Git, Worktree};
use muster_platform::sandbox::Means;

pub(super) use self::confinement::{Confinement, Site};
use self::confinement::{Purpose, Request};
pub(crate) use self::error::SandboxError;
pub(crate) use self::records::Records;

/// pi runs the extensions that it finds here, in a project that it trusts.
const PI_FOLDER: &str = ".pi";

/// Clones share them.
#[derive(Clone)]
pub(super) struct Sandboxes {
    site: Arc<Site>,
    steps: Arc<Mutex<HashMap<StepId, Arc<Confinement>>>>,
    pub records: Records,
}

impl Sandboxes {
    pub fn new(site: Site, records: Records) -> Self {
        Self { site: Arc::new(site), steps: Arc::default(), records }
    }

    fn steps(&self) -> MutexGuard<'_, HashMap<StepId, Arc<Confinement>>> {
        self.steps.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The step's sandbox, for something that is about to run in it.
    pub fn enter(&self, step: &StepId) -> Option<Arc<Confinement>> {
        let confinement = self.steps().get(step).cloned()?;
        self.records.admit(confinement.lasting_reach());
        Some(confinement)
    }

    /// The step has ended. Dropping what this gives removes its temporary folder, which blocks.
    pub fn take(&self, step: &StepId) -> Option<Arc<Confinement>> {
        self.steps().remove(step)
    }

    /// Whether a step has a sandbox, or should have.
    pub fn apply_to(&self, prepare: &Prepare) -> bool {
        prepare.sandbox.is_some() || prepare.parent.as_ref().is_some_and(|parent| self.steps().contains_key(parent))
    }

    /// Comes before anything is made for a sandboxed step. It blocks.
    pub fn begin(&self, git: &Git) -> Result<(), SandboxError> {
        Means::best(&self.site.shim)?;
        Ok(git.distrust_repositories()?)
    }

    /// Makes the step's sandbox, if it has one. It blocks.
    pub fn confine(&self, step: &StepId, prepare: &Prepare, worktree: Option<&Worktree>) -> Result<(), SandboxError> {
        let made = self.make(prepare, worktree, Purpose::Step)?;
        self.steps().extend(made.map(|made| (step.clone(), Arc::new(made))));
        Ok(())
    }

    /// The sandbox of a setup command that is about to run. It blocks.
    pub fn for_setup(&self, prepare: &Prepare, worktree: &Worktree) -> Result<Option<Confinement>, SandboxError> {
        let made = self.make(prepare, Some(worktree), Purpose::Setup)?;
        Ok(made.inspect(|made| self.records.admit(made.lasting_reach())))
    }

    fn make(
        &self,
        prepare: &Prepare,
        worktree: Option<&Worktree>,
        purpose: Purpose,
    ) -> Result<Option<Confinement>, SandboxError> {
        if !self.apply_to(prepare) {
            return Ok(None);
        }
        let parent = prepare.parent.as_ref().and_then(|parent| self.steps().get(parent).cloned());
        let made = self.site.confine(&Request {
            sandbox: prepare.sandbox.as_ref().ok_or(SandboxError::Unprepared)?,
            cwd: &prepare.cwd,
            output: prepare.output_file.as_deref(),
            worktree,
            purpose,
            outer: parent.as_ref().map(|parent| &parent.reach),
            earlier: &self.records.all(),
        })?;
        self.records.store(&made.lasting_reach())?;
        Ok(Some(made))
    }

    /// Puts a child in its step's sandbox, and keeps any child from running extensions that a sandboxed one wrote.
    pub fn apply(&self, step: &StepId, launch: &mut Launch) -> Result<(), SandboxError> {
        if self.records.warning_of_project(&launch.cwd).is_some() {
            launch.powers.project_trusted = Some(false);
        }
        if launch.powers.sandbox.is_none() {
            return Ok(());
        }
        let confinement = self.enter(step).ok_or(SandboxError::Unprepared)?;
        match launch.recipe.backend() {
            Backend::Codex if launch.powers.sandbox_mode() == SandboxMode::Workspace && !confinement.has_folder => {
                return Err(SandboxError::OutsideParent(launch.cwd.clone()));
            }
            Backend::Pi => launch.setup.notes.push(confinement.setup.notice.clone()),
            _ => {}
        }
        launch.setup.sandbox = Some(confinement.setup.clone());
        Ok(())
    }
}
