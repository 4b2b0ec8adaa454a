//! The client with a fake connection, on a paused clock. The test plays the run on one side and the server on the other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use muster_core::child::{ChildEvent, Job, Launch, Powers};
use muster_core::layout::RunDir;
use muster_core::plan::Host;
use muster_core::run::{Effect, Event, MachineEvent, Saved};
use muster_core::{RunId, StepId};
use muster_platform::process::Shim;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{DuplexStream, duplex};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Client, Queued, RunContext};
use crate::executor::local::sandbox::Records;
use crate::executor::remote::messages::{ToClient, ToServer};
use crate::executor::remote::transport::{Channel, ConnectError, Connection};
use crate::executor::remote::wire::{Inbox, Item, Lines, Outbox};
use crate::jsonl;
use crate::worktree::Worktrees;

const LOST_AFTER: Duration = Duration::from_secs(60);

enum Opening {
    Succeeds(Channel),
    StaysQueued,
    Panics,
}

struct FakeConnection {
    opening: Option<Opening>,
    is_closed: Arc<AtomicBool>,
}

impl Connection for FakeConnection {
    async fn open<F: Future<Output = ()> + Send>(
        &mut self,
        _: &str,
        report_job: impl Fn(Job) -> F + Send,
    ) -> Result<Channel, ConnectError> {
        match self.opening.take().unwrap() {
            Opening::Succeeds(channel) => Ok(channel),
            Opening::StaysQueued => {
                report_job(Job::new("7".into(), None)).await;
                std::future::pending().await
            }
            Opening::Panics => panic!("a broken connection"),
        }
    }

    async fn wait_for_exit(&mut self) {}

    async fn close(self) -> String {
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.is_closed.store(true, Ordering::SeqCst);
        "its stderr".into()
    }
}

/// The run's side of a client.
struct FakeRun {
    effects: mpsc::UnboundedSender<Queued>,
    events: mpsc::Receiver<Event>,
    cancel: CancellationToken,
    is_closed: Arc<AtomicBool>,
    folder: TempDir,
}

/// The server's side. It sends no heartbeats.
struct FakeServer {
    inbox: Inbox<ToServer>,
    to_client: DuplexStream,
}

fn step() -> StepId {
    StepId::new("step-1")
}

impl FakeRun {
    /// Starts a client, and gives it the step's `Prepare`.
    fn start(opening: Opening) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let machine = json!({"name": "box", "transport": {"ssh": {"host": "unused"}}, "args": [], "files": "shared",
            "env": {}, "forwardEnv": [], "slots": 1, "lostAfterMs": 60_000});
        let ((effects, queue), (sender, events)) = (mpsc::unbounded_channel(), mpsc::channel(8));
        let dir = RunDir::new(folder.path());
        let worktrees = Worktrees::new(Shim::for_tests(), dir.path(), dir.clone());
        let context = RunContext { id: RunId::new("r"), sandboxes: Records::new(&dir), dir, worktrees, events: sender };
        let is_closed = Arc::default();
        let connection = FakeConnection { opening: Some(opening), is_closed: Arc::clone(&is_closed) };
        tokio::spawn(Client::new(context, serde_json::from_value(machine).unwrap(), step(), queue).run(connection));
        let run = Self { effects, events, cancel: CancellationToken::new(), is_closed, folder };
        run.submit(Effect::Prepare(step(), serde_json::from_value(json!({"cwd": "/", "baseline": false})).unwrap()));
        run
    }

    /// A step that its server has prepared, and whose child it has been asked for.
    async fn launched() -> (Self, FakeServer) {
        let ((to_server, from_client), (to_client, from_server)) = (duplex(1 << 16), duplex(1 << 16));
        let mut run = Self::start(Opening::Succeeds(Channel::new(Lines::new(from_server), to_server, LOST_AFTER)));
        let mut server = FakeServer { inbox: Inbox::start(Lines::new(from_client), LOST_AFTER, 8), to_client };
        assert!(matches!(server.next().await, ToServer::Open { .. }));
        assert!(matches!(server.next().await, ToServer::Effect(Effect::Prepare(..))));
        server.report(Event::Prepared(step(), Ok(Default::default()))).await;
        assert!(matches!(run.next().await, Event::Machine(_, MachineEvent::Reached)));
        assert!(matches!(run.next().await, Event::Prepared(_, Ok(_))));
        run.submit(Effect::Launch(step(), Box::new(Launch::new("/".into(), Host::Process, Powers::default()))));
        assert!(matches!(server.next().await, ToServer::Effect(Effect::Launch(..))));
        (run, server)
    }

    fn submit(&self, effect: Effect) {
        assert!(self.effects.send(Queued { effect, cancel: self.cancel.clone() }).is_ok());
    }

    fn save(&self) {
        let save = json!({"text": "so far", "path": self.folder.path().join("output.md"), "applies_patch": false});
        self.submit(Effect::Save(step(), serde_json::from_value(save).unwrap()));
    }

    async fn next(&mut self) -> Event {
        self.events.recv().await.unwrap()
    }

    /// Expects the loss of the machine, and then the end of the child. Returns the reason that is given.
    async fn loss(&mut self) -> String {
        let Event::Machine(_, MachineEvent::Lost(why)) = self.next().await else { panic!("no loss") };
        assert!(matches!(self.next().await, Event::Child(_, ChildEvent::Gone(_))));
        why
    }

    /// Saves the step with no server, and insists that its outcome is the client's last event.
    async fn ends_without_server(mut self) {
        self.save();
        assert!(matches!(self.next().await, Event::Saved(_, Saved { error: None, .. })));
        assert_eq!(std::fs::read_to_string(self.folder.path().join("output.md")).unwrap(), "so far");
        assert!(self.is_closed.load(Ordering::SeqCst));
        drop(self.effects);
        assert!(self.events.recv().await.is_none());
    }
}

impl FakeServer {
    async fn next(&mut self) -> ToServer {
        let Item::Message(message) = self.inbox.next().await.unwrap() else { panic!("a file") };
        message
    }

    async fn report(&mut self, event: Event) {
        jsonl::send(&mut self.to_client, &json!({"Message": ToClient::Event(event)})).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_outcome_comes_only_once_the_server_is_gone() {
    let (mut run, mut server) = FakeRun::launched().await;
    server.report(Event::Child(step(), ChildEvent::Gone(muster_core::child::Exit::Closed))).await;
    assert!(matches!(run.next().await, Event::Child(_, ChildEvent::Gone(_))));
    run.save();
    assert!(matches!(server.next().await, ToServer::Effect(Effect::Save(..))));
    server.report(Event::Saved(step(), Saved::default())).await;
    assert!(matches!(run.next().await, Event::Saved(..)));
    assert!(run.is_closed.load(Ordering::SeqCst));
}

#[tokio::test(start_paused = true)]
async fn heartbeats_keep_a_quiet_connection_and_silence_loses_it() {
    let (mut run, mut server) = FakeRun::launched().await;
    let (mut beats, source) = duplex(1 << 10);
    let _heart = Outbox::<ToClient>::start(source, LOST_AFTER, 1);
    let began = Instant::now();
    let beating = tokio::time::timeout(10 * LOST_AFTER, tokio::io::copy(&mut beats, &mut server.to_client));
    assert!(beating.await.is_err() && run.events.is_empty());

    let why = run.loss().await;
    assert!(why.starts_with("machine `box` was lost: it was silent for 1m") && why.contains("(its stderr)"), "{why}");
    assert!((10 * LOST_AFTER..12 * LOST_AFTER).contains(&began.elapsed()));
    run.ends_without_server().await;
}

#[tokio::test(start_paused = true)]
async fn an_event_that_is_not_the_servers_to_give_never_reaches_the_run() {
    let repeated = Event::Prepared(step(), Ok(Default::default()));
    for event in [repeated, Event::Child(StepId::new("step-2"), ChildEvent::Settled)] {
        let (mut run, mut server) = FakeRun::launched().await;
        server.report(event).await;
        assert!(run.loss().await.contains("out of turn"));
        run.ends_without_server().await;
    }
    let (mut run, mut server) = FakeRun::launched().await;
    jsonl::send(&mut server.to_client, &json!({"Message": {"Event": {"StorageFailed": "no"}}})).await.unwrap();
    assert!(run.loss().await.contains("cannot be read"));
}

#[tokio::test(start_paused = true)]
async fn a_step_that_is_cancelled_in_the_queue_leaves_it() {
    let mut run = FakeRun::start(Opening::StaysQueued);
    assert!(matches!(run.next().await, Event::Child(_, ChildEvent::Placed(_))));
    run.cancel.cancel();
    assert!(matches!(run.next().await, Event::Prepared(_, Err(why)) if why.contains("the step has ended")));
    run.ends_without_server().await;
}

#[tokio::test(start_paused = true)]
async fn a_panic_still_closes_the_connection_and_gives_every_outcome() {
    let mut run = FakeRun::start(Opening::Panics);
    assert!(matches!(run.next().await, Event::Prepared(_, Err(why)) if why.contains("a broken connection")));
    run.ends_without_server().await;
}
