//! `apply`: a run's patches go into the checkout one by one, and each is then recorded as applied.

use std::sync::Arc;

use muster_core::acceptance::Fate;
use muster_core::control::{Destination, Only};
use muster_core::layout::RunDir;
use muster_core::view::{Document, StepRow};
use muster_core::{Refusal, RunId, StepId};
use muster_git::{Applied, ApplyError, ApplyLock, Git, GitError, OnConflict, Recovery};
use tokio_util::sync::CancellationToken;

use super::commit::{Message, committed};
use super::patches::{none_running, with_work};
use super::{PatchOutcome, Patches, RunHandle, select_steps};
use crate::blocking::{blocking, uncancellable};
use crate::config::Config;
use crate::error::Error;
use crate::supervisor::store::Store;
use crate::worktree::{StepWorktree, WorktreeError, apply_name, applying_folder, patch_path};

impl RunHandle {
    /// Applies the changes of one step, or of every step that has a worktree, to the checkout, in order.
    /// Each patch goes in whole or not at all, and a conflict ends the series.
    pub async fn apply(&self, step: Option<&str>) -> Result<Patches, Error> {
        self.apply_only(step, None).await
    }

    /// As [`Self::apply`], but `only` can leave steps out.
    pub async fn apply_only(&self, step: Option<&str>, only: Option<Only>) -> Result<Patches, Error> {
        self.apply_to(step, only, Destination::Files).await
    }

    /// As [`Self::apply_only`], but the result can be commits, a branch, or files with conflict markers.
    pub async fn apply_to(&self, step: Option<&str>, only: Option<Only>, to: Destination) -> Result<Patches, Error> {
        self.apply_until(step, only, to, std::future::pending()).await
    }

    /// As [`Self::apply_to`]. After `interrupt`, a patch that is already being swapped in is finished, and no other is.
    #[doc(hidden)]
    pub async fn apply_until(
        &self,
        step: Option<&str>,
        only: Option<Only>,
        to: Destination,
        interrupt: impl Future<Output = ()>,
    ) -> Result<Patches, Error> {
        let cancel = CancellationToken::new();
        let _cancel_on_drop = cancel.clone().drop_guard();
        let (run, step, token) = (self.clone(), step.map(str::to_owned), cancel.clone());
        let applying = uncancellable(async move { run.apply_series(step.as_deref(), only, to, &token).await });
        tokio::pin!(applying);
        tokio::select! {
            done = &mut applying => return done,
            () = interrupt => cancel.cancel(),
        }
        applying.await
    }

    async fn apply_series(
        &self,
        step: Option<&str>,
        only: Option<Only>,
        to: Destination,
        cancel: &CancellationToken,
    ) -> Result<Patches, Error> {
        let document = self.document().await?;
        let rows = self.final_results(&document, choose(&document, step, only)?).await;
        if let Destination::Branch(name) = &to {
            return self.branch(&document, &rows, name, cancel).await;
        }
        let worktrees = self.worktrees().cancelled_by(cancel);
        let locking = worktrees.clone();
        let lock = blocking(move || locking.apply_lock()).await;
        let lock =
            Arc::new(lock.map_err(|error| Error::Failed(Refusal::new("", error.to_string(), "nothing was applied")))?);
        let mut patches = self.no_patches();
        patches.warnings = recover_with(&self.config, &lock).await;
        for (index, row) in rows.iter().enumerate() {
            let name = apply_name(&self.dir, &row.id);
            let (worktrees, id, held, log) =
                (worktrees.clone(), row.worktree_name().clone(), Arc::clone(&lock), name.clone());
            let (to, message) = (to.clone(), Message::of(&document, row));
            let applied = blocking(move || put_in(&worktrees.reopen(&id)?, &held, &log, &to, &message));
            let (outcome, warnings) = applied.await.map_err(|error| self.stopped(&patches, &rows[index..], &error))?;
            patches.warnings.extend(warnings);
            match self.settle_with_sources(&document, row, Fate::Applied).await {
                Ok(()) => lock.forget(&name),
                Err(error) => {
                    patches.warnings.push(format!("{}: it is applied, but not yet on record as that: {error}", row.id))
                }
            }
            if !matches!(outcome, PatchOutcome::Empty) {
                patches.warnings.extend(document.warnings_on_applying(row));
            }
            patches.steps.push(self.patch_report(row, outcome));
        }
        Ok(patches)
    }

    /// The error of a series that has ended at the first of `left`. It leads with what went in.
    fn stopped(&self, done: &Patches, left: &[&StepRow], error: &WorktreeError) -> Error {
        let went_in = done.steps.iter().filter(|report| !matches!(report.outcome, PatchOutcome::Empty));
        let went_in: Vec<_> = went_in.map(|report| report.id.as_str()).collect();
        let (failed, untried) = left.split_first().map_or((None, &[][..]), |(first, rest)| (Some(&first.id), rest));
        let untried: Vec<_> = untried.iter().map(|row| row.id.as_str()).collect();
        let sentences = [
            Some(if went_in.is_empty() && matches!(error, WorktreeError::Uncommitted(_)) {
                "Nothing was committed".into()
            } else if went_in.is_empty() {
                "Nothing was applied".into()
            } else {
                format!("Applied: {}", went_in.join(", "))
            }),
            failed.map(|step| match error {
                WorktreeError::Uncommitted(_) => format!("{step}: {error}"),
                _ => format!("{step} did not go in: {error}"),
            }),
            (!untried.is_empty()).then(|| format!("Not tried: {}", untried.join(", "))),
        ];
        let sentences: Vec<_> = sentences.into_iter().flatten().chain(done.warnings.iter().cloned()).collect();
        let patch = left.first().map(|row| patch_path(&self.dir.step(row.worktree_name()))).unwrap_or_default();
        let hint = match error {
            WorktreeError::Apply(ApplyError::Conflict { .. }) => {
                format!(
                    "apply with `3way` for conflict markers, merge {} by hand, discard that step to go on without it, \
                     or undo those changes and apply again. They may be an earlier patch's, or what the worktree's `setup` did and the checkout lacks",
                    patch.display()
                )
            }
            WorktreeError::Apply(ApplyError::Git(GitError::Cancelled)) | WorktreeError::Git(GitError::Cancelled) => {
                "apply again to go on".into()
            }
            _ => format!("the patch is kept, in {}", patch.display()),
        };
        Error::Failed(Refusal::new("", sentences.join(". "), hint))
    }
}

/// Puts one patch in the checkout, and also gives warnings. It blocks.
fn put_in(
    worktree: &StepWorktree,
    lock: &ApplyLock,
    name: &str,
    to: &Destination,
    message: &Message,
) -> Result<(PatchOutcome, Vec<String>), WorktreeError> {
    worktree.refresh_patch()?;
    // Whatever keeps it from being committed shows before a file has changed.
    let commits = (*to == Destination::Commit).then(|| worktree.commits(&message.text())).transpose()?;
    let on_conflict = if *to == Destination::FilesWithMarkers { OnConflict::Mark } else { OnConflict::Refuse };
    let outcome = match worktree.apply(lock, name, on_conflict)? {
        Applied::Changed { files } => PatchOutcome::Applied { files },
        Applied::Marked { files } => PatchOutcome::Conflicted { files },
        Applied::Already => PatchOutcome::AlreadyApplied,
        Applied::Empty => PatchOutcome::Empty,
    };
    match commits.filter(|(_, commits)| !commits.is_empty()) {
        Some((mut series, commits)) => {
            let branch = series.publish().map_err(WorktreeError::Uncommitted)?;
            Ok((committed(branch, commits), series.warnings))
        }
        None => Ok((outcome, Vec::new())),
    }
}

fn choose<'a>(document: &'a Document, step: Option<&str>, only: Option<Only>) -> Result<Vec<&'a StepRow>, Refusal> {
    let mut rows = document.patch_holders(select_steps(document, step, |_| true)?);
    rows.retain(|row| step.is_some() || !document.is_for_a_worktree(row));
    let mut rows = with_work(rows)?;
    rows.retain(|row| step.is_some() || !document.has_lost(row));
    if rows.is_empty() {
        let hint = "look at the candidates' work with `diff`, and name the step of one to apply it all the same";
        return Err(Refusal::new("", "no candidate with changes was picked", hint));
    }
    if only.is_some() {
        let states: Vec<_> = rows.iter().map(|row| format!("{} {}", row.id, row.standing())).collect();
        let complete = document.complete_steps();
        rows.retain(|row| complete.iter().any(|complete| complete.id == row.id));
        if rows.is_empty() {
            let message = format!("there is no complete work to apply: {}", states.join(", "));
            let hint = "resume the run, or look at its work with `diff`. What a step had before a follow-up is in \
                        `earlier-patches`, in its folder";
            return Err(Refusal::new("", message, hint));
        }
    }
    none_running(&rows).map(|()| rows)
}

/// Finishes or takes back any apply that was killed. Returns what the user should know.
pub(crate) async fn recover(config: &Arc<Config>) -> Vec<String> {
    let folder = applying_folder(&config.home);
    match blocking(move || ApplyLock::for_recovery(&folder)).await {
        Some(lock) => recover_with(config, &Arc::new(lock)).await,
        None => Vec::new(),
    }
}

async fn recover_with(config: &Arc<Config>, lock: &Arc<ApplyLock>) -> Vec<String> {
    let (git, held) = (Git::new(config.shim(), &config.home, applying_folder(&config.home)), Arc::clone(lock));
    let mut notes = Vec::new();
    for (name, recovery) in blocking(move || held.recover(&git)).await {
        let (run, step) = name.split_once('.').unwrap_or_default();
        let fate = match recovery {
            Recovery::Applied => match record_applied(config, run, &StepId::new(step)).await {
                Ok(()) => {
                    lock.forget(&name);
                    "had gone in whole".into()
                }
                Err(error) => format!("had gone in whole, but is not yet on record as applied: {error}"),
            },
            Recovery::TakenBack => "has been taken back; apply it again".into(),
            Recovery::Failed(error) => format!("is partly in the checkout: {error}"),
        };
        notes.push(format!("an apply of run {run} was cut short, and the patch of {step} {fate}"));
    }
    notes
}

/// A run that has been removed meanwhile needs no record.
async fn record_applied(config: &Arc<Config>, run: &str, step: &StepId) -> Result<(), Error> {
    let (store, id) = (Store::new(&config.home), run.to_owned());
    let found: Option<(RunId, RunDir)> = blocking(move || store.find(&id).ok()).await;
    let Some((id, dir)) = found else { return Ok(()) };
    let run = RunHandle { id, dir, supervisor: None, config: Arc::clone(config) };
    let document = run.document().await?;
    let named = document.all_steps().into_iter().filter(|row| row.id == *step).collect();
    let row = document.patch_holders(named).pop();
    let (worktrees, name) = (run.worktrees(), row.map_or(step, StepRow::worktree_name).clone());
    blocking(move || worktrees.reopen(&name).iter().for_each(|worktree| worktree.note(Fate::Applied))).await;
    match row {
        Some(row) => run.settle_with_sources(&document, row, Fate::Applied).await,
        None => Ok(()),
    }
}
