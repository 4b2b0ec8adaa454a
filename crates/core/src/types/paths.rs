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

/// The places that lie in both lists of files and folders.
pub(crate) fn common_to(one: &[PathBuf], other: &[PathBuf]) -> Vec<PathBuf> {
    let within = |path: &&PathBuf, list: &[PathBuf]| list.iter().any(|above| path.starts_with(above));
    let common = one.iter().filter(|path| within(path, other)).chain(other.iter().filter(|path| within(path, one)));
    common.cloned().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
