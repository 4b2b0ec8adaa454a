//! `diff`, `apply` and `discard`: what becomes of the work done in worktrees.

use std::io::Read;
use std::path::PathBuf;

use muster_core::{Refusal, RunId, Status, StepId};
use schemars::JsonSchema;
use serde::Serialize;

use super::{RunHandle, select_steps};
use crate::Error;
use crate::git::{Applied, ApplyError};
use crate::worktree::{Fate, StepWorktree};

const MAX_INLINE_PATCH_BYTES: u64 = 1 << 20;

/// The worktrees of a run, after a request about them.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Patches {
    /// The run.
    pub run_id: RunId,
    /// One for each step that was asked about.
    pub steps: Vec<PatchReport>,
}

/// One step's patch.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PatchReport {
    /// The step.
    pub id: StepId,
    /// The file that holds the whole patch.
    pub patch_path: PathBuf,
    /// What was done with it.
    #[serde(flatten)]
    pub outcome: PatchOutcome,
}

/// What was done with a patch.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's sentence explains its fields")]
pub enum PatchOutcome {
    /// Nothing: this is its first MiB.
    Shown { patch: String, truncated: bool },
    /// These files of the checkout have changed.
    Applied { files: Vec<String> },
    /// The checkout already had it.
    AlreadyApplied,
    /// It changes nothing.
    Empty,
    /// It is gone, and so is its worktree.
    Discarded,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Diff,
    Apply,
    Discard,
}

impl RunHandle {
    /// The changes of one step, or of every step that has a worktree.
    pub async fn diff(&self, step: Option<&str>) -> Result<Patches, Error> {
        self.with_patches(step, Action::Diff).await
    }

    /// Applies them to the checkout, in order. Each goes in whole or not at all, and a conflict ends the series.
    pub async fn apply(&self, step: Option<&str>) -> Result<Patches, Error> {
        self.with_patches(step, Action::Apply).await
    }

    /// Deletes them.
    pub async fn discard(&self, step: Option<&str>) -> Result<Patches, Error> {
        self.with_patches(step, Action::Discard).await
    }

    async fn with_patches(&self, step: Option<&str>, action: Action) -> Result<Patches, Error> {
        let document = self.document().await?;
        let refuse = |message: String, hint: &str| Err(Refusal::new("step", message, hint).into());
        let mut worktrees = Vec::new();
        for row in select_steps(&document, step, |row| row.worktree.is_some())? {
            match StepWorktree::open(self.dir.step(&row.id)) {
                _ if row.status == Status::Running && action != Action::Diff => {
                    return refuse(format!("step {} is still running", row.id), "wait for it, or stop it");
                }
                Some(worktree) if worktree.fate() != Some(Fate::Discarded) || action == Action::Discard => {
                    worktrees.push((row.id.clone(), worktree));
                }
                _ => {}
            }
        }
        if worktrees.is_empty() {
            return refuse(
                "there is no worktree's work here".into(),
                "it was discarded, or the plan has no `worktree: true`",
            );
        }
        let acting = tokio::task::spawn_blocking(move || act_on_all(worktrees, action)).await;
        let steps = acting.map_err(|error| failure(&error, "try again"))??;
        Ok(Patches { run_id: self.id.clone(), steps })
    }
}

fn act_on_all(worktrees: Vec<(StepId, StepWorktree)>, action: Action) -> Result<Vec<PatchReport>, Error> {
    let mut reports: Vec<PatchReport> = Vec::new();
    for (id, worktree) in worktrees {
        let outcome = act(&worktree, action).map_err(|error| {
            let mut details = error.details().clone().within(&id);
            if action == Action::Apply && !reports.is_empty() {
                let done: Vec<&str> = reports.iter().map(|report| report.id.as_str()).collect();
                details.hint += &format!("; before it, these went in: {}", done.join(", "));
            }
            Error::Failed(details)
        })?;
        reports.push(PatchReport { id, patch_path: worktree.patch_path(), outcome });
    }
    Ok(reports)
}

fn act(worktree: &StepWorktree, action: Action) -> Result<PatchOutcome, Error> {
    let path = worktree.patch_path();
    let git_failed = |error: String| failure(&error, "nothing has been changed");
    if action != Action::Discard {
        worktree.refresh_patch().map_err(git_failed)?;
    }
    Ok(match action {
        Action::Diff => {
            let mut start = Vec::new();
            let read =
                std::fs::File::open(&path).and_then(|file| file.take(MAX_INLINE_PATCH_BYTES).read_to_end(&mut start));
            let truncated = read.map_err(|error| Error::storage(&path, &error))? as u64 == MAX_INLINE_PATCH_BYTES;
            PatchOutcome::Shown { patch: String::from_utf8_lossy(&start).into_owned(), truncated }
        }
        Action::Apply => match worktree.apply() {
            Ok(Applied::Changed { files }) => PatchOutcome::Applied { files },
            Ok(Applied::Already) => PatchOutcome::AlreadyApplied,
            Ok(Applied::Empty) => PatchOutcome::Empty,
            Err(error @ ApplyError::Conflict { .. }) => {
                return Err(failure(&error, &format!("the patch is {}", path.display())));
            }
            Err(error) => return Err(failure(&error, "the patch is kept")),
        },
        Action::Discard => worktree.discard().map(|()| PatchOutcome::Discarded).map_err(git_failed)?,
    })
}

fn failure(cause: &impl ToString, hint: &str) -> Error {
    Error::Failed(Refusal::new("", cause.to_string(), hint))
}
