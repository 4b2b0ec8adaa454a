//! A run's time: the wall clock at its start, then the monotonic one, so limits hold when the clock is set.

use std::time::{Duration, SystemTime};

use muster_core::Timestamp;
use tokio::time::Instant;

pub(super) struct Clock {
    wall: Timestamp,
    monotonic: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { wall: wall_clock(), monotonic: Instant::now() }
    }

    pub fn now(&self) -> Timestamp {
        self.wall.plus(self.monotonic.elapsed().as_millis() as u64)
    }

    /// `None` for a time so far off that it never comes.
    pub fn instant(&self, at: Timestamp) -> Option<Instant> {
        const CENTURY_MS: u64 = 100 * 365 * 24 * 3_600_000;
        let ms = Some(at.since(self.wall)).filter(|ms| *ms < CENTURY_MS)?;
        self.monotonic.checked_add(Duration::from_millis(ms))
    }
}

/// Waits for ever when there is no deadline.
pub(super) async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// The time now, by the machine's clock.
pub fn wall_clock() -> Timestamp {
    Timestamp(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64)
}
