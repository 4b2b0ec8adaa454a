//! Files that cross between machines that share none.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use muster_core::layout::RunDir;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

/// Each is open while it waits to be sent, for every step that is starting.
const MAX_SHARED_FILES: usize = 2000;

/// A file, or the new end of one.
pub(super) struct Parcel {
    pub label: Label,
    pub content: Take<File>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Label {
    pub name: Name,
    /// Whether the content follows what the receiver has, rather than replacing it.
    pub appends: bool,
    /// The digest of the file as the sender last had it.
    pub follows: Option<Vec<u8>>,
}

/// A path from a run's folder, which cannot lead out of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "PathBuf")]
pub(super) struct Name(PathBuf);

impl TryFrom<PathBuf> for Name {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        let is_valid = stays_inside && path.to_str().is_some_and(|text| !text.is_empty());
        if is_valid { Ok(Self(path)) } else { Err("not a path inside a run's folder") }
    }
}

impl Name {
    pub fn of(dir: &RunDir, path: &Path) -> Option<Self> {
        path.strip_prefix(dir.path()).ok()?.to_owned().try_into().ok()
    }

    pub fn within(&self, dir: &RunDir) -> PathBuf {
        dir.path().join(&self.0)
    }
}

impl Parcel {
    /// All of a file, if it is a regular one.
    pub fn of(name: Name, path: &Path) -> io::Result<Option<Self>> {
        let Some((file, Stamp { bytes, .. })) = open(path)? else { return Ok(None) };
        Ok(Some(Self { label: Label { name, appends: false, follows: None }, content: file.take(bytes) }))
    }

    /// Whether to store this at `path` would replace a change that its sender has not seen. Blocks.
    pub fn overwrites(&self, path: &Path) -> io::Result<bool> {
        let Some((file, _)) = open(path)?.filter(|_| !self.label.appends) else { return Ok(false) };
        let mut digest = Sha256::new();
        absorb(&mut digest, file)?;
        Ok(Some(digest.finalize().to_vec()) != self.label.follows)
    }

    /// Blocks. A file is replaced whole, and is on the disk when this returns: it may be the only copy of some work.
    pub fn store(mut self, path: &Path) -> Result<(), String> {
        let mut store = || {
            let folder = path.parent().unwrap_or(path);
            fs::create_dir_all(folder)?;
            if self.label.appends {
                return io::copy(&mut self.content, &mut crate::files::append_private(path)?).map(drop);
            }
            let mut draft = muster_platform::files::replacement_for(path)?;
            io::copy(&mut self.content, &mut draft)?;
            draft.as_file().sync_all()?;
            draft.persist(path).map(drop).map_err(|failure| failure.error)
        };
        store().map_err(|error: io::Error| format!("cannot write {}: {error}", path.display()))
    }
}

/// The files in the folder that a run's children share.
pub(super) fn shared_files(dir: &RunDir) -> io::Result<Vec<Name>> {
    let files = WalkDir::new(dir.shared()).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let names: Vec<Name> = files.filter_map(|file| Name::of(dir, file.path())).take(MAX_SHARED_FILES + 1).collect();
    if names.len() > MAX_SHARED_FILES {
        return Err(io::Error::other(format!("{} has more than {MAX_SHARED_FILES} files", dir.shared().display())));
    }
    Ok(names)
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    modified: SystemTime,
    bytes: u64,
}

fn open(path: &Path) -> io::Result<Option<(File, Stamp)>> {
    // Opening a named pipe could wait for ever.
    match path.is_file().then(|| File::open(path)) {
        None => Ok(None),
        Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Some(file) => {
            let file = file?;
            let found = file.metadata()?;
            Ok(Some((file, Stamp { modified: found.modified()?, bytes: found.len() })))
        }
    }
}

/// What the other end has of each file, so that only changes are sent.
#[derive(Clone, Default)]
pub(super) struct Known(HashMap<Name, (Stamp, Sha256)>);

/// How a file changes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Growth {
    /// Mostly by appending, and perhaps at the other end too.
    Log,
    Any,
}

impl Known {
    /// What has changed in a file since the last call. Blocks.
    pub fn change(&mut self, dir: &RunDir, name: &Name, growth: Growth) -> io::Result<Option<Parcel>> {
        let Some((mut file, now)) = open(&name.within(dir))? else { return Ok(None) };
        let (known, mut digest) = (self.0.get(name), Sha256::new());
        if known.is_some_and(|(stamp, _)| *stamp == now) {
            return Ok(None);
        }
        let had = known.map_or(0, |(stamp, _)| stamp.bytes).min(now.bytes);
        absorb(&mut digest, file.by_ref().take(had))?;
        let starts_alike = known.is_some_and(|(_, old)| old.clone().finalize() == digest.clone().finalize());
        absorb(&mut digest, file.by_ref().take(now.bytes - had))?;
        let follows = self.0.insert(name.clone(), (now, digest)).map(|(_, old)| old.finalize().to_vec());
        if starts_alike && had == now.bytes {
            return Ok(None);
        }
        let appends = starts_alike && growth == Growth::Log;
        let from = file.seek(SeekFrom::Start(if appends { had } else { 0 }))?;
        Ok(Some(Parcel { label: Label { name: name.clone(), appends, follows }, content: file.take(now.bytes - from) }))
    }
}

fn absorb(digest: &mut Sha256, mut content: impl Read) -> io::Result<()> {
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
    fn only_changes_travel_and_only_a_log_is_appended_to() {
        let scratch = tempfile::tempdir().unwrap();
        let (dir, name) = (RunDir::new(scratch.path()), Name("file".into()));
        let mut known = Known::default();
        let mut after = |text: &str, growth| {
            fs::write(name.within(&dir), text).unwrap();
            let parcel = known.change(&dir, &name, growth).unwrap()?;
            Some((parcel.label.appends, io::read_to_string(parcel.content).unwrap()))
        };
        assert_eq!(after("a", Growth::Log), Some((false, "a".into())));
        assert_eq!(after("a", Growth::Log), None);
        assert_eq!(after("ab", Growth::Log), Some((true, "b".into())));
        assert_eq!(after("abc", Growth::Any), Some((false, "abc".into())));
        assert_eq!(after("ab", Growth::Log), Some((false, "ab".into())));
        assert_eq!(after("xbcd", Growth::Log), Some((false, "xbcd".into())));
    }

    #[test]
    fn a_name_cannot_lead_out_of_its_folder() {
        let read = |path: &str| serde_json::from_value::<Name>(path.into()).is_ok();
        assert_eq!(["chain/a", "../a", "chain/../../a", "/a", ""].map(read), [true, false, false, false, false]);
    }
}
