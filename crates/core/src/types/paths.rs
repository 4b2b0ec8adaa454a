//! Paths, compared without asking the file system.

use std::path::{Component, Path, PathBuf};

/// `path` with `.` and `..` worked out.
pub(crate) fn normalized(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            other => resolved.push(other),
        }
    }
    resolved
}
