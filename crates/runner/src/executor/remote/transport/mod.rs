//! The client's connection to a server, from the wait for a slot to the end of the `ssh` or `srun` that carries it.

mod error;
mod launcher;
mod slurm;
mod ssh;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use muster_core::child::Job;
use muster_core::machine::{Machine, Transport};
use muster_core::text::excerpt;
use muster_platform::process::{Descendants, Input, Shim};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::ChildStdout;
use tokio::time::timeout;

pub(super) use self::error::ConnectError;
use self::launcher::{Launcher, succeeds};
use self::ssh::{Masters, SshSession};
use super::messages::{GREETING, Greeting, Settings, ToClient, ToServer, VERSION};
use super::wire::{EFFECTS_QUEUED, EVENTS_QUEUED, Inbox, Lines, Outbox};
use crate::config::Config;
use crate::executor::slots::{Slot, Slots};
use crate::jsonl;

const PIPE_BYTES: usize = 64 << 10;
/// How long a login shell may take. Slurm's queue has no limit of ours.
const LOGIN_LIMIT: Duration = Duration::from_secs(60);
/// How long a server that is done gets to clean up.
const EXIT_LIMIT: Duration = Duration::from_secs(15);

/// A way to one server. Call [`Self::close`] in every case, however far it got.
pub(super) trait Connection: Send {
    /// Waits in every queue, starts the server, and reports each piece of news of its job. Safe to cancel.
    fn open<F: Future<Output = ()> + Send>(
        &mut self,
        job_name: &str,
        report_job: impl Fn(Job) -> F + Send,
    ) -> impl Future<Output = Result<Channel, ConnectError>> + Send;

    /// Gives a server that has been told that it is done the time to exit by itself.
    fn wait_for_exit(&mut self) -> impl Future<Output = ()> + Send;

    /// Ends the server and gives back all that was taken for it. Returns what its launcher wrote to stderr.
    fn close(self) -> impl Future<Output = String> + Send;
}

/// The messages to and from a server that has greeted.
pub(super) struct Channel {
    pub outbox: Outbox<ToServer>,
    pub inbox: Inbox<ToClient>,
}

impl Channel {
    pub fn new(
        from_server: Lines<impl AsyncRead + Unpin + Send + 'static>,
        to_server: impl AsyncWrite + Unpin + Send + 'static,
        lost_after: Duration,
    ) -> Self {
        Self {
            outbox: Outbox::start(to_server, lost_after, EFFECTS_QUEUED),
            inbox: Inbox::start(from_server, lost_after, EVENTS_QUEUED),
        }
    }
}

/// What a run's connections to one machine share.
pub(super) struct Route {
    pub machine: Arc<Machine>,
    shim: Shim,
    muster: PathBuf,
    slots: Slots,
    masters: Masters,
}

impl Route {
    pub fn new(config: &Config, machine: Arc<Machine>) -> Self {
        let name: String = Sha256::digest(&machine.name).iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        let count = usize::try_from(machine.slots).unwrap_or(usize::MAX);
        let slots = Slots::new(config.home.join("slots").join(format!("machine-{name}")), count);
        Self { machine, shim: config.shim(), muster: config.muster.clone(), slots, masters: Masters::default() }
    }

    pub async fn close(&self) {
        self.masters.close().await;
    }
}

/// A connection through a local `ssh` or `srun`.
pub(super) struct LaunchedConnection {
    route: Arc<Route>,
    launcher: Option<Launcher>,
    /// The Slurm job, once its ID is known.
    job: Option<String>,
    slot: Option<Slot>,
    ssh_session: Option<SshSession>,
}

impl LaunchedConnection {
    pub fn new(route: Arc<Route>) -> Self {
        Self { route, launcher: None, job: None, slot: None, ssh_session: None }
    }
}

impl Connection for LaunchedConnection {
    async fn open<F: Future<Output = ()> + Send>(
        &mut self,
        job_name: &str,
        report_job: impl Fn(Job) -> F + Send,
    ) -> Result<Channel, ConnectError> {
        let route = Arc::clone(&self.route);
        let machine = &route.machine;
        let is_slurm = matches!(machine.transport, Transport::Slurm(_));
        // Its ssh cannot share a connection, and its paths would mean nothing on the other side.
        if cfg!(windows) {
            return Err(ConnectError::NotPorted(if is_slurm { "Slurm" } else { "ssh" }));
        }
        self.slot = Some(route.slots.acquire(None).await);
        let (argv, limit) = match &machine.transport {
            Transport::Ssh { host } => {
                let session = route.masters.session(&route.shim, machine, host).await?;
                (self.ssh_session.insert(session).argv.clone(), LOGIN_LIMIT)
            }
            Transport::Slurm(resources) => (slurm::srun(machine, resources, job_name, &route.muster), Duration::MAX),
        };
        let (mut to_server, stdin) = tokio::io::duplex(PIPE_BYTES);
        let (launcher, stdout) = Launcher::spawn(&route.shim, argv, Input::Stream(stdin))?;
        let mut stderr = self.launcher.insert(launcher).stderr.clone();
        let mut lines = Lines::new(stdout);
        let greeting = loop {
            tokio::select! {
                Some(id) = stderr.find(slurm::queued_job), if is_slurm && self.job.is_none() => {
                    self.job = Some(id.clone());
                    report_job(Job::new(id, None)).await;
                }
                greeting = timeout(limit, read_greeting(&mut lines)) => {
                    let silent = if is_slurm { ConnectError::NoSlurmServer } else { ConnectError::NoServer };
                    break greeting.ok().flatten().ok_or(silent)?;
                }
            }
        };
        if let Some(id) = greeting.job.filter(|id| is_slurm && slurm::is_job_id(id)) {
            self.job = Some(id.clone());
            report_job(Job::new(id, greeting.node.map(|node| excerpt(&node, 100)))).await;
        }
        if greeting.version != VERSION {
            return Err(ConnectError::OtherVersion(excerpt(&greeting.version, 40)));
        }
        jsonl::send(&mut to_server, &settings_for(machine)).await.map_err(ConnectError::Closed)?;
        Ok(Channel::new(lines, to_server, Duration::from_millis(machine.lost_after_ms)))
    }

    async fn wait_for_exit(&mut self) {
        if let Some(launcher) = &mut self.launcher
            && timeout(EXIT_LIMIT, launcher.tree.wait()).await.is_ok_and(|status| status.success())
        {
            self.launcher = None;
        }
    }

    async fn close(mut self) -> String {
        let Some(mut launcher) = self.launcher.take() else { return String::new() };
        // `scancel` comes first, since a job whose `srun` is ended gets no time to clean up.
        if let Some(job) = &self.job {
            succeeds(&self.route.shim, slurm::scancel(job)).await;
        }
        launcher.tree.close(Descendants::End).await;
        launcher.stderr_text().await
    }
}

async fn read_greeting(lines: &mut Lines<ChildStdout>) -> Option<Greeting> {
    loop {
        if let Some(json) = lines.next(Duration::MAX).await.ok()?.strip_prefix(GREETING.as_bytes()) {
            return serde_json::from_slice(json).ok();
        }
    }
}

fn settings_for(machine: &Machine) -> Settings {
    let forwarded = machine.forward_env.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
    Settings { env: machine.env.clone().into_iter().chain(forwarded).collect(), lost_after_ms: machine.lost_after_ms }
}
