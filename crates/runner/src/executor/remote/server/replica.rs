//! The far end's copy of a step's files, on a machine that shares none.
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

use crate::executor::remote::messages::{self, Opened};
use crate::executor::remote::transfer::{Growth, Known, Name, Parcel, shared_files};
use crate::files::{create_private, read_json, write_json};
use crate::git::{Base, Mirror, Shipment};
use crate::worktree::{StepWorktree, blocking};

pub(super) struct Copy {
    base: Base,
    /// Its work blocks, and is done on other threads.
    state: Arc<Mutex<State>>,
}

struct State {
    /// Holds the lock, and `dir`.
    folder: PathBuf,
    dir: RunDir,
    owner: StepId,
    name: String,
    stage: Stage,
    /// Set if these files are from an earlier stay, and so at least as new as the near end's.
    is_latest: bool,
    /// The files that go back, besides the patch and the run's shared ones.
    files: HashMap<Name, Growth>,
    known: Known,
}

enum Stage {
    /// Others wait for the mirror meanwhile, and then find that it has their commits too.
    Arriving(Box<Mirror>),
    /// Its worktree is being made for the first time.
    Creating,
    Restoring,
    Working,
    /// Its patch is final. `kept` is set if the worktree holds more than that.
    Saved {
        kept: bool,
    },
}

fn text(error: impl ToString) -> String {
    error.to_string()
}

impl Copy {
    pub async fn open(
        home: &Path,
        folder: PathBuf,
        owner: StepId,
        shipment: Shipment,
        latest: Option<String>,
    ) -> Result<(Self, Opened), String> {
        let (mirrors, dir) = (home.join("remote/repositories"), RunDir::new(folder.join("run")));
        blocking(move || {
            let step = dir.step(&owner);
            let here: Option<String> = read_json(&messages::copy_record(&step)).map_err(text)?;
            let latest = latest.filter(|name| here.as_ref() == Some(name));
            if latest.is_none() && dir.path().exists() {
                clear(&step, dir.path())?;
            }
            create_private(step.path()).and_then(|()| create_private(&dir.shared())).map_err(text)?;
            let mirror = Mirror::open(&mirrors, shipment).map_err(text)?;
            let (is_latest, name) = (latest.is_some(), latest.unwrap_or_else(|| uuid::Uuid::new_v4().to_string()));
            let opened = Opened { dir: dir.clone(), copy: name.clone(), wanted: mirror.wanted().map_err(text)? };
            let (base, stage) = (mirror.base(), Stage::Arriving(Box::new(mirror)));
            let state =
                State { folder, dir, owner, name, stage, is_latest, files: HashMap::new(), known: Known::default() };
            Ok((Self { base, state: Arc::new(Mutex::new(state)) }, opened))
        })
        .await
    }

    pub fn base(&self) -> Base {
        self.base.clone()
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let state = Arc::clone(&self.state);
        blocking(move || work(&mut state.lock().unwrap_or_else(PoisonError::into_inner))).await
    }

    pub async fn accept(&self, parcel: Parcel) -> Result<(), String> {
        self.with(|state| state.accept(parcel)).await
    }

    /// Turns the order into one that a worker can perform here.
    pub async fn prepare(&self, step: &StepId, prepare: &mut Prepare) -> Result<(), String> {
        if matches!(prepare.worktree, Some(WorktreeOrder::StandIn)) {
            prepare.worktree = Some(WorktreeOrder::Create { group: NodeId::new(step.as_str()), setup: None });
        }
        let (step, prepare) = (step.clone(), prepare.clone());
        self.with(move |state| state.prepare(&step, &prepare)).await
    }

    /// The owner is ready. Returns what its setup command changed.
    pub async fn prepared(&self) -> Result<Vec<Parcel>, String> {
        self.with(|state| {
            let (step, file) = (state.step(), messages::setup_patch(&state.step()));
            let is_new = matches!(state.stage, Stage::Creating);
            is_new.then(|| StepWorktree::reopen(step.clone())?.write_setup(&file)).transpose()?;
            write_json(&messages::copy_record(&step), &state.name).map_err(text)?;
            state.stage = Stage::Working;
            Ok(Parcel::of(state.name_of(&file)?, &file).map_err(text)?.into_iter().filter(|_| is_new).collect())
        })
        .await
    }

    /// Why a copy that stands in for the checkout must stay. There, a folder that git ignores would have kept its files.
    pub async fn reason_to_stay(&self) -> Option<String> {
        let folder = self.with(|state| StepWorktree::reopen(state.step())?.ignored_folder()).await.ok()??;
        Some(format!("git ignores {folder:?}, so its files do not come back"))
    }

    /// All that has changed.
    pub async fn work(&self) -> Result<Vec<Parcel>, String> {
        self.with(|state| state.work(|_| true)).await
    }

    /// The same, but nothing unless a session has changed. That spares git.
    pub async fn work_if_noted(&self) -> Result<Vec<Parcel>, String> {
        self.with(|state| state.work(|files| !files.is_empty())).await
    }

    /// The worker has taken the last patch.
    pub async fn saved(&self, saved: &Saved) -> Result<Vec<Parcel>, String> {
        let stage = Stage::Saved { kept: saved.worktree.as_ref().is_some_and(|worktree| worktree.kept.is_some()) };
        if let Some(worktree) = saved.worktree.as_ref().filter(|worktree| worktree.patch_path.is_none()) {
            return Err(format!("{}: {}", worktree.path.display(), worktree.kept.as_deref().unwrap_or_default()));
        }
        self.with(|state| {
            // An earlier stay's files that could not be taken up again must neither be sent nor go.
            if matches!(state.stage, Stage::Working) {
                state.stage = stage;
            }
            state.work(|_| true)
        })
        .await
    }

    /// Removes it, unless it holds something that the near end lacks.
    pub async fn remove(self) {
        let removal = |state: &mut State| match state.stage {
            Stage::Saved { kept: true } => Ok(()),
            Stage::Restoring if state.is_latest => Ok(()),
            _ => clear(&state.step(), &state.folder),
        };
        let _ = self.with(removal).await;
    }
}

fn clear(step: &StepDir, folder: &Path) -> Result<(), String> {
    StepWorktree::open(step.clone()).map(|worktree| worktree.discard()).transpose()?;
    fs::remove_dir_all(folder).map_err(|error| format!("cannot remove {}: {error}", folder.display()))
}

impl State {
    fn step(&self) -> StepDir {
        self.dir.step(&self.owner)
    }

    fn name_of(&self, path: &Path) -> Result<Name, String> {
        Name::of(&self.dir, path).ok_or_else(|| format!("{} is outside the step's folder", path.display()))
    }

    fn accept(&mut self, parcel: Parcel) -> Result<(), String> {
        let (name, path) = (parcel.label.name.clone(), parcel.label.name.within(&self.dir));
        if self.is_latest
            && path.exists()
            && !path.starts_with(self.dir.shared())
            && path != messages::bundle(&self.step())
        {
            return Ok(());
        }
        parcel.store(&path)?;
        if path == messages::bundle(&self.step()) { Ok(()) } else { self.note(&name) }
    }

    /// The near end has the file as it is now.
    fn note(&mut self, name: &Name) -> Result<(), String> {
        self.known.change(&self.dir, name, Growth::Any).map(drop).map_err(text)
    }

    fn prepare(&mut self, step: &StepId, prepare: &Prepare) -> Result<(), String> {
        let dir = self.dir.step(step);
        self.files.insert(self.name_of(&dir.session())?, Growth::Log);
        if let Some(file) = prepare.output_file.as_ref().filter(|file| file.starts_with(messages::output_folder(&dir)))
        {
            create_private(&messages::output_folder(&dir)).map_err(text)?;
            self.files.insert(self.name_of(file)?, Growth::Any);
        }
        let Stage::Arriving(mirror) = &self.stage else { return Ok(()) };
        mirror.take(&messages::bundle(&dir)).map_err(text)?;
        let restores = matches!(prepare.worktree, Some(WorktreeOrder::Restore));
        if restores && !self.is_latest {
            StepWorktree::mirror(dir, mirror)?;
        }
        self.stage = if restores { Stage::Restoring } else { Stage::Creating };
        // Others append to this at the same time, so it must never go back whole.
        crate::files::append_private(&self.dir.progress()).map_err(text)?;
        self.note(&self.name_of(&self.dir.progress())?)
    }

    fn work(&mut self, is_due: fn(&[Parcel]) -> bool) -> Result<Vec<Parcel>, String> {
        if !matches!(self.stage, Stage::Working | Stage::Saved { .. }) {
            return Ok(Vec::new());
        }
        let mut known = self.known.clone();
        // Others may be appending to a shared file too.
        let shared = shared_files(&self.dir).map_err(text)?.into_iter().map(|name| (name, Growth::Log));
        // Sessions are measured first and sent last.
        let (sessions, others): (Vec<_>, Vec<_>) =
            self.files.clone().into_iter().partition(|(_, growth)| *growth == Growth::Log);
        let mut changes = |files: Vec<(Name, Growth)>| -> Result<Vec<Parcel>, String> {
            let changed = files.iter().filter_map(|(name, growth)| known.change(&self.dir, name, *growth).transpose());
            changed.collect::<Result<_, _>>().map_err(text)
        };
        let sessions = changes(sessions)?;
        if !is_due(&sessions) {
            return Ok(Vec::new());
        }
        let worktree = StepWorktree::reopen(self.step())?;
        if matches!(self.stage, Stage::Working) {
            worktree.refresh_patch()?;
        }
        let patch = (self.name_of(&worktree.patch_path())?, Growth::Any);
        let mut parcels = changes(shared.chain(others).chain([patch]).collect())?;
        parcels.extend(sessions);
        self.known = known;
        Ok(parcels)
    }
}
