//! The exchange with one child, from its first answer to its last, on either host.

use std::collections::VecDeque;
use std::time::Duration;

use muster_core::StepId;
use muster_core::child::{Background, ChildCommand, ChildEvent, Models};
use muster_protocol::pi::{Client, Command, Message};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout, timeout_at};

/// How long a halted child gets to hand over its aborted reply.
const SETTLE_LIMIT: Duration = Duration::from_secs(1);
/// A survey has no run whose limits would end it.
const SURVEY_LIMIT: Duration = Duration::from_secs(60);

/// The pipes to one child.
pub(super) trait Link {
    fn send(&self, command: &Command);

    /// The next message, or `None` once the child has ended. Safe to cancel.
    fn receive(&mut self) -> impl Future<Output = Option<Message>> + Send;
}

#[derive(Debug)]
pub(super) enum Order {
    Command(ChildCommand),
    Close(Background),
}

/// Why a child was started.
pub(super) enum Purpose {
    /// To work for a run.
    Work { step: StepId, events: mpsc::Sender<(StepId, ChildEvent)> },
    /// Only to list its models.
    Survey,
}

/// Why a stage of the conversation ended early.
pub(super) enum Stop {
    /// We are done with the child.
    Closed(Background),
    /// The child ended by itself.
    Ended,
}

pub(super) struct Conversation {
    purpose: Purpose,
    orders: mpsc::UnboundedReceiver<Order>,
    /// Commands that came before the child was ready.
    held: VecDeque<ChildCommand>,
    closing: watch::Receiver<bool>,
    deadline: Option<Instant>,
    client: Client,
    models: Option<Models>,
}

impl Conversation {
    pub fn new(purpose: Purpose, orders: mpsc::UnboundedReceiver<Order>, closing: watch::Receiver<bool>) -> Self {
        let deadline = matches!(purpose, Purpose::Survey).then(|| Instant::now() + SURVEY_LIMIT);
        Self { purpose, orders, held: VecDeque::new(), closing, deadline, client: Client::default(), models: None }
    }

    /// What a survey found.
    pub fn into_models(self) -> Option<Models> {
        self.models
    }

    /// Gives the run an event. At shutdown the run may no longer be reading, so it is not waited for.
    pub async fn emit(&mut self, event: ChildEvent) {
        if let Purpose::Work { step, events } = &self.purpose {
            tokio::select! {
                biased;
                _ = events.send((step.clone(), event)) => {}
                _ = self.closing.wait_for(|closing| *closing) => {}
            }
        }
    }

    /// Waits for `work`, unless the child is closed first.
    pub async fn unless_closed<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::pin!(work);
        loop {
            tokio::select! {
                biased;
                order = self.next_order() => match order {
                    Order::Command(command) => self.held.push_back(command),
                    Order::Close(_) => return None,
                },
                done = &mut work => return Some(done),
            }
        }
    }

    /// Waits for the child to come up. Returns its `Ready`, which the run has not yet been given.
    pub async fn greet(&mut self, link: &mut impl Link) -> Result<ChildEvent, Stop> {
        link.send(&Command::GetState);
        loop {
            match self.unless_closed(link.receive()).await {
                None => return Err(Stop::Closed(Background::End)),
                Some(None) => return Err(Stop::Ended),
                Some(Some(Message::Event(ready @ ChildEvent::Ready { .. }))) => return Ok(ready),
                Some(Some(message)) => self.relay(message, link).await,
            }
        }
    }

    /// Carries commands and events from `ready` on. A closed child is left idle, if it will stop.
    pub async fn converse(&mut self, ready: ChildEvent, link: &mut impl Link) -> Stop {
        if let (Purpose::Survey, ChildEvent::Ready { model, .. }) = (&self.purpose, &ready) {
            return self.survey(model.clone(), link).await;
        }
        self.emit(ready).await;
        while let Some(command) = self.held.pop_front() {
            self.command(command, link);
        }
        let background = loop {
            tokio::select! {
                biased;
                order = self.next_order() => match order {
                    Order::Command(command) => self.command(command, link),
                    Order::Close(background) => break background,
                },
                message = link.receive() => match message {
                    Some(message) => self.relay(message, link).await,
                    None => return Stop::Ended,
                },
            }
        };
        self.client.halt().iter().for_each(|command| link.send(command));
        let deadline = Instant::now() + SETTLE_LIMIT;
        while !self.client.is_idle()
            && Instant::now() < deadline
            && let Ok(Some(message)) = timeout_at(deadline, link.receive()).await
        {
            self.relay(message, link).await;
        }
        Stop::Closed(background)
    }

    /// Passes on what the child still says, such as a last cost. Returns whether it ended in time.
    pub async fn drain(&mut self, link: &mut impl Link, limit: Duration) -> bool {
        let rest = async {
            while let Some(message) = link.receive().await {
                match message {
                    Message::Event(ChildEvent::Ready { .. } | ChildEvent::Asked { .. }) => {}
                    message => self.relay(message, link).await,
                }
            }
        };
        timeout(limit, rest).await.is_ok()
    }

    async fn survey(&mut self, default: Option<String>, link: &mut impl Link) -> Stop {
        link.send(&Command::GetAvailableModels);
        while self.models.is_none() {
            match self.unless_closed(link.receive()).await {
                None => break,
                Some(None) => return Stop::Ended,
                Some(Some(Message::Models(available))) => {
                    self.models = Some(Models { available, default: default.clone() });
                }
                Some(Some(_)) => {}
            }
        }
        Stop::Closed(Background::End)
    }

    async fn next_order(&mut self) -> Order {
        let overdue = async {
            match self.deadline {
                Some(deadline) => tokio::time::sleep_until(deadline).await,
                None => std::future::pending().await,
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

    fn command(&mut self, command: ChildCommand, link: &impl Link) {
        if let Some(command) = self.client.command(command) {
            link.send(&command);
        }
    }

    async fn relay(&mut self, message: Message, link: &mut impl Link) {
        let reaction = self.client.receive(message);
        if let Some(reply) = reaction.reply {
            link.send(&reply);
        }
        if let Some(event) = reaction.event {
            self.emit(event).await;
        }
    }
}
