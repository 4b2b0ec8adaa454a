//! The supervisor between a fake executor and a fake disk, mostly on a paused clock.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_core::admit::{Caller, World, admit};
use muster_core::child::{ChildCommand, ChildEvent, Exit, Launch, Reply, ReplyEnd};
use muster_core::control::Control;
use muster_core::layout::RunDir;
use muster_core::plan::Plan;
use muster_core::run::{Effect, Event, Identity, Run, Saved};
use muster_core::{RunId, Status, StepId, StopReason, Usage};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};

use super::Supervisor;
use super::clock::Clock;
use super::control::{self, Query, SupervisorHandle, socket};
use super::store::writer::{Batch, Receipt, Write};
use crate::discover::Discovery;
use crate::error::Error;
use crate::executor::Executor;

const STOP: Query = Query::Order(Control::Stop { step: None });
const HOUR: Duration = Duration::from_secs(3600);

/// What was written and what was performed, in order: the type of each fact, and the name of each effect.
#[derive(Clone, Default)]
struct Timeline(watch::Sender<Vec<(String, Instant)>>);

impl Timeline {
    fn note(&self, what: &str) {
        self.0.send_modify(|timeline| timeline.push((what.to_owned(), Instant::now())));
    }

    fn position(&self, what: &str) -> Option<usize> {
        self.0.borrow().iter().position(|(name, _)| name == what)
    }

    /// Waits until something has happened, and returns when it did.
    async fn when(&self, what: &str) -> Instant {
        let mut timeline = self.0.subscribe();
        let happened = tokio::time::timeout(HOUR, timeline.wait_for(|all| all.iter().any(|(name, _)| name == what)));
        drop(happened.await.unwrap_or_else(|_| panic!("no {what}")).unwrap());
        self.0.borrow()[self.position(what).unwrap()].1
    }
}

/// Its child answers at once, unless its task is `HANG`, or `FLOOD`, which streams text for ever.
struct FakeExecutor {
    timeline: Timeline,
    events: VecDeque<Event>,
    flooding: Option<StepId>,
    pieces: Arc<Mutex<usize>>,
}

impl Executor for FakeExecutor {
    fn submit(&mut self, effect: Effect) {
        self.timeline.note(format!("{effect:?}").split('(').next().unwrap());
        let step = effect.step().unwrap().clone();
        let of_child = match effect {
            Effect::Prepare(..) => return self.events.push_back(Event::Prepared(step, Ok(Default::default()))),
            Effect::Save(..) => return self.events.push_back(Event::Saved(step, Saved::default())),
            Effect::Launch(..) => {
                vec![ChildEvent::Spawned, ChildEvent::Ready { model: Some("p/m".into()), priced: true }]
            }
            Effect::Send(_, ChildCommand::Prompt(task)) if task.contains("FLOOD") => {
                self.flooding = Some(step);
                return;
            }
            Effect::Send(_, ChildCommand::Prompt(task)) if !task.contains("HANG") => {
                vec![ChildEvent::Reply(Reply::new("done", ReplyEnd::Done, Usage::default())), ChildEvent::Settled]
            }
            Effect::Close(..) => {
                self.flooding = None;
                vec![ChildEvent::Gone(Exit::Closed)]
            }
            _ => Vec::new(),
        };
        self.events.extend(of_child.into_iter().map(|event| Event::Child(step.clone(), event)));
    }

    async fn next(&mut self) -> Event {
        if let Some(event) = self.events.pop_front() {
            return event;
        }
        let Some(step) = self.flooding.clone() else { return std::future::pending().await };
        sleep(Duration::from_millis(1)).await;
        *self.pieces.lock().unwrap() += 1;
        Event::Child(step, ChildEvent::Text("more".into()))
    }

    async fn close(&mut self, _: Vec<Launch>) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Disk {
    Working,
    Stalled,
    /// It has no room for a fact of this type, or for any after it.
    FullAt(&'static str),
}

async fn fake_writer(mut batches: mpsc::Receiver<Batch>, mut disk: watch::Receiver<Disk>, timeline: Timeline) {
    let mut is_full = false;
    while let Some(Batch { writes, done }) = batches.recv().await {
        sleep(Duration::from_millis(5)).await;
        let Ok(state) = disk.wait_for(|disk| *disk != Disk::Stalled).await.map(|state| *state) else { return };
        let mut receipt = Receipt::default();
        for write in writes {
            let Write::Entry(entry) = write else { continue };
            let fact = json!(entry)["type"].as_str().unwrap().to_owned();
            is_full |= matches!(state, Disk::FullAt(limit) if limit == fact);
            if is_full {
                receipt.journal_error =
                    Some(Error::storage("events.jsonl".as_ref(), &std::io::Error::other("no room")));
            } else {
                timeline.note(&fact);
            }
        }
        let _ = done.send(receipt);
    }
}

struct Supervised {
    supervisor: SupervisorHandle,
    timeline: Timeline,
    disk: watch::Sender<Disk>,
    /// How many pieces of text the supervisor has taken from a flooding child.
    pieces: Arc<Mutex<usize>>,
}

fn supervise(plan: Value, disk: Disk) -> Supervised {
    let empty = tempfile::tempdir().unwrap();
    let (discovery, mut caller) = (Discovery::new(empty.path()), Caller::default());
    caller.cwd = Some(empty.path().to_owned());
    let catalog = discovery.catalog(&caller, empty.path()).unwrap();
    let workflow =
        admit(&Plan::from_value(&plan).unwrap(), World::new(&caller, &catalog, &discovery)).unwrap().workflow;

    let (timeline, pieces, clock) = (Timeline::default(), Arc::default(), Clock::start());
    let (disk, state) = watch::channel(disk);
    let (writer, batches) = mpsc::channel(1);
    tokio::spawn(fake_writer(batches, state, timeline.clone()));
    let executor = FakeExecutor {
        timeline: timeline.clone(),
        events: VecDeque::new(),
        flooding: None,
        pieces: Arc::clone(&pieces),
    };
    let (run, effects) = Run::start(clock.now(), Identity::new(RunId::new("r"), RunDir::new("/r"), 1), workflow);
    let (handle, inbox) = control::channel();
    let mut supervisor = Supervisor::new(run, clock, executor, writer, inbox);
    supervisor.enqueue(effects);
    tokio::spawn(supervisor.supervise());
    Supervised { supervisor: handle, timeline, disk, pieces }
}

#[tokio::test(start_paused = true)]
async fn each_fact_is_written_before_the_effect_that_it_announces() {
    let run = supervise(json!({"task": "t"}), Disk::Working);
    assert_eq!(run.supervisor.result().await.unwrap().output, "done");
    let order = ["step.started", "Prepare", "Launch", "step.attempt", "Send", "step.spent", "Save", "run.completed"];
    assert!(order.map(|what| run.timeline.position(what).unwrap()).is_sorted(), "{:?}", run.timeline.0.borrow());
}

#[tokio::test(start_paused = true)]
async fn an_order_is_on_record_by_the_time_of_its_answer() {
    let run = supervise(json!({"task": "HANG"}), Disk::Working);
    run.timeline.when("Send").await;
    let steer = serde_json::from_value(json!({"order": "steer", "text": "hurry", "mode": "steer"})).unwrap();
    run.supervisor.ask(Query::Order(steer)).await.unwrap().unwrap();
    assert!(run.timeline.position("steer.queued").is_some());
}

#[tokio::test(start_paused = true)]
async fn a_deadline_ends_the_child_on_time_while_the_disk_is_stalled() {
    let began = Instant::now();
    let run = supervise(json!({"task": "FLOOD", "timeoutMs": 60_000}), Disk::Working);
    run.timeline.when("Send").await;
    run.disk.send_replace(Disk::Stalled);
    assert_eq!((run.timeline.when("Close").await - began).as_secs(), 60);
    assert!(*run.pieces.lock().unwrap() < 1000, "what waits for the disk is bounded");

    sleep(HOUR).await;
    assert_eq!((run.timeline.position("run.stopping"), run.timeline.position("Save")), (None, None));
    run.disk.send_replace(Disk::Working);
    assert_eq!(run.supervisor.result().await.unwrap().stop_reason, Some(StopReason::Timeout));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_disk_is_not_the_childs_silence_and_holds_up_no_stop() {
    let run = supervise(json!({"task": "FLOOD", "stallAfterMs": 5000, "stallKillAfterMs": 5000}), Disk::Working);
    run.timeline.when("Send").await;
    run.disk.send_replace(Disk::Stalled);
    sleep(HOUR).await;
    assert_eq!(run.timeline.position("Close"), None);

    run.supervisor.ask(STOP).await.unwrap().unwrap();
    run.timeline.when("Close").await;
    run.disk.send_replace(Disk::Working);
    assert_eq!(run.supervisor.result().await.unwrap().state, Status::Stopped);
}

#[tokio::test(start_paused = true)]
async fn a_stop_does_not_overtake_the_start_that_it_is_to_end() {
    let run = supervise(json!({"task": "t"}), Disk::Stalled);
    run.supervisor.ask(STOP).await.unwrap().unwrap();
    assert_eq!(run.timeline.position("Interrupt"), None);
    run.disk.send_replace(Disk::Working);
    assert_eq!(run.supervisor.result().await.unwrap().state, Status::Stopped);
    assert!(run.timeline.position("Prepare").unwrap() < run.timeline.position("Interrupt").unwrap());
}

#[tokio::test(start_paused = true)]
async fn no_child_is_set_to_work_on_a_fact_that_could_not_be_written() {
    for (fact, withheld) in [("step.started", "Launch"), ("step.attempt", "Send")] {
        let run = supervise(json!({"task": "t"}), Disk::FullAt(fact));
        assert_eq!(run.supervisor.result().await.unwrap().stop_reason, Some(StopReason::StorageError));
        assert_eq!(run.timeline.position(withheld), None);
    }
}

#[tokio::test]
async fn watchers_lock_out_no_order_and_one_that_leaves_frees_its_place() {
    muster_platform::this_process::raise_file_limit();
    let folder = tempfile::tempdir().unwrap();
    let (dir, run) = (RunDir::new(folder.path()), supervise(json!({"task": "HANG"}), Disk::Working));
    tokio::spawn(socket::serve(socket::bind(dir.clone()).await.unwrap(), run.supervisor.clone()));
    run.timeline.when("Send").await;

    let mut watchers = Vec::new();
    while let Some(watcher) = socket::watch(&dir).await {
        watchers.push(watcher);
        assert!(watchers.len() < 1000, "their number is bounded");
    }
    watchers.pop();
    let freed = async {
        loop {
            if let Some(watcher) = socket::watch(&dir).await {
                return watcher;
            }
        }
    };
    watchers.push(tokio::time::timeout(Duration::from_secs(30), freed).await.unwrap());
    socket::ask(&dir, STOP).await.unwrap().unwrap();
    assert_eq!(run.supervisor.result().await.unwrap().state, Status::Stopped);
}
