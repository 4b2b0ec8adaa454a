//! A three-way merge, file by file, that writes nothing to the working tree.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use crate::command::answer;
use crate::error::{Context, GitError};
use crate::object::{Difference, Edit, Entry, Mode, Oid};
use crate::scratch::Scratch;

/// What becomes of a file that both sides have changed in ways that do not merge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnConflict {
    /// Nothing is applied.
    Refuse,
    /// It gets conflict markers, if it is text.
    Mark,
}

#[derive(Default)]
pub(crate) struct Merged {
    /// What to change in our tree.
    pub edits: Vec<Edit>,
    pub conflicts: Vec<PathBuf>,
}

/// Brings `theirs`, which are changes to the tree `base`, into the tree `ours`.
pub(crate) fn merge(scratch: &Scratch, base: &Oid, ours: &Oid, theirs: Vec<Difference>) -> Result<Merged, GitError> {
    let mut changed: HashMap<_, _> = scratch.differences(base, ours)?.into_iter().map(|it| (it.path, it.new)).collect();
    let mut merged = Merged::default();
    for Difference { path, old, new } in theirs {
        match (old, changed.remove(&path), new) {
            (_, None, theirs) => merged.edits.push((path, theirs)),
            (_, Some(ours), theirs) if ours == theirs => {}
            (Some(base), Some(Some(ours)), Some(theirs)) => match merge_file(scratch, [&ours, &base, &theirs])? {
                Some(entry) if entry == ours => {}
                Some(entry) => merged.edits.push((path, Some(entry))),
                None => merged.conflicts.push(path),
            },
            _ => merged.conflicts.push(path),
        }
    }
    Ok(merged)
}

/// Merges our, the base and their version of a file. `None` is a conflict.
fn merge_file(scratch: &Scratch, versions: [&Entry; 3]) -> Result<Option<Entry>, GitError> {
    let [ours, base, theirs] = versions;
    if versions.iter().any(|version| !matches!(version.mode, Mode::File | Mode::Executable)) {
        return Ok(None);
    }
    let mode = if ours.mode == base.mode { theirs.mode } else { ours.mode };
    if ours.oid == base.oid {
        return Ok(Some(Entry { mode, oid: theirs.oid.clone() }));
    }
    if theirs.oid == base.oid || theirs.oid == ours.oid {
        return Ok(Some(Entry { mode, oid: ours.oid.clone() }));
    }
    let (oid, is_clean) = merge_text(scratch, versions.map(Some))?;
    Ok(is_clean.then_some(Entry { mode, oid }))
}

/// A file in conflict, with markers. A side that has deleted it counts as empty. `None` if it is not text.
pub(crate) fn mark(scratch: &Scratch, versions: [Option<&Entry>; 3]) -> Result<Option<Entry>, GitError> {
    let [ours, _, theirs] = versions;
    let are_files = versions.iter().flatten().all(|version| matches!(version.mode, Mode::File | Mode::Executable));
    let Some(kept) = ours.or(theirs).filter(|_| are_files) else { return Ok(None) };
    let (oid, is_clean) = merge_text(scratch, versions)?;
    // Git leaves our version as it is where one of them is binary.
    let is_marked = !is_clean && oid != kept.oid && scratch.file("ours").metadata().is_ok_and(|it| it.len() > 0);
    Ok(is_marked.then_some(Entry { mode: kept.mode, oid }))
}

/// The merged text, and whether it is free of conflicts.
fn merge_text(scratch: &Scratch, versions: [Option<&Entry>; 3]) -> Result<(Oid, bool), GitError> {
    let mut merge = scratch.git(&["merge-file", "--quiet", "-L", "checkout", "-L", "base", "-L", "worktree"]);
    for (version, name) in versions.into_iter().zip(["ours", "base", "theirs"]) {
        let path = scratch.file(name);
        let file = File::create(&path).cannot("write", &path)?;
        if let Some(version) = version {
            scratch.git(&["cat-file", "blob", version.oid.as_str()]).stdout_to(file)?;
        }
        merge = merge.arg(path);
    }
    let is_clean = answer(merge.run())?.is_some();
    Ok((scratch.git_writing(&["hash-object", "-w", "--no-filters"]).arg(scratch.file("ours")).oid()?, is_clean))
}
