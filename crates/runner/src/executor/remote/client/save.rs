//! The part of a remote step's `Save` that is done on this machine, with the files that have come back.

use muster_core::StepId;
use muster_core::acceptance::Worktree;
use muster_core::run::{Save, Saved};
use tokio_util::sync::CancellationToken;

use super::RunContext;
use crate::blocking::blocking;
use crate::executor::local::answer;
use crate::worktree::{WorktreeError, Worktrees, apply_name, patch_path};

#[derive(Clone)]
pub(super) struct SaveRequest {
    pub save: Save,
    pub cancel: CancellationToken,
}

/// Completes what the server has `saved` in its replica: it lands the patch here, and stores the answer.
pub(super) async fn complete(
    run: &RunContext,
    step: &StepId,
    request: SaveRequest,
    mut saved: Saved,
    is_owner: bool,
) -> Saved {
    let (mut save, worktrees) = (request.save, run.worktrees.cancelled_by(&request.cancel));
    let (name, step, sandboxes) = (apply_name(&run.dir, step), step.clone(), run.sandboxes.clone());
    blocking(move || {
        if let Some(description) = saved.worktree.as_mut()
            && let Err(error) = land(&worktrees, &step, description, save.applies_patch.then_some(&name))
        {
            description.kept = Some("its patch is not in the checkout".into());
            saved.stranded =
                Some(format!("its edits are only in {}: {error}", patch_path(&worktrees.step_dir(&step)).display()));
        }
        // The server has dealt with a nested step's `output` file, which is part of the owner's replica. And a step
        // whose patch is stranded will not be complete, so its answer must not replace the user's file.
        if !is_owner || saved.stranded.is_some() {
            save.output_file = None;
            save.text = saved.written_by_child.clone().unwrap_or(save.text);
        }
        let here = answer::save(&save, &sandboxes);
        saved.written_by_child = here.written_by_child.or(saved.written_by_child);
        saved.error = if is_owner { here.error } else { saved.error.or(here.error) };
        saved
    })
    .await
}

/// Puts the server's description in this machine's terms. With `apply_as`, the patch also goes into the checkout.
fn land(
    worktrees: &Worktrees,
    step: &StepId,
    description: &mut Worktree,
    apply_as: Option<&String>,
) -> Result<(), WorktreeError> {
    let worktree = worktrees.reopen(step)?;
    let applied = apply_as.map_or(Ok(()), |name| {
        let lock = worktrees.apply_lock()?;
        worktree.apply(&lock, name, muster_git::OnConflict::Refuse).map(|_| lock.forget(name))
    });
    worktree.localize(description);
    applied
}

/// Stores what had come back before the server was lost. Such a step is not complete, so its `output` file stays.
pub(super) async fn salvage(run: &RunContext, step: &StepId, mut request: SaveRequest) -> Saved {
    let (worktrees, id, described) =
        (run.worktrees.cancelled_by(&request.cancel), step.clone(), request.save.worktree.clone());
    let mut saved = Saved::default();
    saved.worktree = blocking(move || Some(worktrees.open(&id).ok()??.survey(described?))).await;
    request.save.output_file = None;
    complete(run, step, request, saved, true).await
}
