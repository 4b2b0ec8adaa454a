//! Children that are not pi. To the run they look the same: they get ready, take prompts, reply and settle.

mod agent;
mod command;
mod cursor;
mod job;
mod program;
mod session;
mod version;

use std::sync::Arc;

use muster_core::backend::Recipe;
use muster_core::child::{ChildCommand, ChildEvent, Exit, Launch};
use muster_platform::process::Marker;
use muster_protocol::claude::Claude;
use muster_protocol::codex::Codex;

pub(crate) use self::job::cancel_jobs;
use self::program::Spawner;
use self::session::Session;
pub(super) use self::version::Versions;
use super::channel::{Channel, Order};
use super::{Shared, child_env};

/// A child's life. The error is how it ended: it never ends otherwise, and `?` passes that on.
type Life<T = std::convert::Infallible> = Result<T, Exit>;

struct Child<'a> {
    launch: Launch,
    run: Channel,
    session: Session,
    spawner: Spawner<'a>,
}

/// Runs the child until it is closed or dies, and its processes are dead.
pub(super) async fn run(shared: &Shared, launch: Launch, run: Channel) -> Exit {
    let Err(exit) = live(shared, launch, run).await;
    exit
}

async fn live(shared: &Shared, launch: Launch, mut run: Channel) -> Life {
    run.emit(ChildEvent::Spawned).await;
    let (recipe, session) = (launch.recipe.clone(), Session::open(launch.session.clone()).map_err(Exit::Unstartable)?);
    let mut spawner = Spawner::new(&shared.config.shim, launch.cwd.clone());
    spawner
        .env
        .extend(child_env(&Marker::unique(), &launch.powers).into_iter().map(|(name, value)| (name, value.into())));
    if let Recipe::Codex(cli) | Recipe::Claude(cli) | Recipe::Cursor(cli) = &recipe {
        let checked = run.unless_closed(shared.versions.check(&shared.config.shim, recipe.backend(), cli)).await;
        checked.ok_or(Exit::Closed)?.map_err(Exit::Unstartable)?;
        spawner.cli = Some(cli.clone());
    }
    let resumed = session.id().map(str::to_owned);
    let mut child = Child { launch, run, session, spawner };
    match recipe {
        Recipe::Codex(cli) => agent::run(&mut Codex::new(&child.launch, &cli, resumed), &mut child).await,
        Recipe::Claude(_) => agent::run(&mut Claude::new(&child.launch, resumed), &mut child).await,
        Recipe::Cursor(_) => cursor::run(&mut child).await,
        Recipe::Command(program) => command::run(&program, &mut child).await,
        Recipe::Job(commands) => job::run(&commands, &mut child).await,
        other => Err(Exit::Unstartable(format!("this runner cannot start backend `{}`", other.backend()))),
    }
}

/// For programs that are started only once there is a prompt.
impl Child<'_> {
    async fn ready(&mut self) {
        self.run.emit(ChildEvent::Ready { model: self.launch.model.id.clone(), priced: false }).await;
    }

    async fn next_prompt(&mut self) -> Life<Arc<str>> {
        loop {
            match self.run.next_order().await {
                Order::Close(_) => return Err(Exit::Closed),
                Order::Command(ChildCommand::Prompt(text) | ChildCommand::Steer(text)) => return Ok(text),
                Order::Command(ChildCommand::SwitchModel { id, .. }) => {
                    self.launch.model.id = Some(id);
                    self.ready().await;
                }
                Order::Command(_) => {}
            }
        }
    }

    /// Such a program has no system prompt, so that goes before the task.
    fn with_instructions(&self, prompt: &str) -> String {
        let setup = &self.launch.setup;
        let parts = [setup.replace_prompt.as_deref().unwrap_or_default(), &setup.append_prompt, prompt];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// The child has said all that it will.
    async fn settle_for_good(&mut self) -> Life {
        self.run.emit(ChildEvent::Settled).await;
        self.run.unless_closed(std::future::pending::<()>()).await;
        Err(Exit::Closed)
    }
}
