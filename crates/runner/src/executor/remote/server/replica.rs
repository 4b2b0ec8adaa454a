//! The server's copy of a step's files, on a machine that shares none with the client.
//!
//! What goes back is always a session together with a patch that is no older. So a step that goes on elsewhere never
//! remembers an edit that is not there.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use muster_core::layout::{RunDir, StepDir};
use muster_core::run::{Prepare, Saved, WorktreeOrder};
use muster_core::{NodeId, StepId};

use crate::blocking::blocking;
use crate::config::Config;
use crate::executor::remote::changes::{FileKind, SentFiles};
use crate::executor::remote::error::RemoteError;
use crate::executor::remote::messages::{self, Opened};
use crate::executor::remote::transfer::{RunPath, Transfer, shared_files};
use crate::files::{Cannot, append_private, create_private, read_json, replace_file};
use crate::worktree::{Worktrees, unstored_folder};
use muster_git::{Base, Manifest, Mirror};

pub(super) struct Replica {
    base: Base,
    /// Shared with other threads, because all work on it blocks.
    state: Arc<Mutex<State>>,
}

/// When a replica's changes are worth a scan of its worktree.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scan {
    Always,
    /// Only if a session has changed, which must not go back without the patch.
    WithSession,
}

struct State {
    /// Holds the server's lock file, and `dir`.
    folder: PathBuf,
    dir: RunDir,
    worktrees: Worktrees,
    owner: StepId,
    name: String,
    stage: Stage,
    /// Set if these files are left from an earlier connection, and so are at least as new as the client's.
    is_reused: bool,
    /// The files that go back, besides the patch and the run's shared ones.
    files: HashMap<RunPath, FileKind>,
    sent: SentFiles,
}

enum Stage {
    /// The commits are on their way. The mirror stays locked, so other steps wait and then need no pack of their own.
    Arriving(Box<Mirror>),
    /// Its worktree is being made for the first time.
    Creating,
    Restoring,
    Working,
    /// Its patch is final. `kept` is set if the worktree holds more than the patch does.
    Saved {
        kept: bool,
    },
}

impl Replica {
    /// Reuses the replica in `folder` if it is the one named `latest`, and otherwise starts a new one.
    pub async fn open(
        config: &Config,
        folder: PathBuf,
        owner: StepId,
        manifest: Manifest,
        latest: Option<String>,
    ) -> Result<(Self, Opened), RemoteError> {
        let (mirrors, dir) = (config.home.join("remote/repositories"), RunDir::new(folder.join("run")));
        let worktrees = Worktrees::new(config.shim(), &config.home, dir.clone());
        blocking(move || {
            let step = dir.step(&owner);
            let found: Option<String> = match latest {
                Some(_) => read_json(&messages::replica_name(&step)).map_err(RemoteError::UnnamedReplica)?,
                None => None,
            };
            let reused = found.filter(|name| latest.as_ref() == Some(name));
            if reused.is_none() && dir.path().exists() {
                delete(&worktrees, &owner, dir.path())?;
            }
            for folder in [step.path(), &dir.shared()] {
                create_private(folder).cannot("make", folder)?;
            }
            let mirror = Mirror::open(&worktrees.git, &mirrors, manifest)?;
            let is_reused = reused.is_some();
            let name = reused.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
            let opened = Opened { dir: dir.clone(), replica: name.clone(), wanted: mirror.wanted()? };
            let base = mirror.base();
            let stage = Stage::Arriving(Box::new(mirror));
            let state = State {
                folder,
                dir,
                worktrees,
                owner,
                name,
                stage,
                is_reused,
                files: HashMap::new(),
                sent: SentFiles::default(),
            };
            Ok((Self { base, state: Arc::new(Mutex::new(state)) }, opened))
        })
        .await
    }

    /// What the owner's worktree starts from.
    pub fn base(&self) -> Base {
        self.base.clone()
    }

    async fn with_state<T: Send + 'static>(&self, work: impl FnOnce(&mut State) -> T + Send + 'static) -> T {
        let state = Arc::clone(&self.state);
        blocking(move || work(&mut state.lock().unwrap_or_else(PoisonError::into_inner))).await
    }

    /// Stores a file from the client.
    pub async fn store(&self, transfer: Transfer) -> Result<(), RemoteError> {
        self.with_state(|state| state.store(transfer)).await
    }

    /// Readies the replica for a step, and turns its `Prepare` into one that a local executor can perform.
    pub async fn prepare(&self, step: &StepId, prepare: &mut Prepare) -> Result<(), RemoteError> {
        if matches!(prepare.worktree, Some(WorktreeOrder::StandIn)) {
            prepare.worktree = Some(WorktreeOrder::Create { group: NodeId::new(step.as_str()), setup: None });
        }
        let (step, prepare) = (step.clone(), prepare.clone());
        self.with_state(move |state| state.prepare(&step, &prepare)).await
    }

    /// The owner's worktree is ready. Returns the patch of what its setup command changed, if it is a new one.
    pub async fn prepared(&self) -> Result<Option<Transfer>, RemoteError> {
        self.with_state(State::prepared).await
    }

    /// Why a replica that stands in for the checkout must be kept: in the checkout, ignored files would have stayed.
    pub async fn reason_to_keep(&self) -> Option<String> {
        let folder = self
            .with_state(|state| {
                state
                    .worktrees
                    .reopen(&state.owner)
                    .ok()?
                    .tree()
                    .changed_ignored_folders(&state.worktrees.git)
                    .ok()?
                    .into_iter()
                    .next()
            })
            .await?;
        Some(format!("git ignores {folder:?}, so its files do not come back"))
    }

    /// The files that have changed since the last call.
    pub async fn changes(&self, scan: Scan) -> Result<Vec<Transfer>, RemoteError> {
        self.with_state(move |state| state.changes(scan)).await
    }

    /// The last changes, once the executor has taken the owner's final patch.
    pub async fn saved(&self, saved: &Saved) -> Result<Vec<Transfer>, RemoteError> {
        if let Some(worktree) = saved.worktree.as_ref().filter(|worktree| worktree.patch_path.is_none()) {
            let why = worktree.kept.clone().unwrap_or_default();
            return Err(RemoteError::NoPatch { worktree: worktree.path.clone(), why });
        }
        let kept = saved.worktree.as_ref().is_some_and(|worktree| worktree.kept.is_some());
        self.with_state(move |state| {
            // A reused replica that could not be restored stays `Restoring`, so its files are neither sent nor deleted.
            if matches!(state.stage, Stage::Working) {
                state.stage = Stage::Saved { kept };
            }
            state.changes(Scan::Always)
        })
        .await
    }

    /// Deletes the replica, unless it holds something that the client lacks.
    pub async fn remove(self) {
        let removal = |state: &mut State| match state.stage {
            Stage::Saved { kept: true } => Ok(()),
            Stage::Restoring if state.is_reused => Ok(()),
            _ => delete(&state.worktrees, &state.owner, &state.folder),
        };
        if let Err(error) = self.with_state(removal).await {
            tracing::warn!(%error, "a replica was not removed");
        }
    }
}

fn delete(worktrees: &Worktrees, step: &StepId, folder: &Path) -> Result<(), RemoteError> {
    worktrees.discard(step)?;
    Ok(fs::remove_dir_all(folder).cannot("remove", folder)?)
}

impl State {
    fn step(&self) -> StepDir {
        self.dir.step(&self.owner)
    }

    fn name_of(&self, path: &Path) -> Result<RunPath, RemoteError> {
        RunPath::of(&self.dir, path).ok_or_else(|| RemoteError::OutsideRun(path.to_owned()))
    }

    fn store(&mut self, transfer: Transfer) -> Result<(), RemoteError> {
        let name = transfer.header.name.clone();
        let path = name.within(&self.dir);
        if path == messages::pack(&self.step()) || path == messages::unstored_patch(&self.step()) {
            return Ok(transfer.store(&path)?);
        }
        // A reused replica's own files stay, and go back later if they differ from the client's.
        let is_newer_here = self.is_reused && path.exists() && !path.starts_with(self.dir.shared());
        if !is_newer_here {
            transfer.store(&path)?;
        } else if !transfer.matches(&path).cannot("read", &path)? {
            return Ok(());
        }
        self.mark_sent(&name)
    }

    /// Notes that the client has the file as it is now.
    fn mark_sent(&mut self, name: &RunPath) -> Result<(), RemoteError> {
        self.sent.change(&self.dir, name, FileKind::Shared)?;
        Ok(())
    }

    fn prepare(&mut self, step: &StepId, prepare: &Prepare) -> Result<(), RemoteError> {
        let dir = self.dir.step(step);
        create_private(dir.path()).cannot("make", dir.path())?;
        self.files.insert(self.name_of(&dir.session())?, FileKind::Session);
        let output_folder = messages::output_folder(&dir);
        if let Some(file) = prepare.output_file.as_ref().filter(|file| file.starts_with(&output_folder)) {
            create_private(&output_folder).cannot("make", &output_folder)?;
            self.files.insert(self.name_of(file)?, FileKind::Output);
        }
        // The rest is done once, for the owner.
        let Stage::Arriving(mirror) = &self.stage else { return Ok(()) };
        mirror.take_pack(&messages::pack(&dir))?;
        mirror.take_unstored(&messages::unstored_patch(&dir), &unstored_folder(&dir))?;
        let restores = matches!(prepare.worktree, Some(WorktreeOrder::Restore));
        if restores && !self.is_reused {
            self.worktrees.mirror(step, mirror)?;
        }
        self.stage = if restores { Stage::Restoring } else { Stage::Creating };
        // Other steps append to progress.md meanwhile. A file that counts as sent goes back as appends, never whole.
        let progress = self.dir.progress();
        append_private(&progress).cannot("make", &progress)?;
        self.mark_sent(&self.name_of(&progress)?)
    }

    fn prepared(&mut self) -> Result<Option<Transfer>, RemoteError> {
        let setup = messages::setup_patch(&self.step());
        let mut transfer = None;
        if matches!(self.stage, Stage::Creating) {
            self.worktrees.reopen(&self.owner)?.tree().write_setup(&self.worktrees.git, &setup)?;
            transfer = Transfer::of(self.name_of(&setup)?, &setup)?;
        }
        let (record, name) = (messages::replica_name(&self.step()), serde_json::json!(self.name).to_string());
        replace_file(&record, &mut name.as_bytes()).cannot("write", &record)?;
        self.stage = Stage::Working;
        Ok(transfer)
    }

    fn changes(&mut self, scan: Scan) -> Result<Vec<Transfer>, RemoteError> {
        if !matches!(self.stage, Stage::Working | Stage::Saved { .. }) {
            return Ok(Vec::new());
        }
        // Nothing counts as sent unless all of this succeeds.
        let mut sent = self.sent.clone();
        let mut changes_in = |files: Vec<(RunPath, FileKind)>| -> Result<Vec<Transfer>, _> {
            files.iter().filter_map(|(name, kind)| sent.change(&self.dir, name, *kind).transpose()).collect()
        };
        // Sessions are measured before the patch is taken, and sent after it, so the patch is never the older.
        let (sessions, mut others): (Vec<_>, Vec<_>) =
            self.files.clone().into_iter().partition(|(_, kind)| *kind == FileKind::Session);
        let sessions = changes_in(sessions)?;
        if scan == Scan::WithSession && sessions.is_empty() {
            return Ok(Vec::new());
        }
        let worktree = self.worktrees.reopen(&self.owner)?;
        if matches!(self.stage, Stage::Working) {
            worktree.refresh_patch()?;
        }
        others.extend(shared_files(&self.dir)?.into_iter().map(|name| (name, FileKind::Shared)));
        // The originals go first, since the patch is of no use without them.
        let patch = worktree.patch_files();
        for file in [patch.originals, patch.changes] {
            others.push((self.name_of(&file)?, FileKind::Patch));
        }
        let mut transfers = changes_in(others)?;
        transfers.extend(sessions);
        self.sent = sent;
        Ok(transfers)
    }
}
