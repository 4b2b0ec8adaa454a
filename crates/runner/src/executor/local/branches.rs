//! Notices the branches that children make in the user's repository.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use muster_git::Git;
use muster_platform::files::create_private;

use crate::blocking::blocking;
use crate::files::{read_json, write_json};

/// The branches that were last seen from each folder that a step works in.
type Seen = BTreeMap<PathBuf, BTreeSet<String>>;

pub(super) struct Branches {
    /// Has what was seen until the run ends, for the supervisor that takes over after a kill.
    file: PathBuf,
    seen: Mutex<Option<Seen>>,
    /// When the last look from each folder began. Steps wait here, so that a wide group needs one thread and few looks.
    looks: tokio::sync::Mutex<BTreeMap<PathBuf, Instant>>,
}

impl Branches {
    pub fn new(file: PathBuf) -> Self {
        Self { file, seen: Mutex::default(), looks: tokio::sync::Mutex::default() }
    }

    /// Notes a folder's branches, unless they are known.
    pub async fn watch(self: Arc<Self>, git: Git, cwd: PathBuf) {
        let mut looks = self.looks.lock().await;
        if !looks.contains_key(&cwd) {
            looks.insert(cwd.clone(), Instant::now());
            let this = Arc::clone(&self);
            blocking(move || this.note(&git, &cwd)).await;
        }
    }

    /// Names the branches that have appeared since the last look.
    pub async fn warning(self: Arc<Self>, git: Git, cwd: PathBuf) -> Option<String> {
        let asked_at = Instant::now();
        let mut looks = self.looks.lock().await;
        if looks.get(&cwd).is_some_and(|began| *began > asked_at) {
            return None;
        }
        looks.insert(cwd.clone(), Instant::now());
        let this = Arc::clone(&self);
        blocking(move || this.new_since_noted(&git, &cwd)).await
    }

    fn note(&self, git: &Git, cwd: &Path) {
        if cwd.ancestors().any(|folder| folder.join(".git").exists()) {
            self.update(|seen| {
                let first = (!seen.contains_key(cwd)).then(|| muster_git::branches(git, cwd).ok()?)??;
                seen.insert(cwd.to_owned(), first);
                Some(())
            });
        }
    }

    fn new_since_noted(&self, git: &Git, cwd: &Path) -> Option<String> {
        let new = self.update(|seen| {
            let before = seen.get(cwd)?.clone();
            let new: Vec<_> = muster_git::branches(git, cwd).ok()??.difference(&before).cloned().collect();
            // Several folders may be in one repository.
            seen.values_mut().filter(|known| **known == before).for_each(|known| known.extend(new.clone()));
            (!new.is_empty()).then_some(new)
        })?;
        Some(format!("while it ran, the repository of {} got new branches: {}", cwd.display(), new.join(", ")))
    }

    /// The run has ended, and any later branch is the user's own. It blocks.
    pub fn forget(&self) {
        let _ = std::fs::remove_file(&self.file);
    }

    /// `change` gives `None` if it has changed nothing.
    fn update<T>(&self, change: impl FnOnce(&mut Seen) -> Option<T>) -> Option<T> {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let seen = seen.get_or_insert_with(|| read_json(&self.file).ok().flatten().unwrap_or_default());
        let changed = change(seen)?;
        let folder = self.file.parent().map_or(Ok(()), create_private);
        if let Err(error) = folder.and_then(|()| write_json(&self.file, seen)) {
            tracing::warn!(%error, "the repository's branches were not noted");
        }
        Some(changed)
    }
}
