//! Finding and ending processes. Linux has exact tools for this; elsewhere `ps` has to do.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod os;

use std::collections::HashSet;
use std::time::{Duration, Instant};

pub(crate) use os::{ADOPTS_ORPHANS, Moment, Process, adopt_orphans, marked};
use rustix::process::Signal;

/// The environment variable that says whose a process is.
pub(crate) const MARKER: &str = "MUSTER_CHILD";

/// `roots`, and every process below them.
pub(crate) fn with_descendants(roots: Vec<Process>) -> Vec<Process> {
    let mut seen: HashSet<Process> = roots.iter().copied().collect();
    let mut found = roots;
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        let children = parent.children();
        found.extend(children.into_iter().filter(|child| seen.insert(*child)));
        next += 1;
    }
    found
}

/// Ends a changing set of processes: TERM first, and KILL for those that stay.
pub(crate) struct Sweep {
    began: Instant,
    /// Remembered, because a process whose parent dies may no longer be found.
    doomed: HashSet<Process>,
}

impl Sweep {
    /// The pause between rounds.
    pub const PAUSE: Duration = Duration::from_millis(5);
    const KILL_AFTER: Duration = Duration::from_millis(700);
    /// A process of another user, or one stuck in the kernel, cannot be ended.
    const GIVE_UP_AFTER: Duration = Duration::from_secs(2);

    pub fn new() -> Self {
        Self { began: Instant::now(), doomed: HashSet::new() }
    }

    /// Signals `found`, and those found before. Returns whether any was still alive.
    pub fn round(&mut self, found: Vec<Process>) -> bool {
        self.doomed.retain(Process::is_alive);
        for process in found {
            if self.doomed.insert(process) {
                process.signal(Signal::TERM);
            }
        }
        if self.began.elapsed() >= Self::KILL_AFTER {
            self.doomed.iter().for_each(|process| process.signal(Signal::KILL));
        }
        !self.doomed.is_empty()
    }

    pub fn is_overdue(&self) -> bool {
        self.began.elapsed() >= Self::GIVE_UP_AFTER
    }

    /// Ends whatever `find` finds, and its descendants, until it finds nothing.
    pub async fn run(mut find: impl FnMut() -> Vec<Process>) {
        let mut sweep = Self::new();
        while sweep.round(with_descendants(find())) && !sweep.is_overdue() {
            tokio::time::sleep(Self::PAUSE).await;
        }
    }
}
