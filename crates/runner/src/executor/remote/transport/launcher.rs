//! A local `ssh` or `srun`, under the shim like any other program.

use std::ffi::OsString;
use std::time::Duration;

use muster_core::text::printable;
use muster_platform::process::{Capture, Input, Program, Shim, StderrWatch, Tree};
use tokio::process::ChildStdout;
use tokio_util::sync::CancellationToken;

use super::error::ConnectError;

const COMMAND_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Launcher {
    pub tree: Tree,
    pub stderr: StderrWatch,
}

impl Launcher {
    pub fn spawn(shim: &Shim, argv: Vec<OsString>, input: Input) -> Result<(Self, ChildStdout), ConnectError> {
        let spawned = Program::new(argv).stdin(input).spawn(shim);
        let (tree, stdout, stderr) = spawned.map_err(ConnectError::Launcher)?.split();
        Ok((
            Self { tree, stderr },
            stdout.ok_or_else(|| ConnectError::Launcher(std::io::ErrorKind::BrokenPipe.into()))?,
        ))
    }

    /// What it wrote to stderr, on one line, once it has ended.
    pub async fn stderr_text(&mut self) -> String {
        let text = self.stderr.finish().await;
        printable(&text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ")).into()
    }
}

/// Runs a short command of the launcher's family. Returns whether it succeeded.
pub(super) async fn succeeds(shim: &Shim, argv: Vec<OsString>) -> bool {
    let capture = Capture { timeout: COMMAND_LIMIT, ..Capture::default() };
    Program::new(argv).run(shim, capture, &CancellationToken::new()).await.is_ok_and(|finished| finished.success())
}
