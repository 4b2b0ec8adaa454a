//! Keeps file I/O and large computations off the thread that keeps the runs' clocks.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinHandle};

/// Work that takes longer than this, as on a stalled disk, no longer keeps other brief work waiting.
const TURN_LIMIT: Duration = Duration::from_millis(250);

thread_local! {
    /// The turns at brief work, for the tasks of this thread.
    static TURNS: Arc<Semaphore> = Arc::new(Semaphore::new(2));
}

/// Does `work` on another thread. If it panics, so does the caller.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    join(tokio::task::spawn_blocking(work)).await
}

/// As [`blocking`], for short work that many steps or watchers may have at once. It takes turns on a few threads,
/// since each thread costs memory.
pub(crate) async fn briefly<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let turns = TURNS.with(Arc::clone);
    // In a task of its own, so that a caller that is not being polled holds no turn.
    uncancellable(async move {
        let turn = turns.acquire().await;
        let mut working = pin!(blocking(work));
        if let Ok(value) = tokio::time::timeout(TURN_LIMIT, &mut working).await {
            return value;
        }
        drop(turn);
        working.await
    })
    .await
}

/// Does `work` in a task of its own, which goes on even if the caller stops waiting.
pub(crate) async fn uncancellable<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    join(tokio::spawn(work)).await
}

async fn join<T>(task: JoinHandle<T>) -> T {
    match task.await.map_err(JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use tokio::task::JoinSet;

    use super::*;

    /// The paused clock stands still while a thread works, so no turn runs out.
    #[tokio::test(start_paused = true)]
    async fn a_burst_of_brief_work_takes_turns() {
        static AT_WORK: AtomicUsize = AtomicUsize::new(0);
        let work = || {
            let others = AT_WORK.fetch_add(1, SeqCst);
            std::thread::sleep(Duration::from_millis(1));
            AT_WORK.fetch_sub(1, SeqCst);
            others
        };
        let seen = (0..50).map(|_| briefly(work)).collect::<JoinSet<_>>().join_all().await;
        assert!(seen.iter().all(|others| *others < 2), "{seen:?}");
    }

    #[tokio::test]
    async fn work_that_hangs_lets_the_next_go_ahead() {
        static ALL_THREE: Barrier = Barrier::new(3);
        let arrivals = (0..3).map(|_| briefly(|| ALL_THREE.wait().is_leader())).collect::<JoinSet<_>>();
        assert_eq!(arrivals.join_all().await.into_iter().filter(|is_leader| *is_leader).count(), 1);
    }
}
