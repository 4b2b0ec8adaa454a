//! Steps that run on other machines.
//!
//! A launcher (`ssh` or `srun`) starts a hidden subcommand of muster there, the far end. That has a
//! [`Worker`](crate::executor::local::Worker) like the supervisor's own, and takes one step's orders over the
//! launcher's pipe, from `Prepare` to `Save`. The step's reviewers and nested children go over the same pipe, so they
//! see its edits and wait in no queue. All decisions stay with the run, here.
//!
//! Either end gives up when the pipe closes or falls silent, and the far end then ends all that it has started.

mod client;
mod diagnose;
mod messages;
mod server;
mod transfer;
mod transport;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;

use muster_core::layout::RunDir;
use muster_core::run::Event;
use muster_core::{RunId, StepId};
use tokio::sync::mpsc;

use self::client::Visit;
pub(crate) use self::diagnose::diagnose;
pub use self::server::main;
use self::transport::Route;
use crate::Config;
use crate::executor::local::Order;
use crate::worktree::Bases;

/// The hidden subcommand that runs [`main`].
pub const REMOTE_COMMAND: &str = "__remote";

/// A run has few orders open at once. This is only so large that sending one never waits.
const ORDERS_QUEUED: usize = 1 << 16;
const REPORTS_QUEUED: usize = 64;

/// One run's work on other machines.
pub(crate) struct Machines {
    config: Arc<Config>,
    run: Home,
    routes: Vec<Arc<Route>>,
    /// Where each step's orders go.
    visits: HashMap<StepId, mpsc::UnboundedSender<(StepId, Order)>>,
    events: mpsc::Receiver<Event>,
}

/// What a visit needs of its run.
#[derive(Clone)]
struct Home {
    id: RunId,
    dir: RunDir,
    bases: Bases,
    events: mpsc::Sender<Event>,
}

impl Machines {
    pub fn new(config: Arc<Config>, id: RunId, dir: RunDir, bases: Bases) -> Self {
        let (sender, events) = mpsc::channel(REPORTS_QUEUED);
        let run = Home { id, dir, bases, events: sender };
        Self { config, run, routes: Vec::new(), visits: HashMap::new(), events }
    }

    /// Sends an order to its step's machine, or gives it back if that is this one.
    pub fn send(&mut self, step: &StepId, order: Order) -> Option<Order> {
        if let Order::Prepare(prepare) = &order {
            let parents = prepare.parent.as_ref().and_then(|parent| self.visits.get(parent)).cloned();
            let visit = parents.or_else(|| Some(self.start_visit(step, prepare.machine.as_ref()?)));
            self.visits.extend(visit.map(|visit| (step.clone(), visit)));
        }
        let Some(visit) = self.visits.get(step) else { return Some(order) };
        let _ = visit.send((step.clone(), order));
        None
    }

    fn start_visit(
        &mut self,
        step: &StepId,
        machine: &Arc<muster_core::machine::Machine>,
    ) -> mpsc::UnboundedSender<(StepId, Order)> {
        let route = self.routes.iter().find(|route| route.machine == *machine).cloned().unwrap_or_else(|| {
            let route = Arc::new(Route::new(&self.config, Arc::clone(machine)));
            self.routes.push(Arc::clone(&route));
            route
        });
        let (visit, orders) = mpsc::unbounded_channel();
        tokio::spawn(Visit::new(self.run.clone(), step.clone(), orders).run(route));
        visit
    }

    /// The next event. Safe to cancel.
    pub async fn next(&mut self) -> Option<Event> {
        let event = self.events.recv().await?;
        if let Event::Saved(step, _) = &event {
            self.visits.remove(step);
        }
        Some(event)
    }

    /// Ends the connections that steps shared.
    pub async fn close(&self) {
        for route in &self.routes {
            route.close().await;
        }
    }
}
