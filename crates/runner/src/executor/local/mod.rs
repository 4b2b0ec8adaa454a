//! The executor for steps on the machine that it runs on: under a supervisor, or inside a remote server.

pub(crate) mod answer;
pub(crate) mod backend;
mod branches;
mod obstacle;
pub(crate) mod sandbox;
pub(crate) mod session;
mod shell;
mod workplace;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use muster_core::StepId;
use muster_core::child::{ChildEvent, Exit, Launch};
use muster_core::run::{Effect, Event, Pending, Prepare, Save, Vacated};
use muster_platform::process::Shim;
use tokio::sync::Semaphore;

use self::backend::{Backends, ChildHandle, cancel_jobs};
use self::sandbox::{Records, Sandboxes, Site};
use self::workplace::Workplaces;
use super::Executor;
use super::cancellations::Cancellations;
use super::slots::{Slot, Slots};
use super::tasks::Tasks;
use crate::blocking::{blocking, briefly};
use crate::config::Config;
use crate::worktree::Worktrees;

/// How long [`Local::abort`] lets a `Save` go on.
const LAST_SAVE_LIMIT: Duration = Duration::from_secs(5);

/// Keeps a git that hangs from holding back the result. The worktree then stays, for `gc`.
const CLEARING_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct Local {
    shim: Shim,
    backends: Backends,
    workplaces: Workplaces,
    /// The cap on live children, if one applies.
    slots: Option<Arc<Slots>>,
    children: HashMap<StepId, Child>,
    /// Of `Prepare`, `Inspect` and `Verify`.
    cancellations: Cancellations,
    save_cancellations: Cancellations,
    tasks: Tasks,
}

struct Child {
    handle: ChildHandle,
    /// Its place under the cap, which it lends to its own children while it waits for them.
    loan: Arc<Semaphore>,
}

impl Local {
    /// Each step's folder must exist before the step is prepared.
    pub fn new(config: &Config, backends: Backends, worktrees: Worktrees, slots: Option<Arc<Slots>>) -> Self {
        let (shim, dir) = (config.shim(), worktrees.run_dir());
        let private = vec![config.home.clone(), config.agent_dir.clone(), dir.path().to_owned(), config.muster.clone()];
        let sandboxes = Sandboxes::new(Site { shim: shim.clone(), shared: dir.shared(), private }, Records::new(dir));
        Self {
            workplaces: Workplaces::new(shim.clone(), worktrees, sandboxes),
            shim,
            backends,
            slots,
            children: HashMap::new(),
            cancellations: Cancellations::default(),
            save_cancellations: Cancellations::default(),
            tasks: Tasks::new(),
        }
    }

    /// For the run's other executors.
    pub fn sandbox_records(&self) -> Records {
        self.workplaces.sandboxes.records.clone()
    }

    /// Ends every child and every effect, for a caller that wants no more events. No process is left when it returns.
    pub async fn abort(&mut self) {
        self.children.clear();
        self.cancellations = Cancellations::default();
        if tokio::time::timeout(LAST_SAVE_LIMIT, self.tasks.finish()).await.is_err() {
            self.save_cancellations = Cancellations::default();
            self.tasks.finish().await;
        }
    }

    /// Starts an effect that has an outcome.
    fn start(&mut self, pending: Pending, effect: Effect) {
        let workplaces = self.workplaces.clone();
        match effect {
            Effect::Prepare(step, prepare) => self.prepare(pending, step, *prepare),
            Effect::Launch(step, launch) => self.launch(pending, step, *launch),
            Effect::Inspect(step, cwd, baseline) => {
                let cancel = self.cancellations.issue(&step);
                self.tasks.spawn(pending, async move {
                    let changes = workplaces.changes(cwd, baseline, &cancel).await;
                    Event::Inspected(step, changes.map_err(|error| error.to_string()))
                });
            }
            Effect::Verify(step, command) => {
                let cancel = self.cancellations.issue(&step);
                let run =
                    async move { Event::Verified(step.clone(), workplaces.verify(step, *command, &cancel).await) };
                self.tasks.spawn(pending, run);
            }
            Effect::Save(step, save) => self.save(pending, step, save),
            _ => self.tasks.fail(pending, "this executor does not know that effect; upgrade muster"),
        }
    }

    fn prepare(&mut self, pending: Pending, step: StepId, prepare: Prepare) {
        let (workplaces, cancel) = (self.workplaces.clone(), self.cancellations.issue(&step));
        self.tasks.spawn(pending, async move {
            let output_baseline = match prepare.output_file.clone() {
                Some(file) => Some(briefly(move || answer::baseline(&file)).await),
                None => None,
            };
            let mut outcome = workplaces.prepare(step.clone(), prepare, &cancel).await;
            if let Ok(workplace) = &mut outcome {
                workplace.output_baseline = output_baseline;
            }
            Event::Prepared(step, outcome.map_err(|error| error.to_string()))
        });
    }

    fn launch(&mut self, pending: Pending, step: StepId, mut launch: Launch) {
        launch.env.extend(self.workplaces.variables(&step));
        if let Err(error) = self.workplaces.sandboxes.apply(&step, &mut launch) {
            let gone = ChildEvent::Gone(Exit::Unstartable(error.to_string()));
            return self.tasks.spawn(pending, async move { Event::Child(step, gone) });
        }
        let parent = launch.parent.as_ref().and_then(|parent| self.children.get(parent));
        let (loan, slots) = (parent.map(|parent| Arc::clone(&parent.loan)), self.slots.clone());
        let slot = async move {
            match slots {
                Some(slots) => slots.acquire(loan).await,
                None => Slot::default(),
            }
        };
        let (handle, exit) = self.backends.launch(launch, slot, step.clone(), self.tasks.sender());
        self.children.insert(step.clone(), Child { handle, loan: Arc::new(Semaphore::new(1)) });
        self.tasks.spawn(pending, async move { Event::Child(step, ChildEvent::Gone(exit.await)) });
    }

    fn save(&mut self, pending: Pending, step: StepId, save: Save) {
        let (workplaces, cancel) = (self.workplaces.clone(), self.save_cancellations.issue(&step));
        workplaces.forget(&step);
        let (records, confinement) = (workplaces.sandboxes.records.clone(), workplaces.sandboxes.take(&step));
        self.tasks.spawn(pending, async move {
            if confinement.is_some() {
                blocking(move || drop(confinement)).await;
            }
            let (mut saved, save) = briefly(move || (answer::save(&save, &records), save)).await;
            if let Some(cwd) = save.commands_ran_in.clone() {
                saved.warnings.extend(workplaces.new_branches(cwd, &cancel).await);
            }
            if save.worktree.is_none() && save.vacated.is_empty() {
                return Event::Saved(step, saved);
            }
            blocking(move || {
                workplaces.collect(&step, save, &mut saved, &cancel);
                Event::Saved(step, saved)
            })
            .await
        });
    }

    fn cancel(&mut self, step: &StepId) {
        self.cancellations.cancel(step);
        self.save_cancellations.cancel(step);
    }
}

impl Executor for Local {
    fn submit(&mut self, effect: Effect) {
        if let Some(pending) = effect.pending() {
            return self.start(pending, effect);
        }
        let child = effect.step().and_then(|step| self.children.get(step));
        match (effect, child) {
            (Effect::Send(_, command), Some(child)) => child.handle.send(command),
            (Effect::Close(_, background), Some(child)) => child.handle.close(background),
            // The child has just gone, and the run is about to hear of that.
            (Effect::Send(..) | Effect::Close(..), None) => {}
            (Effect::Interrupt(step), _) => self.cancel(&step),
            (effect, _) => tracing::error!(?effect, "this executor does not know an effect"),
        }
    }

    async fn next(&mut self) -> Event {
        let event = self.tasks.next().await;
        match &event {
            Event::Child(step, ChildEvent::Gone(_)) => drop(self.children.remove(step)),
            Event::Saved(step, _) => self.cancel(step),
            _ => {}
        }
        event
    }

    async fn clear_away(&mut self, vacated: Vec<Vacated>) -> Vec<String> {
        if vacated.is_empty() {
            return Vec::new();
        }
        let (workplaces, cancel) = (self.workplaces.clone(), tokio_util::sync::CancellationToken::new());
        let token = cancel.clone();
        let mut clearing = std::pin::pin!(blocking(move || workplaces.clear_away(vacated, &token)));
        if let Ok(warnings) = tokio::time::timeout(CLEARING_LIMIT, &mut clearing).await {
            return warnings;
        }
        cancel.cancel();
        clearing.await
    }

    async fn close(&mut self, jobs: Vec<Launch>) -> Vec<String> {
        self.workplaces.close().await;
        cancel_jobs(&self.shim, jobs).await.iter().map(ToString::to_string).collect()
    }
}
