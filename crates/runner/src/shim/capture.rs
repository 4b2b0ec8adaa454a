//! Runs a command to its end under the shim, and keeps the tail of its output.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use muster_core::acceptance::CommandOutcome;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, sleep, timeout};

use super::tree::{Input, Marker, Program, Tree};

/// How long pipes may stay open once the whole tree is dead.
const DRAIN_LIMIT: Duration = Duration::from_millis(500);

pub(crate) struct Capture<'a> {
    pub shim: &'a [OsString],
    pub argv: Vec<OsString>,
    pub cwd: &'a Path,
    pub env: Vec<(OsString, OsString)>,
    pub limit: Duration,
    pub tail_bytes: usize,
}

impl Capture<'_> {
    /// None of its processes is left when this returns, whether it exited, timed out or was interrupted.
    pub async fn run(self, interrupt: impl Future<Output = ()>) -> CommandOutcome {
        let started = Instant::now();
        let program =
            Program { argv: self.argv, cwd: self.cwd, env: self.env, input: Input::Null, marker: Marker::new() };
        let (mut tree, pipes) = match Tree::spawn(self.shim, program) {
            Ok(spawned) => spawned,
            Err(error) => {
                return CommandOutcome::not_run(format!("it could not start: {error}"));
            }
        };
        let mut outcome = CommandOutcome::default();
        let (mut stdout, mut stderr) = (Tail::new(self.tail_bytes), Tail::new(self.tail_bytes));
        {
            let reading = async { tokio::join!(stdout.read(pipes.stdout), stderr.read(pipes.stderr)) };
            let running = async {
                tokio::select! {
                    status = tree.wait() => return outcome.exit_code = status.ok().and_then(|status| status.code()),
                    () = sleep(self.limit) => outcome.timed_out = true,
                    () = interrupt => {}
                }
                tree.end().await;
            };
            tokio::pin!(reading, running);
            tokio::select! {
                _ = &mut reading => running.await,
                () = &mut running => drop(timeout(DRAIN_LIMIT, reading).await),
            }
        }
        outcome.duration_ms = started.elapsed().as_millis() as u64;
        (outcome.stdout, outcome.stderr) = (stdout.into_text(), stderr.into_text());
        outcome
    }
}

struct Tail {
    bytes: VecDeque<u8>,
    limit: usize,
    dropped: usize,
}

impl Tail {
    fn new(limit: usize) -> Self {
        Self { bytes: VecDeque::new(), limit, dropped: 0 }
    }

    async fn read(&mut self, mut pipe: impl AsyncRead + Unpin) {
        let mut chunk = vec![0; 16 << 10];
        while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
            self.bytes.extend(&chunk[..length]);
            let excess = self.bytes.len().saturating_sub(self.limit);
            self.bytes.drain(..excess);
            self.dropped += excess;
        }
    }

    fn into_text(self) -> String {
        let marker =
            if self.dropped > 0 { format!("[{} earlier bytes are left out]\n", self.dropped) } else { String::new() };
        marker + &String::from_utf8_lossy(&Vec::from(self.bytes))
    }
}
