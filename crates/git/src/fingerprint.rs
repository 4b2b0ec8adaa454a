//! A short digest, of bytes or of the names, sizes and times of many files.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use muster_platform::paths::to_bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

const MAX_ENTRIES: usize = 100_000;
/// Left out, so that they cannot use up the entries.
const SKIPPED: [&str; 2] = [".git", "node_modules"];

/// Equal for equal things.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(String);

impl Fingerprint {
    /// Changes when a file in `dir` is made, written or deleted.
    pub fn of_folder(dir: &Path) -> Self {
        let walk = WalkDir::new(dir).min_depth(1).same_file_system(true).sort_by_file_name().into_iter();
        let entries = walk.filter_entry(|entry| !SKIPPED.iter().any(|name| entry.file_name() == *name));
        Self::of_paths(entries.flatten().map(walkdir::DirEntry::into_path))
    }

    fn of_paths(paths: impl Iterator<Item = PathBuf>) -> Self {
        let mut digest = Sha256::new();
        for path in paths.take(MAX_ENTRIES) {
            digest.update(to_bytes(&path));
            // A folder's time moves with every temporary file.
            let file = path.symlink_metadata().ok().filter(|found| !found.is_dir());
            digest.update(format!("\0{:?}\0", file.as_ref().map(muster_platform::entries::outline)));
        }
        Self::of_digest(digest)
    }

    pub(crate) fn of_bytes(bytes: &[u8]) -> Self {
        Self::of_digest(Sha256::new_with_prefix(bytes))
    }

    /// Of what a file or a link holds, however large it is.
    pub fn of_content(path: &Path) -> io::Result<Self> {
        let found = path.symlink_metadata()?;
        if !found.is_file() {
            return Ok(Self::of_bytes(&to_bytes(&fs::read_link(path)?)));
        }
        let (mut file, mut digest) = (BufReader::new(File::open(path)?), Sha256::new());
        digest.update([u8::from(muster_platform::entries::is_executable(&found))]);
        loop {
            let chunk = file.fill_buf()?;
            if chunk.is_empty() {
                return Ok(Self::of_digest(digest));
            }
            digest.update(chunk);
            let length = chunk.len();
            file.consume(length);
        }
    }

    fn of_digest(digest: Sha256) -> Self {
        Self(digest.finalize().iter().take(16).map(|byte| format!("{byte:02x}")).collect())
    }
}
