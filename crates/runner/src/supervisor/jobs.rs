//! Effects that take time: git and shell commands. Each ends in one outcome.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use muster_core::StepId;
use muster_core::acceptance::{Changes, CommandOutcome};
use muster_core::journal::Workplace;
use muster_core::layout::StepDir;
use muster_core::run::{Prepare, Saved, Shell, WorktreeOrder};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::step_files::fork_session;
use super::worker::Outcome;
use crate::git;
use crate::shim::Capture;
use crate::worktree::{Bases, StepWorktree, blocking};

/// How much of a diff a reviewer is shown.
const DIFF_BYTES: usize = 200 << 10;

pub(super) struct Jobs {
    shim: Vec<OsString>,
    running: JoinSet<(StepId, Outcome)>,
    /// Dropping a sender ends that step's command.
    interrupts: HashMap<StepId, oneshot::Sender<()>>,
    bases: Bases,
}

impl Jobs {
    pub fn new(shim: Vec<OsString>, bases: Bases) -> Self {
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

    fn commands(&mut self, step: &StepId) -> Commands {
        let (sender, interrupt) = oneshot::channel();
        self.interrupts.insert(step.clone(), sender);
        Commands { shim: self.shim.clone(), interrupt }
    }

    pub fn prepare(&mut self, step: StepId, dir: StepDir, prepare: Prepare) {
        let (commands, bases) = (self.commands(&step), self.bases.clone());
        self.running.spawn(async move { (step, Outcome::Prepared(workplace(dir, prepare, bases, commands).await)) });
    }

    pub fn inspect(&mut self, step: StepId, cwd: PathBuf, baseline: String) {
        self.running.spawn(async move { (step, Outcome::Inspected(blocking(move || changes(&cwd, &baseline)).await)) });
    }

    pub fn verify(&mut self, step: StepId, shell: Shell) {
        let commands = self.commands(&step);
        self.running.spawn(async move { (step, Outcome::Verified(commands.run(shell, Path::new("")).await)) });
    }

    pub fn collect_worktree(&mut self, step: StepId, dir: StepDir, keep: Option<String>, mut saved: Saved) {
        self.running.spawn(async move {
            let collect = move || Ok(StepWorktree::open(dir).map(|worktree| worktree.collect(keep.as_deref())));
            saved.worktree = blocking(collect).await.unwrap_or_default();
            (step, Outcome::Saved(saved))
        });
    }
}

struct Commands {
    shim: Vec<OsString>,
    interrupt: oneshot::Receiver<()>,
}

impl Commands {
    async fn run(self, shell: Shell, from: &Path) -> CommandOutcome {
        let capture = Capture {
            shim: &self.shim,
            argv: ["sh", "-c", &shell.script].map(Into::into).into(),
            cwd: &from.join(shell.cwd),
            env: shell.env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            limit: Duration::from_millis(shell.timeout_ms),
            tail_bytes: shell.tail_bytes,
        };
        capture.run(async { drop(self.interrupt.await) }).await
    }
}

async fn workplace(dir: StepDir, prepare: Prepare, bases: Bases, commands: Commands) -> Result<Workplace, String> {
    let Prepare { cwd, fork, worktree, baseline, .. } = prepare;
    let session = dir.session();
    let worktree = match worktree {
        // The checkout itself is in reach.
        None | Some(WorktreeOrder::StandIn) => None,
        Some(WorktreeOrder::Restore) => {
            let worktree = StepWorktree::reopen(dir)?;
            Some(blocking(move || worktree.restore().map(|()| worktree.describe())).await?)
        }
        Some(WorktreeOrder::Create { group, setup }) => {
            let base = bases.of(&group, &cwd).await?;
            let worktree = blocking(move || StepWorktree::create(dir, &base)).await?;
            Some(set_up(worktree, setup, commands).await?.describe())
        }
    };
    let cwd = worktree.as_ref().map_or(cwd, |worktree| worktree.cwd.clone());
    blocking(move || {
        fork.map(|parent| fork_session(&parent, &session, &cwd)).transpose()?;
        let snapshot = baseline.then(|| git::snapshot(&cwd)).transpose().map_err(|error| error.to_string())?;
        let mut workplace = Workplace::default();
        (workplace.worktree, workplace.baseline) = (worktree, snapshot.map(|snapshot| snapshot.to_string()));
        Ok(workplace)
    })
    .await
}

async fn set_up(mut worktree: StepWorktree, setup: Option<Shell>, commands: Commands) -> Result<StepWorktree, String> {
    let Some(setup) = setup else { return Ok(worktree) };
    let script = setup.script.clone();
    let outcome = commands.run(setup, &worktree.describe().cwd).await;
    blocking(move || {
        if outcome.exit_code == Some(0) {
            return worktree.mark_baseline().map(|()| worktree);
        }
        worktree.discard()?;
        let how = if outcome.timed_out { "timed out" } else { "failed" };
        Err(format!("the worktree's setup command `{script}` {how}:\n{}{}", outcome.stdout, outcome.stderr))
    })
    .await
}

fn changes(cwd: &Path, baseline: &str) -> Result<Changes, String> {
    let before = baseline.parse::<git::Snapshot>().map_err(|error| error.to_string())?;
    let git::Changes { changed, files, prefix, newly_staged, diff } =
        git::changes_since(cwd, &before, DIFF_BYTES).map_err(|error| error.to_string())?;
    let (cwd, prefix) = (cwd.canonicalize().map_err(|error| error.to_string())?, PathBuf::from(prefix));
    let root = cwd.ancestors().nth(prefix.components().count()).unwrap_or(&cwd).to_owned();
    let files = files.filter(|files| files.len() < git::MAX_LISTED_FILES);
    let mut changes = Changes::default();
    (changes.changed, changes.files, changes.newly_staged) = (changed, files, newly_staged);
    (changes.root, changes.prefix, changes.diff) = (root, prefix, diff);
    Ok(changes)
}
