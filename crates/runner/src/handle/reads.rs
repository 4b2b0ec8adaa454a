//! The reads of all of a process's watchers share a few threads, however many watchers there are.

use tokio::sync::Semaphore;

use crate::blocking::{blocking, uncancellable};

static READERS: Semaphore = Semaphore::const_new(2);

/// Does `work` on another thread, once it is its turn.
pub(super) async fn read<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // In a task of its own, since a caller that is not being polled must not sit on a turn.
    uncancellable(async {
        let _turn = READERS.acquire().await;
        blocking(work).await
    })
    .await
}
