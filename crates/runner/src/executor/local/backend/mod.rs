//! Starts children on this machine, and carries commands to them and events from them.
//!
//! Each child has a task of its own, which reaches its run through a [`channel`]. [`pi`] children run in the pool or in
//! a process each, and the others are [`external`]. Whatever the program, the run hears the same events.

mod channel;
mod conversation;
mod external;
mod lines;
mod pi;
mod program;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use muster_core::StepId;
use muster_core::backend::{Backend, Cli, Recipe};
use muster_core::child::{Ambient, Background, ChildCommand, Exit, Launch, Models, Powers};
use muster_core::plan::Host;
use muster_core::run::Event;
use muster_platform::RealPath;
use muster_platform::process::Shim;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::channel::{Channel, Order, Purpose};
pub(crate) use self::external::cancel_jobs;
use self::external::{VersionError, Versions};
use self::pi::{InstallationError, Locator, Pool, Startups};
use crate::blocking::briefly;
use crate::config::Config;
use crate::executor::slots::Slot;
use crate::files::{Cannot, FileError};

/// Passes a capability ceiling down to any muster that a child starts.
const CEILING: &str = "MUSTER_CEILING";
const SURVEY_LIMIT: Duration = Duration::from_secs(60);

/// How to start children.
#[derive(Clone, Debug)]
pub(crate) struct BackendConfig {
    pub shim: Shim,
    /// pi's program and leading arguments.
    pub pi: Vec<OsString>,
    /// muster's state folder.
    pub home: PathBuf,
    /// pi's folder of settings and credentials.
    pub agent_dir: PathBuf,
}

impl BackendConfig {
    pub fn new(config: &Config, pi: Vec<OsString>) -> Self {
        Self { shim: config.shim(), pi, home: config.home.clone(), agent_dir: config.agent_dir.clone() }
    }
}

/// Starts the children of every backend, and owns the pool.
#[derive(Clone)]
pub(crate) struct Backends(Arc<Shared>);

/// What all children's tasks have in common.
struct Shared {
    config: BackendConfig,
    pi: Locator,
    pi_startups: Startups,
    pool: Pool,
    versions: Versions,
    shutdown: CancellationToken,
    /// Whatever owns a process is tracked until that process is dead.
    owners: TaskTracker,
}

/// The way to one child. Dropping it closes the child.
#[derive(Debug)]
pub(crate) struct ChildHandle(mpsc::UnboundedSender<Order>);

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

/// A pi that was started only to list its models has ended, in this way, without a list.
#[derive(Debug, thiserror::Error)]
#[error("{}", match .0 {
    Exit::Unstartable(why) | Exit::Died(why) | Exit::Declined(why) | Exit::HostLost(why) | Exit::Outdated(why) => {
        why.as_str()
    }
    _ => "pi did not list its models in time; check that `pi --list-models` works",
})]
pub(crate) struct SurveyError(Exit);

impl Backends {
    /// Starts nothing.
    pub fn new(config: BackendConfig) -> Self {
        Self(Arc::new(Shared {
            config,
            pi: Locator::default(),
            pi_startups: Startups::new(std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN)),
            pool: Pool::default(),
            versions: Versions::default(),
            shutdown: CancellationToken::new(),
            owners: TaskTracker::new(),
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
        let mut run = Channel::new(Purpose::Work { step, events }, orders, self.0.shutdown.clone());
        let shared = Arc::clone(&self.0);
        let child = self.0.owners.track_future(async move {
            match run.unless_closed(slot).await {
                // Boxed, so that a child that waits for its slot takes little memory.
                Ok(_slot) => Box::pin(shared.run_child(launch, &mut run)).await,
                Err(closed) => closed.into(),
            }
        });
        (ChildHandle(handle), child)
    }

    /// The models that a child launched like this could use.
    pub async fn models(&self, launch: Launch) -> Result<Models, SurveyError> {
        let mut in_own_process = launch.clone();
        in_own_process.host = Host::Process;
        match self.survey(launch).await.0 {
            Err(SurveyError(Exit::Declined(_) | Exit::HostLost(_) | Exit::Outdated(_))) => {
                self.survey(in_own_process).await.0
            }
            other => other,
        }
    }

    /// Starts the pool now, ahead of a first child in `cwd`.
    pub fn warm(&self, cwd: &Path) {
        let shared = Arc::clone(&self.0);
        let cwd = working_folder(cwd.to_owned());
        self.0.owners.spawn(async move {
            if let Ok(cwd) = cwd.await {
                pi::warm_pool(&shared, &cwd);
            }
        });
    }

    /// Whether a child in `cwd` could run in the pool, and if not, why. Then the warnings that a run would get of pi.
    /// `None` if pi does not start on either host.
    pub async fn check_pool(&self, cwd: &Path) -> Option<(Result<(), SurveyError>, Vec<String>)> {
        let on = |host| self.survey(Launch::new(cwd.to_owned(), host, Powers::default()));
        match on(Host::Pooled).await {
            (Ok(_), warnings) => Some((Ok(()), warnings)),
            (Err(error), _) => {
                let (in_own_process, warnings) = on(Host::Process).await;
                in_own_process.is_ok().then_some((Err(error), warnings))
            }
        }
    }

    /// pi's version, if it is there, says so, and is new enough.
    pub async fn pi_version(&self) -> Result<semver::Version, InstallationError> {
        self.0.pi.current(&self.0.config).await?.version.clone().ok_or(InstallationError::NoVersion)
    }

    /// The version of another agent's program, if it is there and is new enough.
    pub async fn version_of(&self, backend: Backend, cli: &Cli) -> Result<String, VersionError> {
        self.0.versions.check(&self.0.config.shim, backend, cli).await
    }

    /// Ends every child and the pool, for good. No process of ours is left when it returns.
    pub async fn shutdown(&self) {
        self.0.shutdown.cancel();
        self.0.owners.close();
        self.0.owners.wait().await;
    }

    /// The models that a child lists, and the warnings that it gives meanwhile.
    async fn survey(&self, launch: Launch) -> (Result<Models, SurveyError>, Vec<String>) {
        match self.survey_once(launch.clone()).await {
            (Err(SurveyError(Exit::Outdated(_))), _) => self.survey_once(launch).await,
            other => other,
        }
    }

    async fn survey_once(&self, mut launch: Launch) -> (Result<Models, SurveyError>, Vec<String>) {
        launch.powers.mcp = Ambient::Off;
        launch.powers.ambient_skills = Ambient::Off;
        // If the caller stops waiting, the dropped handle closes the child, and its task still cleans up.
        let (_handle, orders) = mpsc::unbounded_channel();
        let purpose = Purpose::Survey { deadline: Instant::now() + SURVEY_LIMIT, found: None, warnings: Vec::new() };
        let mut run = Channel::new(purpose, orders, self.0.shutdown.clone());
        let shared = Arc::clone(&self.0);
        let task = self.0.owners.spawn(async move {
            let exit = shared.run_child(launch, &mut run).await;
            match run.purpose {
                Purpose::Survey { found, warnings, .. } => (found.ok_or(SurveyError(exit)), warnings),
                Purpose::Work { .. } => (Err(SurveyError(exit)), Vec::new()),
            }
        });
        task.await.unwrap_or_else(|error| (Err(SurveyError(Exit::Died(error.to_string()))), Vec::new()))
    }
}

impl Shared {
    /// Runs a child until it is closed or ends. Its processes are dead when this returns.
    async fn run_child(self: &Arc<Self>, mut launch: Launch, run: &mut Channel) -> Exit {
        match run.unless_closed(working_folder(launch.cwd.clone())).await {
            Ok(Ok(cwd)) => launch.cwd = cwd,
            Ok(Err(error)) => return Exit::Unstartable(format!("{error}; create it, or change `cwd`")),
            Err(closed) => return closed.into(),
        }
        match launch.recipe {
            Recipe::Pi => pi::run(self, &launch, run).await,
            _ => Box::pin(external::run(self, launch, run)).await,
        }
    }
}

/// The folder as a process inside it would name it.
async fn working_folder(cwd: PathBuf) -> Result<PathBuf, FileError> {
    // With the `.`, a path that is not a folder fails.
    let inside = cwd.join(".");
    briefly(move || inside.real_path()).await.cannot("work in", &cwd)
}

/// The variables that every process of a child gets, besides its marker.
fn child_env(launch: &Launch) -> BTreeMap<String, String> {
    let ceiling = launch.powers.ceiling.as_ref().and_then(|ceiling| serde_json::to_string(ceiling).ok());
    launch.env.iter().cloned().chain(ceiling.map(|json| (CEILING.to_owned(), json))).collect()
}

/// Where a typed error becomes the text that the run records.
fn unstartable(error: impl std::error::Error) -> Exit {
    Exit::Unstartable(error.to_string())
}
