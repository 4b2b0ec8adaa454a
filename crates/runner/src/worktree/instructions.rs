//! Gives Claude Code the instructions that lie above the checkout. A pi child reads those itself.

use std::fs;
use std::path::Path;

use crate::files::{Cannot, FileError, write_private};

const NAMES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const MAX_BYTES: u64 = 1 << 20;

/// Writes them into one file in the folder above `worktree`, where Claude Code looks.
pub(super) fn copy_above(checkout: &Path, worktree: &Path) -> Result<(), FileError> {
    // Claude Code finds by itself what is above both.
    let folders: Vec<_> = checkout.ancestors().skip(1).filter(|folder| !worktree.starts_with(folder)).collect();
    let files = folders.into_iter().rev().flat_map(|folder| NAMES.map(|name| folder.join(name)));
    let files = files.filter(|file| file.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_BYTES));
    let texts = files.map(|file| Ok(String::from_utf8_lossy(&fs::read(&file).cannot("read", &file)?).into_owned()));
    let texts: Vec<String> = texts.collect::<Result<_, FileError>>()?;
    let copy = worktree.with_file_name(NAMES[0]);
    if texts.is_empty() { Ok(()) } else { write_private(&copy, &texts.join("\n\n")).cannot("write", &copy) }
}
