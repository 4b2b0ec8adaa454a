//! Stores a step's answer: in the run's folder, and in the user's `output` file unless the child wrote that itself.
//!
//! Every function here blocks.

use std::fs;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use muster_core::journal::OutputBaseline;
use muster_core::run::{Save, Saved};

use super::sandbox::{Records, SandboxError};
use crate::files::{replace_file, write_private};

const MAX_OUTPUT_FILE_BYTES: u64 = 64 << 20;

/// Why an answer is not in its file.
#[derive(Debug, thiserror::Error)]
enum NotSaved {
    #[error("the child wrote more than {} MiB there, which is left as it is", MAX_OUTPUT_FILE_BYTES >> 20)]
    TooLarge,
    #[error("it is not a regular file")]
    NotAFile,
    #[error("the child may have written that file before the run was resumed, so it is left as it is")]
    MayBeTheChilds,
    #[error(transparent)]
    Diverted(#[from] SandboxError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The state of an `output` file now.
pub(crate) fn baseline(file: &Path) -> OutputBaseline {
    match fs::metadata(file) {
        Ok(found) => OutputBaseline::Present { stamp: stamp(&found) },
        Err(_) => OutputBaseline::Absent,
    }
}

/// Changes whenever a file is written, even with the same text.
fn stamp(file: &fs::Metadata) -> String {
    let modified = file.modified().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    format!("{}:{}", modified.unwrap_or_default().as_nanos(), file.len())
}

pub(crate) fn save(save: &Save, sandboxes: &Records) -> Saved {
    let describe = |path: &Path, why: NotSaved| format!("the answer was not saved to {}: {why}", path.display());
    let mut saved = Saved::default();
    if let Some(file) = &save.output_file {
        let read = |file| read_output_file(file, &fs::metadata(file).ok()?).ok();
        let in_worktree = save.output_file_in_worktree.as_deref().and_then(read);
        let answer = in_worktree.as_deref().unwrap_or(&save.text);
        let store =
            |()| save_output_file(file, save.output_baseline.as_ref(), answer, &save.path.with_extension("replaced"));
        match sandboxes.check_write(file).map_err(NotSaved::from).and_then(store) {
            Ok(childs_text) => saved.written_by_child = childs_text.or(in_worktree).map(Into::into),
            Err(why) => saved.error = Some(describe(file, why)),
        }
    }
    saved.output_is_untouched =
        save.unsaved_output_file.as_deref().is_some_and(|file| Some(baseline(file)) == save.output_baseline);
    if let Err(error) = write_private(&save.path, saved.written_by_child.as_ref().unwrap_or(&save.text)) {
        saved.error.get_or_insert(describe(&save.path, error.into()));
    }
    saved
}

/// Returns the file's text if the child wrote it, and otherwise writes the answer there. What that replaces is copied
/// to `backup`.
fn save_output_file(
    file: &Path,
    before: Option<&OutputBaseline>,
    answer: &str,
    backup: &Path,
) -> Result<Option<String>, NotSaved> {
    let write_answer = || Ok(write_output_file(file, answer).map(|()| None)?);
    let found = match fs::metadata(file) {
        // Writing to a named pipe could wait for ever.
        Ok(found) if !found.is_file() => return Err(NotSaved::NotAFile),
        Ok(found) if found.len() > 0 => found,
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        _ => return write_answer(),
    };
    let now = stamp(&found);
    match before {
        Some(OutputBaseline::Present { stamp }) if *stamp == now => {
            // A file that may be written but not read is still replaced.
            if let Some(mut earlier) = fs::File::open(file).ok().filter(|_| found.len() <= MAX_OUTPUT_FILE_BYTES) {
                replace_file(backup, &mut earlier)?;
            }
            write_answer()
        }
        Some(OutputBaseline::Unattributed { stamp }) if *stamp == now => Err(NotSaved::MayBeTheChilds),
        None => Err(NotSaved::MayBeTheChilds),
        Some(_) => read_output_file(file, &found).map(Some),
    }
}

fn read_output_file(file: &Path, found: &fs::Metadata) -> Result<String, NotSaved> {
    match found {
        found if !found.is_file() => Err(NotSaved::NotAFile),
        found if found.len() > MAX_OUTPUT_FILE_BYTES => Err(NotSaved::TooLarge),
        _ => Ok(String::from_utf8_lossy(&fs::read(file)?).into_owned()),
    }
}

/// Replaces the file whole where that is possible, since half an answer would pass for the child's after a crash.
fn write_output_file(file: &Path, answer: &str) -> io::Result<()> {
    use io::ErrorKind::{NotFound, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    // A rename would get past a read-only file's permissions, and would replace a link to a missing file.
    match fs::File::options().write(true).open(file) {
        Err(error) if error.kind() != NotFound => return Err(error),
        Err(_) if file.is_symlink() => return fs::write(file, answer),
        _ => {}
    }
    match replace_file(file, &mut answer.as_bytes()) {
        // The file's folder is not writable, or the file is mounted on its own.
        Err(error) if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy) => {
            fs::write(file, answer)
        }
        replaced => replaced,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_is_known_to_be_older_than_the_child_is_replaced() {
        let scratch = tempfile::tempdir().unwrap();
        let file = scratch.path().join("report.md");
        fs::write(&file, "found").unwrap();
        let backup = scratch.path().join("backup");
        let save_output_file =
            |file, before: Option<&OutputBaseline>, answer| save_output_file(file, before, answer, &backup);
        let unattributed = OutputBaseline::Unattributed { stamp: stamp(&file.metadata().unwrap()) };
        for doubt in [None, Some(&unattributed)] {
            assert!(matches!(save_output_file(&file, doubt, "answer"), Err(NotSaved::MayBeTheChilds)));
        }
        assert_eq!(save_output_file(&file, Some(&OutputBaseline::Absent), "answer").unwrap().unwrap(), "found");
        assert_eq!(save_output_file(&file, Some(&baseline(&file)), "answer").unwrap(), None);
        assert_eq!(fs::read_to_string(&backup).unwrap(), "found");
        assert_eq!(save_output_file(&file, Some(&unattributed), "other").unwrap().unwrap(), "answer");
    }
}
