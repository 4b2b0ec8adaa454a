//! The evidence on a child's work, and the status that it earns.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Status, StepId};

/// One pass over everything that is configured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Round {
    /// The child's report block.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Arc<Value>>,
    /// The commands that ran.
    pub verify_runs: Vec<VerifyRun>,
    /// What reviewers said. They run only on work that has passed all else.
    pub reviews: Vec<ReviewResult>,
    /// Why the work was not accepted. Empty if it was.
    pub failures: Vec<String>,
}

/// One run of a verify command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct VerifyRun {
    /// The command's name.
    pub id: String,
    /// The command.
    pub command: String,
    /// Its round, from 1.
    pub round: u64,
    /// How it went.
    pub status: VerifyStatus,
    /// Its exit status, if it exited by itself.
    pub exit_code: Option<i32>,
    /// The end of its stdout.
    pub stdout: String,
    /// The end of its stderr.
    pub stderr: String,
    /// How long it took.
    pub duration_ms: u64,
}

/// How a verify command went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum VerifyStatus {
    /// It exited with 0.
    Passed,
    /// It did not.
    Failed,
    /// It reached its time limit.
    TimedOut,
    /// It did not pass, and has `allowFailure`.
    AllowedFailure,
    /// It could not start, through no doing of the child's.
    NotStarted,
}

/// What a reviewer said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ReviewResult {
    /// The reviewer.
    #[serde(default)]
    pub agent: String,
    /// Its judgement.
    pub verdict: ReviewVerdict,
    /// What it found.
    #[serde(default)]
    pub findings: Vec<String>,
}

/// A reviewer's judgement.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ReviewVerdict {
    /// The work may go ahead.
    NoBlockers,
    /// It must be mended first.
    Blockers,
}

/// The highest check that work has passed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AcceptanceStatus {
    /// The child has reported on it.
    Attested,
    /// The report meets the criteria, holds the evidence, and agrees with git.
    Checked,
    /// A command has passed, and so has every one that must.
    Verified,
    /// A reviewer has found no blockers.
    Reviewed,
    /// Something that is configured fails.
    Rejected,
}

/// How a shell command ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CommandOutcome {
    /// Its exit status, if it exited by itself.
    pub exit_code: Option<i32>,
    /// Whether it reached its time limit.
    pub timed_out: bool,
    /// The end of its stdout.
    pub stdout: String,
    /// The end of its stderr, or why it could not start.
    pub stderr: String,
    /// How long it took.
    pub duration_ms: u64,
    /// Set if it could not start.
    #[doc(hidden)]
    #[serde(default)]
    pub start_error: Option<StartError>,
}

/// Why a command could not start.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StartError {
    /// Its program or its folder is missing or unusable, as this says. The child may have caused that.
    Obstacle(String),
    /// muster or the machine failed.
    Fault(String),
}

impl CommandOutcome {
    /// A command that never ran, for this reason.
    pub fn not_run(why: String) -> Self {
        Self { stderr: why.clone(), start_error: Some(StartError::Fault(why)), ..Self::default() }
    }
}

/// What has changed in a child's tree since it started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Changes {
    /// Whether anything has.
    pub changed: bool,
    /// The files, from `root`. `None` if git cannot name them all.
    pub files: Option<Vec<String>>,
    /// The repository's root.
    pub root: PathBuf,
    /// The child's folder, from `root`.
    pub prefix: PathBuf,
    /// Files that are staged now, and were not.
    pub newly_staged: Vec<String>,
    /// The diff, cut to a size that a reviewer can read.
    pub diff: String,
}

/// A child's git worktree, and what it made there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Worktree {
    /// Where it is, or was.
    pub path: PathBuf,
    /// The child's folder in it.
    pub cwd: PathBuf,
    /// The root of the checkout that it is a copy of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkout: Option<PathBuf>,
    /// The step, or the shared worktree, whose result it started from. Its patch holds that too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<StepId>,
    /// Its name, if the steps of a chain or a loop share it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared: Option<StepId>,
    /// The one of those steps that shows the patch: the last to have ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch_step: Option<StepId>,
    /// The status of that chain or loop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_status: Option<Status>,
    /// Everything that the child changed, once it has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch_path: Option<PathBuf>,
    /// The patch's size.
    #[serde(default)]
    pub files_changed: u64,
    /// Lines added.
    #[serde(default)]
    pub insertions: u64,
    /// Lines removed.
    #[serde(default)]
    pub deletions: u64,
    /// The first of the changed files.
    #[serde(default)]
    pub files: Vec<String>,
    /// Why the worktree is still there after the child has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<String>,
    /// Whether its patch is in the checkout.
    #[serde(default)]
    pub applied: bool,
    /// Whether its patch is on a branch.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub branched: bool,
    /// Whether it and its patch have been deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub discarded: bool,
}

impl Worktree {
    pub(crate) fn without_patch(self) -> Self {
        Self { patch_path: None, files_changed: 0, insertions: 0, deletions: 0, files: Vec::new(), kept: None, ..self }
    }

    /// Whether it has changes that are not applied, on a branch or discarded.
    #[doc(hidden)]
    pub fn is_pending(&self) -> bool {
        self.files_changed > 0 && !self.applied && !self.branched && !self.discarded
    }

    /// Notes what has become of the patch.
    #[doc(hidden)]
    pub fn settle(&mut self, fate: Fate) {
        match fate {
            Fate::Applied => self.applied = true,
            Fate::Branched => self.branched = true,
            Fate::Discarded => {
                self.discarded = true;
                self.kept = None;
            }
        }
    }
}

/// What has become of a worktree's patch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Fate {
    /// It is in the checkout.
    Applied,
    /// It has been deleted, with its worktree.
    Discarded,
    /// It is on a branch.
    Branched,
}
