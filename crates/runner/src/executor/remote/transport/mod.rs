//! The near end of a connection, from the wait for a slot to the end of the launcher.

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
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::process::ChildStdout;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use self::launcher::{Launcher, succeeds};
use self::ssh::{Masters, Seat};
use super::messages::{GREETING, Greeting, Terms, ToFar, ToNear, VERSION};
use super::wire::{Inbox, Item, Lines, Outbox};
use super::{ORDERS_QUEUED, REPORTS_QUEUED};
use crate::Config;
use crate::executor::slots::{Slot, Slots};

const PIPE_BYTES: usize = 64 << 10;
/// How long a login shell may take. Slurm's queue has no limit of ours.
const LOGIN_LIMIT: Duration = Duration::from_secs(60);
/// How long a far end that is done gets to clear up.
const EXIT_LIMIT: Duration = Duration::from_secs(15);

/// The way to one machine.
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

    /// Ends what its connections shared.
    pub async fn close(&self) {
        self.masters.close().await;
    }
}

/// All that must be given back, however far a connection got. Call [`Self::hang_up`] in every case.
pub(super) struct Connection {
    route: Arc<Route>,
    launcher: Option<Launcher>,
    job: Option<String>,
    slot: Option<Slot>,
    seat: Option<Seat>,
}

/// A connection whose far end has greeted.
pub(super) struct Link {
    pub outbox: Outbox<ToFar>,
    items: mpsc::Receiver<Item<ToNear>>,
    reader: JoinSet<String>,
}

impl Link {
    /// What comes next, or why nothing will. Safe to cancel.
    pub async fn next(&mut self) -> Result<Item<ToNear>, String> {
        match self.items.recv().await {
            Some(Item::Message(ToNear::Leaving(why))) => Err(why),
            Some(item) => Ok(item),
            None => Err(self.reader.join_next().await.and_then(Result::ok).unwrap_or_default()),
        }
    }
}

impl Connection {
    pub fn new(route: Arc<Route>) -> Self {
        Self { route, launcher: None, job: None, slot: None, seat: None }
    }

    /// Waits in every queue, and reports each piece of news of its job. Safe to cancel.
    pub async fn dial(&mut self, job_name: &str, placed: impl AsyncFn(Job)) -> Result<Link, String> {
        let route = Arc::clone(&self.route);
        self.slot = Some(route.slots.acquire(None).await);
        let (argv, limit) = match &route.machine.transport {
            Transport::Ssh { host } => {
                let seat = route.masters.seat(&route.shim, &route.machine, host).await?;
                (self.seat.insert(seat).argv.clone(), LOGIN_LIMIT)
            }
            Transport::Slurm(resources) => {
                (slurm::srun(&route.machine, resources, job_name, &route.muster), Duration::MAX)
            }
        };
        let (input, stdin) = tokio::io::duplex(PIPE_BYTES);
        let (launcher, stdout) = Launcher::spawn(&route.shim, argv, Input::Stream(stdin))?;
        let mut stderr = self.launcher.insert(launcher).stderr.clone();
        let mut lines = Lines::new(stdout);
        let is_slurm = matches!(route.machine.transport, Transport::Slurm(_));
        let greeting = loop {
            tokio::select! {
                Some(id) = stderr.find(slurm::queued_job), if is_slurm && self.job.is_none() => {
                    self.job = Some(id.clone());
                    placed(Job::new(id, None)).await;
                }
                greeting = timeout(limit, greeting(&mut lines)) => {
                    break greeting.ok().flatten().ok_or_else(|| no_greeting(&route.machine))?;
                }
            }
        };
        if let Some(id) = greeting.job.filter(|id| is_slurm && slurm::is_job_id(id)) {
            self.job = Some(id.clone());
            placed(Job::new(id, greeting.node.map(|node| excerpt(&node, 100)))).await;
        }
        if greeting.version != VERSION {
            return Err(format!("it has muster {}; install {VERSION} there", excerpt(&greeting.version, 40)));
        }
        link(&route.machine, lines, input).await
    }

    /// After the far end has been told that it is done.
    pub async fn wait_for_exit(&mut self) {
        if let Some(launcher) = &mut self.launcher
            && timeout(EXIT_LIMIT, launcher.tree.wait()).await.is_ok_and(|status| status.success())
        {
            (self.launcher, self.job) = (None, None);
        }
    }

    /// Ends the job and the launcher. Returns the launcher's last words, as the end of a sentence.
    pub async fn hang_up(mut self) -> String {
        let Some(mut launcher) = self.launcher.take() else { return String::new() };
        // This comes first, since a job whose `srun` is ended gets no time to clear up.
        if let Some(job) = &self.job {
            succeeds(&self.route.shim, slurm::scancel(job)).await;
        }
        launcher.tree.close(Descendants::End).await;
        let said = launcher.last_words().await;
        if said.is_empty() { said } else { format!(" ({said})") }
    }
}

async fn greeting(lines: &mut Lines<ChildStdout>) -> Option<Greeting> {
    loop {
        if let Some(json) = lines.next(Duration::MAX).await.ok()?.strip_prefix(GREETING.as_bytes()) {
            return serde_json::from_slice(json).ok();
        }
    }
}

fn no_greeting(machine: &Machine) -> String {
    let first = match machine.transport {
        Transport::Ssh { .. } => "",
        Transport::Slurm(_) => "check what it asks of Slurm, and ",
    };
    format!("muster did not start there; {first}install muster {VERSION} there, or give its path as `muster`")
}

async fn link(machine: &Machine, lines: Lines<ChildStdout>, mut input: DuplexStream) -> Result<Link, String> {
    let forwarded = machine.forward_env.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
    let env = machine.env.clone().into_iter().chain(forwarded).collect();
    let terms = serde_json::to_string(&Terms { env, lost_after_ms: machine.lost_after_ms });
    let terms = terms.map_err(|error| error.to_string())? + "\n";
    input.write_all(terms.as_bytes()).await.map_err(|_| "the connection has closed")?;
    let lost_after = Duration::from_millis(machine.lost_after_ms);
    let ((arrived, items), mut reader) = (mpsc::channel(REPORTS_QUEUED), JoinSet::new());
    reader.spawn(Inbox::new(lines, lost_after).pass_to(arrived));
    Ok(Link { outbox: Outbox::start(input, lost_after, ORDERS_QUEUED), items, reader })
}
