//! Runs under a supervisor of their own, which outlives whoever asked for it.
//!
//! That process gets an [`Assignment`] on stdin, and answers on stdout once the run is on record.

use std::ffi::OsString;
use std::process::Stdio;

use muster_core::child::Providers;
use muster_core::control::Resume;
use muster_core::layout::RunDir;
use muster_core::workflow::Workflow;
use muster_core::{Refusal, RunId};
use serde::{Deserialize, Serialize};
use tokio::io::BufReader;

use crate::config::Config;
use crate::error::Error;
use crate::handle::RunHandle;
use crate::jsonl::{receive, send, send_large};
use crate::supervisor::store::stderr_log;

/// The hidden subcommand that runs [`crate::Engine::serve_detached`].
pub const SUPERVISE_COMMAND: &str = "__supervise";

#[derive(Serialize, Deserialize)]
pub(crate) enum Work {
    Start(Box<Workflow>),
    Resume(RunId, Box<Resume>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub work: Work,
    pub pi: Vec<OsString>,
    #[serde(default)]
    pub providers: Providers,
}

/// Starts a detached supervisor, and returns its run's ID once that is on record.
pub(crate) async fn spawn(config: &Config, assignment: Assignment) -> Result<RunId, Error> {
    let mut command = tokio::process::Command::new(&config.muster);
    command.arg(SUPERVISE_COMMAND).current_dir("/").envs(config.as_env());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let handshake = async {
        let mut child = muster_platform::this_process::spawn_detached(&mut command)?;
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or(std::io::ErrorKind::BrokenPipe)?;
        send_large(&mut stdin, assignment).await?;
        receive::<Result<RunId, Error>>(&mut BufReader::new(stdout)).await
    };
    handshake.await.map_err(|error| {
        let message = format!("the run's supervisor did not start: {error}");
        Error::Failed(Refusal::new(config.muster.display(), message, "run it attached, to see why"))
    })?
}

/// The other side of [`spawn`]. It returns when the run that `begin` starts has ended, or `interrupt` fires.
pub(crate) async fn serve(
    begin: impl AsyncFnOnce(Assignment) -> Result<RunHandle, Error>,
    interrupt: impl Future<Output = ()>,
) {
    muster_platform::this_process::leave_terminal();
    let Ok(assignment) = receive(&mut BufReader::new(tokio::io::stdin())).await else { return };
    let run = begin(assignment).await;
    let _ = send(&mut tokio::io::stdout(), &run.as_ref().map(RunHandle::id)).await;
    if let Ok(run) = run {
        tokio::select! {
            _ = run.wait() => {}
            () = interrupt => {}
        }
    }
}

/// A run that can have no log still runs.
pub(crate) fn log_stderr_in(dir: &RunDir) {
    let _ = stderr_log::capture(dir);
}
