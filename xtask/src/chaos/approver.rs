//! The person who says yes to each approval, whatever else is going on.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use muster_testkit::Lab;

use super::journal::Journal;

/// Long enough for a fault to find the question open.
const PATIENCE: Duration = Duration::from_millis(300);

/// Returns once the sender of `done` is dropped.
pub fn approve_all(lab: &Lab, done: &Receiver<()>) {
    while done.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
        let journal = Journal::read(&lab.state);
        let last = journal.entries.iter().rev().find(|entry| entry["type"] != "run.warning");
        if last.is_some_and(|entry| entry["question"]["approval"] == true) {
            // This is refused if the supervisor has gone, and a resume then asks again.
            lab.muster(&["reply", journal.entries[0]["runId"].as_str().unwrap_or_default(), "yes"]);
        }
    }
}
