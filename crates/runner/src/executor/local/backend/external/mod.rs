//! Children that are not pi. To the run they look the same: they get ready, take prompts, reply and settle.
//!
//! A child never ends without an [`Exit`], so the functions here return that as their error, and `?` passes it on.

mod agent;
mod command;
mod cursor;
mod job;
mod session;
mod shell;
mod spawner;
mod version;

use std::convert::Infallible;
use std::sync::Arc;

use muster_core::backend::Recipe;
use muster_core::child::{ChildCommand, ChildEvent, Exit, Launch};
use muster_protocol::claude::Claude;
use muster_protocol::codex::Codex;

pub(crate) use self::job::cancel_jobs;
use self::session::SessionFile;
use self::spawner::Spawner;
pub(crate) use self::version::VersionError;
pub(super) use self::version::Versions;
use super::channel::Channel;
use super::{Shared, unstartable};

struct Child<'a> {
    launch: Launch,
    run: &'a mut Channel,
    session: SessionFile,
    spawner: Spawner,
}

/// Runs the child until it is closed or dies, and its processes are dead.
pub(super) async fn run(shared: &Shared, launch: Launch, run: &mut Channel) -> Exit {
    run.emit(ChildEvent::Spawned).await;
    let session = SessionFile::of(&launch);
    let spawner = Spawner::new(&shared.config.shim, &launch);
    let Err(exit) = dispatch(shared, &mut Child { launch, run, session, spawner }).await;
    exit
}

async fn dispatch(shared: &Shared, child: &mut Child<'_>) -> Result<Infallible, Exit> {
    let recipe = child.launch.recipe.clone();
    if let Recipe::Codex(cli) | Recipe::Claude(cli) | Recipe::Cursor(cli) = &recipe {
        let check = shared.versions.check(&shared.config.shim, recipe.backend(), cli);
        child.run.unless_closed(check).await?.map_err(unstartable)?;
    }
    match recipe {
        Recipe::Codex(cli) => {
            let resumed = child.earlier_conversation().await?;
            agent::run(&mut Codex::new(&child.launch, &cli, resumed), &cli, child).await
        }
        Recipe::Claude(cli) => {
            let resumed = child.earlier_conversation().await?;
            agent::run(&mut Claude::new(&child.launch, resumed), &cli, child).await
        }
        Recipe::Cursor(cli) => cursor::run(&cli, child).await,
        Recipe::Command(program) => command::run(&program, child).await,
        Recipe::Shell(script) => shell::run(script, child).await,
        Recipe::Job(commands) => job::run(&commands, child).await,
        other => Err(Exit::Unstartable(format!("this runner cannot start backend `{}`", other.backend()))),
    }
}

impl Child<'_> {
    /// The agent's own ID for the conversation that the child continues, if it does.
    async fn earlier_conversation(&mut self) -> Result<Option<String>, Exit> {
        self.run.unless_closed(self.session.read_conversation()).await?.map_err(unstartable)
    }

    /// For a program that is started only once there is a prompt: until then, we answer in its place.
    async fn report_ready(&mut self) {
        self.run.emit(ChildEvent::Ready { model: self.launch.model.id.clone(), priced: false }).await;
    }

    /// Waits for a prompt, while no program is running.
    async fn next_prompt(&mut self) -> Result<Arc<str>, Exit> {
        loop {
            match self.run.next_command().await? {
                ChildCommand::Prompt(text) | ChildCommand::Steer(text) => return Ok(text),
                ChildCommand::SwitchModel { id, .. } => {
                    self.launch.model.id = Some(id);
                    self.report_ready().await;
                }
                _ => {}
            }
        }
    }

    /// For a program that takes no system prompt: the instructions go before the task.
    fn with_instructions(&self, prompt: &str) -> String {
        let setup = &self.launch.setup;
        let parts = [setup.replace_prompt.as_deref().unwrap_or_default(), &setup.append_prompt, prompt];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// The child has said all that it will, and only waits to be closed.
    async fn settle_for_good(&mut self) -> Result<Infallible, Exit> {
        self.run.emit(ChildEvent::Settled).await;
        Ok(self.run.unless_closed(std::future::pending()).await?)
    }
}
