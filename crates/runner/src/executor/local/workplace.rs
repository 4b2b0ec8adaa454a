//! Where a step works: its worktree, the variables that go with that, its baseline, and in the end its patch.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muster_core::StepId;
use muster_core::acceptance::{Changes, CommandOutcome, StartError};
use muster_core::journal::Workplace;
use muster_core::run::{Origin, Prepare, Save, Saved, Shell, Vacated, WorktreeOrder};
use muster_git::{GitError, MAX_LISTED_FILES, Restored, Snapshot, Worktree};
use muster_platform::RealPath;
use muster_platform::process::Shim;
use tokio_util::sync::CancellationToken;

use super::branches::Branches;
use super::obstacle::{obstacle, obstacle_behind};
use super::sandbox::{SandboxError, Sandboxes};
use super::session::{ForkError, fork_session};
use super::shell;
use crate::blocking::{blocking, briefly};
use crate::files::Cannot;
use crate::worktree::{StepWorktree, WorktreeError, Worktrees};

/// How much of a diff a reviewer is shown.
const DIFF_BYTES: usize = 200 << 10;

type Variables = BTreeMap<String, String>;

/// The workplaces of a run's steps on this machine. Clones share them.
#[derive(Clone)]
pub(super) struct Workplaces {
    shim: Shim,
    worktrees: Worktrees,
    pub sandboxes: Sandboxes,
    /// Of each step that works in a worktree: its own, or its parent's. Every `Prepare` works this out anew.
    environments: Arc<Mutex<HashMap<StepId, Arc<Environment>>>>,
    branches: Arc<Branches>,
    /// Whether each shared worktree has been made. Its steps hold the lock while they make or restore it.
    shared: Arc<Mutex<HashMap<StepId, Arc<tokio::sync::Mutex<bool>>>>>,
}

/// How the processes in a worktree differ from ours.
struct Environment {
    /// The step that has entered it, and the worktree's name, which is that step's unless others share it.
    owner: StepId,
    name: StepId,
    tree: Worktree,
    changed: Variables,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum WorkplaceError {
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Worktree(#[from] WorktreeError),
    #[error(transparent)]
    Session(#[from] ForkError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error("the worktree's setup command `{script}` {how}:\n{output}")]
    Setup { script: String, how: &'static str, output: String },
}

impl Workplaces {
    pub fn new(shim: Shim, worktrees: Worktrees, sandboxes: Sandboxes) -> Self {
        let branches = Arc::new(Branches::new(worktrees.file_in_store("branches.json")));
        Self { shim, worktrees, sandboxes, environments: Arc::default(), branches, shared: Arc::default() }
    }

    fn environments(&self) -> MutexGuard<'_, HashMap<StepId, Arc<Environment>>> {
        self.environments.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn environment(&self, step: &StepId) -> Option<Arc<Environment>> {
        self.environments().get(step).cloned()
    }

    /// The variables that a step's child gets besides ours.
    pub fn variables(&self, step: &StepId) -> Variables {
        self.environment(step).map(|environment| environment.changed.clone()).unwrap_or_default()
    }

    /// The step has ended.
    pub fn forget(&self, step: &StepId) {
        self.environments().remove(step);
    }

    /// The run has ended.
    pub async fn close(&self) {
        let branches = Arc::clone(&self.branches);
        briefly(move || branches.forget()).await;
    }

    /// Makes or restores the step's worktree, forks its session, and notes how it finds its folder.
    pub async fn prepare(
        &self,
        step: StepId,
        prepare: Prepare,
        cancel: &CancellationToken,
    ) -> Result<Workplace, WorkplaceError> {
        let inherited = prepare.parent.as_ref().and_then(|parent| self.environment(parent));
        if inherited.is_none() {
            Arc::clone(&self.branches).watch(self.worktrees.git.cancelled_by(cancel), prepare.cwd.clone()).await;
        }
        self.environments().extend(inherited.map(|environment| (step.clone(), environment)));
        self.sandboxes.records.load().await.map_err(SandboxError::from)?;
        let mut workplace = Workplace::default();
        if prepare.worktree.is_none() {
            workplace.warnings.extend(self.sandboxes.records.warning_of_project(&prepare.cwd));
        }
        if self.sandboxes.apply_to(&prepare) {
            let (this, earlier) = (self.clone(), self.sandboxes.take(&step));
            blocking(move || {
                drop(earlier);
                this.sandboxes.begin(&this.worktrees.git)
            })
            .await?;
        } else if prepare.worktree.is_none() && prepare.fork.is_none() && !prepare.baseline && prepare.verify.is_empty()
        {
            // Most steps need none of the rest, and are spared the way through another thread.
            return Ok(workplace);
        }
        let this = Self { worktrees: self.worktrees.cancelled_by(cancel), ..self.clone() };
        let outer = this.all_variables(&step);
        let worktree = this.worktree(&step, &prepare, cancel).await?;
        blocking(move || {
            this.sandboxes.confine(&step, &prepare, this.environment(&step).as_ref().map(|it| &it.tree))?;
            if let Some((worktree, warnings)) = worktree {
                let description = workplace.worktree.insert(worktree.describe());
                if let Some(cwd) = prepare.shared.as_ref().and_then(|_| worktree.tree().relocate(&prepare.cwd)) {
                    std::fs::create_dir_all(&cwd).cannot("make", &cwd).map_err(WorktreeError::from)?;
                    description.cwd = cwd;
                }
                workplace.warnings = warnings;
                workplace.warnings.extend(this.sandboxes.records.warning_of_project(&worktree.tree().cwd()));
                workplace.warnings.extend(this.leak_warning(worktree.tree(), &outer, &prepare.verify)?);
            }
            let cwd = workplace.worktree.as_ref().map_or(&prepare.cwd, |worktree| &worktree.cwd).clone();
            if let Some(parent) = &prepare.fork {
                fork_session(parent, &this.worktrees.step_dir(&step).session(), &cwd)?;
            }
            if prepare.baseline {
                workplace.baseline = Some(muster_git::snapshot(&this.worktrees.git, &cwd)?.to_string());
            }
            let commands = prepare.verify.into_iter().map(|command| this.localize(&step, command, &cwd));
            workplace.obstacles = commands.filter_map(|command| obstacle(&command)).collect();
            Ok(workplace)
        })
        .await
    }

    /// Also gives warnings.
    async fn worktree(
        &self,
        step: &StepId,
        prepare: &Prepare,
        cancel: &CancellationToken,
    ) -> Result<Option<(StepWorktree, Vec<String>)>, WorkplaceError> {
        let (name, cwd) = prepare.shared.as_ref().map_or((step, &prepare.cwd), |shared| (&shared.name, &shared.cwd));
        let turn = prepare.shared.as_ref().map_or_else(Arc::default, |_| {
            Arc::clone(self.shared.lock().unwrap_or_else(PoisonError::into_inner).entry(name.clone()).or_default())
        });
        let mut is_made = cancel.run_until_cancelled(turn.lock()).await.ok_or(GitError::Cancelled)?;
        let worktree = match (&prepare.worktree, &prepare.origin) {
            // A stand-in is only needed on a machine that cannot see the checkout.
            (None | Some(WorktreeOrder::StandIn), _) => return Ok(None),
            (Some(WorktreeOrder::Create { .. }), Some(Origin::Worktree(source))) if !*is_made => {
                let (worktrees, names, cwd) = (self.worktrees.clone(), [source.clone(), name.clone()], cwd.clone());
                let has_setup = prepare.setup.is_some();
                blocking(move || worktrees.copy(&names[0], &names[1], &cwd, has_setup)).await?;
                self.restore(step, name, prepare, cancel).await?
            }
            (Some(WorktreeOrder::Create { group, setup }), origin) if !*is_made => {
                let base = self.worktrees.base(group, cwd, origin.as_ref()).await?;
                self.create(step, name, base, setup.clone(), prepare, cancel).await?
            }
            (Some(_), _) => self.restore(step, name, prepare, cancel).await?,
        };
        *is_made = true;
        Ok(Some(worktree))
    }

    async fn create(
        &self,
        step: &StepId,
        name: &StepId,
        base: muster_git::Base,
        setup: Option<Shell>,
        prepare: &Prepare,
        cancel: &CancellationToken,
    ) -> Result<(StepWorktree, Vec<String>), WorkplaceError> {
        let (this, id, tree, verify) = (self.clone(), step.clone(), name.clone(), prepare.verify.clone());
        let create =
            move || this.worktrees.create(&tree, &base).inspect(|(made, _)| this.enter(&id, &tree, made, &verify));
        let (mut worktree, warnings) = blocking(create).await?;
        let Some(setup) = setup else { return Ok((worktree, warnings)) };
        let set_up = self.set_up(step, &worktree, setup, prepare, cancel).await;
        let (worktrees, name) = (self.worktrees.clone(), name.clone());
        blocking(move || match set_up.and_then(|()| Ok(worktree.mark_baseline()?)) {
            Ok(()) => Ok((worktree, warnings)),
            // The first error is the one to report.
            Err(error) => Err(error).inspect_err(|_| drop(worktrees.discard(&name))),
        })
        .await
    }

    /// A worktree that is made again lacks what its setup command had installed or built, so that runs again.
    async fn restore(
        &self,
        step: &StepId,
        name: &StepId,
        prepare: &Prepare,
        cancel: &CancellationToken,
    ) -> Result<(StepWorktree, Vec<String>), WorkplaceError> {
        let (this, id, name, verify) = (self.clone(), step.clone(), name.clone(), prepare.verify.clone());
        let (mut worktree, restored) = blocking(move || {
            let mut worktree = this.worktrees.reopen(&name)?;
            let restored = worktree.restore()?;
            this.enter(&id, &name, &worktree, &verify);
            Ok::<_, WorktreeError>((worktree, restored))
        })
        .await?;
        let (mut warnings, setup) = match restored {
            Restored::StillThere => (Vec::new(), None),
            Restored::Rebuilt(warnings) => {
                (warnings, prepare.setup.clone().filter(|_| worktree.tree().has_setup_output()))
            }
        };
        let is_set_up_again = setup.is_some();
        if let Some(setup) = setup {
            // The child's own unfinished work may be what fails it, and the child can mend that.
            warnings.extend(
                self.set_up(step, &worktree, setup, prepare, cancel).await.err().map(|error| error.to_string()),
            );
        }
        blocking(move || {
            if is_set_up_again {
                worktree.reset_to_patch()?;
            }
            worktree.finish_restoring()?;
            Ok((worktree, warnings))
        })
        .await
    }

    async fn set_up(
        &self,
        step: &StepId,
        worktree: &StepWorktree,
        setup: Shell,
        prepare: &Prepare,
        cancel: &CancellationToken,
    ) -> Result<(), WorkplaceError> {
        let (this, id, tree, script) = (self.clone(), step.clone(), worktree.tree().clone(), setup.script.clone());
        let prepare = prepare.clone();
        let ready =
            move || this.sandboxes.for_setup(&prepare, &tree).map(|it| (it, this.localize(&id, setup, &tree.cwd())));
        let (sandbox, setup) = blocking(ready).await?;
        let outcome = shell::run(&self.shim, setup, sandbox.as_ref().map(|it| &it.setup), cancel).await;
        blocking(move || drop(sandbox)).await;
        if outcome.exit_code == Some(0) {
            return Ok(());
        }
        let how = if outcome.timed_out { "timed out" } else { "failed" };
        Err(WorkplaceError::Setup { script, how, output: outcome.stdout + &outcome.stderr })
    }

    /// Ours, and on top of those the step's own.
    fn all_variables(&self, step: &StepId) -> Variables {
        let ours =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        ours.chain(self.variables(step)).collect()
    }

    /// From now on the step's processes run in this worktree. It blocks.
    fn enter(&self, step: &StepId, name: &StepId, worktree: &StepWorktree, verify: &[Shell]) {
        let mut changed = self.variables(step);
        changed.extend(worktree.tree().environment(&self.all_variables(step), &scripts(verify)).changed);
        self.environments().insert(
            step.clone(),
            Arc::new(Environment { owner: step.clone(), name: name.clone(), tree: worktree.tree().clone(), changed }),
        );
    }

    /// Gives a command the step's variables, and points its own folder and variables at the worktree. It blocks.
    fn localize(&self, step: &StepId, mut command: Shell, cwd: &Path) -> Shell {
        command.cwd = cwd.join(&command.cwd).components().collect();
        if let Some(environment) = self.environment(step) {
            let own: Variables = command.env.into_iter().collect();
            let relocated = environment.tree.relocate_variables(&own).changed;
            command.env = environment.changed.clone().into_iter().chain(own).chain(relocated).collect();
            command.cwd = environment.tree.relocate(&command.cwd).unwrap_or(command.cwd);
        }
        command
    }

    fn leak_warning(&self, tree: &Worktree, outer: &Variables, verify: &[Shell]) -> Result<Option<String>, GitError> {
        if verify.is_empty() {
            return Ok(None);
        }
        let mut variables = outer.clone();
        variables.extend(verify.iter().flat_map(|command| command.env.iter().cloned()));
        let leaks = tree.leaks(&self.worktrees.git, &variables, &scripts(verify))?;
        Ok((!leaks.is_empty()).then(|| {
            format!("its verify commands may use the checkout's code, not its worktree's: {}", leaks.join("; "))
        }))
    }

    /// Runs a verify command. If the shell could not run some program, the outcome says what stands in its way.
    pub async fn verify(&self, step: StepId, command: Shell, cancel: &CancellationToken) -> CommandOutcome {
        let this = Self { worktrees: self.worktrees.cancelled_by(cancel), ..self.clone() };
        let id = step.clone();
        let ready = blocking(move || {
            let own = this.environment(&id).filter(|environment| environment.owner == id);
            let worktree = own.map(|own| this.worktrees.reopen(&own.name)).transpose()?;
            let check = worktree.map(StepWorktree::begin_check).transpose()?;
            Ok::<_, WorktreeError>((this.localize(&id, command, Path::new("")), check))
        });
        let (command, check) = match ready.await {
            Ok(ready) => ready,
            Err(error) => return CommandOutcome::not_run(error.to_string()),
        };
        let sandbox = self.sandboxes.enter(&step);
        let mut outcome = shell::run(&self.shim, command.clone(), sandbox.as_ref().map(|it| &it.setup), cancel).await;
        // Without this note, what the command made only keeps the worktree for longer.
        if let Some(check) = check
            && let Err(error) = blocking(move || check.end()).await
        {
            tracing::warn!(%error, "the end of a check was not noted");
        }
        if let Some(code) = outcome.exit_code.filter(|code| *code != 0) {
            outcome.start_error = briefly(move || obstacle_behind(&command, code)).await.map(StartError::Obstacle);
        }
        outcome
    }

    /// What has changed in a folder's tree since its baseline.
    pub async fn changes(
        &self,
        cwd: PathBuf,
        baseline: String,
        cancel: &CancellationToken,
    ) -> Result<Changes, WorktreeError> {
        let git = self.worktrees.git.cancelled_by(cancel);
        blocking(move || {
            let found = muster_git::changes_since(&git, &cwd, &baseline.parse::<Snapshot>()?, DIFF_BYTES)?;
            let cwd = cwd.real_path().cannot("open", &cwd)?;
            let mut changes = Changes::default();
            changes.changed = found.changed;
            changes.files = found.files.filter(|files| files.len() < MAX_LISTED_FILES);
            changes.newly_staged = found.newly_staged;
            changes.prefix = found.prefix.into();
            changes.root = cwd.ancestors().nth(changes.prefix.components().count()).unwrap_or(&cwd).to_owned();
            changes.diff = found.diff;
            Ok(changes)
        })
        .await
    }

    /// Removes shared worktrees whose steps have ended, if it may. Gives warnings. It blocks.
    pub fn clear_away(&self, vacated: Vec<Vacated>, cancel: &CancellationToken) -> Vec<String> {
        let worktrees = self.worktrees.cancelled_by(cancel);
        vacated.into_iter().flat_map(|vacated| worktrees.clear_away(vacated)).collect()
    }

    /// A warning of any branches that have appeared in this folder's repository.
    pub async fn new_branches(&self, cwd: PathBuf, cancel: &CancellationToken) -> Option<String> {
        Arc::clone(&self.branches).warning(self.worktrees.git.cancelled_by(cancel), cwd).await
    }

    /// Takes the patch of a step's worktree, and removes the worktree if it may. It blocks.
    pub fn collect(&self, step: &StepId, save: Save, saved: &mut Saved, cancel: &CancellationToken) {
        saved.warnings.extend(self.clear_away(save.vacated, cancel));
        let Some(mut description) = save.worktree else { return };
        let error = match self.worktrees.cancelled_by(cancel).open(save.shared.as_ref().unwrap_or(step)) {
            Ok(Some(worktree)) => {
                let mut collected = match save.shared {
                    Some(_) => worktree.take_patch(),
                    None => worktree.collect(save.keep_worktree, save.keep_ignored),
                };
                collected.description.cwd = description.cwd;
                description = collected.description;
                saved.warnings.extend(collected.warnings);
                collected.error
            }
            Ok(None) if description.discarded => None,
            Ok(None) => Some(WorktreeError::Discarded),
            Err(error) => Some(error),
        };
        let folder = description.path.display();
        saved.stranded =
            error.map(|error| format!("its patch could not be taken, so its work is only in {folder}: {error}"));
        saved.worktree = Some(description);
    }
}

fn scripts(commands: &[Shell]) -> Vec<&str> {
    commands.iter().map(|command| command.script.as_str()).collect()
}
