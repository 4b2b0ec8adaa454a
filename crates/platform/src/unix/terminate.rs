//! Ending sets of processes that are not under a shim of ours, and the method that the shim itself uses.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::supervision::{Process, chosen};
use crate::marker::Marker;

/// What becomes of the processes that a program leaves running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Descendants {
    /// They are ended.
    End,
    /// They may live on.
    Keep,
}

/// `roots`, and every process below them. It reads the process table, so it blocks.
pub fn with_descendants(roots: Vec<Process>) -> Vec<Process> {
    let mut seen: HashSet<Process> = roots.iter().copied().collect();
    let mut found = roots;
    let (children_of, mut next) = (chosen().family(), 0);
    while let Some(parent) = found.get(next) {
        let children = children_of(parent);
        found.extend(children.into_iter().filter(|child| seen.insert(*child)));
        next += 1;
    }
    found
}

/// Every process on the machine that has this marker, or one nested in it. It reads the process table, so it blocks.
pub fn marked(marker: &Marker) -> Vec<Process> {
    chosen().marked(marker.as_str())
}

/// Ends whatever `find` finds, and its descendants, until it finds nothing. `find` runs on a thread that may block.
pub async fn terminate(mut find: impl FnMut() -> Vec<Process> + Send + 'static) {
    let rounds = move || {
        let mut termination = Termination::begin();
        while termination.round(with_descendants(find())) && !termination.is_overdue() {
            std::thread::sleep(Termination::PAUSE);
        }
    };
    let _ = tokio::task::spawn_blocking(rounds).await;
}

/// Ends every process that is [`marked`] so, and its descendants.
pub async fn terminate_marked(marker: Marker) {
    terminate(move || marked(&marker)).await;
}

/// Ends a changing set of processes, in rounds. Each is asked first, and those that stay are killed.
pub(crate) struct Termination {
    began: Instant,
    /// Remembered, because a process whose parent dies may no longer be found.
    asked: HashSet<Process>,
}

impl Termination {
    /// The pause between rounds.
    pub const PAUSE: Duration = Duration::from_millis(5);
    const KILL_AFTER: Duration = Duration::from_millis(700);
    /// A process of another user, or one stuck in the kernel, cannot be ended.
    const GIVE_UP_AFTER: Duration = Duration::from_secs(2);

    pub fn begin() -> Self {
        Self { began: Instant::now(), asked: HashSet::new() }
    }

    /// Signals `found`, and those found before. Returns whether any was still alive.
    pub fn round(&mut self, found: Vec<Process>) -> bool {
        self.asked.retain(Process::is_alive);
        for process in found {
            if self.asked.insert(process) {
                process.terminate();
            }
        }
        if self.began.elapsed() >= Self::KILL_AFTER {
            self.asked.iter().for_each(Process::kill);
        }
        !self.asked.is_empty()
    }

    pub fn is_overdue(&self) -> bool {
        self.began.elapsed() >= Self::GIVE_UP_AFTER
    }
}
