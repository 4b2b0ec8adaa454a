//! The exchange with one pi child, from its first answer to its last, on either host.

use std::time::Duration;

use muster_core::child::{Background, ChildCommand, ChildEvent, Models};
use muster_protocol::pi::{Client, Command, Message};
use tokio::time::{Instant, timeout, timeout_at};

use super::SETTLE_LIMIT;
use super::channel::{Channel, Order, Purpose};

/// The pipes to one child.
pub(super) trait Link {
    fn send(&self, command: &Command);

    /// The next message, or `None` once the child has ended. Safe to cancel.
    fn receive(&mut self) -> impl Future<Output = Option<Message>> + Send;
}

/// Why a stage of the conversation ended early.
pub(super) enum Stop {
    /// We are done with the child.
    Closed(Background),
    /// The child ended by itself.
    Ended,
}

pub(super) struct Conversation {
    pub run: Channel,
    client: Client,
    models: Option<Models>,
}

impl Conversation {
    pub fn new(run: Channel) -> Self {
        Self { run, client: Client::default(), models: None }
    }

    /// What a survey found.
    pub fn into_models(self) -> Option<Models> {
        self.models
    }

    /// Waits for the child to come up. Returns its `Ready`, which the run has not yet been given.
    pub async fn greet(&mut self, link: &mut impl Link) -> Result<ChildEvent, Stop> {
        link.send(&Command::GetState);
        loop {
            match self.run.unless_closed(link.receive()).await {
                None => return Err(Stop::Closed(Background::End)),
                Some(None) => return Err(Stop::Ended),
                Some(Some(Message::Event(ready @ ChildEvent::Ready { .. }))) => return Ok(ready),
                Some(Some(message)) => self.relay(message, link).await,
            }
        }
    }

    /// Carries commands and events from `ready` on. A closed child is left idle, if it will stop.
    pub async fn converse(&mut self, ready: ChildEvent, link: &mut impl Link) -> Stop {
        if let (Purpose::Survey { .. }, ChildEvent::Ready { model, .. }) = (&self.run.purpose, &ready) {
            return self.survey(model.clone(), link).await;
        }
        self.run.emit(ready).await;
        let background = loop {
            tokio::select! {
                biased;
                order = self.run.next_order() => match order {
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
            match self.run.unless_closed(link.receive()).await {
                None => break,
                Some(None) => return Stop::Ended,
                Some(Some(Message::Models(available))) => {
                    self.models = Some(Models::new(available, default.clone()));
                }
                Some(Some(_)) => {}
            }
        }
        Stop::Closed(Background::End)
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
            self.run.emit(event).await;
        }
    }
}
