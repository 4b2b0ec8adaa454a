//! A child's connection to its run: orders in, events out.

use std::collections::VecDeque;

use muster_core::StepId;
use muster_core::child::{Background, ChildCommand, ChildEvent, Exit, Models};
use muster_core::run::Event;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

#[derive(Debug)]
pub(super) enum Order {
    Command(ChildCommand),
    Close(Background),
}

/// The child has been told to close.
#[derive(Clone, Copy, Debug)]
pub(super) struct Closed(pub Background);

impl From<Closed> for Exit {
    fn from(_: Closed) -> Self {
        Self::Closed
    }
}

/// Why a child was started.
pub(super) enum Purpose {
    /// To work for a run.
    Work { step: StepId, events: mpsc::Sender<Event> },
    /// Only to list pi's models. There is no run whose limits would end it, so it is closed at `deadline`.
    Survey { deadline: Instant, found: Option<Models>, warnings: Vec<String> },
}

pub(super) struct Channel {
    pub purpose: Purpose,
    orders: mpsc::UnboundedReceiver<Order>,
    /// Commands that came while the child could not take them.
    held: VecDeque<ChildCommand>,
    closed: Option<Closed>,
    shutdown: CancellationToken,
}

impl Channel {
    pub fn new(purpose: Purpose, orders: mpsc::UnboundedReceiver<Order>, shutdown: CancellationToken) -> Self {
        Self { purpose, orders, held: VecDeque::new(), closed: None, shutdown }
    }

    /// Gives the run an event. At shutdown the run may no longer be reading, so it is not waited for.
    pub async fn emit(&mut self, event: ChildEvent) {
        match (&mut self.purpose, event) {
            (Purpose::Work { step, events }, event) => tokio::select! {
                biased;
                _ = events.send(Event::Child(step.clone(), event)) => {}
                () = self.shutdown.cancelled() => {}
            },
            (Purpose::Survey { warnings, .. }, ChildEvent::RunWarning(warning)) => warnings.push(warning),
            (Purpose::Survey { .. }, _) => {}
        }
    }

    /// Whether an order to close has been received.
    pub fn is_closed(&self) -> bool {
        self.closed.is_some()
    }

    /// Waits for `work`, unless the child is closed first. Commands are held meanwhile.
    pub async fn unless_closed<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Closed> {
        tokio::pin!(work);
        loop {
            tokio::select! {
                biased;
                command = self.receive() => self.held.push_back(command?),
                done = &mut work => return Ok(done),
            }
        }
    }

    /// Safe to cancel.
    pub async fn next_command(&mut self) -> Result<ChildCommand, Closed> {
        match self.held.pop_front() {
            Some(command) => Ok(command),
            None => self.receive().await,
        }
    }

    async fn receive(&mut self) -> Result<ChildCommand, Closed> {
        if let Some(closed) = self.closed {
            return Err(closed);
        }
        let overdue = async {
            match self.purpose {
                Purpose::Survey { deadline, .. } => tokio::time::sleep_until(deadline).await,
                Purpose::Work { .. } => std::future::pending().await,
            }
        };
        let order = tokio::select! {
            biased;
            order = self.orders.recv() => order,
            () = self.shutdown.cancelled() => None,
            () = overdue => None,
        };
        match order.unwrap_or(Order::Close(Background::End)) {
            Order::Command(command) => Ok(command),
            Order::Close(background) => Err(*self.closed.insert(Closed(background))),
        }
    }
}
