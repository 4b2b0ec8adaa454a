//! Copies of pi session files. Every function here blocks.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

#[derive(Debug, thiserror::Error)]
#[error("cannot fork {}: {source}; use `context: fresh`", parent.display())]
pub(crate) struct ForkError {
    parent: PathBuf,
    source: io::Error,
}

/// A pi session file: a header line, then one entry a line.
struct PiSessionFile {
    header: Map<String, Value>,
    entries: BufReader<File>,
}

/// Starts `session` as a copy of `parent`, unless it has begun. pi's own fork would choose the new file's name.
pub(crate) fn fork_session(parent: &Path, session: &Path, cwd: &Path) -> Result<(), ForkError> {
    if session.exists() {
        return Ok(());
    }
    let forked = PiSessionFile::open(parent).and_then(|mut copy| {
        let parents_id = copy.header.insert("id".into(), uuid::Uuid::new_v4().to_string().into());
        // Some providers keep the parent's cached prompt under this ID.
        copy.header.insert("parentSessionId".into(), parents_id.into());
        copy.header.insert("parentSession".into(), parent.to_string_lossy().into());
        copy.write(session, cwd)
    });
    forked.map_err(|source| ForkError { parent: parent.to_owned(), source })
}

/// Gives a pi session a new working folder, since pi refuses one whose folder is gone. Other files stay as they are.
pub(crate) fn move_session(path: &Path, cwd: &Path) -> io::Result<()> {
    let Ok(session) = PiSessionFile::open(path) else { return Ok(()) };
    let field = |name| session.header.get(name).and_then(Value::as_str);
    if field("type") == Some("session") && field("cwd") != cwd.to_str() { session.write(path, cwd) } else { Ok(()) }
}

impl PiSessionFile {
    fn open(path: &Path) -> io::Result<Self> {
        let mut entries = BufReader::new(File::open(path)?);
        let mut first_line = String::new();
        entries.read_line(&mut first_line)?;
        Ok(Self { header: serde_json::from_str(&first_line)?, entries })
    }

    fn write(mut self, path: &Path, cwd: &Path) -> io::Result<()> {
        self.header.insert("cwd".into(), cwd.to_string_lossy().into());
        let mut draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
        writeln!(draft, "{}", Value::Object(self.header))?;
        io::copy(&mut self.entries, &mut draft)?;
        draft.as_file().sync_all()?;
        crate::files::persist(draft, path)?;
        Ok(())
    }
}
