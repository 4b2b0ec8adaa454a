//! Files that cross between machines that share none. Every function here blocks.

use std::fs::{self, File};
use std::io::{self, Read, Take};
use std::path::{Component, Path, PathBuf};

use muster_core::layout::RunDir;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::files::{Cannot, FileError, append_private, replace_file};

/// Each is held open while it waits to be sent, for every step that is starting.
const MAX_SHARED_FILES: usize = 2000;

/// A file on its way, or the new end of one.
pub(super) struct Transfer {
    pub header: Header,
    pub content: Take<File>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub name: RunPath,
    /// Whether the content follows what the receiver has, rather than replacing it.
    pub appends: bool,
    /// The digest of the version that the sender knows the receiver to have.
    pub follows: Option<Vec<u8>>,
}

/// A path from a run's folder, which cannot lead out of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "PathBuf")]
pub(super) struct RunPath(PathBuf);

impl TryFrom<PathBuf> for RunPath {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        let is_valid = stays_inside && path.to_str().is_some_and(|text| !text.is_empty());
        if is_valid { Ok(Self(path)) } else { Err("not a path inside a run's folder") }
    }
}

impl RunPath {
    pub fn of(dir: &RunDir, path: &Path) -> Option<Self> {
        path.strip_prefix(dir.path()).ok()?.to_owned().try_into().ok()
    }

    pub fn within(&self, dir: &RunDir) -> PathBuf {
        dir.path().join(&self.0)
    }
}

impl Transfer {
    /// All of a file, if it is a regular one.
    pub fn of(name: RunPath, path: &Path) -> Result<Option<Self>, FileError> {
        let Some(file) = open_regular(path).cannot("read", path)? else { return Ok(None) };
        let bytes = file.metadata().cannot("read", path)?.len();
        Ok(Some(Self { header: Header { name, appends: false, follows: None }, content: file.take(bytes) }))
    }

    /// Whether to store this at `path` would replace a change that its sender has not seen.
    pub fn overwrites(&self, path: &Path) -> io::Result<bool> {
        let Some(file) = open_regular(path)?.filter(|_| !self.header.appends) else { return Ok(false) };
        Ok(Some(digest_of(file)?) != self.header.follows)
    }

    /// Whether the file at `path` already has just this content.
    pub fn matches(self, path: &Path) -> io::Result<bool> {
        let Some(file) = open_regular(path)? else { return Ok(false) };
        Ok(digest_of(file)? == digest_of(self.content)?)
    }

    /// A file that is replaced is on the disk when this returns, since it may be the only copy of some work.
    pub fn store(mut self, path: &Path) -> Result<(), FileError> {
        if !self.header.appends {
            return replace_file(path, &mut self.content).cannot("write", path);
        }
        let mut append = || {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            io::copy(&mut self.content, &mut append_private(path)?).map(drop)
        };
        append().cannot("write", path)
    }
}

/// The files in the folder that a run's children share.
pub(super) fn shared_files(dir: &RunDir) -> Result<Vec<RunPath>, FileError> {
    let files = WalkDir::new(dir.shared()).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let names: Vec<_> = files.filter_map(|file| RunPath::of(dir, file.path())).take(MAX_SHARED_FILES + 1).collect();
    if names.len() > MAX_SHARED_FILES {
        let too_many = io::Error::other(format!("it has more than {MAX_SHARED_FILES} files"));
        return Err(too_many).cannot("send", &dir.shared());
    }
    Ok(names)
}

/// `None` unless there is a regular file, since opening a named pipe could wait for ever.
pub(super) fn open_regular(path: &Path) -> io::Result<Option<File>> {
    match path.is_file().then(|| File::open(path)).transpose() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened,
    }
}

fn digest_of(content: impl Read) -> io::Result<Vec<u8>> {
    let mut digest = Sha256::new();
    absorb(&mut digest, content).map(|()| digest.finalize().to_vec())
}

pub(super) fn absorb(digest: &mut Sha256, mut content: impl Read) -> io::Result<()> {
    let mut chunk = vec![0; 64 << 10];
    while let length @ 1.. = content.read(&mut chunk)? {
        digest.update(&chunk[..length]);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_lead_out_of_its_folder() {
        let read = |path: &str| serde_json::from_value::<RunPath>(path.into()).is_ok();
        assert_eq!(["chain/a", "../a", "chain/../../a", "/a", ""].map(read), [true, false, false, false, false]);
    }
}
