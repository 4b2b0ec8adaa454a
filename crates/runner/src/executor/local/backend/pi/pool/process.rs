//! The pi process that is the pool.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use muster_core::pool::Activity;
use muster_platform::process::{Descendants, Input};
use muster_protocol::pi::Message;
use muster_protocol::pi::pool::{self, Tag};

use super::instance::{PoolInput, PoolProcess};
use super::ownership::Ownership;
use crate::blocking::blocking;
use crate::executor::local::backend::Shared;
use crate::executor::local::backend::lines::{Lines, OutputLine};
use crate::executor::local::backend::pi::scripts::{Scripts, ScriptsError};
use crate::executor::local::backend::pi::{InstallationError, LOCK_WARNING};
use crate::executor::local::backend::program::ExitReport;

/// The pool's own session does nothing, so it loads nothing but the one provider that children cannot.
const ARGUMENTS: [&str; 9] = [
    "--no-session",
    "--no-extensions",
    "--no-skills",
    "--no-prompt-templates",
    "--no-context-files",
    "--no-tools",
    "--no-approve",
    "-e",
    "builtin:llama.cpp",
];

#[derive(Debug, thiserror::Error)]
pub(super) enum PoolError {
    #[error(transparent)]
    Installation(#[from] InstallationError),
    #[error(transparent)]
    Scripts(#[from] ScriptsError),
    #[error(transparent)]
    Spawn(#[from] io::Error),
    #[error("pi {0}")]
    Exited(ExitReport),
    /// pi goes on without its settings, so its children could bypass the user's proxy.
    #[error("another pi held the config files while it started")]
    Locked,
}

pub(super) struct PiPool {
    lines: Lines<(Tag, Option<Message>)>,
    ownership: Arc<Ownership>,
    is_starting: bool,
}

impl PiPool {
    pub async fn spawn(
        shared: Arc<Shared>,
        cwd: PathBuf,
        input: PoolInput,
        ownership: Arc<Ownership>,
    ) -> Result<Self, PoolError> {
        let pi = shared.pi.current(&shared.config).await?;
        let scripts = Scripts::install(&shared.config.home, &pi).await?;
        let program = pi.rpc(&scripts.pool()).args(ARGUMENTS).cwd(cwd).marker(ownership.pool.clone());
        let running = program.stdin(Input::Texts(input)).spawn(&shared.config.shim)?;
        Ok(Self { lines: Lines::new(running, pool::framer(), pool::decode), ownership, is_starting: true })
    }
}

impl PoolProcess for PiPool {
    type Error = PoolError;

    async fn receive(&mut self) -> Result<(Tag, Option<Message>), PoolError> {
        loop {
            match self.lines.next().await.map_err(PoolError::Exited)? {
                OutputLine::Stdout(line) => return Ok(line),
                OutputLine::Stderr(line) if self.is_starting && line.contains(LOCK_WARNING) => {
                    return Err(PoolError::Locked);
                }
                OutputLine::Stderr(line) => tracing::debug!(line, "the pool's stderr"),
            }
        }
    }

    async fn finish_starting(&mut self) {
        self.is_starting = false;
        let ownership = Arc::clone(&self.ownership);
        let shim = self.lines.tree().shim();
        blocking(move || ownership.note_own_processes(shim)).await;
    }

    async fn probe(&mut self) -> Activity {
        let ownership = Arc::clone(&self.ownership);
        blocking(move || ownership.activity()).await
    }

    async fn close(mut self) {
        self.lines.tree().close(Descendants::End).await;
    }

    async fn kill(mut self) {
        self.lines.tree().end().await;
    }
}
