//! What a run's sandboxed steps could write. Whatever lies there may be a child's: a link, or an extension.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muster_core::child::sandbox::Reach;
use muster_core::layout::RunDir;
use muster_core::run::Prepare;
use muster_platform::RealPath;
use tokio::sync::OnceCell;

use super::paths::{leads_out, real};
use super::{PI_FOLDER, SandboxError};
use crate::blocking::briefly;
use crate::files::{Cannot, FileError, create_private, read_json, write_json};

/// They are kept in the run's folder, since a resume must know them too. Clones share them.
#[derive(Clone)]
pub(crate) struct Records {
    folder: PathBuf,
    loaded: Arc<OnceCell<()>>,
    known: Arc<Mutex<Vec<Reach>>>,
}

impl Records {
    pub fn new(run: &RunDir) -> Self {
        Self { folder: run.path().join("sandboxes"), loaded: Arc::default(), known: Arc::default() }
    }

    fn known(&self) -> MutexGuard<'_, Vec<Reach>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Comes before every step. The first call reads what an earlier supervisor has stored.
    pub async fn load(&self) -> Result<(), FileError> {
        let this = self.clone();
        let read = move || {
            let entries = match fs::read_dir(&this.folder) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
                entries => entries.cannot("read", &this.folder)?,
            };
            for entry in entries {
                let file = entry.cannot("read", &this.folder)?.path();
                if file.extension().is_some_and(|extension| extension == "json") {
                    read_json(&file)?.into_iter().for_each(|reach| this.admit(reach));
                }
            }
            Ok(())
        };
        self.loaded.get_or_try_init(|| briefly(read)).await.map(drop)
    }

    pub(super) fn all(&self) -> Vec<Reach> {
        self.known().clone()
    }

    /// Comes before anything runs with this reach. It blocks.
    pub(super) fn store(&self, reach: &Reach) -> Result<(), FileError> {
        if reach.write.is_empty() || self.known().contains(reach) {
            return Ok(());
        }
        let file = self.folder.join(format!("{}.json", uuid::Uuid::new_v4()));
        create_private(&self.folder).and_then(|()| write_json(&file, reach)).map(drop).cannot("write", &file)
    }

    /// Something is about to run with this reach, which has been stored.
    pub(super) fn admit(&self, reach: Reach) {
        let mut known = self.known();
        if !reach.write.is_empty() && !known.contains(&reach) {
            known.push(reach);
        }
    }

    /// Notes a step whose edits on another machine will be applied to the checkout at `root`. It blocks.
    pub fn store_remote(&self, prepare: &Prepare, root: &Path) -> Result<(), FileError> {
        if prepare.sandbox.is_none() {
            return Ok(());
        }
        let protect = prepare.cwd.join(PI_FOLDER).real_path().into_iter().collect();
        let reach = Reach { write: vec![real(root).cannot("find", root)?], protect };
        self.store(&reach).map(|()| self.admit(reach))
    }

    /// Set if a sandboxed step could have written the settings and extensions of the project in `cwd`.
    pub fn warning_of_project(&self, cwd: &Path) -> Option<String> {
        let known = self.known();
        let folder = known.first().and_then(|_| cwd.real_path().ok())?.join(PI_FOLDER);
        (folder.exists() && known.iter().any(|reach| reach.permits(&folder)))
            .then(|| format!("{} is not loaded, since a sandboxed step could write it", folder.display()))
    }

    /// Refuses a file that muster is about to write, if a sandboxed step may have pointed it elsewhere. It blocks.
    pub fn check_write(&self, file: &Path) -> Result<(), SandboxError> {
        let is_diverted = self.all().iter().any(|reach| leads_out(file, reach));
        if is_diverted { Err(SandboxError::LeadsOut(file.into())) } else { Ok(()) }
    }
}
