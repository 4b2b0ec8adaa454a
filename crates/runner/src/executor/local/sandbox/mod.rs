//! The sandboxes of a run's steps on this machine, and what muster itself must not do with their files.

mod confinement;
mod error;
mod paths;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muster_core::StepId;
use muster_core::backend::Backend;
use muster_core::child::Launch;
use muster_core::child::sandbox::Reach;
use muster_core::plan::SandboxMode;
use muster_core::run::Prepare;
use muster_git::{Git, Worktree};
use muster_platform::sandbox::Means;

use self::confinement::Request;
pub(super) use self::confinement::{Confinement, Site};
pub(super) use self::error::SandboxError;
use self::paths::{leads_out, real};

/// pi runs the extensions that it finds here, in a project that it trusts.
const PI_FOLDER: &str = ".pi";

/// Clones share them.
#[derive(Clone)]
pub(super) struct Sandboxes {
    site: Arc<Site>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    steps: HashMap<StepId, Arc<Confinement>>,
    /// What the steps that have started could write.
    used: Vec<Reach>,
}

impl Sandboxes {
    pub fn new(site: Site) -> Self {
        Self { site: Arc::new(site), state: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn of(&self, step: &StepId) -> Option<Arc<Confinement>> {
        self.state().steps.get(step).cloned()
    }

    /// The step has ended. Dropping what this gives removes its temporary folder, which blocks.
    pub fn take(&self, step: &StepId) -> Option<Arc<Confinement>> {
        self.state().steps.remove(step)
    }

    /// Whether a step needs [`Self::confine`].
    pub fn apply_to(&self, prepare: &Prepare) -> bool {
        prepare.sandbox.is_some() || prepare.parent.as_ref().is_some_and(|parent| self.of(parent).is_some())
    }

    /// Comes before anything is made for a sandboxed step. It blocks.
    pub fn begin(&self, git: &Git) -> Result<(), SandboxError> {
        Means::best(&self.site.shim)?;
        Ok(git.distrust_repositories()?)
    }

    /// Makes the step's sandbox, if it needs one and has none. It blocks.
    pub fn confine(&self, step: &StepId, prepare: &Prepare, worktree: Option<&Worktree>) -> Result<(), SandboxError> {
        if !self.apply_to(prepare) || self.of(step).is_some() {
            return Ok(());
        }
        let sandbox = prepare.sandbox.as_ref().ok_or(SandboxError::Unprepared)?;
        let parent = prepare.parent.as_ref().and_then(|parent| self.of(parent));
        let (outer, earlier) = (parent.as_ref().map(|parent| &parent.reach), self.state().used.clone());
        // muster writes this file, at the word of a child that could not.
        if let Some((file, outer)) = prepare.output_file.as_ref().zip(outer)
            && !file.starts_with(&self.site.shared)
            && !real(file).is_ok_and(|file| outer.permits(&file))
        {
            return Err(SandboxError::OutsideParent(file.clone()));
        }
        let made = self.site.confine(&Request { sandbox, cwd: &prepare.cwd, worktree, outer, earlier: &earlier })?;
        self.state().steps.insert(step.clone(), Arc::new(made));
        Ok(())
    }

    /// Puts a child in its step's sandbox, and keeps any child from running extensions that a sandboxed one wrote.
    pub fn apply(&self, step: &StepId, launch: &mut Launch) -> Result<(), SandboxError> {
        if self.warning_of_project(&launch.cwd).is_some() {
            launch.powers.project_trusted = Some(false);
        }
        if launch.powers.sandbox.is_none() {
            return Ok(());
        }
        let confinement = self.of(step).ok_or(SandboxError::Unprepared)?;
        match launch.recipe.backend() {
            Backend::Codex if launch.powers.sandbox_mode() == SandboxMode::Workspace && !confinement.has_folder => {
                return Err(SandboxError::OutsideParent(launch.cwd.clone()));
            }
            Backend::Pi => launch.setup.notes.push(confinement.setup.notice.clone()),
            _ => {}
        }
        launch.setup.sandbox = Some(confinement.setup.clone());
        let mut reach = confinement.reach.clone();
        reach.write.retain(|path| confinement.setup.env.get("TMPDIR").is_none_or(|own| path != Path::new(own)));
        let mut state = self.state();
        if !reach.write.is_empty() && !state.used.contains(&reach) {
            state.used.push(reach);
        }
        Ok(())
    }

    /// Set if a sandboxed step could have written the settings and extensions of the project in `cwd`.
    pub fn warning_of_project(&self, cwd: &Path) -> Option<String> {
        let used = &self.state().used;
        let folder = used.first().and_then(|_| cwd.canonicalize().ok())?.join(PI_FOLDER);
        (folder.exists() && used.iter().any(|reach| reach.permits(&folder)))
            .then(|| format!("{} is not loaded, since a sandboxed step could write it", folder.display()))
    }

    /// Refuses a file that muster is about to write, if a sandboxed step may have pointed it elsewhere. It blocks.
    pub fn check_output(&self, file: &Path) -> Result<(), SandboxError> {
        let used = self.state().used.clone();
        if used.iter().any(|reach| leads_out(file, reach)) { Err(SandboxError::LeadsOut(file.into())) } else { Ok(()) }
    }
}
