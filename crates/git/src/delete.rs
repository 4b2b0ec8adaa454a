//! Deletes folders.

use std::fs;
use std::path::{Path, PathBuf};

use muster_platform::entries::unlock_folder;
use walkdir::WalkDir;

use crate::command::Git;
use crate::error::{Context, GitError};

/// A deletion mostly waits for the disk, so there are more of these than cores.
const THREADS: usize = 16;
const FILES_AT_ONCE: usize = 8192;
/// Fewer files than this are not worth a thread.
const FILES_PER_THREAD: usize = 128;

/// Nothing at `path` is no error.
pub fn remove_folder(path: &Path) -> Result<(), GitError> {
    if path.symlink_metadata().is_err() || fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    // Some build tools leave read-only folders.
    for folder in WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
        unlock_folder(folder.path()).cannot("remove", folder.path())?;
    }
    fs::remove_dir_all(path).cannot("remove", path)
}

/// As [`remove_folder`], but faster for many files, and it can be cancelled.
pub(crate) fn remove_large_folder(git: &Git, path: &Path) -> Result<(), GitError> {
    let walk = WalkDir::new(path).follow_root_links(false).into_iter().flatten();
    let mut files = walk.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path);
    loop {
        let batch: Vec<PathBuf> = files.by_ref().take(FILES_AT_ONCE).collect();
        if batch.len() <= FILES_PER_THREAD {
            // This also reports whatever the threads could not delete.
            return remove_folder(path);
        }
        git.check_cancelled()?;
        std::thread::scope(|threads| {
            for share in batch.chunks(batch.len().div_ceil(THREADS).max(FILES_PER_THREAD)) {
                let _ = std::thread::Builder::new()
                    .spawn_scoped(threads, || share.iter().for_each(|file| drop(fs::remove_file(file))));
            }
        });
    }
}
