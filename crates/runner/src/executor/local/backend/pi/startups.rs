//! Limits how many pi processes start up at once.
//!
//! A starting pi gives up on a config file that stays locked for 200 ms, and on a crowded core the holder can lose the
//! CPU for longer. `cargo xtask bench starts` measures how crowded that is.

use std::num::NonZero;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

/// Far below the crowd at which locks time out, which leaves room for other work and for other musters.
const PER_CORE: usize = 4;
/// A start-up that takes longer is waiting for something other than a core.
const PERMIT_LIMIT: Duration = Duration::from_secs(10);

pub(crate) struct Startups(Semaphore);

/// The right to start one pi.
pub(super) struct Permit<'a>(Option<SemaphorePermit<'a>>);

impl Startups {
    pub fn new(cores: NonZero<usize>) -> Self {
        Self(Semaphore::new(PER_CORE * cores.get()))
    }

    pub(super) async fn permit(&self) -> Permit<'_> {
        Permit(self.0.acquire().await.ok())
    }
}

impl Permit<'_> {
    /// Keeps the permit until `startup` is done, or has had its time.
    pub async fn during<T>(self, startup: impl Future<Output = T>) -> T {
        tokio::pin!(startup);
        let early = tokio::time::timeout(PERMIT_LIMIT, &mut startup).await;
        drop(self.0);
        match early {
            Ok(done) => done,
            Err(_) => startup.await,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::task::JoinSet;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// The second at which each of `count` start-ups begins on two cores, if each takes `seconds`.
    async fn beginnings(count: usize, seconds: u64) -> Vec<u64> {
        let (startups, zero) = (Arc::new(Startups::new(NonZero::new(2).unwrap())), Instant::now());
        let start = |startups: Arc<Startups>| async move {
            let startup = async {
                let began = zero.elapsed().as_secs();
                sleep(Duration::from_secs(seconds)).await;
                began
            };
            startups.permit().await.during(startup).await
        };
        let mut began = (0..count).map(|_| start(Arc::clone(&startups))).collect::<JoinSet<_>>().join_all().await;
        began.sort_unstable();
        began
    }

    #[tokio::test(start_paused = true)]
    async fn a_group_of_the_default_width_starts_together_and_a_wider_one_in_turn() {
        assert_eq!(beginnings(17, 3).await, [&[0; 8][..], &[3; 8], &[6]].concat());
    }

    #[tokio::test(start_paused = true)]
    async fn a_startup_that_hangs_goes_on_and_lets_the_next_begin() {
        assert_eq!(beginnings(9, 3600).await, [&[0; 8][..], &[10]].concat());
    }
}
