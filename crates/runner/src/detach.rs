//! Runs under a supervisor of their own, which outlives whoever asked for it.
//!
//! That process gets an [`Assignment`] on stdin, and answers on stdout once the run is on record.

use std::ffi::OsString;
use std::process::Stdio;

use muster_core::control::Resume;
use muster_core::workflow::Workflow;
use muster_core::{Refusal, RunId};
use serde::{Deserialize, Serialize};
use tokio::io::BufReader;

use crate::jsonl::{receive, send};
use crate::{Engine, Error, RunHandle};

/// The hidden subcommand that runs [`Engine::serve_detached`].
pub const SUPERVISE_COMMAND: &str = "__supervise";

/// Whether a run ends with the process that starts it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Attachment {
    /// This process supervises it, and stops it on shutdown.
    Attached,
    /// A process of its own does.
    Detached,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Work {
    Start(Box<Workflow>),
    Resume(RunId, Resume),
}

#[derive(Serialize, Deserialize)]
struct Assignment {
    work: Work,
    pi: Vec<OsString>,
}

impl Engine {
    pub(crate) async fn detach(&self, work: Work) -> Result<RunHandle, Error> {
        let mut command = tokio::process::Command::new(&self.config.muster);
        command.arg(SUPERVISE_COMMAND).current_dir("/").envs(self.config.as_env());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let handshake = async {
            let mut child = command.spawn()?;
            let (mut stdin, stdout) =
                child.stdin.take().zip(child.stdout.take()).ok_or(std::io::ErrorKind::BrokenPipe)?;
            send(&mut stdin, &Assignment { work, pi: self.pi_command() }).await?;
            receive::<Result<RunId, Error>>(&mut BufReader::new(stdout)).await
        };
        let id = handshake.await.map_err(|error| {
            let message = format!("the run's supervisor did not start: {error}");
            Error::Failed(Refusal::new(self.config.muster.display(), message, "run it attached, to see why"))
        })??;
        self.open(id.as_str())
    }

    /// The life of a detached supervisor. It returns when its run ends, or `interrupt` fires.
    #[doc(hidden)]
    pub async fn serve_detached(&self, interrupt: impl Future<Output = ()>) {
        muster_platform::this_process::leave_terminal();
        let Ok(Assignment { work, pi }) = receive(&mut BufReader::new(tokio::io::stdin())).await else { return };
        self.prefer_pi(pi);
        let run = self.attach(work).await;
        let _ = send(&mut tokio::io::stdout(), &run.as_ref().map(RunHandle::id)).await;
        if let Ok(run) = run {
            tokio::select! {
                _ = run.wait() => {}
                () = interrupt => {}
            }
        }
    }
}
