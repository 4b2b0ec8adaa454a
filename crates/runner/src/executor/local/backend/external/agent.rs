//! One process of Codex, Claude Code or Cursor, driven by its dialect.

use std::convert::Infallible;
use std::fs::File;
use std::io::Write;
use std::time::Duration;

use muster_core::backend::Cli;
use muster_core::child::{ChildCommand, ChildEvent, Exit};
use muster_platform::process::{Descendants, Input, Program};
use muster_protocol::codex::GATE_VARIABLE;
use muster_protocol::dialect::{self, Action, Actions, Dialect};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::Child;
use super::session::SessionFile;
use super::spawner::{SpawnError, Spawner};
use crate::executor::local::backend::channel::Channel;
use crate::executor::local::backend::conversation::{self, Agent, Stop, wind_down};
use crate::executor::local::backend::lines::{Lines, OutputLine};
use crate::executor::local::backend::program::ExitReport;
use crate::executor::local::backend::unstartable;

/// How long a process that answers one prompt may stay after its result.
const LINGER_LIMIT: Duration = Duration::from_secs(2);

/// How a conversation ended without being closed. Each displays as what follows the agent's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum End {
    #[error(" {0}")]
    Exited(ExitReport),
    #[error(" did not exit after its result")]
    Lingered,
    /// The dialect cannot go on with this process.
    #[error(": {0}")]
    Unusable(String),
}

/// Runs an agent that takes all of its prompts on stdin.
pub(super) async fn run(dialect: &mut dyn Dialect, cli: &Cli, child: &mut Child<'_>) -> Result<Infallible, Exit> {
    let (stdin, texts) = mpsc::unbounded_channel();
    let mut program = child.spawner.agent(cli).stdin(Input::Texts(texts));
    let mut gate = None;
    if child.launch.setup.ask_before_model {
        let (path, pipe) = child.spawner.named_pipe("gate").await.map_err(unstartable)?;
        program = program.envs([(GATE_VARIABLE, path)]);
        gate = Some(pipe);
    }
    let mut agent = AgentProcess::spawn(dialect, program, &child.spawner, &child.session).map_err(unstartable)?;
    agent.stdin = Some(stdin);
    agent.gate = gate;
    let Stop::Ended(end) = agent.converse(child.run).await else { return Err(Exit::Closed) };
    let why = format!("{}{end}", child.launch.recipe.backend());
    Err(if agent.was_ready { Exit::Died(why) } else { Exit::Unstartable(why) })
}

pub(super) struct AgentProcess<'a> {
    dialect: &'a mut dyn Dialect,
    /// What the dialect wants done.
    actions: Actions,
    lines: Lines<dialect::Line>,
    session: &'a SessionFile,
    /// `None` for a process that answers only the prompt in its arguments.
    stdin: Option<mpsc::UnboundedSender<String>>,
    /// The pipe on which the agent waits for leave to ask its model.
    gate: Option<File>,
    /// When to stop waiting for a process without stdin that has given its result.
    linger_until: Option<Instant>,
    was_ready: bool,
    /// The ID of the conversation, once the agent has named it.
    pub conversation: Option<String>,
}

impl<'a> AgentProcess<'a> {
    pub fn spawn(
        dialect: &'a mut dyn Dialect,
        program: Program,
        spawner: &Spawner,
        session: &'a SessionFile,
    ) -> Result<Self, SpawnError> {
        let running = spawner.spawn(program.args(dialect.arguments()).envs(dialect.env()))?;
        Ok(Self {
            dialect,
            actions: Actions::default(),
            lines: Lines::new(running, dialect::Line::framer(), |frame| Some(dialect::Line::decode(frame))),
            session,
            stdin: None,
            gate: None,
            linger_until: None,
            was_ready: false,
            conversation: None,
        })
    }

    /// Holds the whole conversation. The process's tree is dead however it ends.
    pub async fn converse(&mut self, run: &mut Channel) -> Stop<End> {
        self.dialect.open(&mut self.actions);
        let stop = conversation::converse(self, run).await;
        if matches!(stop, Stop::Closed(_)) && self.stdin.is_some() {
            wind_down(self, run).await;
            self.lines.tree().close(Descendants::End).await;
        } else {
            self.lines.tree().end().await;
        }
        self.dialect.close(&mut self.actions);
        match (self.flush(run).await, stop) {
            (Err(unusable), Stop::Ended(End::Exited(_) | End::Lingered)) => Stop::Ended(unusable),
            (_, stop) => stop,
        }
    }

    async fn remember(&mut self, id: String, run: &mut Channel) {
        if self.conversation.replace(id.clone()).as_ref() != Some(&id)
            && let Err(error) = self.session.write_conversation(id).await
        {
            run.emit(ChildEvent::Warning(format!("it cannot be resumed: {error}"))).await;
        }
    }
}

impl Agent for AgentProcess<'_> {
    type End = End;

    fn command(&mut self, command: ChildCommand) {
        self.dialect.command(command, &mut self.actions);
    }

    fn halt(&mut self) {
        self.dialect.halt(&mut self.actions);
    }

    fn is_idle(&self) -> bool {
        self.dialect.is_idle()
    }

    async fn receive(&mut self) -> Result<(), End> {
        if self.stdin.is_none() && self.dialect.is_idle() {
            self.linger_until.get_or_insert_with(|| Instant::now() + LINGER_LIMIT);
        }
        let line = match self.linger_until {
            Some(deadline) => timeout_at(deadline, self.lines.next()).await.map_err(|_| End::Lingered)?,
            None => self.lines.next().await,
        };
        let line = match line.map_err(End::Exited)? {
            OutputLine::Stdout(line) => line,
            OutputLine::Stderr(text) => dialect::Line::Noise(text),
        };
        self.actions.read(self.dialect, line);
        Ok(())
    }

    async fn flush(&mut self, run: &mut Channel) -> Result<(), End> {
        for action in self.actions.take() {
            match action {
                Action::Send(line) => drop(self.stdin.as_ref().map(|stdin| stdin.send(format!("{line}\n")))),
                Action::OpenGate => drop(self.gate.as_ref().map(|mut gate| gate.write_all(b"\n"))),
                Action::Emit(event) => {
                    self.was_ready |= matches!(event, ChildEvent::Ready { .. });
                    run.emit(event).await;
                }
                Action::Remember(id) => self.remember(id, run).await,
                Action::Fail(why) => return Err(End::Unusable(why)),
            }
        }
        Ok(())
    }
}
