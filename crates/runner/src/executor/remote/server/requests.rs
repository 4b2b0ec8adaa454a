//! What the client has sent, in order, for a server that deals with one thing at a time.

use std::collections::VecDeque;
use std::time::Duration;

use muster_core::StepId;
use muster_core::run::Effect;
use tokio::sync::mpsc;

use crate::executor::remote::error::RemoteError;
use crate::executor::remote::messages::ToServer;
use crate::executor::remote::wire::{EFFECTS_QUEUED, Item};

/// How long work on the replica may hold up the end of its step.
const STOP_LIMIT: Duration = Duration::from_secs(60);

pub(super) struct Requests {
    incoming: mpsc::Receiver<Item<ToServer>>,
    /// Those that came while the server was busy.
    backlog: VecDeque<Item<ToServer>>,
}

impl Requests {
    pub fn new(incoming: mpsc::Receiver<Item<ToServer>>) -> Self {
        Self { incoming, backlog: VecDeque::new() }
    }

    /// `None` once the client is lost. Safe to cancel.
    pub async fn next(&mut self) -> Option<Item<ToServer>> {
        match self.backlog.pop_front() {
            Some(request) => Some(request),
            None => self.incoming.recv().await,
        }
    }

    /// Waits for `work`, but only so long once the client has asked to end `step`: a git that hangs must not hold a stop.
    pub async fn wait_for<T>(
        &mut self,
        step: &StepId,
        work: impl Future<Output = Result<T, RemoteError>>,
    ) -> Result<T, RemoteError> {
        let ends_step = |request: &Item<ToServer>| matches!(request, Item::Message(ToServer::Effect(Effect::Close(of, _) | Effect::Interrupt(of))) if of == step);
        let overdue = async {
            let mut is_ending = self.backlog.iter().any(ends_step);
            while !is_ending
                && self.backlog.len() < EFFECTS_QUEUED
                && let Some(request) = self.incoming.recv().await
            {
                is_ending = ends_step(&request);
                self.backlog.push_back(request);
            }
            tokio::time::sleep(STOP_LIMIT).await;
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            () = overdue => Err(RemoteError::Stuck),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn slow_work_is_waited_for_until_it_holds_up_the_end_of_its_step() {
        let (client, incoming) = mpsc::channel(2);
        let (mut requests, owner) = (Requests::new(incoming), StepId::new("step-1"));
        let slow_work = || async {
            tokio::time::sleep(10 * STOP_LIMIT).await;
            Ok(())
        };
        let interrupt = |step| Item::Message(ToServer::Effect(Effect::Interrupt(StepId::new(step))));
        assert!(client.send(interrupt("step-1-review")).await.is_ok());
        assert!(requests.wait_for(&owner, slow_work()).await.is_ok());
        assert!(client.send(interrupt("step-1")).await.is_ok());
        assert!(matches!(requests.wait_for(&owner, slow_work()).await, Err(RemoteError::Stuck)));
        let first = requests.next().await;
        assert!(matches!(first, Some(Item::Message(ToServer::Effect(Effect::Interrupt(step)))) if step != owner));
    }
}
