//! Children as sessions in one shared pi process, the pool.
//!
//! [`muster_core::pool`] decides when a pool takes children, ends, or is started again. Here, an [`instance`] drives
//! one pool's life cycle and routes its messages, [`process`] is the real pi behind it, and [`ownership`] tells which
//! processes to end when a child leaves.

mod instance;
mod ownership;
mod process;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use muster_core::child::{ChildEvent, Exit, Launch};
use muster_core::pool::Placement;
use muster_platform::process::MARKER;
use muster_protocol::pi::pool::{Control, Tag};

use self::instance::{Driver, Instance, PooledSession};
use self::process::PiPool;
use super::agent::PiAgent;
use crate::executor::local::backend::channel::Channel;
use crate::executor::local::backend::conversation::Stop;
use crate::executor::local::backend::{Shared, child_env};

/// How long a session gets to shut down before its pool is no longer trusted with new children.
const CLOSE_LIMIT: Duration = Duration::from_secs(2);

/// The latest instance of the pool. An earlier one lives on, in its own task, until its last child has left.
#[derive(Default)]
pub(crate) struct Pool(Mutex<Option<Arc<Instance>>>);

impl Pool {
    /// Opens a session for a new child. If that takes a new instance, `start` must run its driver.
    fn join(&self, start: impl FnOnce(Driver)) -> Result<PooledSession, Exit> {
        let mut latest = lock(&self.0);
        match latest.as_ref().map(|instance| (instance, instance.placement())) {
            Some((instance, Placement::Here)) => Ok(instance.join()),
            Some((_, Placement::Declined(reason))) => Err(Exit::Declined(reason)),
            Some((_, Placement::NewPool)) | None => Ok(replace(&mut latest, start).join()),
        }
    }

    /// Starts an instance if the next child would need one, and returns it.
    fn start_if_needed(&self, start: impl FnOnce(Driver)) -> Option<Arc<Instance>> {
        let mut latest = lock(&self.0);
        let is_needed = latest.as_ref().is_none_or(|instance| instance.placement() == Placement::NewPool);
        is_needed.then(|| replace(&mut latest, start))
    }
}

fn replace(latest: &mut Option<Arc<Instance>>, start: impl FnOnce(Driver)) -> Arc<Instance> {
    let (instance, driver) = Instance::succeeding(latest.as_deref());
    start(driver);
    Arc::clone(latest.insert(instance))
}

/// Starts the pool if there is none, and has it load what a child in `cwd` will need.
pub(crate) fn warm(shared: &Arc<Shared>, cwd: &Path) {
    if let Some(instance) = shared.pool.start_if_needed(|driver| spawn(shared, cwd, driver)) {
        // A path that is not UTF-8 cannot be sent, and then the first child is declined with that reason.
        let _ = instance.control(Tag::POOL, &Control::Warm { cwd });
    }
}

/// Runs the child until it is closed or lost, and its processes are dead.
pub(super) async fn run(shared: &Arc<Shared>, launch: &Launch, run: &mut Channel) -> Exit {
    let mut agent = match shared.pool.join(|driver| spawn(shared, &launch.cwd, driver)) {
        Ok(session) => PiAgent::new(session),
        Err(declined) => return declined,
    };
    let exit = match open(&agent.transport, launch) {
        Ok(()) => attend(&mut agent, run).await,
        Err(_) => Exit::Declined(format!("the pool cannot take a path that is not UTF-8, in {}", launch.cwd.display())),
    };
    agent.transport.leave().await;
    exit
}

fn spawn(shared: &Arc<Shared>, cwd: &Path, driver: Driver) {
    let for_process = Arc::clone(shared);
    // Windows cannot remove a folder that a process works in, and the pool outlasts a child's worktree.
    let cwd = if cfg!(windows) { &shared.config.home } else { cwd }.to_owned();
    let start = move |input, ownership| PiPool::spawn(for_process, cwd, input, ownership);
    shared.owners.spawn(driver.run(start, shared.shutdown.clone()));
}

fn open(session: &PooledSession, launch: &Launch) -> serde_json::Result<()> {
    let Launch { cwd, model, powers, setup, .. } = launch;
    let mut env = child_env(launch);
    env.insert(MARKER.into(), session.marker().as_str().into());
    session.control(&Control::Open { cwd, session: launch.session.as_deref(), model, powers, setup, env: &env })
}

/// From the start of an opened session to its end.
async fn attend(agent: &mut PiAgent<PooledSession>, run: &mut Channel) -> Exit {
    run.emit(ChildEvent::Spawned).await;
    let stop = match agent.greet(run).await {
        Ok(()) => agent.serve(run).await,
        Err(stop) => stop,
    };
    if let Stop::Ended(exit) = stop {
        if let Exit::Outdated(_) = exit {
            agent.transport.instance.retire();
        }
        return exit;
    }
    let _ = agent.transport.control(&Control::Close);
    // A pool that is still starting has run nothing, and is not worth waiting for.
    if agent.transport.instance.is_serving() && !agent.drain(run, CLOSE_LIMIT).await {
        agent.transport.instance.retire();
    }
    Exit::Closed
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
