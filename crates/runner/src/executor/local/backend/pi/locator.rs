//! Keeps track of a pi that the user may upgrade at any time.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::installation::{Files, Installation, InstallationError};
use crate::executor::local::backend::BackendConfig;

/// How long a package manager may take to put a new pi in place of the old.
const UPGRADE_LIMIT: Duration = Duration::from_secs(30);
const UPGRADE_POLL: Duration = Duration::from_millis(200);

/// A failure is not remembered: the user may install pi while the server runs.
#[derive(Default)]
pub(crate) struct Locator(Mutex<State>);

#[derive(Default)]
struct State {
    known: Option<Arc<Installation>>,
    /// When pi was last found to have changed.
    changed_at: Option<Instant>,
}

impl Locator {
    /// pi as it was last seen. That will do for a child that starts no process.
    pub async fn last_known(&self, config: &BackendConfig) -> Result<Arc<Installation>, InstallationError> {
        let mut state = self.0.lock().await;
        match &state.known {
            Some(known) => Ok(Arc::clone(known)),
            None => state.refresh(config).await,
        }
    }

    /// pi as it is now. One that has just gone missing is waited for.
    pub async fn current(&self, config: &BackendConfig) -> Result<Arc<Installation>, InstallationError> {
        self.0.lock().await.refresh(config).await
    }

    /// Whether pi has changed so lately that its files may not all have been there.
    pub async fn was_just_upgraded(&self, config: &BackendConfig) -> bool {
        let mut state = self.0.lock().await;
        state.refresh(config).await.is_ok() && state.changed_at.is_some_and(|time| time.elapsed() < UPGRADE_LIMIT)
    }
}

impl State {
    async fn refresh(&mut self, config: &BackendConfig) -> Result<Arc<Installation>, InstallationError> {
        let mut files = Files::find(config).await;
        if let Some(known) = &self.known {
            if files.as_ref().is_ok_and(|files| *files == known.files) {
                return Ok(Arc::clone(known));
            }
            let deadline = Instant::now() + UPGRADE_LIMIT;
            while !files.as_ref().is_ok_and(|files| files.can_replace(&known.files)) && Instant::now() < deadline {
                sleep(UPGRADE_POLL).await;
                files = Files::find(config).await;
            }
            *self = Self { known: None, changed_at: Some(Instant::now()) };
        }
        let found = Installation::of(files?, config).await?;
        Ok(Arc::clone(self.known.insert(Arc::new(found))))
    }
}
