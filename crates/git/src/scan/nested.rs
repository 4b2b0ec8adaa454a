//! Finds the repositories that lie in folders which git ignores, as in a workspace of several clones.

use std::path::PathBuf;

use walkdir::WalkDir;

use crate::error::GitError;
use crate::folders::{is_cache, is_dependency};
use crate::repo::{Repo, is_folder};

const MAX_DEPTH: usize = 3;
const MAX_ENTRIES: usize = 10_000;
const MAX_CLONES: usize = 64;

pub(super) fn ignored_clones(repo: &Repo) -> Result<Vec<PathBuf>, GitError> {
    let (mut clones, home) = (Vec::new(), repo.git.home());
    for folder in repo.ignored()?.into_iter().filter(|path| is_folder(path)) {
        let walk = WalkDir::new(repo.root.join(folder)).max_depth(MAX_DEPTH).sort_by_file_name();
        let mut walk = walk.into_iter();
        for _ in 0..MAX_ENTRIES {
            let Some(entry) = walk.next() else { break };
            let Some(entry) = entry.ok().filter(|entry| entry.file_type().is_dir()) else { continue };
            let Ok(path) = entry.path().strip_prefix(&repo.root) else { continue };
            if is_dependency(entry.path()) || is_cache(entry.path()) || entry.path().starts_with(&home) {
                walk.skip_current_dir();
            } else if entry.path().join(".git").exists() {
                clones.push(path.components().collect());
                walk.skip_current_dir();
            }
        }
    }
    clones.truncate(MAX_CLONES);
    Ok(clones)
}
