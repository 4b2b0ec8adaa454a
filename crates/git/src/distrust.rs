//! Git runs programs that a repository's settings name, and a sandboxed child can write the settings of its worktree,
//! or make a repository of its own. So in a run that has such a child, git works on those in a sandbox too.

use std::fs;
use std::path::{Path, PathBuf};

use muster_platform::RealPath;
use muster_platform::files::create_private;
use walkdir::WalkDir;

use crate::command::Git;
use crate::error::{Context, GitError};
use crate::folders::git_folder;

/// In the store, since `diff`, `apply` and `gc` come later and from other processes.
const MARK: &str = "sandboxed";

/// Who may have written a repository's settings.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Author {
    /// It is taken for the user's checkout, unless it lies in a worktree.
    User,
    Anyone,
}

impl Git {
    /// From now on, and for good, no repository but the checkout is trusted in this run.
    pub fn distrust_repositories(&self) -> Result<(), GitError> {
        let store = self.store();
        create_private(store).and_then(|()| fs::write(store.join(MARK), "")).cannot("write in", store)
    }

    fn distrusts(&self) -> bool {
        !matches!(self.store().join(MARK).try_exists(), Ok(false))
    }

    /// All that git may write for the working tree at `root`, or `None` if it needs no sandbox there.
    pub(crate) fn writable_for(&self, root: &Path, author: Author) -> Option<Vec<PathBuf>> {
        if !self.distrusts() {
            return None;
        }
        // Found by its place, because the child can point its `.git` anywhere.
        let run = self.store().parent().and_then(|run| run.real_path().ok());
        let in_run = root.ancestors().take_while(|above| run.as_ref().is_some_and(|run| above.starts_with(run)));
        let own = in_run.map(git_folder).filter(|folder| folder.is_dir()).last();
        (own.is_some() || author == Author::Anyone).then(|| own.into_iter().collect())
    }

    /// Before a worktree is made again: a link that its child has left in the repository would lead our writes away.
    pub(crate) fn remove_links_in(&self, git_dir: &Path) -> Result<(), GitError> {
        if !self.distrusts() || !git_dir.exists() {
            return Ok(());
        }
        let is_hook = |path: &Path| path.parent() == Some(&git_dir.join("hooks"));
        for entry in WalkDir::new(git_dir) {
            let entry = entry.map_err(std::io::Error::from).cannot("read", git_dir)?;
            if entry.path_is_symlink() && !is_hook(entry.path()) {
                fs::remove_file(entry.path()).cannot("remove", entry.path())?;
            }
        }
        Ok(())
    }
}
