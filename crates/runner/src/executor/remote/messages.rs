//! What the two ends say to each other, in the order that they say it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use muster_core::layout::{RunDir, StepDir};
use muster_core::{RunId, StepId};
use serde::{Deserialize, Serialize};

use crate::Check;
use crate::executor::local::{Order, Outcome};
use crate::git::{Base, Shipment, Wanted};

/// Starts the far end's first line. A login shell may have printed anything before it.
pub(super) const GREETING: &str = "muster-remote ";
pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Every version must be able to read this.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Greeting {
    pub version: String,
    /// Slurm's.
    pub job: Option<String>,
    pub node: Option<String>,
}

/// The near end's first line.
#[derive(Serialize, Deserialize)]
pub(super) struct Terms {
    pub env: BTreeMap<String, String>,
    pub lost_after_ms: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToFar {
    /// Answered by [`ToNear::Diagnosis`]. The folders must be there.
    Diagnose { folders: Vec<PathBuf> },
    /// Claims a step. With [`Files::Copied`], answered by [`ToNear::Opened`].
    Open { step: StepId, files: Files },
    /// For that step, or for one that runs on its behalf.
    Order(StepId, Order),
    /// All of the step's work has arrived, so the far end may forget it.
    Done,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Files {
    /// Both ends see this folder. `base` is what a new worktree starts from.
    Shared { dir: RunDir, base: Option<Base> },
    /// The far end works on a copy. If it still has the one named `copy`, that is the latest.
    Copied { run: RunId, shipment: Box<Shipment>, copy: Option<String> },
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToNear {
    Diagnosis(Vec<Check>),
    Opened(Opened),
    Outcome(StepId, Outcome),
    /// The far end gives up, for this reason.
    Leaving(String),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Opened {
    /// The folder that stands for the run's.
    pub dir: RunDir,
    /// Names this copy of the step.
    pub copy: String,
    /// Set if a bundle must come.
    pub wanted: Option<Wanted>,
}

/// The commits that the far end lacks.
pub(super) fn bundle(dir: &StepDir) -> PathBuf {
    dir.path().join("commits.bundle")
}

/// What a worktree's setup command changed, which is not the child's work.
pub(super) fn setup_patch(dir: &StepDir) -> PathBuf {
    dir.path().join("setup.patch")
}

/// Holds the far end's stand-in for an `output` file.
pub(super) fn output_folder(dir: &StepDir) -> PathBuf {
    dir.path().join("output-file")
}

/// Holds the name of the step's latest copy.
pub(super) fn copy_record(dir: &StepDir) -> PathBuf {
    dir.path().join("copy.json")
}
