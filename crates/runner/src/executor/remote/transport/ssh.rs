//! OpenSSH as a launcher, and the connections that children share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use muster_core::machine::Machine;
use muster_platform::process::{Input, Shim};
use tempfile::TempDir;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use super::error::ConnectError;
use super::launcher::{Launcher, succeeds};
use crate::blocking::blocking;
use crate::executor::remote::messages::REMOTE_COMMAND;
use crate::files::{Cannot, private_scratch};

/// sshd allows ten sessions on a connection by default, and counts one for a moment after it has ended.
const SESSIONS: usize = 8;
const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// ssh says that it is ready only by making its socket.
const POLL: Duration = Duration::from_millis(5);

/// One run's connections to one machine. Each master is an ssh of its own, so it outlasts any one child.
#[derive(Default)]
pub(super) struct Masters {
    /// Held while a master logs in. Logins therefore come one at a time, and never meet sshd's `MaxStartups`.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    live: Vec<Master>,
    /// When a login last failed, and why. Those who were waiting for it do not each try again.
    failure: Option<(Instant, Arc<ConnectError>)>,
}

struct Master {
    launcher: Launcher,
    folder: TempDir,
    sessions: Arc<Semaphore>,
}

/// A child's share of a connection.
pub(super) struct SshSession {
    pub argv: Vec<OsString>,
    _session: Option<OwnedSemaphorePermit>,
}

impl Masters {
    pub async fn session(&self, shim: &Shim, machine: &Machine, host: &str) -> Result<SshSession, ConnectError> {
        let ssh = Ssh { machine, host };
        let (asked, mut state) = (Instant::now(), self.state.lock().await);
        state.live.retain(|master| master.launcher.tree.shim().is_some_and(|shim| shim.is_alive()));
        loop {
            let free =
                |master: &Master| Some((socket(&master.folder), master.sessions.clone().try_acquire_owned().ok()?));
            if let Some((socket, session)) = state.live.iter().find_map(free) {
                return Ok(SshSession { argv: ssh.session(Some(&socket))?, _session: Some(session) });
            }
            if let Some((_, why)) = state.failure.as_ref().filter(|(at, _)| *at > asked) {
                return Err(ConnectError::Shared(Arc::clone(why)));
            }
            // The user may have a master connection of their own. It may have taken a password or a second factor, which ours cannot ask for.
            if succeeds(shim, ssh.command(["-O", "check"].map(Into::into))).await {
                return Ok(SshSession { argv: ssh.session(None)?, _session: None });
            }
            match Master::start(shim, &ssh).await {
                Ok(master) => state.live.push(master),
                Err(error) => {
                    let error = Arc::new(error);
                    state.failure = Some((Instant::now(), Arc::clone(&error)));
                    return Err(ConnectError::Shared(error));
                }
            }
        }
    }

    pub async fn close(&self) {
        for mut master in std::mem::take(&mut self.state.lock().await.live) {
            master.launcher.tree.end().await;
        }
    }
}

fn socket(folder: &TempDir) -> PathBuf {
    folder.path().join("s")
}

impl Master {
    async fn start(shim: &Shim, ssh: &Ssh<'_>) -> Result<Self, ConnectError> {
        let above = muster_platform::socket::short_temp_dir();
        let folder = blocking(move || private_scratch(&above).cannot("make a folder in", &above)).await?;
        let (mut launcher, _) = Launcher::spawn(shim, ssh.master(&socket(&folder)), Input::Null)?;
        let deadline = Instant::now() + CONNECT_LIMIT;
        while Instant::now() < deadline && timeout(POLL, launcher.tree.wait()).await.is_err() {
            let socket = socket(&folder);
            if blocking(move || socket.exists()).await {
                return Ok(Self { launcher, folder, sessions: Arc::new(Semaphore::new(SESSIONS)) });
            }
        }
        launcher.tree.end().await;
        let stderr = launcher.stderr_text().await;
        let stderr = if stderr.is_empty() { "ssh did not log in in time" } else { stderr.trim_end_matches('.') };
        Err(ConnectError::Login { host: ssh.host.to_owned(), stderr: stderr.to_owned() })
    }
}

struct Ssh<'a> {
    machine: &'a Machine,
    host: &'a str,
}

impl Ssh<'_> {
    /// It never asks a question, and lends the machine none of the user's keys, their display or their ports.
    fn command(&self, options: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
        let always = ["ssh", "-T", "-a", "-x", "-oBatchMode=yes", "-oRemoteCommand=none", "-oClearAllForwardings=yes"]
            .map(OsString::from);
        let users = self.machine.args.iter().map(Into::into);
        always.into_iter().chain(options).chain(users).chain(["--".into(), self.host.into()]).collect()
    }

    fn master(&self, socket: &Path) -> Vec<OsString> {
        // ssh gives up after three of these, so a connection that has gone silent is not used again.
        let alive = format!("-oServerAliveInterval={}", self.machine.lost_after_ms.div_ceil(3000));
        let options = ["-N", "-oControlMaster=yes", "-oControlPersist=no", &alive, "-S"].map(OsString::from);
        self.command(options.into_iter().chain([socket.into()]))
    }

    /// The remote shell reads only the path of muster, which is quoted.
    fn session(&self, socket: Option<&Path>) -> Result<Vec<OsString>, ConnectError> {
        let path = self.machine.muster.as_deref().unwrap_or("muster");
        let (home, path) = path.strip_prefix("~/").map_or(("", path), |rest| ("~/", rest));
        let path = shlex::try_quote(path)?;
        let shared = socket.into_iter().flat_map(|socket| ["-S".into(), socket.into()]);
        let mut argv = self.command(["-oControlMaster=no".into()].into_iter().chain(shared));
        argv.push(format!("exec {home}{path} {REMOTE_COMMAND}").into());
        Ok(argv)
    }
}
