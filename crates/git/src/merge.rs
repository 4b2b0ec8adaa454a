//! A three-way merge, file by file, that writes nothing to the working tree.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use crate::command::answer;
use crate::error::{Context, GitError};
use crate::object::{Difference, Edit, Entry, Mode, Oid};
use crate::scratch::Scratch;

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
    let mut merge = scratch.git(&["merge-file", "--quiet"]);
    for (version, name) in versions.into_iter().zip(["ours", "base", "theirs"]) {
        let path = scratch.file(name);
        let file = File::create(&path).cannot("write", &path)?;
        scratch.git(&["cat-file", "blob", version.oid.as_str()]).stdout_to(file)?;
        merge = merge.arg(path);
    }
    if answer(merge.run())?.is_none() {
        return Ok(None);
    }
    let oid = scratch.git_writing(&["hash-object", "-w", "--no-filters"]).arg(scratch.file("ours")).oid()?;
    Ok(Some(Entry { mode, oid }))
}
