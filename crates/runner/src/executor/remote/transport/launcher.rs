//! A local `ssh` or `srun`, under the shim like any other program.

use std::ffi::OsString;
use std::time::Duration;

use muster_core::text::printable;
use muster_platform::process::{Capture, Input, Program, Shim, StderrWatch, Tree};
use tokio::process::ChildStdout;
use tokio_util::sync::CancellationToken;

const COMMAND_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Launcher {
    pub tree: Tree,
    pub stderr: StderrWatch,
}

impl Launcher {
    pub fn spawn(shim: &Shim, argv: Vec<OsString>, input: Input) -> Result<(Self, ChildStdout), String> {
        let spawned = Program::new(argv).stdin(input).spawn(shim);
        let (tree, stdout, stderr) = spawned.map_err(|error| format!("cannot start its launcher: {error}"))?.split();
        Ok((Self { tree, stderr }, stdout.ok_or("its launcher has no stdout")?))
    }

    /// What it wrote to stderr, once it has ended.
    pub async fn last_words(&mut self) -> String {
        let said = self.stderr.finish().await;
        printable(&said.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ")).into()
    }
}

/// Runs a short command of the launcher's family. Returns whether it succeeded.
pub(super) async fn succeeds(shim: &Shim, argv: Vec<OsString>) -> bool {
    let capture = Capture { timeout: COMMAND_LIMIT, ..Capture::default() };
    Program::new(argv).run(shim, capture, &CancellationToken::new()).await.is_ok_and(|finished| finished.success())
}
