//! The loop between a run and an agent that holds a conversation: pi, Codex, Claude Code or Cursor.

use std::time::Duration;

use muster_core::child::{Background, ChildCommand};
use tokio::time::{Instant, timeout_at};

use super::channel::{Channel, Closed};

/// How long a halted agent gets to hand over its aborted reply.
const SETTLE_LIMIT: Duration = Duration::from_secs(1);

/// A running agent, with the state of its protocol.
pub(super) trait Agent: Send {
    /// How the conversation ends if the run does not end it.
    type End: Send;

    /// Passes on a command of the run's.
    fn command(&mut self, command: ChildCommand);

    /// Asks the agent to stop working, and to hand over what it has.
    fn halt(&mut self);

    /// Whether it has no work in hand.
    fn is_idle(&self) -> bool;

    /// Takes in the agent's next message. Safe to cancel, since what follows from it is left to [`Self::flush`].
    fn receive(&mut self) -> impl Future<Output = Result<(), Self::End>> + Send;

    /// Does what the calls so far have left to do, such as giving the run their events.
    fn flush(&mut self, run: &mut Channel) -> impl Future<Output = Result<(), Self::End>> + Send;
}

/// Why a conversation is over.
pub(super) enum Stop<End> {
    /// The run is done with the child.
    Closed(Background),
    /// The agent has ended it.
    Ended(End),
}

impl<End> From<Closed> for Stop<End> {
    fn from(Closed(background): Closed) -> Self {
        Self::Closed(background)
    }
}

/// Carries commands and events until one side ends the conversation.
pub(super) async fn converse<A: Agent>(agent: &mut A, run: &mut Channel) -> Stop<A::End> {
    loop {
        if let Err(end) = agent.flush(run).await {
            return Stop::Ended(end);
        }
        tokio::select! {
            biased;
            command = run.next_command() => match command {
                Ok(command) => agent.command(command),
                Err(closed) => return closed.into(),
            },
            received = agent.receive() => if let Err(end) = received {
                return Stop::Ended(end);
            },
        }
    }
}

/// Halts an agent that is being closed, and gives it a moment to hand over its last text and usage.
pub(super) async fn wind_down(agent: &mut impl Agent, run: &mut Channel) {
    agent.halt();
    let deadline = Instant::now() + SETTLE_LIMIT;
    while agent.flush(run).await.is_ok() && !agent.is_idle() && Instant::now() < deadline {
        if !matches!(timeout_at(deadline, agent.receive()).await, Ok(Ok(()))) {
            break;
        }
    }
}
