//! The supervisor's end of a shim: start a program under one, wait for it, end it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use muster_core::child::Background;
use rustix::process::Signal;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::platform::{self, MARKER, Process, Sweep};

/// A shim that takes longer than this over a sweep is itself stuck.
const SWEEP_LIMIT: Duration = Duration::from_millis(2500);

/// The value of `MUSTER_CHILD`, by which a tree's processes can be found without its shim.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Marker(String);

impl Marker {
    /// What the marker of every tree of this process starts with.
    pub fn of_supervisor() -> &'static Self {
        static OWN: LazyLock<Marker> = LazyLock::new(|| Marker(uuid::Uuid::new_v4().simple().to_string()));
        &OWN
    }

    /// One that no other tree has.
    pub fn new() -> Self {
        static TREES: AtomicU64 = AtomicU64::new(0);
        Self(format!("{}.{}.", Self::of_supervisor().0, TREES.fetch_add(1, Ordering::Relaxed)))
    }

    /// The marker of one part of the tree. It starts with the tree's, and with no other part's.
    pub fn part(&self, name: impl std::fmt::Display) -> Self {
        Self(format!("{}/{name}/", self.0))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A program's stdin.
pub(crate) enum Input {
    /// `/dev/null`.
    Null,
    /// The texts sent to this channel. Sending never waits on a program that does not read.
    Pipe(mpsc::UnboundedReceiver<String>),
    /// What is written to the other end of this, as fast as the program reads it.
    Stream(DuplexStream),
}

/// What to run under a shim.
pub(crate) struct Program<'a> {
    /// The program and its arguments.
    pub argv: Vec<OsString>,
    pub cwd: &'a Path,
    /// Added to our own environment.
    pub env: Vec<(OsString, OsString)>,
    pub input: Input,
    pub marker: Marker,
}

/// A program's output. A process that escaped may hold these open, so never wait only for their end.
pub(crate) struct Pipes {
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

/// A program and all that it starts. Dropping this ends them too, but does not wait.
pub(crate) struct Tree {
    shim: Child,
    process: Option<Process>,
    /// Owns the shim's stdin.
    lifeline: JoinHandle<()>,
    marker: Marker,
    background: Background,
}

impl Tree {
    /// Starts `program` under the command `shim`. If it cannot start, the tree exits with 127 and
    /// gives the reason on stderr.
    pub fn spawn(shim: &[OsString], program: Program<'_>) -> io::Result<(Self, Pipes)> {
        Self::spawn_inheriting(shim, program, |_| true)
    }

    /// As [`Self::spawn`], but of our own environment the program gets only the variables that it `inherits`.
    pub fn spawn_inheriting(
        shim: &[OsString],
        program: Program<'_>,
        inherits: impl Fn(&OsStr) -> bool,
    ) -> io::Result<(Self, Pipes)> {
        let (binary, leading) = shim.split_first().ok_or_else(|| io::Error::other("the shim's command is empty"))?;
        let input = if matches!(program.input, Input::Null) { super::NULL } else { super::PIPE };
        let mut command = Command::new(binary);
        command.args(leading).arg(program.cwd).arg(input).args(program.argv);
        for (name, _) in std::env::vars_os().filter(|(name, _)| !inherits(name)) {
            command.env_remove(name);
        }
        command.envs(program.env).env(MARKER, program.marker.as_str());
        let mut shim = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(stdin), Some(stdout), Some(stderr)) = (shim.stdin.take(), shim.stdout.take(), shim.stderr.take())
        else {
            return Err(io::Error::other("the shim has no pipes"));
        };
        let tree = Self {
            process: shim.id().and_then(Process::find),
            shim,
            lifeline: tokio::spawn(feed(stdin, program.input)),
            marker: program.marker,
            background: Background::End,
        };
        Ok((tree, Pipes { stdout, stderr }))
    }

    /// The shim, whose children are the program and the tree's orphans.
    pub fn shim(&self) -> Option<Process> {
        self.process
    }

    /// Waits until the program has exited and its descendants are dead. Safe to cancel and repeat.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.shim.wait().await;
        let swept = platform::ADOPTS_ORPHANS && status.as_ref().is_ok_and(|status| status.code().is_some());
        if !swept && self.background == Background::End {
            Sweep::run(|| platform::marked(self.marker.as_str())).await;
        }
        status
    }

    /// Closes the program's stdin and gives it a moment to exit, then ends it.
    pub async fn close(&mut self, background: Background) {
        self.background = background;
        if background == Background::Keep {
            self.signal(Signal::USR1);
        }
        self.lifeline.abort();
        self.wait_or_kill(super::GRACE + SWEEP_LIMIT).await;
    }

    /// Ends the whole tree now: TERM, then KILL.
    pub async fn end(&mut self) {
        self.signal(Signal::TERM);
        self.wait_or_kill(SWEEP_LIMIT).await;
    }

    async fn wait_or_kill(&mut self, limit: Duration) {
        if timeout(limit, self.wait()).await.is_err() {
            self.signal(Signal::KILL);
            let _ = self.wait().await;
        }
    }

    fn signal(&self, signal: Signal) {
        if let Some(shim) = self.process {
            shim.signal(signal);
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.lifeline.abort();
    }
}

/// Writes the input, then holds the pipe open until the task is aborted.
async fn feed(mut stdin: ChildStdin, input: Input) {
    match input {
        Input::Null => {}
        Input::Pipe(mut texts) => {
            while let Some(text) = texts.recv().await
                && stdin.write_all(text.as_bytes()).await.is_ok()
            {}
        }
        Input::Stream(mut stream) => drop(tokio::io::copy(&mut stream, &mut stdin).await),
    }
    std::future::pending().await
}
