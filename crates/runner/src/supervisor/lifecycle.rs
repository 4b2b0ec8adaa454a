//! How a run gets its supervisor, at its start or when it is resumed, and what can be done to a run that has none.

use std::sync::Arc;

use muster_core::Ledger;
use muster_core::child::{Launch, Providers};
use muster_core::control::{Control, Resume};
use muster_core::run::job_launches;
use muster_core::run::shared::Sharing;
use muster_core::run::{Effect, Event, Identity, Run};
use muster_core::view::Document;
use muster_core::workflow::Workflow;
use muster_platform::process::{Marker, terminate_marked};

use super::Supervisor;
use super::clock::{Clock, wall_clock};
use super::control::{self, SupervisorHandle, socket};
use super::store::journal::Journal;
use super::store::{self, Lease, writer};
use crate::blocking::blocking;
use crate::config::Attachment;
use crate::error::Error;
use crate::executor::Executor;

/// A run's folder, open for writing.
struct OpenRun {
    lease: Lease,
    journal: Journal,
}

/// Starts a run in a new folder. Its journal, its `status.json` and its socket exist when this returns.
pub(crate) async fn start(
    lease: Lease,
    workflow: Workflow,
    sharing: Sharing,
    executor: impl Executor,
    attachment: Attachment,
) -> Result<SupervisorHandle, Error> {
    let identity = Identity::new(lease.id.clone(), lease.dir.clone(), std::process::id());
    let clock = Clock::start();
    let (run, effects) = Run::start_sharing(clock.now(), identity, workflow, Some(sharing));
    let mut effects = effects.into_iter().peekable();
    let first = effects.next_if(|effect| matches!(effect, Effect::Record(_)));
    // Without its first entry a run could never be opened, so it does not begin.
    let open = blocking(move || {
        let create = || {
            let mut journal = Journal::create(&lease.dir)?;
            if let Some(Effect::Record(entry)) = first {
                journal.append(entry)?;
            }
            lease.sign().map(|()| journal)
        };
        let journal = create().map_err(|error| Error::storage(&lease.dir.journal(), &error));
        let journal = journal.inspect_err(|_| store::abandon(&lease.dir))?;
        Ok::<_, Error>(OpenRun { lease, journal })
    });
    Ok(spawn(open.await?, run, clock, effects.collect(), executor, attachment).await)
}

/// Continues a run from its journal, and returns once that is on record. `None` if there is nothing left to do.
pub(crate) async fn resume(
    lease: Lease,
    resume: Resume,
    sharing: Sharing,
    providers: Providers,
    executor: impl Executor,
    attachment: Attachment,
) -> Result<Option<SupervisorHandle>, Error> {
    let (open, ledger) = take_over(lease).await?;
    let clock = Clock::start();
    let now = clock.now();
    let resumed = blocking(move || {
        let (dir, unchanged) = (&open.lease.dir, ledger.document());
        let Some(begun) = Run::resume_sharing(now, std::process::id(), ledger, &resume, Some(sharing))? else {
            open.lease.write_result(&unchanged).map_err(|error| Error::storage(&dir.result(), &error))?;
            return Ok(None);
        };
        begun.0.check_keys(&providers)?;
        open.lease.remove_result();
        open.lease.sign().map_err(|error| Error::storage(dir.path(), &error))?;
        Ok::<_, Error>(Some((open, begun)))
    });
    let Some((open, (run, effects))) = resumed.await? else { return Ok(None) };
    Ok(Some(spawn(open, run, clock, effects, executor, attachment).await))
}

/// An order for a run that has no supervisor. Only a stop, or the fate of a patch, can still be recorded.
/// Returns the document after it, and the steps whose jobs the caller must cancel.
pub(crate) async fn order_in_absence(lease: &Arc<Lease>, order: Control) -> Result<(Document, Vec<Launch>), Error> {
    let (mut journal, mut ledger) = reopen(lease).await?;
    let lease = Arc::clone(lease);
    blocking(move || {
        let entry = match &order {
            Control::Settle { step, fate } => Some(ledger.settling_entry(wall_clock(), step, *fate)?),
            order => ledger.too_late_for(order).map(|()| ledger.stopping_entry(wall_clock()))?,
        };
        if let Some(entry) = entry
            && ledger.apply(&entry).is_ok()
        {
            let unwritable = |error| Error::storage(lease.dir.path(), &error);
            journal.append(entry).and_then(|()| journal.sync()).map_err(unwritable)?;
            if ledger.is_over() {
                lease.write_result(&ledger.document()).map_err(unwritable)?;
            }
        }
        let jobs = if matches!(order, Control::Stop { .. }) { job_launches(&ledger) } else { Vec::new() };
        Ok((ledger.lost_document(), jobs))
    })
    .await
}

async fn take_over(lease: Lease) -> Result<(OpenRun, Ledger), Error> {
    let (journal, ledger) = reopen(&lease).await?;
    Ok((OpenRun { lease, journal }, ledger))
}

/// Replays the journal, and ends a dead supervisor's children, because a session file must never have two writers.
async fn reopen(lease: &Lease) -> Result<(Journal, Ledger), Error> {
    let dir = lease.dir.clone();
    let (journal, ledger) = blocking(move || Journal::reopen(&dir)).await?;
    if let Some(marker) = &lease.previous_supervisor
        && marker != Marker::of_this_process()
        && !ledger.is_over()
    {
        terminate_marked(marker.clone()).await;
    }
    Ok((journal, ledger))
}

async fn spawn(
    open: OpenRun,
    run: Run,
    clock: Clock,
    effects: Vec<Effect>,
    executor: impl Executor,
    attachment: Attachment,
) -> SupervisorHandle {
    let (handle, inbox) = control::channel();
    let dir = open.lease.dir.clone();
    let mut supervisor = Supervisor::new(run, clock, executor, writer::spawn(open.lease, open.journal), inbox);
    supervisor.enqueue(effects);
    if attachment == Attachment::Detached {
        supervisor.handle(Event::Detached);
    }
    match socket::bind(dir).await {
        Ok(listener) => drop(tokio::spawn(socket::serve(listener, handle.clone()))),
        Err(error) => supervisor.handle(Event::Warning(format!(
            "other processes cannot control this run, as its socket cannot be made: {error}"
        ))),
    }
    supervisor.write_status();
    supervisor.flush().await;
    tokio::spawn(supervisor.supervise());
    handle
}
