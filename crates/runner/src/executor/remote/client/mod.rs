//! The client: one task that carries a step's effects to its server, and their events back.
//!
//! Every effect gets its outcome, whatever the connection does. Once that is lost, the client gives failures in the
//! server's place, and stores what has come back.

mod file_sync;
mod outstanding;
mod paths;
mod save;
#[cfg(test)]
#[cfg(unix)]
mod tests;

use std::sync::Arc;

use muster_core::child::ChildEvent;
use muster_core::layout::RunDir;
use muster_core::machine::{self, Machine};
use muster_core::run::{Effect, Event, MachineEvent, OutcomeKind, Pending, Prepare, WorktreeOrder};
use muster_core::{RunId, StepId};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::file_sync::FileSync;
use self::outstanding::Outstanding;
use super::error::RemoteError;
use super::messages::{Files, ToClient, ToServer};
use super::transport::{Channel, Connection};
use super::wire::Item;
use crate::executor::local::sandbox::Records;
use crate::executor::tasks::catch_panic;
use crate::worktree::Worktrees;

/// What a client needs of its run.
#[derive(Clone)]
pub(super) struct RunContext {
    pub id: RunId,
    pub dir: RunDir,
    pub worktrees: Worktrees,
    pub sandboxes: Records,
    pub events: mpsc::Sender<Event>,
}

/// An effect, and the token that cancels the part of it that is done on this machine.
pub(super) struct Queued {
    pub effect: Effect,
    pub cancel: CancellationToken,
}

pub(super) struct Client {
    run: RunContext,
    machine: Arc<Machine>,
    /// The step that has the connection. Any other runs on its behalf, and ends before it.
    owner: StepId,
    effects: mpsc::UnboundedReceiver<Queued>,
    outstanding: Outstanding,
    /// Set once the server has a replica of the step's files.
    sync: Option<FileSync>,
}

impl Client {
    pub fn new(
        run: RunContext,
        machine: Arc<Machine>,
        owner: StepId,
        effects: mpsc::UnboundedReceiver<Queued>,
    ) -> Self {
        Self { run, machine, owner, effects, outstanding: Outstanding::default(), sync: None }
    }

    /// Returns once the owner has ended. Its first effect is the owner's `Prepare`.
    pub async fn run(mut self, mut connection: impl Connection) {
        let served = catch_panic(self.serve(&mut connection)).await.unwrap_or_else(|panic| Err(panic.into()));
        // The run may end with the owner's outcome, so the server must be gone before that is reported.
        let stderr = connection.close().await;
        match served {
            Ok(saved) => self.report(saved).await,
            Err(error) if stderr.is_empty() => self.fail_remaining(&error.to_string()).await,
            Err(error) => self.fail_remaining(&format!("{error} ({stderr})")).await,
        }
    }

    /// Returns the owner's [`Event::Saved`].
    async fn serve(&mut self, connection: &mut impl Connection) -> Result<Event, RemoteError> {
        let Queued { effect, cancel } = self.next_effect().await?;
        let Effect::Prepare(_, prepare) = &effect else { return Err(RemoteError::OutOfTurn) };
        let (events, owner) = (self.run.events.clone(), self.owner.clone());
        let report_job = move |job| {
            let (events, placed) = (events.clone(), Event::Child(owner.clone(), ChildEvent::Placed(job)));
            async move { drop(events.send(placed).await) }
        };
        let job_name = format!("muster-{}-{}", self.run.id, self.owner);
        let opened = cancel.run_until_cancelled(connection.open(&job_name, report_job)).await;
        let mut channel = opened.ok_or(RemoteError::Cancelled)??;
        self.report(Event::Machine(self.owner.clone(), MachineEvent::Reached)).await;
        match self.machine.files {
            machine::Files::Shared => self.open_shared(&channel, prepare, &cancel).await?,
            machine::Files::Copied => self.open_replica(&mut channel, prepare, &cancel).await?,
        }
        self.forward(&channel, effect).await?;
        let saved = self.relay(&mut channel).await?;
        channel.outbox.send(ToServer::Done).await;
        connection.wait_for_exit().await;
        Ok(saved)
    }

    /// Safe to cancel. The run drops its end of the queue when the owner has ended.
    async fn next_effect(&mut self) -> Result<Queued, RemoteError> {
        let queued = self.effects.recv().await.ok_or(RemoteError::Cancelled)?;
        self.outstanding.add(&queued);
        Ok(queued)
    }

    async fn open_shared(
        &mut self,
        channel: &Channel,
        prepare: &Prepare,
        cancel: &CancellationToken,
    ) -> Result<(), RemoteError> {
        let base = match &prepare.worktree {
            Some(WorktreeOrder::Create { group, .. }) => {
                Some(self.run.worktrees.cancelled_by(cancel).base(group, &prepare.cwd, prepare.origin.as_ref()).await?)
            }
            _ => None,
        };
        let files = Files::Shared { dir: self.run.dir.clone(), base };
        channel.outbox.send(ToServer::Open { step: self.owner.clone(), files }).await;
        Ok(())
    }

    async fn open_replica(
        &mut self,
        channel: &mut Channel,
        prepare: &Prepare,
        cancel: &CancellationToken,
    ) -> Result<(), RemoteError> {
        let (worktree, files) = file_sync::offer(&self.run, &self.owner, prepare, cancel).await?;
        channel.outbox.send(ToServer::Open { step: self.owner.clone(), files }).await;
        let answer = cancel.run_until_cancelled(receive(channel)).await.ok_or(RemoteError::Cancelled)??;
        let Item::Message(ToClient::Opened(opened)) = answer else { return Err(RemoteError::OutOfTurn) };
        let (sync, transfers) = FileSync::start(&self.run.dir, worktree, prepare, opened).await?;
        self.sync = Some(sync);
        channel.outbox.send_files(transfers).await;
        Ok(())
    }

    /// Carries effects out and events back, until the owner's work is stored. Returns the owner's [`Event::Saved`].
    async fn relay(&mut self, channel: &mut Channel) -> Result<Event, RemoteError> {
        loop {
            tokio::select! {
                queued = self.next_effect() => {
                    // Until it is prepared, a step's only effect is `Interrupt`, which must not wait behind an upload.
                    if self.is_preparing() && channel.outbox.is_behind() {
                        return Err(RemoteError::Cancelled);
                    }
                    self.forward(channel, queued?.effect).await?;
                }
                item = receive(channel) => match self.accept(item?).await? {
                    Some(saved @ Event::Saved(..)) if saved.step() == Some(&self.owner) => return Ok(saved),
                    Some(event) => self.report(event).await,
                    None => {}
                }
            }
        }
    }

    async fn forward(&mut self, channel: &Channel, mut effect: Effect) -> Result<(), RemoteError> {
        if let Some(sync) = &mut self.sync {
            channel.outbox.send_files(sync.export(&mut effect).await?).await;
        }
        channel.outbox.send(ToServer::Effect(effect)).await;
        Ok(())
    }

    /// Takes in what the server has sent. Returns the event, if any, that the run is to hear of it.
    async fn accept(&mut self, item: Item<ToClient>) -> Result<Option<Event>, RemoteError> {
        let mut event = match (item, &self.sync) {
            (Item::Message(ToClient::Event(event)), _) if self.outstanding.allows(&event) => event,
            (Item::File(transfer), Some(sync)) => {
                return Ok(sync.store(transfer, self.run.sandboxes.clone()).await?.map(Event::Warning));
            }
            _ => return Err(RemoteError::OutOfTurn),
        };
        let Some(sync) = &mut self.sync else { return Ok(Some(event)) };
        sync.import(&mut event).await?;
        if let Event::Saved(step, saved) = &mut event {
            let request = self.outstanding.save_of(step).ok_or(RemoteError::OutOfTurn)?;
            let is_owner = *step == self.owner;
            *saved = save::complete(&self.run, step, request, std::mem::take(saved), is_owner).await;
        }
        Ok(Some(event))
    }

    fn is_preparing(&self) -> bool {
        self.outstanding.contains(&Pending { step: self.owner.clone(), outcome: OutcomeKind::Prepared })
    }

    /// Answers in the place of a server that is gone, or never came, until the owner has ended.
    async fn fail_remaining(mut self, cause: &str) {
        let machine = &self.machine.name;
        let why = if self.is_preparing() {
            format!("cannot use machine `{machine}`: {cause}")
        } else {
            let why = format!("machine `{machine}` was lost: {cause}; `resume` continues the step");
            for step in self.outstanding.steps() {
                self.report(Event::Machine(step, MachineEvent::Lost(why.clone()))).await;
            }
            why
        };
        loop {
            while let Some(pending) = self.outstanding.oldest() {
                let step = pending.step.clone();
                let outcome = match self.outstanding.save_of(&step).filter(|_| pending.outcome == OutcomeKind::Saved) {
                    Some(request) => match catch_panic(save::salvage(&self.run, &step, request)).await {
                        Ok(saved) => Event::Saved(step, saved),
                        Err(panic) => pending.failed(panic.to_string()),
                    },
                    None => pending.failed(why.clone()),
                };
                self.report(outcome).await;
            }
            if self.next_effect().await.is_err() {
                return;
            }
        }
    }

    async fn report(&mut self, event: Event) {
        self.outstanding.settle(&event);
        let _ = self.run.events.send(event).await;
    }
}

/// What the server sends next, or why it sends no more. Safe to cancel.
pub(super) async fn receive(channel: &mut Channel) -> Result<Item<ToClient>, RemoteError> {
    match channel.inbox.next().await? {
        Item::Message(ToClient::Leaving(why)) => Err(RemoteError::ServerLeft(why)),
        item => Ok(item),
    }
}
