//! The patches of a run's worktrees.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use muster_core::Refusal;
use muster_core::control::{self, Destination};
use muster_runner::{Engine, Error, PatchOutcome, Patches, RunHandle, select_steps};

use crate::args::{Only, Target};
use crate::output::{Output, print_file, say, warning};
use crate::render;
use crate::signals::Interrupts;

/// As text, the patches go out whole and unchanged, so that `git apply` takes them.
pub fn diff(patches: &Patches, output: Output) -> Result<(), Error> {
    match output {
        Output::Json => output.result(patches, render::patches),
        Output::Text => {
            patches.warnings.iter().for_each(|text| say(&warning(text)));
            patches.steps.iter().try_for_each(|step| print_file(&step.patch_path))
        }
    }
}

/// It fails if it leaves conflict markers, as git does.
pub async fn apply(
    engine: &Engine,
    target: Target,
    only: Option<Only>,
    to: Destination,
    output: Output,
) -> Result<ExitCode, Error> {
    let (run, step) = (engine.open(&target.id)?, target.step.as_deref());
    if only.is_none() && output == Output::Text && io::stdin().is_terminal() && io::stderr().is_terminal() {
        confirm_unaccepted(&run, step).await?;
    }
    let mut interrupts = Interrupts::catch()?;
    let patches =
        run.apply_until(step, only.map(|Only::Complete| control::Only::Complete), to, interrupts.next()).await?;
    output.result(&patches, render::patches)?;
    patches.warnings.iter().for_each(|text| say(&warning(text)));
    let has_markers = patches.steps.iter().any(|step| matches!(step.outcome, PatchOutcome::Conflicted { .. }));
    Ok(if has_markers { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Asks before work goes in that is unfinished, or that a check has rejected.
async fn confirm_unaccepted(run: &RunHandle, step: Option<&str>) -> Result<(), Error> {
    let document = run.document().await?;
    // The patch of a step that was lost has not been counted yet.
    let mut rows = document.patch_holders(select_steps(&document, step, |_| true)?);
    rows.retain(|row| {
        let has_work =
            row.worktree.as_ref().is_some_and(|it| it.is_pending() || (it.patch_path.is_none() && !it.discarded));
        has_work && document.is_unaccepted(row) && row.status_of_work() != muster_core::Status::Running
    });
    if rows.is_empty() {
        return Ok(());
    }
    for row in rows {
        say(&warning(&format!("{} {}", row.id, row.standing())));
    }
    say("Apply that work too? [y/N]");
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()?.ok()).await.ok().flatten();
    if answer.is_some_and(|answer| ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())) {
        return Ok(());
    }
    Err(Error::Failed(Refusal::new("", "nothing was applied", "`--only complete` applies just the complete work")))
}
