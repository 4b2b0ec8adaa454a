//! What the client and the server say to each other, in the order that they say it, and the files that both know.

use std::collections::BTreeMap;
use std::path::PathBuf;

use muster_core::layout::{RunDir, StepDir};
use muster_core::run::{Effect, Event};
use muster_core::{RunId, StepId};
use serde::{Deserialize, Serialize};

use crate::executor::health::Check;
use muster_git::{Base, Manifest, Wanted};

/// The hidden subcommand that runs the server.
pub const REMOTE_COMMAND: &str = "__remote";

/// Starts the server's first line. A login shell may have printed anything before it.
pub(super) const GREETING: &str = "muster-remote ";
pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The server's first line. Every version must be able to read this.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Greeting {
    pub version: String,
    /// The Slurm job that the server runs in, if any.
    pub job: Option<String>,
    pub node: Option<String>,
}

/// The client's first line.
#[derive(Serialize, Deserialize)]
pub(super) struct Settings {
    pub env: BTreeMap<String, String>,
    pub lost_after_ms: u64,
}

#[derive(Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "nearly every message is an effect")]
pub(super) enum ToServer {
    /// Answered by [`ToClient::Diagnosis`]. The folders must be there.
    Diagnose { folders: Vec<PathBuf> },
    /// Claims a step. With [`Files::Copied`], answered by [`ToClient::Opened`].
    Open { step: StepId, files: Files },
    /// For that step, or for one that runs on its behalf.
    Effect(Effect),
    /// All of the step's work has arrived, so the server may delete its replica.
    Done,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Files {
    /// Both ends see this folder. `base` is what a new worktree starts from.
    Shared { dir: RunDir, base: Option<Base> },
    /// The server works on a replica. If it still has the one named `replica`, that is at least as new as the client's.
    Copied { run: RunId, manifest: Box<Manifest>, replica: Option<String> },
}

#[derive(Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "nearly every message is an event")]
pub(super) enum ToClient {
    Diagnosis(Vec<Check>),
    Opened(Opened),
    Event(Event),
    /// The server gives up, for this reason.
    Leaving(String),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Opened {
    /// The server's folder that stands for the run's.
    pub dir: RunDir,
    /// The name of this replica of the step.
    pub replica: String,
    /// Set if a bundle must come.
    pub wanted: Option<Wanted>,
}

/// The commits that the server lacks.
pub(super) fn pack(dir: &StepDir) -> PathBuf {
    dir.path().join("commits.pack")
}

/// The checkout's filtered and large files, which no repository may hold.
pub(super) fn unstored_patch(dir: &StepDir) -> PathBuf {
    dir.path().join("unstored.patch")
}

/// What a worktree's setup command changed, which is not the child's work.
pub(super) fn setup_patch(dir: &StepDir) -> PathBuf {
    dir.path().join("setup.patch")
}

/// Holds the server's stand-in for an `output` file.
pub(super) fn output_folder(dir: &StepDir) -> PathBuf {
    dir.path().join("output-file")
}

/// Where a replica keeps its own name. The client has the name in its journal; muster 0.1.0 had it in this file too.
pub(super) fn replica_name(dir: &StepDir) -> PathBuf {
    dir.path().join("copy.json")
}
