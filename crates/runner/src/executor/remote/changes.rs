//! What the client has of each of a replica's files, so that the server sends only what has changed.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::SystemTime;

use muster_core::layout::RunDir;
use sha2::{Digest, Sha256};

use super::transfer::{Header, RunPath, Transfer, absorb, open_regular};
use crate::files::{Cannot, FileError};

/// How much of each end of a session is compared, to tell one that has grown from one that was written anew.
const EDGE_BYTES: u64 = 4 << 10;

/// How a file changes, which decides how much of it is read and sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FileKind {
    /// Grows with every turn, and is rarely written anew. Only its new end is read, however long it is.
    Session,
    /// In the run's shared folder. Other steps may append to it too, so what was appended is sent alone.
    Shared,
    /// Sent whole, if its content has changed.
    Patch,
    /// Sent whole whenever it is written, since even the same text shows that the child wrote it.
    Output,
}

#[derive(Clone, Default)]
pub(super) struct SentFiles(HashMap<RunPath, Sent>);

/// The version of a file that the client has.
#[derive(Clone)]
struct Sent {
    modified: SystemTime,
    bytes: u64,
    digest: Sha256,
    edges: Vec<u8>,
}

impl SentFiles {
    /// What has changed in a file since the last call, which from now on counts as sent. Blocks.
    pub fn change(&mut self, dir: &RunDir, name: &RunPath, kind: FileKind) -> Result<Option<Transfer>, FileError> {
        let path = name.within(dir);
        let mut compare = || {
            let Some(mut file) = open_regular(&path)? else { return Ok(None) };
            let found = file.metadata()?;
            let (modified, bytes, old) = (found.modified()?, found.len(), self.0.get(name));
            if old.is_some_and(|old| old.modified == modified && old.bytes == bytes) {
                return Ok(None);
            }
            let (digest, kept) = read_change(&mut file, bytes, old, kind)?;
            let follows = old.map(|old| old.digest.clone().finalize().to_vec());
            self.0.insert(name.clone(), Sent { modified, bytes, digest, edges: edges(&mut file, bytes)? });
            let appended_from = match kind {
                FileKind::Output => None,
                _ if kept == Some(bytes) => return Ok(None),
                FileKind::Patch => None,
                FileKind::Session | FileKind::Shared => kept,
            };
            let start = file.seek(SeekFrom::Start(appended_from.unwrap_or(0)))?;
            let header = Header { name: name.clone(), appends: appended_from.is_some(), follows };
            Ok(Some(Transfer { header, content: file.take(bytes - start) }))
        };
        compare().cannot("read", &path)
    }
}

/// The digest of a file's first `bytes`, and the length of the `old` version if the file still starts with that.
fn read_change(
    file: &mut (impl Read + Seek),
    bytes: u64,
    old: Option<&Sent>,
    kind: FileKind,
) -> io::Result<(Sha256, Option<u64>)> {
    let old = old.filter(|old| old.bytes <= bytes);
    let old_bytes = old.map_or(0, |old| old.bytes);
    let mut digest = Sha256::new();
    match old {
        Some(old) if kind == FileKind::Session && old.bytes < bytes && edges(file, old.bytes)? == old.edges => {
            digest = old.digest.clone();
        }
        _ => {
            file.rewind()?;
            absorb(&mut digest, file.by_ref().take(old_bytes))?;
        }
    }
    let kept = old.filter(|old| old.digest.clone().finalize() == digest.clone().finalize()).map(|old| old.bytes);
    file.seek(SeekFrom::Start(old_bytes))?;
    absorb(&mut digest, file.by_ref().take(bytes - old_bytes))?;
    Ok((digest, kept))
}

/// The digest of both ends of a file's first `bytes`.
fn edges(file: &mut (impl Read + Seek), bytes: u64) -> io::Result<Vec<u8>> {
    let (length, mut digest) = (bytes.min(EDGE_BYTES), Sha256::new());
    for start in [0, bytes - length] {
        file.seek(SeekFrom::Start(start))?;
        absorb(&mut digest, file.by_ref().take(length))?;
    }
    Ok(digest.finalize().to_vec())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_changes_travel_and_only_a_session_or_a_shared_file_is_appended_to() {
        let scratch = tempfile::tempdir().unwrap();
        let (dir, path) = (RunDir::new(scratch.path()), scratch.path().join("file"));
        let (name, mut sent, mut time) = (RunPath::of(&dir, &path).unwrap(), SentFiles::default(), SystemTime::now());
        let mut after = |text: &str, kind| {
            fs::write(&path, text).unwrap();
            time += Duration::from_secs(1);
            fs::File::open(&path).unwrap().set_modified(time).unwrap();
            let transfer = sent.change(&dir, &name, kind).unwrap()?;
            Some((transfer.header.appends, io::read_to_string(transfer.content).unwrap()))
        };
        assert_eq!(after("a", FileKind::Shared), Some((false, "a".into())));
        assert_eq!(after("a", FileKind::Shared), None);
        assert_eq!(after("a", FileKind::Output), Some((false, "a".into())));
        assert_eq!(after("ab", FileKind::Shared), Some((true, "b".into())));
        assert_eq!(after("abc", FileKind::Patch), Some((false, "abc".into())));
        assert_eq!(after("ab", FileKind::Session), Some((false, "ab".into())));
        assert_eq!(after("abc", FileKind::Session), Some((true, "c".into())));
        assert_eq!(after("xbcd", FileKind::Session), Some((false, "xbcd".into())));
    }

    struct Counting(io::Cursor<Vec<u8>>, usize);

    impl Read for Counting {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer).inspect(|length| self.1 += length)
        }
    }

    impl Seek for Counting {
        fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
            self.0.seek(to)
        }
    }

    #[test]
    fn a_long_session_that_has_grown_is_not_read_again() {
        let (before, added) = (200_000, 100);
        let text: Vec<u8> = (0..=u8::MAX).cycle().take(before + added).collect();
        let mut file = Counting(io::Cursor::new(text.clone()), 0);
        let old = Sent {
            modified: SystemTime::UNIX_EPOCH,
            bytes: before as u64,
            digest: Sha256::new_with_prefix(&text[..before]),
            edges: edges(&mut file.0, before as u64).unwrap(),
        };
        let (digest, kept) = read_change(&mut file, text.len() as u64, Some(&old), FileKind::Session).unwrap();
        assert_eq!((digest.finalize(), kept), (Sha256::digest(&text), Some(old.bytes)));
        assert_eq!(file.1, 2 * EDGE_BYTES as usize + added);
    }
}
