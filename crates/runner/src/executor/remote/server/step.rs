//! One step at the far end: its orders go to a worker, and each outcome back behind the work that it stands on.

use std::path::Path;
use std::time::Duration;

use muster_core::StepId;
use muster_core::child::{ChildEvent, ReplyEnd};
use muster_core::run::{Prepare, WorktreeOrder};
use muster_platform::lock::Lock;
use muster_platform::process::{Marker, terminate_marked};
use tokio::time::Instant;

use super::Orders;
use super::replica::Copy;
use crate::Engine;
use crate::doctor::shared_folder;
use crate::executor::local::{Order, Outcome, Worker};
use crate::executor::remote::messages::{Files, ToFar, ToNear};
use crate::executor::remote::wire::{Item, Outbox};
use crate::files::create_private;
use crate::git::Base;
use crate::worktree::Bases;

const LOCK: &str = "far-end.lock";
const LOCK_RETRY: Duration = Duration::from_millis(50);
/// How long a far end that has given up takes to end its processes, at most.
const CLEARING_UP: Duration = Duration::from_secs(15);

pub(super) struct Stay {
    owner: StepId,
    worker: Worker,
    bases: Bases,
    /// What the owner's worktree starts from.
    base: Option<Base>,
    copy: Option<Copy>,
    _claim: Lock,
}

impl Stay {
    pub async fn open(
        engine: &Engine,
        owner: StepId,
        files: Files,
        lost_after: Duration,
        outbox: &Outbox<ToNear>,
    ) -> Result<Self, String> {
        let patience = lost_after.saturating_add(CLEARING_UP);
        let (claim, dir, base, copy) = match files {
            Files::Shared { dir, base } => {
                shared_folder(dir.step(&owner).path())?;
                (claim(dir.step(&owner).path(), patience).await?, dir, base, None)
            }
            Files::Copied { run, shipment, copy } => {
                let folder = engine.config.home.join("remote/steps").join(format!("{run}-{owner}"));
                create_private(&folder).map_err(|error| crate::Error::storage(&folder, &error).to_string())?;
                let claim = claim(&folder, patience).await?;
                let (copy, opened) = Copy::open(&engine.config.home, folder, owner.clone(), *shipment, copy).await?;
                let (dir, base) = (opened.dir.clone(), copy.base());
                outbox.send(ToNear::Opened(opened)).await;
                (claim, dir, Some(base), Some(copy))
            }
        };
        let bases = Bases::default();
        // The machine's own `slots`, or its scheduler, has let this step in.
        Ok(Self {
            owner,
            worker: Worker::new(engine.clone(), dir, bases.clone(), None),
            bases,
            base,
            copy,
            _claim: claim,
        })
    }

    /// Returns once the near end has all of the step's work.
    pub async fn serve(&mut self, orders: &mut Orders, outbox: &Outbox<ToNear>) -> Result<(), String> {
        loop {
            let news = tokio::select! {
                biased;
                item = orders.recv() => match (item, &mut self.copy) {
                    (Some(Item::Message(ToFar::Order(step, order))), _) => self.perform(step, order).await?,
                    (Some(Item::Parcel(parcel)), Some(copy)) => copy.accept(parcel).await.map(|()| None)?,
                    (Some(Item::Message(ToFar::Done)), _) => return Ok(()),
                    _ => return Err("the supervisor spoke out of turn".into()),
                },
                news = self.worker.next() => news,
            };
            if let Some((step, outcome)) = news {
                self.secure(&step, &outcome, outbox).await?;
                outbox.send(ToNear::Outcome(step, outcome)).await;
            }
        }
    }

    async fn perform(&mut self, step: StepId, mut order: Order) -> Result<Option<(StepId, Outcome)>, String> {
        if let Order::Prepare(prepare) = &mut order {
            self.prepare(&step, prepare).await?;
        }
        if let (Order::Save(save), Some(copy)) = (&mut order, &self.copy)
            && step == self.owner
            && save.applies_patch
            && save.keep_worktree.is_none()
        {
            save.keep_worktree = copy.reason_to_stay().await;
        }
        Ok(self.worker.perform(&step, order).map(|outcome| (step, outcome)))
    }

    async fn prepare(&mut self, step: &StepId, prepare: &mut Prepare) -> Result<(), String> {
        match &mut self.copy {
            Some(copy) => copy.prepare(step, prepare).await?,
            None if *step == self.owner => shared_folder(&prepare.cwd)?,
            None => {}
        }
        if let (Some(WorktreeOrder::Create { group, .. }), Some(base)) = (&prepare.worktree, self.base.take()) {
            self.bases.settle(group, &prepare.cwd, base);
        }
        Ok(())
    }

    /// The run must never hear of work that a lost connection could still take from it.
    async fn secure(&mut self, step: &StepId, outcome: &Outcome, outbox: &Outbox<ToNear>) -> Result<(), String> {
        let Some(copy) = &mut self.copy else { return Ok(()) };
        let parcels = match outcome {
            Outcome::Prepared(Ok(_)) if *step == self.owner => copy.prepared().await?,
            Outcome::Saved(saved) if *step == self.owner => copy.saved(saved).await?,
            Outcome::Child(ChildEvent::Reply(reply)) if reply.end != ReplyEnd::ToolUse => copy.work().await?,
            // Tools may be changing files under git. More is to come, so the next try makes up for this one.
            Outcome::Child(ChildEvent::Reply(_) | ChildEvent::ToolEnded { .. }) | Outcome::Saved(_) => {
                copy.work().await.unwrap_or_default()
            }
            // pi may tell of a reply just before it has written it.
            Outcome::Child(ChildEvent::Settled | ChildEvent::ToolStarted { .. }) => {
                copy.work_if_noted().await.unwrap_or_default()
            }
            _ => return Ok(()),
        };
        outbox.send_parcels(parcels).await;
        Ok(())
    }

    /// Ends its children and its commands.
    pub async fn halt(&mut self) {
        self.worker.halt().await;
    }

    /// The last thing before it gives up.
    pub async fn send_work(&mut self, outbox: &Outbox<ToNear>) -> Result<(), String> {
        if let Some(copy) = &mut self.copy {
            outbox.send_parcels(copy.work().await?).await;
        }
        Ok(())
    }

    pub async fn forget(self) {
        if let Some(copy) = self.copy {
            copy.remove().await;
        }
    }
}

/// A far end whose connection was cut may not know that yet, and a session must never have two writers.
async fn claim(folder: &Path, patience: Duration) -> Result<Lock, String> {
    let (path, began) = (folder.join(LOCK), Instant::now());
    let failed = |error| format!("cannot lock {}: {error}; use a file system that has `flock`", path.display());
    let lock = loop {
        match Lock::try_acquire(&path).map_err(failed)? {
            Some(lock) => break lock,
            None if began.elapsed() < patience => tokio::time::sleep(LOCK_RETRY).await,
            None => {
                return Err(format!(
                    "an earlier muster still works on this step; end the one that holds {}",
                    path.display()
                ));
            }
        }
    };
    // One that was killed has let go of the lock, but its children take a moment to end.
    if let Some(marker) = lock.read_note().ok().and_then(|note| Marker::parse(&note)) {
        terminate_marked(marker).await;
    }
    lock.write_note(Marker::of_this_process().as_str()).map_err(failed)?;
    Ok(lock)
}
