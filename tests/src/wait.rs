//! Waiting on conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long anything may take before it counts as hung. Generous, since a busy machine must not fail a test.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until `probe` finds something.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(PATIENCE, probe) else { panic!("gave up waiting for {what}") };
    found
}

/// Waits until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

pub(crate) fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + limit;
    loop {
        let began = Instant::now();
        let found = probe();
        if found.is_some() || Instant::now() > deadline {
            return found;
        }
        // A probe that starts a process must leave the cores to what it waits for.
        sleep((began.elapsed() * 3).clamp(Duration::from_millis(10), Duration::from_millis(100)));
    }
}
