//! Where children run. A pi child is in the shared pool, or in a process of its own; both speak pi's RPC mode, so one
//! [`conversation`] drives either. Any other is [`external`].

mod channel;
mod conversation;
mod external;
mod output;
mod pi;
mod pool;
mod process;
mod scripts;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use channel::{Channel, Order, Purpose};
use conversation::Conversation;
pub(crate) use external::cancel_jobs;
use muster_core::StepId;
use muster_core::backend::{Backend, Cli, Recipe};
use muster_core::child::{Ambient, Background, ChildCommand, Exit, Launch, Models, Powers};
use muster_core::plan::Host;
use muster_core::run::Event;
use muster_platform::process::{MARKER, Marker, Shim};
use tokio::sync::{OnceCell, Semaphore, mpsc, watch};
use tokio::time::Instant;

use crate::executor::slots::Slot;

/// Passes a capability ceiling down to any muster that a child starts.
const CEILING: &str = "MUSTER_CEILING";

/// How long a halted child gets to hand over its aborted reply.
const SETTLE_LIMIT: Duration = Duration::from_secs(1);
const SURVEY_LIMIT: Duration = Duration::from_secs(60);

/// How to start children.
#[derive(Clone, Debug)]
pub struct HostConfig {
    pub shim: Shim,
    /// pi's program and leading arguments.
    pub pi: Vec<OsString>,
    /// muster's state folder.
    pub home: PathBuf,
}

/// Starts children, and owns the pool.
#[derive(Clone)]
pub struct Hosts(Arc<Shared>);

struct Shared {
    config: HostConfig,
    pi: OnceCell<pi::Pi>,
    /// pi's start-up is all CPU, and too many at once time out on its config locks.
    startups: Semaphore,
    pool: pool::Pool,
    versions: external::Versions,
    /// True from shutdown on. Every task that owns a process holds a receiver until that is dead.
    closing: watch::Sender<bool>,
}

/// The way to one child. Dropping it closes the child.
#[derive(Debug)]
pub struct ChildHandle(mpsc::UnboundedSender<Order>);

impl ChildHandle {
    /// Commands that come before the child is ready wait for that.
    pub fn send(&self, command: ChildCommand) {
        let _ = self.0.send(Order::Command(command));
    }

    /// Ends the child, whatever it is doing. Its exit follows, if it has not come yet.
    pub fn close(&self, background: Background) {
        let _ = self.0.send(Order::Close(background));
    }
}

impl Hosts {
    /// Starts nothing.
    pub fn new(config: HostConfig) -> Self {
        Self(Arc::new(Shared {
            config,
            pi: OnceCell::new(),
            startups: Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get)),
            pool: pool::Pool::default(),
            versions: external::Versions::default(),
            closing: watch::Sender::new(false),
        }))
    }

    /// A child that starts once `slot` has come. The caller runs the future, which ends when the child is gone.
    pub fn launch<S: Future<Output = Slot> + Send + 'static>(
        &self,
        launch: Launch,
        slot: S,
        step: StepId,
        events: mpsc::Sender<Event>,
    ) -> (ChildHandle, impl Future<Output = Exit> + Send + use<S>) {
        let (handle, orders) = mpsc::unbounded_channel();
        let purpose = Purpose::Work { step, events };
        let mut run = Channel::new(purpose, orders, self.0.closing.subscribe());
        let shared = Arc::clone(&self.0);
        let life = async move {
            match run.unless_closed(slot).await {
                Some(_slot) => Box::pin(shared.host(launch, run)).await.0,
                None => Exit::Closed,
            }
        };
        (ChildHandle(handle), life)
    }

    /// The models that a child launched like this could use.
    pub async fn models(&self, mut launch: Launch) -> Result<Models, String> {
        match self.survey(launch.clone()).await {
            Err(Exit::Declined(_) | Exit::HostLost(_)) => {
                launch.host = Host::Process;
                self.survey(launch).await
            }
            other => other,
        }
        .map_err(reason)
    }

    /// Starts the pool now, ahead of a first child in `cwd`.
    pub fn warm(&self, cwd: &Path) {
        pool::warm(&self.0, cwd);
    }

    /// Whether a child in `cwd` could run in the pool, and if not, why.
    pub async fn check_pool(&self, cwd: &Path) -> Result<(), String> {
        let launch = Launch::new(cwd.to_owned(), Host::Pooled, Powers::default());
        self.survey(launch).await.map(drop).map_err(reason)
    }

    /// pi's version, if it is there, says so, and is new enough.
    pub async fn pi_version(&self) -> Result<semver::Version, String> {
        let version = self.0.pi().await?.version.clone();
        version.ok_or_else(|| "`pi --version` gave no version; check that MUSTER_PI names pi".into())
    }

    /// The version of another agent's program, if it is there and is new enough.
    pub async fn version_of(&self, backend: Backend, cli: &Cli) -> Result<String, String> {
        self.0.versions.check(&self.0.config.shim, backend, cli).await
    }

    /// Ends every child and the pool, for good. No process of ours is left when it returns.
    pub async fn shutdown(&self) {
        self.0.closing.send_replace(true);
        self.0.closing.closed().await;
    }

    async fn survey(&self, mut launch: Launch) -> Result<Models, Exit> {
        (launch.powers.mcp, launch.powers.ambient_skills) = (Ambient::Off, Ambient::Off);
        // In a task of its own, so that it still cleans up if the caller stops waiting.
        let (_open, orders) = mpsc::unbounded_channel();
        let run = Channel::new(
            Purpose::Survey { deadline: Instant::now() + SURVEY_LIMIT },
            orders,
            self.0.closing.subscribe(),
        );
        let shared = Arc::clone(&self.0);
        match tokio::spawn(async move { shared.host(launch, run).await }).await {
            Ok((_, Some(models))) => Ok(models),
            Ok((exit, None)) => Err(exit),
            Err(error) => Err(Exit::Died(error.to_string())),
        }
    }
}

impl Shared {
    /// A child's whole life. Its processes are dead when this returns.
    async fn host(self: Arc<Self>, mut launch: Launch, mut run: Channel) -> (Exit, Option<Models>) {
        match working_folder(&launch.cwd) {
            Ok(cwd) => launch.cwd = cwd,
            Err(problem) => return (Exit::Unstartable(problem), None),
        }
        if launch.recipe != Recipe::Pi {
            return (Box::pin(external::run(&self, launch, run)).await, None);
        }
        let pi = run.unless_closed(self.pi()).await;
        let mut conversation = Conversation::new(run);
        let exit = match (pi, launch.host) {
            (None, _) => Exit::Closed,
            (Some(Err(problem)), _) => Exit::Unstartable(problem),
            (Some(Ok(_)), Host::Pooled) => pool::run(&self, &launch, &mut conversation).await,
            (Some(Ok(pi)), _) => process::run(&self, pi, &launch, &mut conversation).await,
        };
        (exit, conversation.into_models())
    }

    /// A failure is not remembered: the user may install pi while the server runs.
    async fn pi(&self) -> Result<&pi::Pi, String> {
        self.pi.get_or_try_init(|| pi::Pi::locate(&self.config)).await
    }
}

/// The folder as a process inside it would name it.
fn working_folder(cwd: &Path) -> Result<PathBuf, String> {
    let folder = cwd.join(".").canonicalize();
    folder.map_err(|error| format!("cannot work in {}: {error}; create it, or change `cwd`", cwd.display()))
}

/// The variables that every process of a child carries.
fn child_env(marker: &Marker, powers: &Powers) -> BTreeMap<&'static str, String> {
    let ceiling = powers.ceiling.as_ref().and_then(|ceiling| serde_json::to_string(ceiling).ok());
    [(MARKER, marker.as_str().to_owned())].into_iter().chain(ceiling.map(|json| (CEILING, json))).collect()
}

fn reason(exit: Exit) -> String {
    match exit {
        Exit::Unstartable(text) | Exit::Died(text) | Exit::Declined(text) | Exit::HostLost(text) => text,
        _ => "pi did not list its models in time; check that `pi --list-models` works".into(),
    }
}
