//! Runs effects as tasks, each of which ends in exactly one outcome.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use muster_core::run::{Event, Pending};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

/// When this many events are unread, their senders wait, and so do the children behind them.
const EVENTS_QUEUED: usize = 256;

/// A task has panicked, with this message.
#[derive(Debug, thiserror::Error)]
#[error("muster had an internal error ({0}); please report that, and resume the run")]
pub(super) struct Panicked(String);

/// Turns a panic in `work` into an error.
pub(super) async fn catch_panic<T>(work: impl Future<Output = T>) -> Result<T, Panicked> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        Panicked(formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic").to_owned())
    })
}

/// A set of tasks, and the one queue that keeps each task's events ahead of its outcome.
pub(super) struct Tasks {
    running: JoinSet<()>,
    sender: mpsc::Sender<Event>,
    events: mpsc::Receiver<Event>,
}

impl Tasks {
    pub fn new() -> Self {
        let (sender, events) = mpsc::channel(EVENTS_QUEUED);
        Self { running: JoinSet::new(), sender, events }
    }

    /// Lets a task send events before its outcome.
    pub fn sender(&self) -> mpsc::Sender<Event> {
        self.sender.clone()
    }

    /// Runs `work` for the outcome that is `pending`. If it panics, the outcome is a failure.
    pub fn spawn(&mut self, pending: Pending, work: impl Future<Output = Event> + Send + 'static) {
        let (sender, work) = (self.sender(), Box::pin(work));
        self.spawn_reporting(async move {
            let outcome = catch_panic(work).await.unwrap_or_else(|panic| pending.failed(panic.to_string()));
            let _ = sender.send(outcome).await;
        });
    }

    /// Gives the outcome of an effect that cannot be performed.
    pub fn fail(&mut self, pending: Pending, why: &str) {
        self.spawn(pending.clone(), std::future::ready(pending.failed(why.to_owned())));
    }

    /// Runs a task that sends its own outcomes.
    pub fn spawn_reporting(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        while self.running.try_join_next().is_some() {}
        self.running.spawn(task);
    }

    /// The next event. Safe to cancel.
    pub async fn next(&mut self) -> Event {
        match self.events.recv().await {
            Some(event) => event,
            None => std::future::pending().await,
        }
    }

    /// Waits for every task, and drops their events. The caller has cancelled them.
    pub async fn finish(&mut self) {
        self.events.close();
        while self.running.join_next().await.is_some() {}
    }
}

/// A task may have processes to end, so it is left to notice its cancellation, and is not aborted.
impl Drop for Tasks {
    fn drop(&mut self) {
        self.running.detach_all();
    }
}

#[cfg(test)]
mod tests {
    use muster_core::StepId;
    use muster_core::run::OutcomeKind;

    use super::*;
    use crate::blocking::blocking;

    #[tokio::test]
    async fn a_task_that_panics_on_any_thread_still_has_its_outcome() {
        let mut tasks = Tasks::new();
        let pending = Pending { step: StepId::new("step-1"), outcome: OutcomeKind::Prepared };
        tasks.spawn(pending.clone(), async { panic!("in a task") });
        assert!(matches!(tasks.next().await, Event::Prepared(_, Err(why)) if why.contains("(in a task)")));
        tasks.spawn(pending, blocking(|| panic!("on thread {}", 2)));
        assert!(matches!(tasks.next().await, Event::Prepared(_, Err(why)) if why.contains("(on thread 2)")));
    }
}
