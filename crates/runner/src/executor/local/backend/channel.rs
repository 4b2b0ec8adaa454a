//! A child's line to its run: orders in, events out.

use std::collections::VecDeque;

use muster_core::StepId;
use muster_core::child::{Background, ChildCommand, ChildEvent};
use muster_core::run::Event;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

#[derive(Debug)]
pub(super) enum Order {
    Command(ChildCommand),
    Close(Background),
}

/// Why a child was started.
pub(super) enum Purpose {
    /// To work for a run.
    Work { step: StepId, events: mpsc::Sender<Event> },
    /// Only to list its models. It has no run whose limits would end it.
    Survey { deadline: Instant },
}

pub(super) struct Channel {
    pub purpose: Purpose,
    orders: mpsc::UnboundedReceiver<Order>,
    /// Commands that came while the child could not take them.
    held: VecDeque<ChildCommand>,
    closing: watch::Receiver<bool>,
}

impl Channel {
    pub fn new(purpose: Purpose, orders: mpsc::UnboundedReceiver<Order>, closing: watch::Receiver<bool>) -> Self {
        Self { purpose, orders, held: VecDeque::new(), closing }
    }

    /// Gives the run an event. At shutdown the run may no longer be reading, so it is not waited for.
    pub async fn emit(&mut self, event: ChildEvent) {
        if let Purpose::Work { step, events } = &self.purpose {
            tokio::select! {
                biased;
                _ = events.send(Event::Child(step.clone(), event)) => {}
                _ = self.closing.wait_for(|closing| *closing) => {}
            }
        }
    }

    /// Waits for `work`, unless the child is closed first. Commands are held meanwhile.
    pub async fn unless_closed<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::pin!(work);
        loop {
            tokio::select! {
                biased;
                order = self.new_order() => match order {
                    Order::Command(command) => self.held.push_back(command),
                    Order::Close(_) => return None,
                },
                done = &mut work => return Some(done),
            }
        }
    }

    /// Safe to cancel.
    pub async fn next_order(&mut self) -> Order {
        match self.held.pop_front() {
            Some(command) => Order::Command(command),
            None => self.new_order().await,
        }
    }

    async fn new_order(&mut self) -> Order {
        let overdue = async {
            match self.purpose {
                Purpose::Survey { deadline } => tokio::time::sleep_until(deadline).await,
                Purpose::Work { .. } => std::future::pending().await,
            }
        };
        let order = tokio::select! {
            biased;
            order = self.orders.recv() => order,
            _ = self.closing.wait_for(|closing| *closing) => None,
            () = overdue => None,
        };
        order.unwrap_or(Order::Close(Background::End))
    }
}
