//! Children as sessions in one shared pi process, the host.

mod host;
mod strays;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use host::PoolHost;
use muster_core::child::{ChildEvent, Exit, Launch};
use muster_platform::process::terminate;
use muster_protocol::pi::pool::{Control, Tag};
use muster_protocol::pi::{Command, Message};
use tokio::sync::mpsc;

use super::conversation::{Conversation, Link, Stop};
use super::{Shared, child_env, working_folder};

/// How long a session gets to shut down before its host is no longer trusted with new children.
const CLOSE_LIMIT: Duration = Duration::from_secs(2);

/// The latest host. One that failed to start stays here, so that later children are declined at once.
#[derive(Default)]
pub(super) struct Pool(Mutex<Option<Arc<PoolHost>>>);

/// Starts a host if there is none, and has it load what a child in `cwd` will need.
pub(super) fn warm(shared: &Arc<Shared>, cwd: &Path) {
    let mut latest = lock(&shared.pool.0);
    if latest.as_ref().is_none_or(|host| host.is_spent())
        && let Ok(cwd) = working_folder(cwd)
    {
        latest.insert(PoolHost::start(shared, &cwd)).control(Tag::HOST, &Control::Warm { cwd: &cwd });
    }
}

/// Runs the child until it is closed or lost, and its processes are dead.
pub(super) async fn run(shared: &Arc<Shared>, launch: &Launch, conversation: &mut Conversation) -> Exit {
    let mut seat = match Seat::take(shared, launch) {
        Ok(seat) => seat,
        Err(reason) => return Exit::Declined(reason),
    };
    conversation.run.emit(ChildEvent::Spawned).await;
    let stop = match conversation.greet(&mut seat).await {
        Ok(ready) => conversation.converse(ready, &mut seat).await,
        Err(stop) => stop,
    };
    // A host that is still starting has run nothing, and is not worth waiting for.
    if matches!(stop, Stop::Closed(_))
        && seat.host.control(seat.tag, &Control::Close)
        && seat.host.is_up()
        && !conversation.drain(&mut seat, CLOSE_LIMIT).await
    {
        seat.host.retire();
    }
    let exit = match stop {
        Stop::Closed(_) => Exit::Closed,
        Stop::Ended => seat.ending.take().unwrap_or_else(|| seat.host.fate()),
    };
    seat.leave().await;
    exit
}

/// One child's place in a host.
struct Seat {
    host: Arc<PoolHost>,
    tag: Tag,
    messages: mpsc::Receiver<Message>,
    /// How the host says that the session ended.
    ending: Option<Exit>,
}

impl Seat {
    fn take(shared: &Arc<Shared>, launch: &Launch) -> Result<Self, String> {
        let Launch { cwd, session, model, powers, setup, .. } = launch;
        let mut latest = lock(&shared.pool.0);
        latest.take_if(|host| host.is_spent());
        let host = Arc::clone(latest.get_or_insert_with(|| PoolHost::start(shared, cwd)));
        let (tag, messages) = host.admit()?;
        let env = &child_env(&host.marker.part(tag), powers);
        if !host.control(tag, &Control::Open { cwd, session: session.as_deref(), model, powers, setup, env }) {
            host.release(tag);
            return Err(format!("the pool cannot take a path that is not UTF-8, in {}", cwd.display()));
        }
        Ok(Self { host, tag, messages, ending: None })
    }

    async fn leave(self) {
        let Self { host, tag, messages, .. } = self;
        drop(messages);
        host.release(tag);
        terminate(move || host.strays(tag)).await;
    }
}

impl Link for Seat {
    fn send(&self, command: &Command) {
        self.host.send(format!("{} {}", self.tag, command.line()));
    }

    async fn receive(&mut self) -> Option<Message> {
        if self.ending.is_some() {
            return None;
        }
        match self.messages.recv().await? {
            Message::Ended(exit) => {
                self.ending = Some(exit);
                None
            }
            message => Some(message),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
