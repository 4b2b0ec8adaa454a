//! One step's stay on a machine, as the near end sees it. Every order gets its outcome, whatever the connection does.

mod export;
mod paths;

use std::collections::HashMap;
use std::sync::Arc;

use muster_core::StepId;
use muster_core::acceptance::CommandOutcome;
use muster_core::child::{ChildEvent, Exit};
use muster_core::machine;
use muster_core::run::{Event, MachineEvent, Prepare, Save, Saved, WorktreeOrder};
use tokio::sync::mpsc;

use self::export::Export;
use super::Home;
use super::messages::{Files, ToFar, ToNear};
use super::transport::{Connection, Link, Route};
use super::wire::Item;
use crate::executor::local::step_files::OutputWatch;
use crate::executor::local::{Order, Outcome};
use crate::worktree::{StepWorktree, blocking};

const ENDED: &str = "the step has ended";
const OUT_OF_TURN: &str = "it spoke out of turn";

pub(super) struct Visit {
    home: Home,
    /// The step that has the connection. Any other runs on its behalf, and ends before it.
    owner: StepId,
    orders: mpsc::UnboundedReceiver<(StepId, Order)>,
    owed: HashMap<StepId, Owed>,
    /// Set once the far end has a copy of the step's files.
    export: Option<Export>,
    output: OutputWatch,
}

/// The outcomes that the far end owes for a step.
#[derive(Default)]
struct Owed {
    job: Option<Job>,
    gone: bool,
    save: Option<Save>,
}

enum Job {
    Prepare,
    Inspect,
    Verify,
}

impl Visit {
    pub fn new(home: Home, owner: StepId, orders: mpsc::UnboundedReceiver<(StepId, Order)>) -> Self {
        Self { home, owner, orders, owed: HashMap::new(), export: None, output: OutputWatch::default() }
    }

    pub async fn run(mut self, route: Arc<Route>) {
        let Some((_, Order::Prepare(prepare))) = self.orders.recv().await else { return };
        self.output = OutputWatch::of(prepare.output_file.as_deref());
        self.owed.entry(self.owner.clone()).or_default().job = Some(Job::Prepare);
        let mut connection = Connection::new(Arc::clone(&route));
        let outcome = self.stay(&mut connection, route.machine.files, prepare).await;
        let last_words = connection.hang_up().await;
        match outcome {
            Ok(saved) => self.tell(self.owner.clone(), Outcome::Saved(saved)).await,
            Err(why) => self.do_without(&route.machine.name, &(why + &last_words)).await,
        }
    }

    async fn stay(
        &mut self,
        connection: &mut Connection,
        files: machine::Files,
        prepare: Box<Prepare>,
    ) -> Result<Saved, String> {
        let (events, owner) = (self.home.events.clone(), self.owner.clone());
        let placed = async move |job| drop(events.send(Event::Child(owner.clone(), ChildEvent::Placed(job))).await);
        let job_name = format!("muster-{}-{}", self.home.id, self.owner);
        let mut link = unless_interrupted(&mut self.orders, connection.dial(&job_name, placed)).await?;
        let _ = self.home.events.send(Event::Machine(self.owner.clone(), MachineEvent::Reached)).await;
        match files {
            machine::Files::Shared => self.open_shared(&link, &prepare).await?,
            machine::Files::Copied => self.open_copy(&mut link, &prepare).await?,
        }
        self.forward(&link, self.owner.clone(), Order::Prepare(prepare)).await?;
        let saved = self.relay(&mut link).await?;
        link.outbox.send(ToFar::Done).await;
        connection.wait_for_exit().await;
        Ok(saved)
    }

    async fn open_shared(&mut self, link: &Link, prepare: &Prepare) -> Result<(), String> {
        let base = match &prepare.worktree {
            Some(WorktreeOrder::Create { group, .. }) => Some(self.home.bases.of(group, &prepare.cwd).await?),
            _ => None,
        };
        let files = Files::Shared { dir: self.home.dir.clone(), base };
        link.outbox.send(ToFar::Open { step: self.owner.clone(), files }).await;
        Ok(())
    }

    async fn open_copy(&mut self, link: &mut Link, prepare: &Prepare) -> Result<(), String> {
        let (worktree, files) = Export::offer(&self.home, &self.owner, prepare).await?;
        link.outbox.send(ToFar::Open { step: self.owner.clone(), files }).await;
        let Item::Message(ToNear::Opened(opened)) = unless_interrupted(&mut self.orders, link.next()).await? else {
            return Err(OUT_OF_TURN.into());
        };
        let (export, parcels) = Export::pack(&self.home, worktree, prepare, opened).await?;
        self.export = Some(export);
        link.outbox.send_parcels(parcels).await;
        Ok(())
    }

    /// Carries orders out and outcomes back, until the owner's work is stored.
    async fn relay(&mut self, link: &mut Link) -> Result<Saved, String> {
        loop {
            tokio::select! {
                order = self.orders.recv() => {
                    let (step, order) = order.ok_or("its run has ended")?;
                    // A stop does not wait for the rest of a large repository.
                    if self.is_preparing() && link.outbox.is_behind() {
                        return Err(ENDED.into());
                    }
                    self.forward(link, step, order).await?;
                }
                item = link.next() => if let Some(saved) = self.receive(item?).await? {
                    return Ok(saved);
                }
            }
        }
    }

    async fn forward(&mut self, link: &Link, step: StepId, mut order: Order) -> Result<(), String> {
        self.note(&step, &order);
        if let Some(export) = &mut self.export {
            let parcels = export.translate(&step, &mut order).await?;
            link.outbox.send_parcels(parcels).await;
        }
        link.outbox.send(ToFar::Order(step, order)).await;
        Ok(())
    }

    /// Until it is prepared, a step gets no order but to stop.
    fn is_preparing(&self) -> bool {
        self.owed.get(&self.owner).is_some_and(|owed| matches!(owed.job, Some(Job::Prepare)))
    }

    fn note(&mut self, step: &StepId, order: &Order) {
        let owed = self.owed.entry(step.clone()).or_default();
        match order {
            Order::Prepare(_) => owed.job = Some(Job::Prepare),
            Order::Inspect(..) => owed.job = Some(Job::Inspect),
            Order::Verify(_) => owed.job = Some(Job::Verify),
            Order::Launch(_) => owed.gone = true,
            Order::Save(save) => owed.save = Some(save.clone()),
            Order::Send(_) | Order::Close(_) | Order::Interrupt => {}
        }
    }

    /// Returns the owner's `Saved`, which the run hears only once the far end is gone.
    async fn receive(&mut self, item: Item<ToNear>) -> Result<Option<Saved>, String> {
        let (step, mut outcome) = match (item, &self.export) {
            (Item::Message(ToNear::Outcome(step, outcome)), _) if self.owed.contains_key(&step) => (step, outcome),
            (Item::Parcel(parcel), Some(export)) => {
                if let Some(warning) = export.accept(parcel).await? {
                    let _ = self.home.events.send(Event::Warning(warning)).await;
                }
                return Ok(None);
            }
            _ => return Err(OUT_OF_TURN.into()),
        };
        if let Some(export) = &mut self.export {
            export.take_in(&step, &mut outcome).await?;
        }
        let owed = self.owed.entry(step.clone()).or_default();
        match &mut outcome {
            Outcome::Child(event) => owed.gone &= !matches!(event, ChildEvent::Gone(_)),
            Outcome::Saved(saved) => {
                let save = self.owed.remove(&step).and_then(|owed| owed.save).ok_or(OUT_OF_TURN)?;
                if self.export.is_some() {
                    *saved = self.store(&step, save, std::mem::take(saved)).await;
                }
                if step == self.owner {
                    return Ok(Some(std::mem::take(saved)));
                }
            }
            _ => owed.job = None,
        }
        self.tell(step, outcome).await;
        Ok(None)
    }

    /// Does here what `Save` asks, with the files that have come back.
    async fn store(&self, step: &StepId, save: Save, mut saved: Saved) -> Saved {
        let (dir, output) = (self.home.dir.step(step), (*step == self.owner).then(|| self.output.clone()));
        let store = move || {
            if let Some(worktree) = saved.worktree.as_mut() {
                saved.stranded = StepWorktree::open(dir).and_then(|here| here.land(worktree, save.applies_patch).err());
            }
            // Another's `output` file is in the owner's copy, and comes back with that.
            match output.map(|output| output.save(&save)) {
                Some(here) => (saved.written_by_child, saved.error) = (here.written_by_child, here.error),
                None => {
                    let (text, mut save) = (saved.written_by_child.clone(), save);
                    (save.text, save.output_file) = (text.unwrap_or(save.text), None);
                    saved.error = saved.error.or(OutputWatch::default().save(&save).error);
                }
            }
            Ok(saved)
        };
        blocking(store).await.unwrap_or_else(|error| {
            let mut saved = Saved::default();
            saved.stranded = Some(error);
            saved
        })
    }

    /// Stands in for a far end that is gone, or never came, until the owner has ended.
    async fn do_without(mut self, machine: &str, why: &str) {
        let why = if self.is_preparing() {
            format!("cannot use machine `{machine}`: {why}")
        } else {
            let why = format!("machine `{machine}` was lost: {why}; `muster resume` continues the step");
            for step in [&self.owner].into_iter().chain(self.owed.keys().filter(|step| **step != self.owner)) {
                let _ = self.home.events.send(Event::Machine(step.clone(), MachineEvent::Lost(why.clone()))).await;
            }
            why
        };
        loop {
            for (step, Owed { job, gone, save }) in std::mem::take(&mut self.owed) {
                let failure = job.map(|job| match job {
                    Job::Prepare => Outcome::Prepared(Err(why.clone())),
                    Job::Inspect => Outcome::Inspected(Err(why.clone())),
                    Job::Verify => Outcome::Verified(CommandOutcome::not_run(why.clone())),
                });
                let gone = gone.then(|| Outcome::Child(ChildEvent::Gone(Exit::Died(why.clone()))));
                for outcome in failure.into_iter().chain(gone) {
                    self.tell(step.clone(), outcome).await;
                }
                if let Some(save) = save {
                    let saved = self.salvage(&step, save).await;
                    self.tell(step, Outcome::Saved(saved)).await;
                }
            }
            // The run lets go of its sender when the owner has ended.
            let Some((step, order)) = self.orders.recv().await else { return };
            self.note(&step, &order);
        }
    }

    /// Stores what is here. Such a step is never complete, so its `output` file is left alone.
    async fn salvage(&self, step: &StepId, mut save: Save) -> Saved {
        let (dir, there) = (self.home.dir.step(step), save.worktree.clone());
        let survey = move || Ok(there.and_then(|there| Some(StepWorktree::open(dir)?.survey(there))));
        let mut saved = Saved::default();
        (saved.worktree, save.output_file) = (blocking(survey).await.unwrap_or_default(), None);
        self.store(step, save, saved).await
    }

    async fn tell(&self, step: StepId, outcome: Outcome) {
        let _ = self.home.events.send(outcome.into_event(step)).await;
    }
}

async fn unless_interrupted<T>(
    orders: &mut mpsc::UnboundedReceiver<(StepId, Order)>,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    tokio::select! {
        biased;
        _ = orders.recv() => Err(ENDED.into()),
        done = work => done,
    }
}
