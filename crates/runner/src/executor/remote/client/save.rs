//! The part of a remote step's `Save` that is done on this machine, with the files that have come back.

use muster_core::layout::StepDir;
use muster_core::run::{Save, Saved};
use tokio_util::sync::CancellationToken;

use crate::blocking::blocking;
use crate::executor::local::answer;
use crate::worktree::StepWorktree;

#[derive(Clone)]
pub(super) struct SaveRequest {
    pub save: Save,
    #[expect(dead_code, reason = "git does not take it yet")]
    pub cancel: CancellationToken,
}

/// Completes what the server has `saved` in its replica: it lands the patch here, and stores the answer.
pub(super) async fn complete(dir: StepDir, request: SaveRequest, mut saved: Saved, is_owner: bool) -> Saved {
    let mut save = request.save;
    blocking(move || {
        if let Some(worktree) = saved.worktree.as_mut() {
            saved.stranded = StepWorktree::open(dir).and_then(|here| here.land(worktree, save.applies_patch).err());
        }
        // The server has dealt with a nested step's `output` file, which is part of the owner's replica. And a step
        // whose patch is stranded will not be complete, so its answer must not replace the user's file.
        if !is_owner || saved.stranded.is_some() {
            save.output_file = None;
            save.text = saved.written_by_child.clone().unwrap_or(save.text);
        }
        let here = answer::save(&save);
        saved.written_by_child = here.written_by_child.or(saved.written_by_child);
        saved.error = if is_owner { here.error } else { saved.error.or(here.error) };
        saved
    })
    .await
}

/// Stores what had come back before the server was lost. Such a step is not complete, so its `output` file stays.
pub(super) async fn salvage(dir: StepDir, mut request: SaveRequest) -> Saved {
    let (step_dir, described) = (dir.clone(), request.save.worktree.clone());
    let mut saved = Saved::default();
    saved.worktree = blocking(move || Some(StepWorktree::open(step_dir)?.survey(described?))).await;
    request.save.output_file = None;
    complete(dir, request, saved, true).await
}
