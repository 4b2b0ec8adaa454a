//! Waiting for another process's supervisor to end.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use muster_core::layout::RunDir;
use tokio_util::sync::CancellationToken;

use crate::supervisor::store;

/// If no thread can be started, callers look again after this long.
const RETRY: Duration = Duration::from_millis(200);

/// For each run that is waited for, a token that is cancelled when its lease is free.
fn waits() -> MutexGuard<'static, BTreeMap<PathBuf, CancellationToken>> {
    static WAITS: Mutex<BTreeMap<PathBuf, CancellationToken>> = Mutex::new(BTreeMap::new());
    WAITS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns once the run may have no supervisor. The caller must look, since another may have taken over.
pub(super) async fn released(dir: &RunDir) {
    match shared_wait(dir) {
        Ok(token) => token.cancelled().await,
        Err(_) => tokio::time::sleep(RETRY).await,
    }
}

/// Only a thread can wait for a lock, so all who wait for one run share one. It is not one of the runtime's blocking
/// threads, because a runtime waits for those before it exits.
fn shared_wait(dir: &RunDir) -> std::io::Result<CancellationToken> {
    let mut known = waits();
    if let Some(token) = known.get(dir.path()) {
        return Ok(token.clone());
    }
    let token = CancellationToken::new();
    let (run, done) = (dir.clone(), token.clone());
    std::thread::Builder::new().spawn(move || {
        let _ = store::wait_for_release(&run);
        waits().remove(run.path());
        done.cancel();
    })?;
    known.insert(dir.path().to_owned(), token.clone());
    Ok(token)
}
