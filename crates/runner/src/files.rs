//! Small helpers for muster's own files.

use std::fs;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use muster_platform::RealPath;
pub(crate) use muster_platform::files::{
    append_private, create_private, persist, private_scratch, truncate, write_private,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// An operation on a file or a folder has failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {source}", path.display())]
pub(crate) struct FileError {
    pub action: &'static str,
    pub path: PathBuf,
    pub source: io::Error,
}

/// Adds the action and the path to an I/O error: `fs::read(path).cannot("read", path)`.
pub(crate) trait Cannot<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, FileError>;
}

impl<T> Cannot<T> for io::Result<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, FileError> {
        self.map_err(|source| FileError { action, path: path.to_owned(), source })
    }
}

/// `None` only if there is no such file. One that cannot be read or parsed is an error, since damaged is not absent.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, FileError> {
    match fs::read(path) {
        Ok(bytes) => serde_json::from_slice(&bytes)
            .map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "it is damaged"))
            .cannot("read", path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => Err(error).cannot("read", path),
    }
    .map(Some)
}

/// A reader sees the old file or the new one, never a part. Returns the size.
pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> io::Result<u64> {
    let draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    // The plain file's errors leave out the draft's random name, so a warning that recurs is given once.
    let mut file = BufWriter::new(draft.as_file());
    serde_json::to_writer(&mut file, value)?;
    file.write_all(b"\n")?;
    file.into_inner()?;
    Ok(persist(draft, path)?.metadata()?.len())
}

/// Gives a file new content, whole or not at all, and has it on the disk when this returns. A link to it stays a link.
pub(crate) fn replace_file(path: &Path, content: &mut impl Read) -> io::Result<()> {
    let target = path.real_path().unwrap_or_else(|_| path.to_owned());
    fs::create_dir_all(target.parent().unwrap_or(&target))?;
    let mut draft = muster_platform::files::replacement_for(&target)?;
    io::copy(content, &mut draft)?;
    draft.as_file().sync_all()?;
    persist(draft, &target)?;
    Ok(())
}
