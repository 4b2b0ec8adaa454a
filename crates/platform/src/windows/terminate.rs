//! Ending sets of processes that are not under a shim of ours, and the method that the shim itself uses.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use sysinfo::ProcessesToUpdate;

use super::process_table::{Family, Process, markers};
use crate::marker::Marker;

const PAUSE: Duration = Duration::from_millis(5);
/// A process of another user, or one stuck in a driver, cannot be ended.
const GIVE_UP_AFTER: Duration = Duration::from_secs(2);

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
    let family = Family::read();
    let mut seen: HashSet<Process> = roots.iter().copied().collect();
    let mut found = roots;
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(family.children_of(parent).into_iter().filter(|child| seen.insert(*child)));
        next += 1;
    }
    found
}

/// Every process on the machine that has this marker, or one nested in it. It reads the process table, so it blocks.
pub fn marked(marker: &Marker) -> Vec<Process> {
    let all = markers(ProcessesToUpdate::All).into_iter();
    all.filter(|(_, found)| found.as_str().starts_with(marker.as_str())).map(|(process, _)| process).collect()
}

/// Ends whatever `find` finds, and its descendants, until it finds nothing. `find` runs on a thread that may block.
pub async fn terminate(mut find: impl FnMut() -> Vec<Process> + Send + 'static) {
    let _ = tokio::task::spawn_blocking(move || kill_all(|| with_descendants(find()))).await;
}

/// Ends every process that is [`marked`] so, and its descendants.
pub async fn terminate_marked(marker: Marker) {
    terminate(move || marked(&marker)).await;
}

/// Kills a changing set of processes, in rounds, until all are gone. Windows has no way to ask one to end.
pub(super) fn kill_all(mut find: impl FnMut() -> Vec<Process>) {
    let (began, mut dying) = (Instant::now(), HashSet::new());
    loop {
        dying.retain(Process::is_alive);
        dying.extend(find());
        dying.iter().for_each(Process::kill);
        if dying.is_empty() || began.elapsed() >= GIVE_UP_AFTER {
            return;
        }
        std::thread::sleep(PAUSE);
    }
}
