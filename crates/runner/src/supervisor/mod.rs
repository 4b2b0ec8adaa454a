//! One task for each run. It turns every source into an event for core, and performs the effects.

mod clock;
mod step_files;
mod transcript;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use muster_core::child::{ChildCommand, ChildEvent};
use muster_core::journal::{Entry, Fact, Live};
use muster_core::run::{Effect, Event, Identity, Run};
use muster_core::view::Document;
use muster_core::workflow::Workflow;
use muster_core::{StepId, text};
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use tokio::time::Instant;

use self::clock::{Clock, sleep_until};
use self::step_files::StepFiles;
use crate::Error;
use crate::host::{ChildHandle, Hosts};
use crate::store::Lease;
use crate::store::journal::Journal;

const CHILD_EVENTS_QUEUED: usize = 256;
const REQUESTS_QUEUED: usize = 64;
const NOTICES_QUEUED: usize = 1024;
const LIVE_TEXT_BYTES: usize = 16 << 10;
const STATUS_DELAY: Duration = Duration::from_millis(100);
/// A larger `status.json` is written less often, so that bytes written grow with time, not time × steps.
const STATUS_BYTES_PER_SECOND: f64 = 1e6;

/// The way to a run that this process supervises.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub requests: mpsc::Sender<Request>,
    pub notices: broadcast::WeakSender<Notice>,
    pub result: watch::Receiver<Option<Arc<Document>>>,
}

#[derive(Debug)]
pub(crate) enum Request {
    Describe(oneshot::Sender<Document>),
    Stop,
}

/// For subscribers. Entries themselves are read from the journal, so a slow reader misses none.
#[derive(Clone, Debug)]
pub(crate) enum Notice {
    Recorded(u64),
    Live(Live),
}

struct Supervisor {
    run: Run,
    clock: Clock,
    lease: Lease,
    journal: Journal,
    hosts: Hosts,
    children: HashMap<StepId, ChildHandle>,
    files: HashMap<StepId, StepFiles>,
    child_events: mpsc::Sender<(StepId, ChildEvent)>,
    notices: broadcast::Sender<Notice>,
    /// Outcomes of effects, for core to hear next.
    outcomes: VecDeque<Event>,
    wake: Option<Instant>,
    status_due: Option<Instant>,
    status_delay: Duration,
}

/// Starts a run. Its journal and `status.json` exist when this returns.
pub(crate) fn start(lease: Lease, workflow: Workflow, hosts: Hosts) -> Result<Link, Error> {
    let journal = Journal::create(&lease.dir).map_err(|error| Error::storage(&lease.dir.journal(), &error))?;
    let clock = Clock::start();
    let identity = Identity { run_id: lease.id.clone(), run_dir: lease.dir.clone(), pid: std::process::id() };
    let (run, effects) = Run::start(clock.now(), identity, workflow);
    let (child_events, from_children) = mpsc::channel(CHILD_EVENTS_QUEUED);
    let (requests, from_callers) = mpsc::channel(REQUESTS_QUEUED);
    let (publish, result) = watch::channel(None);
    let mut supervisor = Supervisor {
        run,
        clock,
        lease,
        journal,
        hosts,
        children: HashMap::new(),
        files: HashMap::new(),
        child_events,
        notices: broadcast::Sender::new(NOTICES_QUEUED),
        outcomes: VecDeque::new(),
        wake: None,
        status_due: None,
        status_delay: STATUS_DELAY,
    };
    supervisor.perform_all(effects);
    supervisor.write_status();
    let link = Link { requests, notices: supervisor.notices.downgrade(), result };
    tokio::spawn(async move {
        publish.send_replace(Some(Arc::new(supervisor.supervise(from_children, from_callers).await)))
    });
    Ok(link)
}

impl Supervisor {
    async fn supervise(
        mut self,
        mut children: mpsc::Receiver<(StepId, ChildEvent)>,
        mut callers: mpsc::Receiver<Request>,
    ) -> Document {
        while !self.run.is_over() {
            tokio::select! {
                Some((step, event)) = children.recv() => self.observe(step, event),
                Some(request) = callers.recv() => self.serve(request),
                () = sleep_until(self.wake) => self.handle(Event::Tick),
                () = sleep_until(self.status_due) => self.write_status(),
            }
        }
        let mut document = self.run.document();
        self.journal.sync_in_background();
        if let Err(error) = self.lease.write_result(&document) {
            document.warnings.push(Error::storage(&self.lease.dir.result(), &error).to_string());
        }
        document
    }

    fn observe(&mut self, step: StepId, event: ChildEvent) {
        if let Some(files) = self.files.get_mut(&step) {
            files.transcript.observe(&event);
        }
        if matches!(event, ChildEvent::Gone(_)) {
            self.children.remove(&step);
        }
        self.handle(Event::Child(step, event));
    }

    fn serve(&mut self, request: Request) {
        match request {
            Request::Describe(reply) => drop(reply.send(self.run.document())),
            Request::Stop => self.handle(Event::Stop),
        }
    }

    fn handle(&mut self, event: Event) {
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
            Effect::Prepare(step, prepare) => {
                let files = StepFiles::prepare(self.lease.dir.step(&step), &prepare);
                let outcome = files.map(|files| drop(self.files.insert(step.clone(), files)));
                self.outcomes.push_back(Event::Prepared(step, outcome));
            }
            Effect::Launch(step, launch) => {
                let child = self.hosts.launch(*launch, step.clone(), self.child_events.clone());
                self.children.insert(step, child);
            }
            Effect::Send(step, command) => self.send(&step, command),
            Effect::Close(step, background) => {
                self.children.get(&step).into_iter().for_each(|child| child.close(background))
            }
            Effect::Save(step, save) => {
                let saved = self.files.remove(&step).map(|files| files.save(&save)).unwrap_or_default();
                self.outcomes.push_back(Event::Saved(step, saved));
            }
            Effect::Wake(at) => self.wake = at.and_then(|at| self.clock.instant(at)),
            other => tracing::error!(?other, "this runner cannot perform an effect of its core"),
        }
    }

    fn send(&mut self, step: &StepId, command: ChildCommand) {
        if let (ChildCommand::SwitchModel { id, .. }, Some(files)) = (&command, self.files.get_mut(step)) {
            files.transcript.note("model", id);
        }
        if let Some(child) = self.children.get(step) {
            child.send(command);
        }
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
