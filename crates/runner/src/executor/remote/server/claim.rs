//! One server at a time works on a step, because a session file must never have two writers.

use std::path::Path;
use std::time::Duration;

use muster_platform::lock::Lock;
use muster_platform::process::{Marker, terminate_marked};
use tokio::time::Instant;

use crate::blocking::blocking;
use crate::executor::remote::error::RemoteError;

const LOCK: &str = "far-end.lock";
const RETRY: Duration = Duration::from_millis(50);
/// How long a server that has given up takes to end its processes, at most.
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(15);

/// Locks a step's folder. An earlier server whose connection was cut gives up only after `lost_after`, so this waits.
pub(super) async fn claim(folder: &Path, lost_after: Duration) -> Result<Lock, RemoteError> {
    let (path, began) = (folder.join(LOCK), Instant::now());
    let unlockable = |source| RemoteError::Unlockable { path: path.clone(), source };
    let (lock, note) = loop {
        let file = path.clone();
        let attempt = move || Lock::try_acquire(&file).map(|lock| lock.map(|lock| (lock.read_note(), lock)));
        match blocking(attempt).await.map_err(unlockable)? {
            Some((note, lock)) => break (lock, note),
            None if began.elapsed() < lost_after.saturating_add(CLEAN_UP_LIMIT) => tokio::time::sleep(RETRY).await,
            None => return Err(RemoteError::Claimed(path)),
        }
    };
    // A server that was killed has let go of the lock, but its children take a moment to end.
    if let Some(marker) = note.ok().and_then(|note| Marker::parse(&note)) {
        terminate_marked(marker).await;
    }
    blocking(move || lock.write_note(Marker::of_this_process().as_str()).map(|()| lock)).await.map_err(unlockable)
}
