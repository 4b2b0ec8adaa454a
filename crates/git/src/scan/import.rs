//! Reads files into git's objects. Git itself would give up on the first that vanishes, changes or cannot be read.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use muster_platform::entries::is_executable;
use muster_platform::paths::to_bytes;

use crate::error::{Context, GitError};
use crate::object::{Entry, Mode, Oid};
use crate::scratch::Scratch;

/// Stores each file as the bytes on disk. Gives `None` for one that cannot be read, or has more than `limit` bytes.
pub(crate) fn import(scratch: &Scratch, files: &[PathBuf], limit: u64) -> Result<Vec<Option<Entry>>, GitError> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let (script, marks) = (scratch.file("import"), scratch.file("marks"));
    let mut out = BufWriter::new(File::create(&script).cannot("write", &script)?);
    let mut modes = Vec::new();
    for (file, mark) in files.iter().zip(1..) {
        scratch.repo.git.check_cancelled()?;
        let found = read(file, limit).ok();
        if let Some((_, bytes)) = &found {
            let written = write!(out, "blob\nmark :{mark}\ndata {}\n", bytes.len()).and_then(|()| out.write_all(bytes));
            written.cannot("write", &script)?;
        }
        modes.push(found.map(|(mode, _)| mode));
    }
    out.flush().cannot("write", &script)?;
    let mut export = std::ffi::OsString::from("--export-marks=");
    export.push(&marks);
    let command = scratch.git_writing(&["fast-import", "--quiet", "--depth=0"]).arg(export);
    command.stdin(script).run()?;
    // Each line is `:MARK OID`, in the order of the marks.
    let marks = fs::read_to_string(&marks).cannot("read", &marks)?;
    let mut oids = marks.lines().filter_map(|line| Some(Oid::from_output(line.split_once(' ')?.1.as_bytes())));
    Ok(modes.into_iter().map(|mode| Some(Entry { mode: mode?, oid: oids.next()? })).collect())
}

/// A file's bytes, or a link's target.
pub(crate) fn read(path: &Path, limit: u64) -> io::Result<(Mode, Vec<u8>)> {
    let found = fs::symlink_metadata(path)?;
    if found.is_symlink() {
        return Ok((Mode::Symlink, to_bytes(&fs::read_link(path)?).into_owned()));
    }
    let mut bytes = Vec::new();
    // Opening a named pipe would wait for ever.
    if !found.is_file()
        || found.len() > limit
        || File::open(path)?.take(limit.saturating_add(1)).read_to_end(&mut bytes)? as u64 > limit
    {
        return Err(io::Error::other("it is too large, or is no regular file"));
    }
    Ok((if is_executable(&found) { Mode::Executable } else { Mode::File }, bytes))
}
