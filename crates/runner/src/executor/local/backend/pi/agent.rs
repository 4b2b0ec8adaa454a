//! The exchange with one pi child, from its first answer to its last, on either host.

use std::time::Duration;

use muster_core::child::{Background, ChildCommand, ChildEvent, Models};
use muster_protocol::pi::{Client, Command, Message};
use tokio::time::timeout;

use crate::executor::local::backend::channel::{Channel, Purpose};
use crate::executor::local::backend::conversation::{Agent, Stop, converse, wind_down};

/// How messages travel to and from one child, on its host.
pub(super) trait Transport: Send {
    /// What the host knows of a child that has ended.
    type End: Send;

    fn send(&self, command: &Command);

    /// The next message. Safe to cancel.
    fn receive(&mut self) -> impl Future<Output = Result<Message, Self::End>> + Send;
}

pub(super) struct PiAgent<T> {
    pub transport: T,
    client: Client,
    /// The event that the run has not yet been given.
    unsent: Option<ChildEvent>,
    /// The one that follows it, if one message has made two.
    next_unsent: Option<ChildEvent>,
}

impl<T: Transport> PiAgent<T> {
    pub fn new(transport: T) -> Self {
        Self { transport, client: Client::default(), unsent: None, next_unsent: None }
    }

    /// Waits for the child to come up. Its `Ready` is held back, so the caller may still start another in its place.
    pub async fn greet(&mut self, run: &mut Channel) -> Result<(), Stop<T::End>> {
        self.transport.send(&Command::GetState);
        loop {
            run.unless_closed(self.receive()).await?.map_err(Stop::Ended)?;
            if let Some(ChildEvent::Ready { .. }) = self.unsent {
                return Ok(());
            }
            self.flush(run).await.map_err(Stop::Ended)?;
        }
    }

    /// Does what a child that has greeted was started for. A closed child is left idle, if it will stop.
    pub async fn serve(&mut self, run: &mut Channel) -> Stop<T::End> {
        if let Purpose::Survey { .. } = run.purpose {
            return self.survey(run).await.err().unwrap_or(Stop::Closed(Background::End));
        }
        let stop = converse(self, run).await;
        if let Stop::Closed(_) = stop {
            wind_down(self, run).await;
        }
        stop
    }

    /// Passes on what a closed child still says, such as a last cost. Returns whether it ended within `limit`.
    pub async fn drain(&mut self, run: &mut Channel, limit: Duration) -> bool {
        let rest = async {
            while self.receive().await.is_ok() {
                // The run would answer these, and the child can no longer hear it.
                self.unsent.take_if(|event| matches!(event, ChildEvent::Ready { .. } | ChildEvent::Asked { .. }));
                let _ = self.flush(run).await;
            }
        };
        timeout(limit, rest).await.is_ok()
    }

    async fn survey(&mut self, run: &mut Channel) -> Result<(), Stop<T::End>> {
        let default = match self.unsent.take() {
            Some(ChildEvent::Ready { model, .. }) => model,
            _ => None,
        };
        self.transport.send(&Command::GetAvailableModels);
        loop {
            let message = run.unless_closed(self.transport.receive()).await?.map_err(Stop::Ended)?;
            if let (Message::Models(available), Purpose::Survey { found, .. }) = (message, &mut run.purpose) {
                *found = Some(Models::new(available, default));
                return Ok(());
            }
        }
    }
}

impl<T: Transport> Agent for PiAgent<T> {
    type End = T::End;

    fn command(&mut self, command: ChildCommand) {
        if let Some(command) = self.client.command(command) {
            self.transport.send(&command);
        }
    }

    fn halt(&mut self) {
        self.client.halt().iter().for_each(|command| self.transport.send(command));
    }

    fn is_idle(&self) -> bool {
        self.client.is_idle()
    }

    async fn receive(&mut self) -> Result<(), Self::End> {
        let reaction = self.client.receive(self.transport.receive().await?);
        if let Some(reply) = reaction.reply {
            self.transport.send(&reply);
        }
        (self.unsent, self.next_unsent) = (reaction.event, reaction.next_event);
        Ok(())
    }

    async fn flush(&mut self, run: &mut Channel) -> Result<(), Self::End> {
        while let Some(event) = self.unsent.take().or_else(|| self.next_unsent.take()) {
            run.emit(event).await;
        }
        Ok(())
    }
}
