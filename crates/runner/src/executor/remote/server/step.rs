//! Serves one step, and those that run for it: their effects go to a local executor, and its events to the client.

use std::time::Duration;

use muster_core::StepId;
use muster_core::child::{ChildEvent, ReplyEnd};
use muster_core::run::{Effect, Event, Prepare, WorktreeOrder};
use muster_platform::lock::Lock;

use super::claim::claim;
use super::replica::{Replica, Scan};
use super::requests::Requests;
use crate::blocking::blocking;
use crate::config::Config;
use crate::executor::Executor;
use crate::executor::health::shared_folder;
use crate::executor::local::Local;
use crate::executor::local::backend::Backends;
use crate::executor::remote::error::RemoteError;
use crate::executor::remote::messages::{Files, ToClient, ToServer};
use crate::executor::remote::transfer::Transfer;
use crate::executor::remote::wire::{Item, Outbox};
use crate::files::{Cannot, create_private};
use crate::worktree::Worktrees;
use muster_git::Base;

pub(super) struct StepServer {
    owner: StepId,
    executor: Local,
    worktrees: Worktrees,
    /// What the owner's worktree starts from, until the owner is prepared.
    base: Option<Base>,
    /// `None` if this machine shares the client's files.
    replica: Option<Replica>,
    _claim: Lock,
}

impl StepServer {
    pub async fn open(
        config: &Config,
        backends: &Backends,
        owner: StepId,
        files: Files,
        lost_after: Duration,
        outbox: &Outbox<ToClient>,
    ) -> Result<Self, RemoteError> {
        let (claim, dir, base, replica) = match files {
            Files::Shared { dir, base } => {
                let folder = dir.step(&owner).path().to_owned();
                shared_folder(folder.clone()).await?;
                (claim(&folder, lost_after).await?, dir, base, None)
            }
            Files::Copied { run, manifest, replica } => {
                let folder = config.home.join("remote/steps").join(format!("{run}-{owner}"));
                let folder = blocking(move || create_private(&folder).cannot("make", &folder).map(|()| folder)).await?;
                let claim = claim(&folder, lost_after).await?;
                let (replica, opened) = Replica::open(config, folder, owner.clone(), *manifest, replica).await?;
                let dir = opened.dir.clone();
                outbox.send(ToClient::Opened(opened)).await;
                (claim, dir, Some(replica.base()), Some(replica))
            }
        };
        let worktrees = Worktrees::new(config.shim(), &config.home, dir);
        // No cap on children applies: the machine's own `slots`, or its scheduler, has let this step in.
        let executor = Local::new(config, backends.clone(), worktrees.clone(), None);
        Ok(Self { owner, executor, worktrees, base, replica, _claim: claim })
    }

    /// Returns once the client has all of the step's work.
    pub async fn serve(&mut self, requests: &mut Requests, outbox: &Outbox<ToClient>) -> Result<(), RemoteError> {
        let owner = self.owner.clone();
        loop {
            tokio::select! {
                biased;
                request = requests.next() => match (request, &self.replica) {
                    (Some(Item::Message(ToServer::Effect(effect))), _) => {
                        requests.wait_for(&owner, self.perform(effect)).await?;
                    }
                    (Some(Item::File(transfer)), Some(replica)) => replica.store(transfer).await?,
                    (Some(Item::Message(ToServer::Done)), _) => return Ok(()),
                    _ => return Err(RemoteError::ClientOutOfTurn),
                },
                event = self.executor.next() => {
                    outbox.send_files(requests.wait_for(&owner, self.changes_before(&event)).await?).await;
                    outbox.send(ToClient::Event(event)).await;
                }
            }
        }
    }

    async fn perform(&mut self, mut effect: Effect) -> Result<(), RemoteError> {
        match (&mut effect, &self.replica) {
            (Effect::Prepare(step, prepare), _) => self.prepare(step, prepare).await?,
            (Effect::Save(step, save), Some(replica))
                if *step == self.owner && save.applies_patch && save.keep_worktree.is_none() =>
            {
                save.keep_worktree = replica.reason_to_keep().await;
            }
            _ => {}
        }
        self.executor.submit(effect);
        Ok(())
    }

    async fn prepare(&mut self, step: &StepId, prepare: &mut Prepare) -> Result<(), RemoteError> {
        match &self.replica {
            Some(replica) => replica.prepare(step, prepare).await?,
            None if *step == self.owner => shared_folder(prepare.cwd.clone()).await?,
            None => {}
        }
        if let (Some(WorktreeOrder::Create { group, .. }), Some(base)) = (&prepare.worktree, self.base.take()) {
            self.worktrees.set_base(group, &prepare.cwd, base);
            // That base is at the step's ref already.
            prepare.origin = None;
        }
        Ok(())
    }

    /// The files that must get to the client before this event, so that the run never hears of work that a lost
    /// connection could still take from it.
    async fn changes_before(&self, event: &Event) -> Result<Vec<Transfer>, RemoteError> {
        let Some(replica) = &self.replica else { return Ok(Vec::new()) };
        let scan = match event {
            Event::Prepared(step, Ok(_)) if *step == self.owner => {
                return Ok(Vec::from_iter(replica.prepared().await?));
            }
            Event::Saved(step, saved) if *step == self.owner => return replica.saved(saved).await,
            Event::Child(_, ChildEvent::Reply(reply)) if reply.end != ReplyEnd::ToolUse => {
                return replica.changes(Scan::Always).await;
            }
            Event::Child(_, ChildEvent::Exited(_)) => return replica.changes(Scan::Always).await,
            Event::Child(_, ChildEvent::ToolEnded { .. }) | Event::Saved(..) => Scan::Always,
            // pi may report a reply just before it writes it to the session, so the events after a reply look again.
            Event::Child(_, ChildEvent::Reply(_) | ChildEvent::ToolStarted { .. } | ChildEvent::Settled) => {
                Scan::WithSession
            }
            _ => return Ok(Vec::new()),
        };
        // A scan can fail while tools change files under git. More events are to come, and the next scan makes up.
        Ok(replica.changes(scan).await.unwrap_or_default())
    }

    /// Ends its children and its commands.
    pub async fn abort(&mut self) {
        self.executor.abort().await;
    }

    /// What can still be sent back, by a server that gives up.
    pub async fn last_changes(&self) -> Vec<Transfer> {
        let Some(replica) = &self.replica else { return Vec::new() };
        replica.changes(Scan::Always).await.unwrap_or_default()
    }

    /// Once the client has all of the step's work.
    pub async fn clean_up(self) {
        if let Some(replica) = self.replica {
            replica.remove().await;
        }
    }
}
