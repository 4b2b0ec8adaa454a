//! Removing old runs.

use std::time::Duration;

use muster_core::view::RunSummary;
use muster_core::{RunId, Status, StepId};
use serde::Serialize;

use crate::blocking::blocking;
use crate::config::Config;
use crate::error::Error;
use crate::files::Cannot;
use crate::supervisor::store::{Lease, Store};
use crate::supervisor::wall_clock;
use crate::worktree::{WorktreeError, Worktrees};

/// What `gc` did, or would do.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Collected {
    /// The runs that are removed.
    pub removed: Vec<RunId>,
    /// The runs that are old enough, but stay.
    pub kept: Vec<Kept>,
}

/// An old run that stays.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Kept {
    /// The run.
    pub run_id: RunId,
    /// Why, and what would release it.
    pub reason: String,
}

/// Whether `gc` removes anything.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Sweep {
    /// Old runs are removed.
    Remove,
    /// Nothing is removed. The result says what would be.
    DryRun,
}

pub(crate) async fn collect(
    config: &Config,
    store: &Store,
    older_than: Duration,
    sweep: Sweep,
) -> Result<Collected, Error> {
    let now = wall_clock();
    let is_old =
        |run: &RunSummary| u128::from(now.since(run.ended_at.unwrap_or(run.started_at))) >= older_than.as_millis();
    let mut collected = Collected::default();
    let listed = store.clone();
    for summary in blocking(move || listed.list()).await?.runs.into_iter().filter(is_old) {
        let (store, id) = (store.clone(), summary.run_id);
        let (id, dir) = blocking(move || store.find(id.as_str())).await?;
        let lease = match summary.state {
            Status::Running | Status::Paused | Status::Lost => None,
            _ => Lease::take(&id, &dir).await?,
        };
        let reason = match (summary.state, lease) {
            (state @ (Status::Paused | Status::Lost), _) => Some(format!("it is {state}; resume it, or stop it")),
            (_, None) => Some("it is running".into()),
            (_, Some(lease)) => {
                let worktrees = Worktrees::new(config.shim(), &config.home, dir.clone());
                blocking(move || remove(&worktrees, lease, sweep)).await.unwrap_or_else(|error| Some(error.to_string()))
            }
        };
        match reason {
            None => collected.removed.push(id),
            Some(reason) => collected.kept.push(Kept { run_id: id, reason }),
        }
    }
    Ok(collected)
}

/// Gives the reason if the run stays. It goes by the step folders themselves, so a damaged record hides no work.
fn remove(worktrees: &Worktrees, lease: Lease, sweep: Sweep) -> Result<Option<String>, WorktreeError> {
    let dir = lease.dir.clone();
    let folder = dir.path().join("steps");
    let mut steps = Vec::new();
    if folder.exists() {
        for entry in std::fs::read_dir(&folder).cannot("read", &folder)? {
            let entry = entry.cannot("read", &folder)?;
            steps.extend(entry.path().is_dir().then(|| StepId::new(entry.file_name().to_string_lossy().as_ref())));
        }
    }
    for step in &steps {
        if let Some(work) = worktrees.unapplied_work(step)? {
            return Ok(Some(format!("{step} holds {work}")));
        }
    }
    if sweep == Sweep::Remove {
        steps.iter().try_for_each(|step| worktrees.discard(step))?;
        let removed = std::fs::remove_dir_all(dir.path()).cannot("remove", dir.path());
        if cfg!(windows) && removed.is_err() {
            // Except on NTFS, the lease's file goes only once it is closed.
            drop(lease);
            muster_git::remove_folder(dir.path())?;
        } else {
            removed?;
        }
    }
    Ok(None)
}
