//! Our end of a shim: waiting for a program and its descendants, and ending them.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::{Descendants, Input, Marker, Process, terminate_marked};
use crate::busy::BusyLocks;
use crate::shim;

/// A shim that takes longer than this to end its tree is itself stuck.
pub(super) const END_LIMIT: Duration = Duration::from_millis(2500);

/// How a program ended, as a shell would report it. It displays as the end of a sentence about the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(Option<i32>);

impl Status {
    /// The codes that stand for signals: 128 and the signal's number.
    const SIGNALLED: RangeInclusive<i32> = 129..=192;

    /// The exit code. There is none if the shim itself was killed.
    pub fn code(self) -> Option<i32> {
        self.0
    }

    /// Whether the code is 0.
    pub fn success(self) -> bool {
        self.0 == Some(0)
    }

    /// Whether a signal ended the program or its shim.
    pub fn was_killed(self) -> bool {
        self.0.is_none_or(|code| Self::SIGNALLED.contains(&code))
    }

    /// Whether the program, its folder or its input was not there.
    pub fn could_not_start(self) -> bool {
        self.0 == Some(shim::CANNOT_START.into())
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(code) if Self::SIGNALLED.contains(&code) => write!(f, "was killed by signal {}", code - 128),
            Some(code) => write!(f, "exited with status {code}"),
            None => f.write_str("was killed"),
        }
    }
}

/// A program and all that it starts. Dropping this ends them too, but does not wait.
#[derive(Debug)]
pub struct Tree {
    child: Child,
    shim: Option<Process>,
    /// The task that owns the shim's stdin. The shim ends the tree when that closes.
    lifeline: JoinHandle<()>,
    marker: Marker,
    busy: BusyLocks,
    shim_is_thorough: bool,
    descendants: Descendants,
    /// When to kill a shim that was told to end.
    kill_at: Option<Instant>,
    status: Option<Status>,
    /// The search for processes that the shim may have left.
    cleanup: Option<JoinHandle<()>>,
}

impl Tree {
    pub(super) fn new(mut child: Child, input: Input, marker: Marker, busy: BusyLocks, shim_is_thorough: bool) -> Self {
        Self {
            shim: child.id().and_then(Process::find),
            lifeline: tokio::spawn(feed(child.stdin.take(), input)),
            child,
            marker,
            busy,
            shim_is_thorough,
            descendants: Descendants::End,
            kill_at: None,
            status: None,
            cleanup: None,
        }
    }

    /// The shim, whose children are the program and the tree's orphans.
    pub fn shim(&self) -> Option<Process> {
        self.shim
    }

    /// Waits until the program has exited and its descendants are dead. Safe to cancel and repeat.
    pub async fn wait(&mut self) -> Status {
        let status = match self.status {
            Some(status) => status,
            None => {
                let status = self.wait_for_shim().await;
                let left_nothing = self.shim_is_thorough && status.code().is_some();
                if !left_nothing && self.descendants == Descendants::End {
                    self.cleanup = Some(tokio::spawn(terminate_marked(self.marker.clone())));
                }
                *self.status.insert(status)
            }
        };
        if let Some(cleanup) = &mut self.cleanup {
            let _ = cleanup.await;
            self.cleanup = None;
        }
        status
    }

    /// Closes the program's stdin and gives it a moment to exit, then ends it.
    pub async fn close(&mut self, descendants: Descendants) {
        self.descendants = descendants;
        if let (Descendants::Keep, Some(shim)) = (descendants, self.shim) {
            shim::spare_descendants(shim);
        }
        self.lifeline.abort();
        self.kill_at = Some(Instant::now() + shim::GRACE + END_LIMIT);
        self.wait().await;
    }

    /// Ends the whole tree now, by asking first and by force soon after.
    pub async fn end(&mut self) {
        self.begin_ending();
        self.wait().await;
    }

    /// The first half of [`Self::end`]. [`Self::wait`] is the second.
    pub(super) fn begin_ending(&mut self) {
        if self.status.is_none() {
            self.shim.iter().for_each(Process::terminate);
            self.kill_at = Some(Instant::now() + END_LIMIT);
        }
    }

    async fn wait_for_shim(&mut self) -> Status {
        if let Some(kill_at) = self.kill_at
            && timeout_at(kill_at, self.child.wait()).await.is_err()
        {
            // The shim is not stuck if it is waiting for the program's lock.
            let busy = self.busy.clone();
            let is_waiting = tokio::task::spawn_blocking(move || busy.any_held()).await.unwrap_or(false);
            if !is_waiting || timeout_at(kill_at + BusyLocks::LIMIT, self.child.wait()).await.is_err() {
                let _ = self.child.start_kill();
            }
        }
        Status(self.child.wait().await.ok().and_then(|status| status.code()))
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.lifeline.abort();
        // On Windows a write that the program does not read cannot be aborted, and keeps the lifeline open.
        if cfg!(windows) {
            self.begin_ending();
        }
    }
}

/// Writes the input, then holds the pipe open until the task is aborted.
async fn feed(stdin: Option<ChildStdin>, input: Input) {
    let Some(mut stdin) = stdin else { return };
    match input {
        Input::Null | Input::File(_) => {}
        Input::Texts(mut texts) => {
            while let Some(text) = texts.recv().await
                && stdin.write_all(text.as_bytes()).await.is_ok()
            {}
        }
        Input::Stream(mut stream) => drop(tokio::io::copy(&mut stream, &mut stdin).await),
    }
    std::future::pending().await
}
