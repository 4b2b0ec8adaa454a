//! The parts of `Prepare`, `Inspect` and `Save` that use git: a step's worktree, its baseline and its patch.

use std::path::PathBuf;

use muster_core::acceptance::{Changes, Worktree};
use muster_core::journal::Workplace;
use muster_core::layout::StepDir;
use muster_core::run::{Prepare, Shell, WorktreeOrder};
use muster_platform::process::Shim;
use tokio_util::sync::CancellationToken;

use super::session::fork_session;
use super::shell;
use crate::git;
use crate::worktree::{Bases, StepWorktree, blocking};

/// How much of a diff a reviewer is shown.
const DIFF_BYTES: usize = 200 << 10;

/// Makes or restores the step's worktree, forks its session, and notes its baseline.
pub(super) async fn prepare(
    shim: &Shim,
    dir: StepDir,
    prepare: Prepare,
    bases: &Bases,
    cancel: &CancellationToken,
) -> Result<Workplace, String> {
    let Prepare { cwd, fork, worktree, baseline, .. } = prepare;
    let session = dir.session();
    let worktree = match worktree {
        // A stand-in is only needed on a machine that cannot see the checkout.
        None | Some(WorktreeOrder::StandIn) => None,
        Some(WorktreeOrder::Restore) => {
            let worktree = StepWorktree::reopen(dir)?;
            Some(blocking(move || worktree.restore().map(|()| worktree.describe())).await?)
        }
        Some(WorktreeOrder::Create { group, setup }) => {
            let base = bases.of(&group, &cwd).await?;
            let worktree = blocking(move || StepWorktree::create(dir, &base)).await?;
            Some(set_up(shim, worktree, setup, cancel).await?.describe())
        }
    };
    let cwd = worktree.as_ref().map_or(cwd, |worktree| worktree.cwd.clone());
    blocking(move || {
        fork.map(|parent| fork_session(&parent, &session, &cwd)).transpose().map_err(|error| error.to_string())?;
        let snapshot = baseline.then(|| git::snapshot(&cwd)).transpose().map_err(|error| error.to_string())?;
        let mut workplace = Workplace::default();
        workplace.worktree = worktree;
        workplace.baseline = snapshot.map(|snapshot| snapshot.to_string());
        Ok(workplace)
    })
    .await
}

async fn set_up(
    shim: &Shim,
    mut worktree: StepWorktree,
    setup: Option<Shell>,
    cancel: &CancellationToken,
) -> Result<StepWorktree, String> {
    let Some(mut setup) = setup else { return Ok(worktree) };
    let script = setup.script.clone();
    setup.cwd = worktree.describe().cwd.join(&setup.cwd);
    let outcome = shell::run(shim, setup, cancel).await;
    blocking(move || {
        if outcome.exit_code == Some(0) {
            return worktree.mark_baseline().map(|()| worktree);
        }
        worktree.discard()?;
        let how = if outcome.timed_out { "timed out" } else { "failed" };
        Err(format!("the worktree's setup command `{script}` {how}:\n{}{}", outcome.stdout, outcome.stderr))
    })
    .await
}

/// What has changed in a folder's tree since its baseline.
pub(super) async fn changes(
    _shim: &Shim,
    cwd: PathBuf,
    baseline: String,
    _cancel: &CancellationToken,
) -> Result<Changes, String> {
    blocking(move || {
        let before = baseline.parse::<git::Snapshot>().map_err(|error| error.to_string())?;
        let found: git::Changes = git::changes_since(&cwd, &before, DIFF_BYTES).map_err(|error| error.to_string())?;
        let cwd = cwd.canonicalize().map_err(|error| error.to_string())?;
        let mut changes = Changes::default();
        changes.changed = found.changed;
        changes.files = found.files.filter(|files| files.len() < git::MAX_LISTED_FILES);
        changes.newly_staged = found.newly_staged;
        changes.prefix = found.prefix.into();
        changes.root = cwd.ancestors().nth(changes.prefix.components().count()).unwrap_or(&cwd).to_owned();
        changes.diff = found.diff;
        Ok(changes)
    })
    .await
}

/// Takes the patch of a step's worktree, and removes the worktree unless `keep` says why it must stay.
pub(super) async fn collect_worktree(
    _shim: &Shim,
    dir: StepDir,
    keep: Option<String>,
    _cancel: &CancellationToken,
) -> Option<Worktree> {
    let collect = move || Ok(StepWorktree::open(dir).map(|worktree| worktree.collect(keep.as_deref())));
    blocking(collect).await.unwrap_or_default()
}
