//! Performs steps' effects on the machine that it runs on: under a supervisor, or at the far end of a connection.

pub(crate) mod backend;
mod jobs;
mod shell;
pub(crate) mod step_files;
mod workplace;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use muster_core::StepId;
use muster_core::acceptance::{Changes, CommandOutcome};
use muster_core::child::{Background, ChildCommand, ChildEvent, Launch};
use muster_core::journal::Workplace;
use muster_core::layout::RunDir;
use muster_core::run::{Event, Prepare, Save, Saved, Shell};
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, mpsc};

use self::jobs::Jobs;
use self::step_files::OutputWatch;
use crate::executor::local::backend::ChildHandle;
use crate::executor::slots::{Slot, Slots};
use crate::files::create_private;
use crate::worktree::Bases;
use crate::{Engine, Error};

const CHILD_EVENTS_QUEUED: usize = 256;

/// An effect that is performed where its step works.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    Prepare(Box<Prepare>),
    Launch(Box<Launch>),
    Send(ChildCommand),
    Close(Background),
    Inspect(PathBuf, String),
    Verify(Box<Shell>),
    Interrupt,
    Save(Save),
}

/// What comes of an order.
#[derive(Serialize, Deserialize)]
pub(crate) enum Outcome {
    Prepared(Result<Workplace, String>),
    Child(ChildEvent),
    Inspected(Result<Changes, String>),
    Verified(CommandOutcome),
    Saved(Saved),
}

impl Outcome {
    pub fn into_event(self, step: StepId) -> Event {
        match self {
            Self::Prepared(workplace) => Event::Prepared(step, workplace),
            Self::Child(event) => Event::Child(step, event),
            Self::Inspected(changes) => Event::Inspected(step, changes),
            Self::Verified(outcome) => Event::Verified(step, outcome),
            Self::Saved(saved) => Event::Saved(step, saved),
        }
    }
}

pub(crate) struct Worker {
    engine: Engine,
    dir: RunDir,
    /// The cap on live children, if one applies.
    slots: Option<Arc<Slots>>,
    /// Each child, and the place under the cap that it can lend while it waits.
    children: HashMap<StepId, (ChildHandle, Arc<Semaphore>)>,
    outputs: HashMap<StepId, OutputWatch>,
    jobs: Jobs,
    child_events: mpsc::Sender<(StepId, ChildEvent)>,
    from_children: mpsc::Receiver<(StepId, ChildEvent)>,
}

impl Worker {
    pub fn new(engine: Engine, dir: RunDir, bases: Bases, slots: Option<Arc<Slots>>) -> Self {
        let (child_events, from_children) = mpsc::channel(CHILD_EVENTS_QUEUED);
        let jobs = Jobs::new(engine.config.shim(), bases);
        Self {
            engine,
            dir,
            slots,
            children: HashMap::new(),
            outputs: HashMap::new(),
            jobs,
            child_events,
            from_children,
        }
    }

    /// Returns the outcome if that takes no time. Any other comes from [`Self::next`].
    pub fn perform(&mut self, step: &StepId, order: Order) -> Option<Outcome> {
        let child = self.children.get(step).map(|(child, _)| child);
        match order {
            Order::Prepare(prepare) => return self.prepare(step, *prepare),
            Order::Launch(launch) => self.launch(step, *launch),
            Order::Send(command) => child?.send(command),
            Order::Close(background) => child?.close(background),
            Order::Inspect(cwd, baseline) => self.jobs.inspect(step.clone(), cwd, baseline),
            Order::Verify(shell) => self.jobs.verify(step.clone(), *shell),
            Order::Interrupt => self.jobs.interrupt(step),
            Order::Save(save) => return self.save(step, save),
        }
        None
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Option<(StepId, Outcome)> {
        tokio::select! {
            Some(news) = self.jobs.next() => Some(news),
            news = self.from_children.recv() => {
                let (step, event) = news?;
                if matches!(event, ChildEvent::Gone(_)) {
                    self.children.remove(&step);
                }
                Some((step, Outcome::Child(event)))
            }
        }
    }

    /// Closes every child, and waits until no command or git is running.
    pub async fn halt(&mut self) {
        self.children.clear();
        self.from_children.close();
        self.jobs.halt().await;
    }

    /// Most steps need nothing that takes time, and go on at once.
    fn prepare(&mut self, step: &StepId, prepare: Prepare) -> Option<Outcome> {
        let dir = self.dir.step(step);
        if let Err(error) = create_private(dir.path()) {
            return Some(Outcome::Prepared(Err(Error::storage(dir.path(), &error).to_string())));
        }
        self.outputs.insert(step.clone(), OutputWatch::of(prepare.output_file.as_deref()));
        if prepare.worktree.is_none() && prepare.fork.is_none() && !prepare.baseline {
            return Some(Outcome::Prepared(Ok(Workplace::default())));
        }
        self.jobs.prepare(step.clone(), dir, prepare);
        None
    }

    fn launch(&mut self, step: &StepId, launch: Launch) {
        let loan = launch.parent.as_ref().and_then(|parent| self.children.get(parent)).map(|(_, loan)| loan.clone());
        let slots = self.slots.clone();
        let slot = async move {
            match slots {
                Some(slots) => slots.acquire(loan).await,
                None => Slot::default(),
            }
        };
        let child = self.engine.hosts().launch(launch, slot, step.clone(), self.child_events.clone());
        self.children.insert(step.clone(), (child, Arc::new(Semaphore::new(1))));
    }

    fn save(&mut self, step: &StepId, save: Save) -> Option<Outcome> {
        self.jobs.interrupt(step);
        let saved = self.outputs.remove(step).map(|output| output.save(&save)).unwrap_or_default();
        if save.worktree.is_none() {
            return Some(Outcome::Saved(saved));
        }
        self.jobs.collect_worktree(step.clone(), self.dir.step(step), save.keep_worktree, saved);
        None
    }
}
