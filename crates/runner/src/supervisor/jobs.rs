//! Effects that take time: git, shell commands, and admitting a child's plan. Each ends in one event.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use muster_core::acceptance::{Changes, CommandOutcome};
use muster_core::journal::Workplace;
use muster_core::layout::StepDir;
use muster_core::run::{Delegation, Event, Prepare, Saved, Shell, WorktreeOrder};
use muster_core::{NodeId, StepId};
use tokio::sync::{OnceCell, oneshot};
use tokio::task::JoinSet;

use super::step_files::fork_session;
use crate::Engine;
use crate::git::{self, Base};
use crate::shim::Capture;
use crate::worktree::StepWorktree;

/// How much of a diff a reviewer is shown.
const DIFF_BYTES: usize = 200 << 10;

type SharedBase = Arc<OnceCell<Result<Base, String>>>;

pub(super) struct Jobs {
    engine: Engine,
    running: JoinSet<Event>,
    /// Dropping a sender ends that step's command.
    interrupts: HashMap<StepId, oneshot::Sender<()>>,
    /// The state of the checkout that each group's worktrees start from.
    bases: HashMap<(NodeId, PathBuf), SharedBase>,
}

impl Jobs {
    pub fn new(engine: Engine) -> Self {
        Self { engine, running: JoinSet::new(), interrupts: HashMap::new(), bases: HashMap::new() }
    }

    /// The next outcome; `None` at once if no job is running.
    pub async fn next(&mut self) -> Option<Event> {
        self.running.join_next().await?.inspect_err(|error| tracing::error!(%error, "a job was lost")).ok()
    }

    pub fn interrupt(&mut self, step: &StepId) {
        self.interrupts.remove(step);
    }

    fn commands(&mut self, step: &StepId) -> Commands {
        let (sender, interrupt) = oneshot::channel();
        self.interrupts.insert(step.clone(), sender);
        Commands { shim: self.engine.config.shim(), interrupt }
    }

    pub fn prepare(&mut self, step: StepId, dir: StepDir, prepare: Prepare) {
        let commands = self.commands(&step);
        let base = match &prepare.worktree {
            Some(WorktreeOrder::Create { group, .. }) => {
                self.bases.entry((group.clone(), prepare.cwd.clone())).or_default().clone()
            }
            _ => SharedBase::default(),
        };
        self.running.spawn(async move { Event::Prepared(step, workplace(dir, prepare, base, commands).await) });
    }

    pub fn inspect(&mut self, step: StepId, cwd: PathBuf, baseline: String) {
        self.running.spawn(async move { Event::Inspected(step, blocking(move || changes(&cwd, &baseline)).await) });
    }

    pub fn verify(&mut self, step: StepId, shell: Shell) {
        let commands = self.commands(&step);
        self.running.spawn(async move { Event::Verified(step, commands.run(shell, Path::new("")).await) });
    }

    pub fn admit(&mut self, step: StepId, delegation: Delegation) {
        let engine = self.engine.clone();
        self.running.spawn(async move {
            let admitted = engine.admit(delegation.plan, &delegation.caller).await;
            Event::Admitted(step, delegation.request, admitted.map(Box::new).map_err(|error| error.to_string()))
        });
    }

    pub fn collect_worktree(&mut self, step: StepId, dir: StepDir, keep: Option<&'static str>, saved: Saved) {
        self.running.spawn(async move {
            let collected = blocking(move || Ok(StepWorktree::open(dir).map(|worktree| worktree.collect(keep)))).await;
            Event::Saved(step, Saved { worktree: collected.unwrap_or_default(), ..saved })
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

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}

async fn workplace(dir: StepDir, prepare: Prepare, base: SharedBase, commands: Commands) -> Result<Workplace, String> {
    let Prepare { cwd, fork, worktree, baseline, .. } = prepare;
    let (session, checkout) = (dir.session(), cwd.clone());
    let worktree = match worktree {
        None => None,
        Some(WorktreeOrder::Restore) => {
            let worktree = StepWorktree::open(dir).ok_or("the record of its worktree is gone; start a new run")?;
            Some(blocking(move || worktree.restore().map(|()| worktree.describe())).await?)
        }
        Some(WorktreeOrder::Create { setup, .. }) => {
            let base = base
                .get_or_init(|| blocking(move || git::base(&checkout).map_err(|error| error.to_string())))
                .await
                .clone()?;
            let worktree = blocking(move || StepWorktree::create(dir, &base)).await?;
            Some(set_up(worktree, setup, commands).await?.describe())
        }
    };
    let cwd = worktree.as_ref().map_or(cwd, |worktree| worktree.cwd.clone());
    blocking(move || {
        if let Some(parent) = fork.filter(|_| !session.exists()) {
            let forked = fork_session(&parent, &session, &cwd);
            forked.map_err(|error| format!("cannot fork {}: {error}; use `context: fresh`", parent.display()))?;
        }
        let snapshot = baseline.then(|| git::snapshot(&cwd)).transpose().map_err(|error| error.to_string())?;
        Ok(Workplace { worktree, baseline: snapshot.map(|snapshot| snapshot.to_string()) })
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
    Ok(Changes { changed, files, root, prefix, newly_staged, diff })
}
