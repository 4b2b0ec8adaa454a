//! A digest of names, sizes and times, for files that git does not record.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

const MAX_ENTRIES: usize = 100_000;
/// Left out, so that they cannot use up the entries.
const SKIPPED: [&str; 2] = [".git", "node_modules"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(String);

impl Fingerprint {
    pub fn of_folder(dir: &Path) -> Self {
        let walk = WalkDir::new(dir).min_depth(1).same_file_system(true).sort_by_file_name().into_iter();
        let entries = walk.filter_entry(|entry| !SKIPPED.iter().any(|name| entry.file_name() == *name));
        Self::of_paths(entries.flatten().map(walkdir::DirEntry::into_path))
    }

    pub fn of_paths(paths: impl Iterator<Item = PathBuf>) -> Self {
        let mut digest = Sha256::new();
        for path in paths.take(MAX_ENTRIES) {
            digest.update(path.as_os_str().as_bytes());
            // A folder's time moves with every temporary file.
            let file = path.symlink_metadata().ok().filter(|found| !found.is_dir());
            let facts = file.map(|file| (file.len(), file.mode(), file.mtime(), file.mtime_nsec()));
            digest.update(format!("\0{facts:?}\0"));
        }
        Self(digest.finalize().iter().take(16).map(|byte| format!("{byte:02x}")).collect())
    }
}
