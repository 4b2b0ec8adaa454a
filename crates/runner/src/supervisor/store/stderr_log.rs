//! `supervisor.log`: a detached supervisor's stderr, where its warnings and any panic go. Every function here blocks.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use muster_core::layout::RunDir;

use crate::files::{append_private, truncate};

const MAX_BYTES: u64 = 1 << 20;
/// How much of its end a log keeps when it is trimmed.
const KEPT_BYTES: u64 = 256 << 10;

fn path(dir: &RunDir) -> PathBuf {
    dir.path().join("supervisor.log")
}

/// Makes the file itself this process's stderr, so that even the last words of an abort arrive.
pub(crate) fn capture(dir: &RunDir) -> io::Result<()> {
    muster_platform::this_process::redirect_stderr(&append_private(&path(dir))?)
}

/// Cuts the start off a log that has grown past its limit.
pub(super) fn trim(dir: &RunDir) {
    let path = path(dir);
    if fs::metadata(&path).is_ok_and(|log| log.len() > MAX_BYTES) {
        let _ = keep_end(&path);
    }
}

/// In place, because stderr stays this very file.
fn keep_end(path: &Path) -> io::Result<()> {
    let mut log = File::options().read(true).append(true).open(path)?;
    let mut end = b"[muster] Earlier lines are left out.\n".to_vec();
    log.seek(SeekFrom::End(-KEPT_BYTES.cast_signed()))?;
    Read::by_ref(&mut log).take(MAX_BYTES).read_to_end(&mut end)?;
    truncate(&log, path, 0)?;
    log.write_all(&end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_log_keeps_its_end_and_can_still_be_written() {
        let scratch = tempfile::tempdir().unwrap();
        let dir = RunDir::new(scratch.path());
        let mut stderr = append_private(&path(&dir)).unwrap();
        writeln!(stderr, "first{}last", "\n".repeat(MAX_BYTES as usize)).unwrap();
        trim(&dir);
        writeln!(stderr, "later").unwrap();
        let log = fs::read_to_string(path(&dir)).unwrap();
        assert!(log.len() < KEPT_BYTES as usize + 100 && log.ends_with("last\nlater\n") && !log.contains("first"));
    }
}
