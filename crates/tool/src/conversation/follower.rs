//! A task that keeps one run's document fresh until the run ends. However many calls wait, a run has one follower.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use muster_core::view::Document;
use muster_runner::{Engine, Error, RunHandle};
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::reading::Reading;

/// Any number of events cause one reading in this time.
const REFRESH: Duration = Duration::from_millis(250);
/// How often a run is read when its events cannot be had.
const POLL: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);
/// A fault that passes within this many attempts is not reported.
const QUIET_RETRIES: u32 = 3;

/// Dropping it ends the task, and closes its connection to the run.
pub(super) struct Follower {
    reader: Arc<Reader>,
    task: AbortHandle,
}

/// Reads one run, and holds the latest reading.
pub(super) struct Reader {
    engine: Engine,
    id: String,
    latest: Mutex<Option<Arc<Reading>>>,
    /// Held from asking for a document until storing it, so that an older one never replaces a newer.
    reading: tokio::sync::Mutex<()>,
    changes: watch::Sender<()>,
}

impl Follower {
    /// Each new reading is signalled on `changes`.
    pub fn start(engine: Engine, id: String, changes: watch::Sender<()>) -> Self {
        let reader = Arc::new(Reader { engine, id, latest: Mutex::default(), reading: Default::default(), changes });
        let task = tokio::spawn(reader.clone().follow()).abort_handle();
        Self { reader, task }
    }

    pub fn reader(&self) -> Arc<Reader> {
        self.reader.clone()
    }

    /// `None` until the run has been read once.
    pub fn latest(&self) -> Option<Arc<Reading>> {
        self.reader.latest()
    }

    /// Whether it has neither seen the run end, nor failed to read it.
    pub fn is_live(&self) -> bool {
        self.latest().is_none_or(|reading| reading.is_under_way())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Reader {
    fn latest(&self) -> Option<Arc<Reading>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn store(&self, reading: Reading) {
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(reading));
        self.changes.send_replace(());
    }

    /// Reads a run that is under way. Its end is left to [`Self::follow`], which waits for its last process.
    pub async fn refresh(&self) {
        let _reading = self.reading.lock().await;
        let has_ended = self.latest().is_some_and(|latest| latest.document().is_some_and(|run| run.state.is_over()));
        if !has_ended
            && let Ok(run) = self.engine.find(&self.id).await
            && let Ok(document) = run.document().await
            && !document.state.is_over()
        {
            self.store(Reading::of(Ok(document)));
        }
    }

    /// Ends only when the run has ended or is gone. After any other failure it tries again, ever more slowly.
    async fn follow(self: Arc<Self>) {
        for failures in 0..u32::MAX {
            let reading = Reading::of(self.wait_for_end().await);
            let is_final = !matches!(reading, Reading::Unreadable(_));
            if is_final || failures >= QUIET_RETRIES {
                let _reading = self.reading.lock().await;
                self.store(reading);
            }
            if is_final {
                return;
            }
            sleep(FIRST_RETRY.saturating_mul(2_u32.saturating_pow(failures)).min(SLOWEST_RETRY)).await;
        }
    }

    async fn wait_for_end(&self) -> Result<Document, Error> {
        let run = self.engine.find(&self.id).await?;
        let changed = Notify::new();
        tokio::select! {
            biased;
            ended = run.wait() => ended,
            never = signal_changes(&run, &changed) => match never {},
            never = self.refresh_on(&changed) => match never {},
        }
    }

    async fn refresh_on(&self, changed: &Notify) -> Infallible {
        loop {
            self.refresh().await;
            changed.notified().await;
            sleep(REFRESH).await;
        }
    }
}

/// Signals each event of the run. If they cannot be had, it signals on a timer, so that no question is missed.
async fn signal_changes(run: &RunHandle, changed: &Notify) -> Infallible {
    if let Ok(mut feed) = run.subscribe(0).await {
        while let Ok(Some(_)) = feed.next().await {
            changed.notify_one();
            // A long history is ready all at once, and must not keep the thread.
            tokio::task::coop::consume_budget().await;
        }
    }
    loop {
        changed.notify_one();
        sleep(POLL).await;
    }
}
