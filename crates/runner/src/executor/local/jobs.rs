//! Effects that take time: git and shell commands. Each ends in one outcome.

use std::collections::HashMap;
use std::path::PathBuf;

use muster_core::StepId;
use muster_core::layout::StepDir;
use muster_core::run::{Prepare, Saved, Shell};
use muster_platform::process::Shim;
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Outcome, workplace};
use crate::worktree::Bases;

pub(super) struct Jobs {
    shim: Shim,
    running: JoinSet<(StepId, Outcome)>,
    /// Dropping a guard ends that step's command.
    interrupts: HashMap<StepId, DropGuard>,
    bases: Bases,
}

impl Jobs {
    pub fn new(shim: Shim, bases: Bases) -> Self {
        Self { shim, running: JoinSet::new(), interrupts: HashMap::new(), bases }
    }

    /// The next outcome; `None` at once if no job is running.
    pub async fn next(&mut self) -> Option<(StepId, Outcome)> {
        self.running.join_next().await?.inspect_err(|error| tracing::error!(%error, "a job was lost")).ok()
    }

    pub fn interrupt(&mut self, step: &StepId) {
        self.interrupts.remove(step);
    }

    /// Ends every command, and waits for every job.
    pub async fn halt(&mut self) {
        self.interrupts.clear();
        while self.running.join_next().await.is_some() {}
    }

    fn token(&mut self, step: &StepId) -> CancellationToken {
        let token = CancellationToken::new();
        self.interrupts.insert(step.clone(), token.clone().drop_guard());
        token
    }

    pub fn prepare(&mut self, step: StepId, dir: StepDir, prepare: Prepare) {
        let (cancel, bases, shim) = (self.token(&step), self.bases.clone(), self.shim.clone());
        self.running.spawn(async move {
            (step, Outcome::Prepared(workplace::prepare(&shim, dir, prepare, &bases, &cancel).await))
        });
    }

    pub fn inspect(&mut self, step: StepId, cwd: PathBuf, baseline: String) {
        let (cancel, shim) = (self.token(&step), self.shim.clone());
        self.running
            .spawn(async move { (step, Outcome::Inspected(workplace::changes(&shim, cwd, baseline, &cancel).await)) });
    }

    pub fn verify(&mut self, step: StepId, shell: Shell) {
        let (cancel, shim) = (self.token(&step), self.shim.clone());
        self.running.spawn(async move { (step, Outcome::Verified(super::shell::run(&shim, shell, &cancel).await)) });
    }

    pub fn collect_worktree(&mut self, step: StepId, dir: StepDir, keep: Option<String>, mut saved: Saved) {
        let (cancel, shim) = (self.token(&step), self.shim.clone());
        self.running.spawn(async move {
            saved.worktree = workplace::collect_worktree(&shim, dir, keep, &cancel).await;
            (step, Outcome::Saved(saved))
        });
    }
}
