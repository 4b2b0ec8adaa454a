//! Finds the child's work among the files that git ignores, which no patch holds.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use muster_platform::entries::changed_at;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::Worktree;
use crate::MAX_LISTED_FILES;
use crate::command::Git;
use crate::error::{Context, GitError};
use crate::folders::{is_cache, is_dependency};
use crate::repo::{Repo, is_folder};

/// The coarsest file times are this far apart.
const MAX_TICK: Duration = Duration::from_secs(2);

/// Which ignored files count as the child's work. A new one that lies among the project's own files, such as `.env`,
/// always does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IgnoredWork {
    /// These do, wherever they lie. They are from the worktree's root.
    pub written: Vec<PathBuf>,
    /// Whether new files in folders that are ignored whole do too, but for tools' caches.
    pub in_folders: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    Loose,
    InFolders,
}

impl Worktree {
    pub(super) fn mark_ready(&mut self) -> Result<(), GitError> {
        self.contents.ready_at = self.tick()?;
        Ok(())
    }

    /// Gives the time by the file system's own clock, once that has moved on.
    pub(super) fn tick(&self) -> Result<i64, GitError> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let now = || Ok(changed_at(&tempfile::tempfile_in(folder)?.metadata()?));
        let (time, began) = (now().cannot("write in", folder)?, Instant::now());
        while now().cannot("write in", folder)? <= time && began.elapsed() < MAX_TICK {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(time)
    }

    /// The files that the child wrote, and that git ignores.
    pub fn written_ignored_files(&self, git: &Git, written: &[PathBuf]) -> Result<Vec<PathBuf>, GitError> {
        if written.is_empty() {
            return Ok(Vec::new());
        }
        let mut ignored: BTreeSet<_> = self.ignored(git)?.into_iter().collect();
        ignored.extend(self.base.dependencies.iter().chain(&self.contents.extras).map(|path| path.0.clone()));
        let is_work = |path: &&PathBuf| {
            path.ancestors().any(|above| ignored.contains(above))
                && !self.contents.unstored.contains_key(path.as_path())
                && self.is_new(&self.path.join(path))
        };
        Ok(written.iter().filter(is_work).cloned().collect())
    }

    /// The folders that git ignores whole, and in which the child has installed or made something.
    pub fn changed_ignored_folders(&self, git: &Git) -> Result<Vec<PathBuf>, GitError> {
        let mut folders: BTreeSet<_> = self.ignored(git)?.into_iter().filter(|path| is_folder(path)).collect();
        folders.extend(self.base.dependencies.iter().map(|path| path.join("")));
        let mut folders = Vec::from_iter(folders);
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(folders
            .into_iter()
            .filter(|it| !self.is_in(it, is_cache) && self.new_files_in(it).next().is_some())
            .collect())
    }

    /// The first of the ignored files that were made or changed after the worktree was ready.
    pub(super) fn new_ignored_files(&self, git: &Git, depth: Depth) -> Result<Vec<PathBuf>, GitError> {
        let mut ignored = self.ignored(git)?;
        ignored.extend(self.base.dependencies.iter().map(|path| path.join("")));
        let is_loose = |path: &Path| !is_folder(path) && !self.is_in(path, is_dependency);
        ignored.retain(|path| !self.is_in(path, is_cache) && (depth == Depth::InFolders || is_loose(path)));
        let files = ignored.iter().flat_map(|path| self.new_files_in(path));
        let files = files.filter(|path| !self.contents.unstored.contains_key(path.as_path()));
        Ok(files.take(MAX_LISTED_FILES).collect::<BTreeSet<_>>().into_iter().collect())
    }

    fn ignored(&self, git: &Git) -> Result<Vec<PathBuf>, GitError> {
        let mut ignored = Vec::new();
        for member in self.base.members() {
            let root = self.path.join(&member.path);
            // The patch shows a nested repository that the child has deleted.
            if root.join(".git").exists() {
                ignored.extend(Repo::open_exactly(git, &root)?.ignored()?.iter().map(|path| member.path.join(path)));
            }
        }
        // Format 1 has links to the checkout's `node_modules`.
        ignored.retain(|path| !(self.base.dependencies.contains(path.as_path()) && self.path.join(path).is_symlink()));
        Ok(ignored)
    }

    fn is_in(&self, path: &Path, kind: fn(&Path) -> bool) -> bool {
        path.ancestors().any(|above| !above.as_os_str().is_empty() && kind(&self.path.join(above)))
    }

    fn is_new(&self, file: &Path) -> bool {
        let found = file.symlink_metadata().ok().filter(|found| !found.is_dir() && !self.is_a_checks(found));
        found.is_some_and(|found| changed_at(&found) > self.contents.ready_at)
    }

    /// A folder that cannot be read counts as a new file, since it may hold some.
    fn new_files_in(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        let root: PathBuf = self.path.join(path).components().collect();
        let is_linked = root.is_symlink() && self.base.dependencies.contains(path);
        let walk = WalkDir::new(&root).follow_root_links(false).into_iter();
        let walk = walk.filter_entry(move |entry| !is_linked && !is_cache_entry(entry));
        let files = walk.filter_map(move |entry| match entry {
            Ok(entry) => Some(entry.into_path()).filter(|file| self.is_new(file)),
            Err(error) => error.path().filter(|folder| folder.exists()).map(Path::to_owned),
        });
        files.filter_map(|file| Some(file.strip_prefix(&self.path).ok()?.to_owned()))
    }
}

/// Spares a look inside what is no folder.
fn is_cache_entry(entry: &walkdir::DirEntry) -> bool {
    if entry.file_type().is_dir() {
        is_cache(entry.path())
    } else {
        crate::folders::is_named_like_a_cache(entry.path())
    }
}
