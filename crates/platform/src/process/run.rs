//! Running a program to its end, from async code or from a thread that may block.

use std::fs::File;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::running::{PIPE_LIMIT, STDERR_TAIL_BYTES};
use super::tree::END_LIMIT;
use super::{Chunk, Program, Running, Shim, Status, Tail};

/// What to do with a program's stdout.
#[derive(Debug, Default)]
pub enum Stdout {
    /// Nothing is kept.
    #[default]
    Discard,
    /// The program writes straight to this file.
    File(File),
    /// Up to this many bytes are kept. A program that writes more is ended, with [`Ending::TooMuchOutput`].
    Head(usize),
    /// The last this many bytes are kept.
    Tail(usize),
}

/// What to keep of a program's output, and how long to wait for it.
#[derive(Debug)]
pub struct Capture {
    /// By default it is discarded.
    pub stdout: Stdout,
    /// How much of the end of stderr to keep.
    pub stderr_bytes: usize,
    /// By default there is no limit.
    pub timeout: Duration,
}

impl Default for Capture {
    fn default() -> Self {
        Self { stdout: Stdout::Discard, stderr_bytes: STDERR_TAIL_BYTES, timeout: Duration::MAX }
    }
}

/// Why a program is no longer running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// We did not end it.
    Exited(Status),
    /// It reached [`Capture::timeout`].
    TimedOut,
    /// The token was cancelled.
    Cancelled,
    /// It wrote more than [`Stdout::Head`] allows.
    TooMuchOutput,
}

/// A program that has ended, with all of its descendants.
#[derive(Debug)]
pub struct Finished {
    /// Why it ended.
    pub ending: Ending,
    /// As much of stdout as [`Capture::stdout`] asked for.
    pub stdout: Tail,
    /// The end of stderr.
    pub stderr: Tail,
}

impl Finished {
    /// Whether the program exited by itself, with code 0.
    pub fn success(&self) -> bool {
        matches!(self.ending, Ending::Exited(status) if status.success())
    }
}

impl Program {
    /// Runs the program until it exits, times out or is cancelled. None of its processes is left when this returns.
    /// If `cancel` is cancelled already, nothing is started. An error is as for [`Self::spawn`].
    pub async fn run(self, shim: &Shim, capture: Capture, cancel: &CancellationToken) -> io::Result<Finished> {
        if cancel.is_cancelled() {
            return Ok(Finished { ending: Ending::Cancelled, stdout: Tail::default(), stderr: Tail::default() });
        }
        let (stdio, mut stdout) = match capture.stdout {
            Stdout::Discard => (Stdio::null(), Collector::new(0, None)),
            Stdout::File(file) => (file.into(), Collector::new(0, None)),
            Stdout::Head(bytes) => (Stdio::piped(), Collector::new(bytes, Some(bytes))),
            Stdout::Tail(bytes) => (Stdio::piped(), Collector::new(bytes, None)),
        };
        let mut running = self.spawn_to(shim, stdio)?;
        running.stderr_tail = Tail::new(capture.stderr_bytes);
        let ending = tokio::select! {
            biased;
            () = cancel.cancelled() => Ending::Cancelled,
            ending = stdout.read_to_end(&mut running) => ending,
            () = sleep(capture.timeout) => Ending::TimedOut,
        };
        if !matches!(ending, Ending::Exited(_)) {
            running.tree.begin_ending();
            // A program may say why it is ending, and must not block on a full pipe while it does.
            let last_output = async { while stdout.read_to_end(&mut running).await == Ending::TooMuchOutput {} };
            let _ = timeout(END_LIMIT + PIPE_LIMIT, last_output).await;
            running.tree.wait().await;
        }
        Ok(Finished { ending, stdout: stdout.kept, stderr: running.stderr_tail })
    }

    /// As [`Self::run`], for synchronous code. It needs no runtime, and blocks the calling thread.
    pub fn run_blocking(self, shim: &Shim, capture: Capture, cancel: &CancellationToken) -> io::Result<Finished> {
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(self.run(shim, capture, cancel))
        };
        // On a new thread, since tokio panics if the calling one happens to drive a runtime already.
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, run)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// Keeps stdout.
struct Collector {
    kept: Tail,
    /// How many more bytes the program may write, if there is a limit.
    allowance: Option<usize>,
}

impl Collector {
    fn new(kept_bytes: usize, allowance: Option<usize>) -> Self {
        Self { kept: Tail::new(kept_bytes), allowance }
    }

    /// Reads until the program has ended, or has gone past its allowance. Safe to cancel and repeat.
    async fn read_to_end(&mut self, running: &mut Running) -> Ending {
        while let Some(chunk) = running.next().await {
            let Chunk::Stdout(bytes) = chunk else { continue };
            let allowed = bytes.len().min(self.allowance.unwrap_or(usize::MAX));
            self.kept.push(&bytes[..allowed]);
            self.allowance = self.allowance.map(|left| left - allowed);
            if allowed < bytes.len() {
                return Ending::TooMuchOutput;
            }
        }
        Ending::Exited(running.tree.wait().await)
    }
}
