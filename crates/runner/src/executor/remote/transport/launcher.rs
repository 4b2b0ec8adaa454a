//! A local `ssh` or `srun`, under the shim like any other program.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use muster_core::text::{printable, tail};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdout};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::shim::{Input, Marker, Program, Tree};

const STDERR_TAIL: usize = 2000;
/// How long stderr may stay open once the launcher is dead. An ssh that shares a connection hands it on.
const PIPE_LIMIT: Duration = Duration::from_millis(250);

pub(super) struct Launcher {
    pub tree: Tree,
    /// The end of its stderr.
    pub said: watch::Receiver<String>,
}

impl Launcher {
    pub fn spawn(shim: &[OsString], argv: Vec<OsString>, input: Input) -> Result<(Self, ChildStdout), String> {
        let program = Program { argv, cwd: Path::new("."), env: Vec::new(), input, marker: Marker::new() };
        let (tree, pipes) =
            Tree::spawn(shim, program).map_err(|error| format!("cannot start its launcher: {error}"))?;
        let (tell, said) = watch::channel(String::new());
        tokio::spawn(listen(pipes.stderr, tell));
        Ok((Self { tree, said }, pipes.stdout))
    }

    /// What it wrote to stderr, once it has ended.
    pub async fn last_words(&mut self) -> String {
        let _ = timeout(PIPE_LIMIT, async { while self.said.changed().await.is_ok() {} }).await;
        let said = self.said.borrow();
        printable(&said.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ")).into()
    }
}

async fn listen(mut stderr: ChildStderr, tell: watch::Sender<String>) {
    let mut chunk = vec![0; STDERR_TAIL / 2];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        let news = String::from_utf8_lossy(&chunk[..length]);
        tell.send_modify(|said| *said = tail(&format!("{said}{news}"), STDERR_TAIL).to_owned());
    }
}

/// Runs a short command of the launcher's family. Returns whether it succeeded.
pub(super) async fn succeeds(shim: &[OsString], argv: Vec<OsString>) -> bool {
    let (cwd, limit) = (Path::new("."), Duration::from_secs(10));
    let capture = crate::shim::Capture { shim, argv, cwd, env: Vec::new(), limit, tail_bytes: 0 };
    capture.run(std::future::pending()).await.exit_code == Some(0)
}
