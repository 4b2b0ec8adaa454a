//! Which files a child has changed in the checkout. For a worktree, the patch says so.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::context::Context;
use crate::journal::Fact;
use crate::ledger::StepIx;
use crate::types::paths::normalized;

const MAX_NOTED: usize = 200;

/// Records those of `paths` that are news. A relative one starts at the step's folder.
pub(super) fn note(cx: &mut Context, step: StepIx, paths: impl Iterator<Item = PathBuf>) {
    let (ledger, state) = (&cx.ledger, &cx.ledger[step]);
    if ledger.with_owners(step).any(|owner| ledger[owner].spec.worktree.is_some()) {
        return;
    }
    // Another machine may have the files in a place that means nothing here.
    let is_remote = ledger.machine_owner(step).is_some();
    let whole = paths
        .filter(|path| !is_remote || path.is_relative() || path.starts_with(state.cwd()))
        .map(|path| normalized(&state.cwd().join(path)));
    // `{chain_dir}` is in the run's folder.
    let in_checkout = whole.filter(|path| !path.starts_with(ledger.dir.path()));
    let named = in_checkout.map(|path| path.strip_prefix(&ledger.workflow.cwd).unwrap_or(&path).display().to_string());
    let room = MAX_NOTED.saturating_sub(state.work.edited.len());
    let paths: BTreeSet<String> = named.filter(|path| !state.work.edited.contains(path)).take(room).collect();
    if !paths.is_empty() {
        cx.record(Fact::StepEdited { step: state.id.clone(), paths });
    }
}
