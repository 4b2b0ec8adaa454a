//! The files of one step: its input, its session, its answer, and the user's `output` file.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::time::SystemTime;

use muster_core::layout::StepDir;
use muster_core::run::{Prepare, Save, Saved};
use muster_core::view::StepRow;
use serde_json::{Map, Value};

use crate::Error;
use crate::files::{create_private, write_json, write_private};
use crate::supervisor::transcript::Transcript;

const MAX_OUTPUT_FILE_BYTES: u64 = 64 << 20;

/// The state of a step's `output` file before its child started.
#[derive(Clone, Default)]
pub(crate) struct OutputWatch(Option<Stamp>);

/// Enough to tell whether a file has been written.
#[derive(Clone, PartialEq)]
struct Stamp {
    modified: SystemTime,
    bytes: u64,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some(Self { modified: file.modified().ok()?, bytes: file.len() })
    }
}

/// Makes a step's folder, with its input, and opens its transcript.
pub(crate) fn begin(dir: &StepDir, prepare: &Prepare) -> Result<Transcript, String> {
    let create = || {
        create_private(dir.path())?;
        write_private(&dir.input(), &prepare.input)?;
        Transcript::open(&dir.log())
    };
    create().map_err(|error| Error::storage(dir.path(), &error).to_string())
}

impl OutputWatch {
    pub fn of(file: Option<&Path>) -> Self {
        Self(file.and_then(Stamp::of))
    }

    pub fn save(self, save: &Save) -> Saved {
        let failed = |path: &Path, error: io::Error| format!("the answer was not saved to {}: {error}", path.display());
        let mut saved = Saved::default();
        if let Some(path) = &save.output_file {
            match self.save_output_file(path, &save.text) {
                Ok(written) => saved.written_by_child = written.map(Into::into),
                Err(error) => saved.error = Some(failed(path, error)),
            }
        }
        if let Err(error) = write_private(&save.path, saved.written_by_child.as_ref().unwrap_or(&save.text)) {
            saved.error.get_or_insert(failed(&save.path, error));
        }
        saved
    }

    /// Returns the file's contents if the child wrote it, and else writes the answer there.
    fn save_output_file(&self, path: &Path, answer: &str) -> io::Result<Option<String>> {
        match Stamp::of(path) {
            Some(now) if Some(&now) != self.0.as_ref() && now.bytes > 0 => {
                if now.bytes > MAX_OUTPUT_FILE_BYTES {
                    return Err(io::Error::other("the child wrote more than 64 MiB there, which is left as it is"));
                }
                Ok(Some(String::from_utf8_lossy(&fs::read(path)?).into_owned()))
            }
            // Writing to a named pipe could wait for ever.
            None if path.exists() => Err(io::Error::other("it is not a regular file")),
            _ => {
                path.parent().map(fs::create_dir_all).transpose()?;
                fs::write(path, answer).map(|()| None)
            }
        }
    }
}

/// The answer has a file of its own, and the journal has all of this, so a failure loses nothing.
pub(crate) fn write_metadata(dir: &StepDir, row: StepRow) {
    let mut fields = serde_json::to_value(row).unwrap_or_default();
    fields.as_object_mut().map(|fields| fields.shift_remove("output"));
    if let Err(error) = write_json(&dir.metadata(), &fields) {
        tracing::warn!(%error, "meta.json was not written");
    }
}

/// Starts a session as a copy of `parent`, unless it has begun.
pub(crate) fn fork_session(parent: &Path, session: &Path, cwd: &Path) -> Result<(), String> {
    let forked = if session.exists() { Ok(()) } else { copy_session(parent, session, cwd) };
    forked.map_err(|error| format!("cannot fork {}: {error}; use `context: fresh`", parent.display()))
}

/// pi's own fork picks the new file's name, so this does the same under ours: a new header, then every entry.
fn copy_session(parent: &Path, session: &Path, cwd: &Path) -> io::Result<()> {
    let (mut header, entries) = open_session(parent)?;
    header.insert("id".into(), uuid::Uuid::new_v4().to_string().into());
    header.insert("parentSession".into(), parent.to_string_lossy().into());
    write_session(session, (header, entries), cwd)
}

/// pi will not go on with a session whose folder is gone, as it may be on another node. Any other file stays as it is.
pub(crate) fn move_session(session: &Path, cwd: &Path) -> io::Result<()> {
    let is_elsewhere = |(header, _): &Session| {
        header.get("type").is_some_and(|kind| kind == "session")
            && header.get("cwd").and_then(Value::as_str) != cwd.to_str()
    };
    open_session(session).ok().filter(is_elsewhere).map_or(Ok(()), |opened| write_session(session, opened, cwd))
}

/// A pi session's header, and the rest.
type Session = (Map<String, Value>, BufReader<File>);

fn open_session(path: &Path) -> io::Result<Session> {
    let (mut source, mut first_line) = (BufReader::new(File::open(path)?), String::new());
    source.read_line(&mut first_line)?;
    Ok((serde_json::from_str(&first_line)?, source))
}

fn write_session(path: &Path, (mut header, mut entries): Session, cwd: &Path) -> io::Result<()> {
    header.insert("cwd".into(), cwd.to_string_lossy().into());
    let mut copy = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    writeln!(copy, "{}", Value::Object(header))?;
    io::copy(&mut entries, &mut copy)?;
    copy.as_file().sync_all()?;
    copy.persist(path)?;
    Ok(())
}
