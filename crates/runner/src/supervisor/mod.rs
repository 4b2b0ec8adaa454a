//! One task for each run. It turns every source into an event for core, and performs the effects.

mod clock;
mod link;
pub(crate) mod socket;
pub(crate) mod store;
pub(crate) mod transcript;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use muster_core::child::{ChildCommand, ChildEvent};
use muster_core::control::{Control, Resume};
use muster_core::journal::{Entry, Fact, Live};
use muster_core::run::{Delegation, Effect, Event, Identity, Prepare, Run};
use muster_core::view::Document;
use muster_core::workflow::Workflow;
use muster_core::{Ledger, Status, StepId, text};
use muster_platform::process::{Marker, terminate_marked};
use tokio::sync::{broadcast, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

pub(crate) use self::clock::wall_clock;
use self::clock::{Clock, sleep_until};
use self::link::Request;
pub(crate) use self::link::{Link, Notice};
use self::store::Lease;
use self::store::journal::Journal;
use self::transcript::Transcript;
use crate::executor::local::backend::cancel_jobs;
use crate::executor::local::{Order, Worker, step_files};
use crate::executor::remote::Machines;
use crate::worktree::Bases;
use crate::{Engine, Error, RunHandle};

const REQUESTS_QUEUED: usize = 64;
const NOTICES_QUEUED: usize = 1024;
const LIVE_TEXT_BYTES: usize = 16 << 10;
const STATUS_DELAY: Duration = Duration::from_millis(100);
/// A larger `status.json` is written less often, so that bytes written grow with time, not time × steps.
const STATUS_BYTES_PER_SECOND: f64 = 1e6;

struct Supervisor {
    run: Run,
    clock: Clock,
    lease: Lease,
    journal: Journal,
    engine: Engine,
    /// Does the work of the steps that run here.
    worker: Worker,
    machines: Machines,
    transcripts: HashMap<StepId, Transcript>,
    admissions: JoinSet<Event>,
    notices: broadcast::Sender<Notice>,
    /// Outcomes of effects, for core to hear next.
    outcomes: VecDeque<Event>,
    wake: Option<Instant>,
    status_due: Option<Instant>,
    status_delay: Duration,
}

/// Starts a run. Its journal, its `status.json` and its socket exist when this returns.
pub(crate) fn start(engine: &Engine, lease: Lease, workflow: Workflow) -> Result<RunHandle, Error> {
    let unwritable = |error| Error::storage(&lease.dir.journal(), &error);
    let mut journal = Journal::create(&lease.dir).map_err(unwritable)?;
    let identity = Identity::new(lease.id.clone(), lease.dir.clone(), std::process::id());
    let clock = Clock::start();
    let (run, effects) = Run::start(clock.now(), identity, workflow);
    // Without its first entry a run could never be opened, so it does not begin.
    let mut effects = effects.into_iter().peekable();
    if let Some(Effect::Record(first)) = effects.next_if(|effect| matches!(effect, Effect::Record(_))) {
        journal.append(first).map_err(unwritable)?;
    }
    Supervisor::spawn(engine, Folder { lease, journal }, clock, (run, effects.collect()))
}

/// Continues a run from its journal.
pub(crate) async fn resume(engine: &Engine, lease: Lease, resume: &Resume) -> Result<RunHandle, Error> {
    let (journal, ledger) = take_over(&lease).await?;
    let (clock, complete) = (Clock::start(), ledger.document());
    let Some(begun) = Run::resume(clock.now(), std::process::id(), ledger, resume)? else {
        lease.write_result(&complete).map_err(|error| Error::storage(&lease.dir.result(), &error))?;
        return Ok(RunHandle { id: lease.id, dir: lease.dir, link: None, config: engine.config.clone() });
    };
    let _ = (std::fs::remove_file(lease.dir.result()), std::fs::remove_file(lease.dir.summary()));
    Supervisor::spawn(engine, Folder { lease, journal }, clock, begun)
}

/// An order for a run that has no supervisor. Only a stop can still change it.
pub(crate) async fn order_in_absence(lease: &Lease, order: &Control) -> Result<Document, Error> {
    let (mut journal, mut ledger) = take_over(lease).await?;
    ledger.too_late_for(order)?;
    if let Some(entry) = ledger.stopping_entry(wall_clock())
        && ledger.apply(&entry).is_ok()
    {
        let stored = journal.append(entry).and_then(|()| lease.write_result(&ledger.document()));
        stored.map_err(|error| Error::storage(lease.dir.path(), &error))?;
    }
    Ok(ledger.document())
}

/// A dead supervisor's children take a moment to end, and a session file must never have two writers.
async fn take_over(lease: &Lease) -> Result<(Journal, Ledger), Error> {
    let (journal, ledger) = Journal::reopen(&lease.dir)?;
    if let Some(marker) = lease.signature().filter(|marker| !ledger.is_over() && marker != Marker::of_this_process()) {
        terminate_marked(marker).await;
    }
    Ok((journal, ledger))
}

struct Folder {
    lease: Lease,
    journal: Journal,
}

impl Supervisor {
    fn spawn(
        engine: &Engine,
        folder: Folder,
        clock: Clock,
        (run, effects): (Run, Vec<Effect>),
    ) -> Result<RunHandle, Error> {
        let Folder { lease, journal } = folder;
        lease.sign(Marker::of_this_process().as_str()).map_err(|error| Error::storage(lease.dir.path(), &error))?;
        let (id, dir) = (lease.id.clone(), lease.dir.clone());
        let bases = Bases::default();
        let (requests, from_callers) = mpsc::channel(REQUESTS_QUEUED);
        let (publish, result) = watch::channel(None);
        let mut supervisor = Self {
            run,
            clock,
            lease,
            journal,
            engine: engine.clone(),
            worker: Worker::new(engine.clone(), dir.clone(), bases.clone(), Some(engine.slots.clone())),
            machines: Machines::new(engine.config.clone(), id.clone(), dir.clone(), bases),
            transcripts: HashMap::new(),
            admissions: JoinSet::new(),
            notices: broadcast::Sender::new(NOTICES_QUEUED),
            outcomes: VecDeque::new(),
            wake: None,
            status_due: None,
            status_delay: STATUS_DELAY,
        };
        let link = Link { requests, notices: supervisor.notices.downgrade(), result };
        match socket::bind(&dir) {
            Ok(listener) => drop(tokio::spawn(socket::serve(listener, link.clone()))),
            Err(error) => supervisor.outcomes.push_back(Event::Warning(format!(
                "other processes cannot control this run, as its socket cannot be made: {error}"
            ))),
        }
        supervisor.perform_all(effects);
        supervisor.write_status();
        tokio::spawn(async move { publish.send_replace(Some(Arc::new(supervisor.supervise(from_callers).await))) });
        Ok(RunHandle { id, dir, link: Some(link), config: engine.config.clone() })
    }

    async fn supervise(mut self, mut callers: mpsc::Receiver<Request>) -> Document {
        while !self.run.is_over() {
            tokio::select! {
                Some((step, outcome)) = self.worker.next() => self.handle(outcome.into_event(step)),
                Some(event) = self.machines.next() => self.handle(event),
                Some(Ok(admitted)) = self.admissions.join_next() => self.handle(admitted),
                Some(request) = callers.recv() => self.serve(request),
                () = sleep_until(self.wake) => self.handle(Event::Tick),
                () = sleep_until(self.status_due) => self.write_status(),
            }
        }
        self.machines.close().await;
        socket::remove(&self.lease.dir);
        // A full disk can keep the end out of the journal. This process may have other runs, which must not be swept.
        let _ = self.lease.sign("");
        let mut document = self.run.document();
        if document.state == Status::Stopped {
            let problems = cancel_jobs(&self.engine.config.shim(), &document).await;
            document.warnings.extend(problems);
        }
        self.journal.sync_in_background();
        if let Err(error) = self.lease.write_result(&document) {
            document.warnings.push(Error::storage(&self.lease.dir.result(), &error).to_string());
        }
        document
    }

    fn transcribe(&mut self, step: &StepId, event: &ChildEvent) {
        if let Some(transcript) = self.transcripts.get_mut(step).filter(|transcript| !transcript.is_full()) {
            transcript.observe(event);
            if transcript.is_full() {
                self.outcomes.push_back(Event::Warning(format!("{step}: its transcript.log is full, and ends early")));
            }
        }
    }

    fn serve(&mut self, Request { order, answer }: Request) {
        let effects = order.map_or(Ok(Vec::new()), |order| self.run.control(self.clock.now(), order));
        let _ = answer.send(effects.map(|effects| self.perform_all(effects)).map(|()| self.run.document()));
    }

    fn handle(&mut self, event: Event) {
        if let Event::Child(step, event) = &event {
            self.transcribe(step, event);
        }
        let effects = self.run.handle(self.clock.now(), event);
        self.perform_all(effects);
    }

    fn perform_all(&mut self, mut effects: Vec<Effect>) {
        loop {
            effects.into_iter().for_each(|effect| self.perform(effect));
            let Some(outcome) = self.outcomes.pop_front() else { return };
            effects = self.run.handle(self.clock.now(), outcome);
        }
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Record(entry) => self.record(entry),
            Effect::Show(live) => self.show(live),
            Effect::Prepare(step, prepare) => self.prepare(step, prepare),
            Effect::Launch(step, launch) => self.order(step, Order::Launch(launch)),
            Effect::Send(step, command) => self.send(step, command),
            Effect::Close(step, background) => self.order(step, Order::Close(background)),
            Effect::Inspect(step, cwd, baseline) => self.order(step, Order::Inspect(cwd, baseline)),
            Effect::Verify(step, shell) => {
                self.note(&step, "verify", &shell.script);
                self.order(step, Order::Verify(shell));
            }
            Effect::Interrupt(step) => self.order(step, Order::Interrupt),
            Effect::Admit(step, delegation) => self.admit(step, *delegation),
            Effect::Save(step, save) => {
                self.transcripts.remove(&step);
                self.order(step, Order::Save(save));
            }
            Effect::Wake(at) => self.wake = at.and_then(|at| self.clock.instant(at)),
            other => tracing::error!(?other, "this runner cannot perform an effect of its core"),
        }
    }

    /// Has it done where the step works.
    fn order(&mut self, step: StepId, order: Order) {
        let outcome = self.machines.send(&step, order).and_then(|order| self.worker.perform(&step, order));
        self.outcomes.extend(outcome.map(|outcome| outcome.into_event(step)));
    }

    fn prepare(&mut self, step: StepId, prepare: Box<Prepare>) {
        match step_files::begin(&self.lease.dir.step(&step), &prepare) {
            Ok(transcript) => {
                self.transcripts.insert(step.clone(), transcript);
                self.order(step, Order::Prepare(prepare));
            }
            Err(error) => self.outcomes.push_back(Event::Prepared(step, Err(error))),
        }
    }

    fn send(&mut self, step: StepId, command: ChildCommand) {
        match &command {
            ChildCommand::SwitchModel { id, .. } => self.note(&step, "model", id),
            ChildCommand::Steer(text) => self.note(&step, "steer", text),
            _ => {}
        }
        self.order(step, Order::Send(command));
    }

    fn note(&mut self, step: &StepId, source: &str, text: &str) {
        if let Some(transcript) = self.transcripts.get_mut(step) {
            transcript.note(source, text);
        }
    }

    fn admit(&mut self, step: StepId, delegation: Delegation) {
        let engine = self.engine.clone();
        self.admissions.spawn(async move {
            let admitted = engine.admit(delegation.plan, &delegation.caller).await;
            Event::Admitted(step, delegation.request, admitted.map(Box::new).map_err(|error| error.to_string()))
        });
    }

    fn record(&mut self, entry: Entry) {
        tracing::debug!(run = %self.lease.id, seq = entry.seq, "recording");
        let seq = entry.seq;
        let ended = match &entry.fact {
            Fact::StepCompleted(end) | Fact::StepFailed(end) => self.run.ledger().step_row(&end.step),
            _ => None,
        };
        let was_behind = self.journal.is_behind();
        match self.journal.append(entry) {
            Ok(()) => drop(self.notices.send(Notice::Recorded(seq))),
            // Core hears of this before any other outcome, so no work starts that is not on record.
            Err(error) if !was_behind => {
                let error = Error::storage(&self.lease.dir.journal(), &error);
                self.outcomes.push_front(Event::StorageFailed(error.to_string()));
            }
            Err(_) => {}
        }
        if let Some(row) = ended {
            step_files::write_metadata(&self.lease.dir.step(&row.id), row);
        }
        self.status_changed();
    }

    fn show(&mut self, mut live: Live) {
        match &mut live {
            Live::Text { text, .. } if text.len() > LIVE_TEXT_BYTES => {
                *text = text::tail(text, LIVE_TEXT_BYTES).to_owned()
            }
            Live::Text { .. } => {}
            _ => self.status_changed(),
        }
        let _ = self.notices.send(Notice::Live(live));
    }

    fn status_changed(&mut self) {
        self.status_due.get_or_insert_with(|| Instant::now() + self.status_delay);
    }

    fn write_status(&mut self) {
        self.status_due = None;
        self.journal.sync_in_background();
        match self.lease.write_status(&self.run.document()) {
            Ok(bytes) => {
                self.status_delay = STATUS_DELAY.max(Duration::from_secs_f64(bytes as f64 / STATUS_BYTES_PER_SECOND))
            }
            Err(error) => tracing::warn!(run = %self.lease.id, %error, "status.json was not written"),
        }
    }
}
