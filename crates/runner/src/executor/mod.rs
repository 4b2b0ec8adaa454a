//! Performs the effects that a run asks for: [`local`] on this machine, [`remote`] on others.
//!
//! An executor decides nothing, and remembers nothing that a resumed run needs. That goes into its outcomes, which
//! the run records.

mod cancellations;
pub(crate) mod health;
pub(crate) mod local;
pub mod remote;
mod router;
mod script;
pub(crate) mod slots;
mod tasks;

use muster_core::child::Launch;
use muster_core::run::{Effect, Event, Vacated};

pub(crate) use self::router::{Admit, Router};

/// Takes the effects of a run's steps, and gives their events.
///
/// Every effect that has an outcome ([`Effect::pending`]) ends in exactly one, even if its task panics or its machine
/// is lost. [`Effect::Interrupt`] cancels a step's effect, and [`Effect::Close`] its child; the outcome still comes.
pub(crate) trait Executor: Send + 'static {
    /// Starts an effect. It never waits, and touches no file.
    fn submit(&mut self, effect: Effect);

    /// The next event. Safe to cancel.
    fn next(&mut self) -> impl Future<Output = Event> + Send;

    /// Removes the shared worktrees of a run that has ended. Returns warnings for the user.
    fn clear_away(&mut self, _vacated: Vec<Vacated>) -> impl Future<Output = Vec<String>> + Send {
        std::future::ready(Vec::new())
    }

    /// Releases what is left once the run has ended, and cancels any job of these steps. Returns warnings for the user.
    fn close(&mut self, jobs: Vec<Launch>) -> impl Future<Output = Vec<String>> + Send;
}
