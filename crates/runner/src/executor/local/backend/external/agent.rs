//! One process of another agent, driven by its dialect.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use muster_core::child::{ChildEvent, Exit};
use muster_platform::process::{Descendants, Input};
use muster_protocol::codex::GATE_VARIABLE;
use muster_protocol::dialect::{self, Action, Actions, Dialect};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::session::Record;
use super::{Child, Life};
use crate::executor::local::backend::SETTLE_LIMIT;
use crate::executor::local::backend::channel::Order;
use crate::executor::local::backend::output::{Line, Output};

/// How long a process that answers one prompt may stay after its result.
const LINGER_LIMIT: Duration = Duration::from_secs(2);

/// How a process came to an end without being closed.
pub(super) enum End {
    Exited,
    Lingered,
}

/// For an agent that takes all its prompts on stdin.
pub(super) async fn run(dialect: &mut dyn Dialect, child: &mut Child<'_>) -> Life {
    let (input, lines) = mpsc::unbounded_channel();
    let gate = if child.launch.setup.ask_before_model { Some(make_gate(child).await?) } else { None };
    let mut process = Process { input: Some(input), gate, ..Process::spawn(dialect, child, Input::Texts(lines))? };
    process.converse(child).await?;
    Err(process.death(child))
}

/// A named pipe. We hold it open both ways, so that neither end ever waits for the other to open it.
async fn make_gate(child: &mut Child<'_>) -> Life<File> {
    let path = child.spawner.scratch("gate").map_err(Exit::Unstartable)?;
    let gate = muster_platform::files::create_named_pipe(&path);
    child.spawner.env.push((GATE_VARIABLE, path.into()));
    gate.map_err(|error| Exit::Unstartable(format!("cannot make a named pipe: {error}; check TMPDIR")))
}

pub(super) struct Process<'a> {
    dialect: &'a mut dyn Dialect,
    actions: Actions,
    input: Option<mpsc::UnboundedSender<String>>,
    gate: Option<File>,
    pub output: Output<dialect::Line>,
    was_ready: bool,
}

impl<'a> Process<'a> {
    pub fn spawn(dialect: &'a mut dyn Dialect, child: &mut Child<'_>, input: Input) -> Life<Self> {
        child.spawner.env.extend(dialect.env().into_iter().map(|(name, value)| (name, value.into())));
        let spawned = child.spawner.spawn(dialect.arguments(), input).map_err(Exit::Unstartable)?;
        let output = Output::new(spawned, dialect::Line::framer(), |frame| Some(dialect::Line::decode(frame)));
        Ok(Self { dialect, actions: Actions::default(), input: None, gate: None, output, was_ready: false })
    }

    /// The process's whole tree is dead however this ends.
    pub async fn converse(&mut self, child: &mut Child<'_>) -> Life<End> {
        self.dialect.open(&mut self.actions);
        let outcome = self.relay(child).await;
        match outcome {
            Err(Exit::Closed) if self.input.is_some() => {
                self.wind_down(child).await;
                self.output.tree().close(Descendants::End).await;
            }
            _ => self.output.tree().end().await,
        }
        self.dialect.close(&mut self.actions);
        let performed = self.perform(child).await;
        outcome.and_then(|end| performed.map(|()| end))
    }

    async fn relay(&mut self, child: &mut Child<'_>) -> Life<End> {
        let mut deadline = None;
        loop {
            self.perform(child).await?;
            if self.input.is_none() && self.dialect.is_idle() {
                deadline.get_or_insert_with(|| Instant::now() + LINGER_LIMIT);
            }
            tokio::select! {
                biased;
                order = child.run.next_order() => match order {
                    Order::Command(command) => self.dialect.command(command, &mut self.actions),
                    Order::Close(_) => return Err(Exit::Closed),
                },
                line = self.output.next() => match line {
                    Some(line) => self.read(line),
                    None => return Ok(End::Exited),
                },
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return Ok(End::Lingered),
            }
        }
    }

    /// Gives a halted child a moment to hand over its last text and usage.
    async fn wind_down(&mut self, child: &mut Child<'_>) {
        self.dialect.halt(&mut self.actions);
        let deadline = Instant::now() + SETTLE_LIMIT;
        while self.perform(child).await.is_ok()
            && !self.dialect.is_idle()
            && Instant::now() < deadline
            && let Ok(Some(line)) = timeout_at(deadline, self.output.next()).await
        {
            self.read(line);
        }
    }

    fn read(&mut self, line: Line<dialect::Line>) {
        let line = match line {
            Line::Stdout(line) => line,
            Line::Stderr(text) => dialect::Line::Noise(text),
        };
        self.actions.read(self.dialect, line);
    }

    async fn perform(&mut self, child: &mut Child<'_>) -> Life<()> {
        for action in self.actions.take() {
            match action {
                Action::Send(line) => drop(self.input.as_ref().map(|input| input.send(format!("{line}\n")))),
                Action::OpenGate => drop(self.gate.as_ref().map(|mut gate| gate.write_all(b"\n"))),
                Action::Emit(event) => {
                    self.was_ready |= matches!(event, ChildEvent::Ready { .. });
                    child.run.emit(event).await;
                }
                Action::Remember(id) => {
                    if let Err(error) = child.session.store(Some(Record::Conversation { id })) {
                        child.run.emit(ChildEvent::Warning(format!("it cannot be resumed: {error}"))).await;
                    }
                }
                Action::Fail(why) => return Err(self.exit(format!("{}: {why}", child.launch.recipe.backend()))),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn death(&self, child: &Child<'_>) -> Exit {
        self.exit(format!("{} {}", child.launch.recipe.backend(), self.output.epitaph()))
    }

    fn exit(&self, why: String) -> Exit {
        if self.was_ready || self.input.is_none() { Exit::Died(why) } else { Exit::Unstartable(why) }
    }
}
