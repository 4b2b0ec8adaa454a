//! One pool, from its start to its end.
//!
//! Children's tasks hold a [`PooledSession`] each. The pool's own task is the [`Driver`], which routes the process's
//! messages to them, and does what the [`Lifecycle`] says.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_core::child::{ChildEvent, Exit};
use muster_core::pool::{Action, Activity, Event, Lifecycle, Placement};
use muster_platform::process::{Marker, terminate};
use muster_protocol::pi::pool::{Control, Tag};
use muster_protocol::pi::{Command, Message};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::lock;
use super::ownership::Ownership;
use crate::executor::local::backend::pi::agent::Transport;

/// Messages that may wait for one child's task before the pool's output is no longer read.
const BACKLOG: usize = 32;

/// The lines for a pool's stdin.
pub(super) type PoolInput = mpsc::UnboundedReceiver<String>;

/// The process behind a pool: pi, or a test's fake.
pub(super) trait PoolProcess: Send {
    /// Why it did not start, or can serve no longer.
    type Error: std::error::Error + Send;

    /// Its next line: whose that is, and what it means, if anything. Safe to cancel.
    fn receive(&mut self) -> impl Future<Output = Result<(Tag, Option<Message>), Self::Error>> + Send;

    /// Called once, at its first answer.
    fn finish_starting(&mut self) -> impl Future<Output = ()> + Send;

    /// What can be seen of it from outside.
    fn probe(&mut self) -> impl Future<Output = Activity> + Send;

    /// Gives it a moment to exit by itself, and then ends its tree.
    fn close(self) -> impl Future<Output = ()> + Send;

    /// Ends its tree at once.
    fn kill(self) -> impl Future<Output = ()> + Send;
}

pub(super) struct Instance {
    /// The zero of the life cycle's clock.
    origin: Instant,
    input: mpsc::UnboundedSender<String>,
    ownership: Arc<Ownership>,
    state: Mutex<State>,
    /// Wakes the driver when a child's task has changed the life cycle.
    changed: Notify,
}

struct State {
    lifecycle: Lifecycle,
    last_tag: Tag,
    /// Where each child's messages go. `None` once the pool's processes are dead.
    inboxes: Option<BTreeMap<Tag, mpsc::Sender<Message>>>,
}

impl Instance {
    /// A new pool, which retires the `previous` one. What is sent to it waits until the driver has a process.
    pub fn succeeding(previous: Option<&Self>) -> (Arc<Self>, Driver) {
        previous.inspect(|previous| previous.retire());
        let lifecycle =
            previous.map_or_else(Lifecycle::default, |previous| lock(&previous.state).lifecycle.successor());
        let (input, lines) = mpsc::unbounded_channel();
        let instance = Arc::new(Self {
            origin: Instant::now(),
            input,
            ownership: Arc::new(Ownership::new()),
            state: Mutex::new(State { lifecycle, last_tag: Tag::POOL, inboxes: Some(BTreeMap::new()) }),
            changed: Notify::new(),
        });
        (Arc::clone(&instance), Driver { instance, lines })
    }

    pub fn placement(&self) -> Placement {
        lock(&self.state).lifecycle.placement(self.now())
    }

    pub fn is_serving(&self) -> bool {
        lock(&self.state).lifecycle.is_serving()
    }

    /// From now on it takes no new child, and it ends with its last.
    pub fn retire(&self) {
        self.tell(Event::Retired);
    }

    /// Fails if the command has a path that is not UTF-8.
    pub fn control(&self, tag: Tag, control: &Control<'_>) -> serde_json::Result<()> {
        let _ = self.input.send(control.line(tag)?);
        Ok(())
    }

    pub fn join(self: &Arc<Self>) -> PooledSession {
        let (inbox, messages) = mpsc::channel(BACKLOG);
        let tag = {
            let mut state = lock(&self.state);
            let tag = Tag(state.last_tag.0 + 1);
            state.last_tag = tag;
            if let Some(inboxes) = &mut state.inboxes {
                inboxes.insert(tag, inbox);
            }
            tag
        };
        self.ownership.add_child(tag);
        self.tell(Event::ChildJoined);
        PooledSession { instance: Arc::clone(self), tag, messages }
    }

    fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    fn handle(&self, event: Event) {
        lock(&self.state).lifecycle.handle(self.now(), event);
    }

    /// As [`Self::handle`], from outside the driver.
    fn tell(&self, event: Event) {
        self.handle(event);
        self.changed.notify_one();
    }
}

/// One child's place in a pool. Its messages stop only once the pool's processes are dead.
pub(super) struct PooledSession {
    pub instance: Arc<Instance>,
    tag: Tag,
    messages: mpsc::Receiver<Message>,
}

impl PooledSession {
    /// The marker for the processes that the child starts.
    pub fn marker(&self) -> Marker {
        self.instance.ownership.marker_of(self.tag)
    }

    pub fn control(&self, control: &Control<'_>) -> serde_json::Result<()> {
        self.instance.control(self.tag, control)
    }

    /// Gives the place up, and ends the child's processes.
    pub async fn leave(self) {
        let ownership = Arc::clone(&self.instance.ownership);
        let tag = self.tag;
        drop(self);
        terminate(move || ownership.left_by(tag)).await;
    }
}

impl Drop for PooledSession {
    fn drop(&mut self) {
        if let Some(inboxes) = &mut lock(&self.instance.state).inboxes {
            inboxes.remove(&self.tag);
        }
        self.instance.ownership.remove_child(self.tag);
        self.instance.tell(Event::ChildLeft);
    }
}

impl Transport for PooledSession {
    type End = Exit;

    fn send(&self, command: &Command) {
        let _ = self.instance.input.send(format!("{} {}", self.tag, command.line()));
    }

    async fn receive(&mut self) -> Result<Message, Exit> {
        match self.messages.recv().await {
            Some(Message::Ended(exit)) => {
                // Any later call then ends at once too.
                self.messages.close();
                Err(exit)
            }
            Some(message) => Ok(message),
            None => Err(lock(&self.instance.state).lifecycle.exit_of_children()),
        }
    }
}

/// The pool's own task.
pub(super) struct Driver {
    instance: Arc<Instance>,
    lines: PoolInput,
}

impl Driver {
    /// Starts the process and serves until the pool has ended. Its processes are dead when this returns.
    pub async fn run<P: PoolProcess, Starting: Future<Output = Result<P, P::Error>>>(
        self,
        start: impl FnOnce(PoolInput, Arc<Ownership>) -> Starting,
        shutdown: CancellationToken,
    ) {
        let Self { instance, lines } = self;
        match shutdown.run_until_cancelled(start(lines, Arc::clone(&instance.ownership))).await {
            Some(Ok(process)) => serve(&instance, process, &shutdown).await,
            Some(Err(error)) => instance.handle(Event::Exited(error.to_string())),
            None => instance.handle(Event::Exited("muster is shutting down".into())),
        }
        lock(&instance.state).inboxes = None;
    }
}

async fn serve(instance: &Instance, mut process: impl PoolProcess, shutdown: &CancellationToken) {
    let mut is_shutting_down = false;
    loop {
        let action = lock(&instance.state).lifecycle.next_action(instance.now());
        match action {
            Action::Close => return process.close().await,
            Action::Kill => return process.kill().await,
            Action::Ping => drop(instance.control(Tag::POOL, &Control::Ping)),
            Action::Probe => {
                excuse_children(instance);
                instance.handle(Event::Probed(process.probe().await));
            }
            Action::WaitUntil(time) => tokio::select! {
                biased;
                // The children close first, so that their sessions end in good order.
                () = shutdown.cancelled(), if !is_shutting_down => {
                    is_shutting_down = true;
                    instance.handle(Event::Retired);
                }
                () = instance.changed.notified() => {}
                line = process.receive() => match line {
                    Ok((tag, message)) => {
                        if !instance.is_serving() {
                            process.finish_starting().await;
                        }
                        instance.handle(Event::Heard);
                        route(instance, tag, message).await;
                    }
                    Err(error) => instance.handle(Event::Exited(error.to_string())),
                },
                () = sleep_until(instance.origin + time) => {}
            },
        }
    }
}

async fn route(instance: &Instance, tag: Tag, message: Option<Message>) {
    let inbox = lock(&instance.state).inboxes.as_ref().and_then(|inboxes| inboxes.get(&tag).cloned());
    if let Some((inbox, message)) = inbox.zip(message) {
        let _ = inbox.send(message).await;
    }
}

/// A blocked pool silences all of its children, and their runs must not take that for a stalled model.
fn excuse_children(instance: &Instance) {
    for inbox in lock(&instance.state).inboxes.iter().flat_map(BTreeMap::values) {
        let _ = inbox.try_send(Message::Event(ChildEvent::Progress));
    }
}
