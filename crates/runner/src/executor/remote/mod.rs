//! The executor for steps that run on other machines.
//!
//! For each such step, a [`transport`] (`ssh` or `srun`) starts a [`server`] there, which is a hidden subcommand of
//! muster with a local executor of its own. A [`client`] here sends it the step's effects, from `Prepare` to `Save`,
//! and gets their events back. The step's reviewers and nested children use the same connection, so they see its edits
//! and wait in no queue. All decisions stay with the run, here.
//!
//! Either end gives up when the connection closes or falls silent, and the server then ends all that it has started.

mod changes;
mod client;
mod diagnose;
mod error;
mod messages;
mod server;
mod transfer;
mod transport;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;

use muster_core::child::Launch;
use muster_core::layout::RunDir;
use muster_core::machine::Machine;
use muster_core::run::{Effect, Event, Prepare};
use muster_core::{RunId, StepId};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::client::{Client, Queued, RunContext};
pub(crate) use self::diagnose::diagnose;
pub use self::messages::REMOTE_COMMAND;
pub use self::server::main;
use self::transport::{LaunchedConnection, Route};
use super::Executor;
use super::cancellations::Cancellations;
use super::tasks::Tasks;
use crate::config::Config;
use crate::executor::local::sandbox::Records;
use crate::worktree::Worktrees;

/// One run's work on other machines.
pub(crate) struct Remote {
    config: Arc<Config>,
    run: RunContext,
    routes: Vec<Arc<Route>>,
    /// The queue of each step's client. The run has a bounded number of effects open for a step, which bounds it.
    clients: HashMap<StepId, mpsc::UnboundedSender<Queued>>,
    cancellations: Cancellations,
    tasks: Tasks,
}

impl Remote {
    pub fn new(config: Arc<Config>, id: RunId, dir: RunDir, worktrees: Worktrees, sandboxes: Records) -> Self {
        let tasks = Tasks::new();
        let run = RunContext { id, dir, worktrees, sandboxes, events: tasks.sender() };
        Self {
            config,
            run,
            routes: Vec::new(),
            clients: HashMap::new(),
            cancellations: Cancellations::default(),
            tasks,
        }
    }

    /// Whether the effect's step works on another machine.
    pub fn takes(&self, effect: &Effect) -> bool {
        match effect {
            Effect::Prepare(_, prepare) => prepare.machine.is_some() || self.parents_client(prepare).is_some(),
            other => other.step().is_some_and(|step| self.clients.contains_key(step)),
        }
    }

    fn parents_client(&self, prepare: &Prepare) -> Option<mpsc::UnboundedSender<Queued>> {
        self.clients.get(prepare.parent.as_ref()?).cloned()
    }

    fn start_client(&mut self, step: &StepId, machine: &Arc<Machine>) -> mpsc::UnboundedSender<Queued> {
        let connection = LaunchedConnection::new(self.route_to(machine));
        let (queue, effects) = mpsc::unbounded_channel();
        let client = Client::new(self.run.clone(), Arc::clone(machine), step.clone(), effects);
        self.tasks.spawn_reporting(client.run(connection));
        queue
    }

    fn route_to(&mut self, machine: &Arc<Machine>) -> Arc<Route> {
        self.routes.iter().find(|route| route.machine == *machine).cloned().unwrap_or_else(|| {
            let route = Arc::new(Route::new(&self.config, Arc::clone(machine)));
            self.routes.push(Arc::clone(&route));
            route
        })
    }
}

impl Executor for Remote {
    fn submit(&mut self, effect: Effect) {
        let Some(step) = effect.step().cloned() else { return };
        if let Effect::Prepare(_, prepare) = &effect
            && let Some(client) =
                self.parents_client(prepare).or_else(|| Some(self.start_client(&step, prepare.machine.as_ref()?)))
        {
            self.clients.insert(step.clone(), client);
        }
        // Only these two effects have a part that is done on this machine.
        let cancel = match effect {
            Effect::Prepare(..) | Effect::Save(..) => self.cancellations.issue(&step),
            _ => CancellationToken::new(),
        };
        if matches!(effect, Effect::Interrupt(_)) {
            self.cancellations.cancel(&step);
        }
        let pending = effect.pending();
        let is_queued = self.clients.get(&step).is_some_and(|client| client.send(Queued { effect, cancel }).is_ok());
        if let Some(pending) = pending.filter(|_| !is_queued) {
            self.tasks.fail(pending, "the connection to its machine has ended");
        }
    }

    async fn next(&mut self) -> Event {
        let event = self.tasks.next().await;
        if let Event::Saved(step, _) = &event {
            self.clients.remove(step);
            self.cancellations.cancel(step);
        }
        event
    }

    /// Ends the connections that steps shared.
    async fn close(&mut self, _: Vec<Launch>) -> Vec<String> {
        for route in &self.routes {
            route.close().await;
        }
        Vec::new()
    }
}
