//! What it means for a child to work in a worktree: its own, or that of a step that it runs for.

use std::path::{Path, PathBuf};

use super::context::Context;
use super::{KeepIgnored, Shell};
use crate::acceptance::Worktree;
use crate::child::FileAccess;
use crate::journal::Fact;
use crate::ledger::StepIx;
use crate::plan::Command;
use crate::types::paths::normalized;
use crate::{Ledger, Status};

/// Past this many, a step's written files are no longer noted one by one.
const MAX_WRITTEN: usize = 1000;

/// The worktree that a child works in.
pub(super) struct Enclosure<'a> {
    root: &'a Path,
    /// Each name of each checkout that it is a copy of. A nested child's is a copy of a copy, and the user's is last.
    checkouts: Vec<&'a Path>,
}

impl<'a> Enclosure<'a> {
    /// `None` for a child that works in the checkout, or on a machine that cannot see that.
    pub fn of(ledger: &'a Ledger, step: StepIx) -> Option<Self> {
        if ledger.works_in_copy(step) {
            return None;
        }
        let mut worktrees = worktrees_around(ledger, step).peekable();
        let &(_, innermost) = worktrees.peek()?;
        let checkouts = worktrees.flat_map(|(step, worktree)| names_of_checkout(&ledger[step].spec.cwd, worktree));
        Some(Self { root: &innermost.path, checkouts: checkouts.collect() })
    }

    /// The worktree's root, and that of the user's checkout.
    pub fn roots(&self) -> Option<(&'a Path, &'a Path)> {
        Some((self.root, self.checkouts.last()?))
    }

    /// The worktree's name for a path in the checkout. `None` for any other path.
    pub fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        let path = normalized(path);
        if path.starts_with(self.root) {
            return None;
        }
        let inside = self.checkouts.iter().find_map(|checkout| path.strip_prefix(checkout).ok())?;
        Some(self.root.join(inside).components().collect())
    }
}

/// The worktrees of a step and of those that it runs for, the innermost first.
fn worktrees_around(ledger: &Ledger, step: StepIx) -> impl Iterator<Item = (StepIx, &Worktree)> {
    ledger.with_owners(step).filter_map(|step| Some((step, ledger[step].workplace.worktree.as_ref()?)))
}

/// The checkout's root as the step's `cwd` spells it, which may be through a link, and by its true name.
fn names_of_checkout<'a>(cwd: &'a Path, worktree: &'a Worktree) -> impl Iterator<Item = &'a Path> {
    let prefix = worktree.cwd.strip_prefix(&worktree.path).ok().filter(|prefix| cwd.ends_with(prefix));
    let as_given = prefix.and_then(|prefix| cwd.ancestors().nth(prefix.components().count()));
    as_given.into_iter().chain(worktree.checkout.as_deref())
}

/// The path that a file tool must use instead of this one, if it must.
pub(super) fn redirection(ledger: &Ledger, step: StepIx, path: &Path, access: FileAccess) -> Option<PathBuf> {
    let path = normalized(&ledger[step].cwd().join(path));
    let enclosure = Enclosure::of(ledger, step)?;
    // The plan itself names the `output` file, and the run's folder may lie inside the checkout.
    let output = ledger.output_file(step);
    let is_output = |output: &PathBuf| enclosure.counterpart(output) == enclosure.counterpart(&path);
    let is_the_runs =
        path.starts_with(ledger.dir.shared()) || (access != FileAccess::Write && path.starts_with(ledger.dir.path()));
    let is_allowed = access == FileAccess::ReadUncopied || is_the_runs || output.iter().any(is_output);
    enclosure.counterpart(&path).filter(|_| !is_allowed)
}

/// Notes that a file tool writes this path, if that is in a worktree.
pub(super) fn note_written(cx: &mut Context, step: StepIx, path: &Path) {
    let ledger = &cx.ledger;
    let Some((owner, worktree)) = worktrees_around(ledger, step).next() else { return };
    let path = normalized(&ledger[step].cwd().join(path));
    let written = &ledger[owner].work.written;
    if let Ok(path) = path.strip_prefix(&worktree.path)
        && written.len() < MAX_WRITTEN
        && !written.contains(path)
    {
        cx.record(Fact::WorktreeWritten { step: ledger[owner].id.clone(), path: path.to_owned() });
    }
}

/// The `output` file's place in the step's worktree, if a file tool wrote the step's first answer there.
pub(super) fn misplaced_output_file(ledger: &Ledger, step: StepIx) -> Option<PathBuf> {
    let (work, enclosure) = (&ledger[step].work, Enclosure::of(ledger, step)?);
    let file = enclosure.counterpart(&ledger.output_file(step)?)?;
    (work.earlier.is_empty() && work.written.contains(file.strip_prefix(enclosure.root).ok()?)).then_some(file)
}

/// A step that is not complete may go on, and then needs all that it had made.
pub(super) fn keep_ignored(ledger: &Ledger, step: StepIx, status: Status) -> KeepIgnored {
    let written = &ledger[step].work.written;
    KeepIgnored {
        written: written.iter().cloned().collect(),
        in_folders: status != Status::Complete || written.len() >= MAX_WRITTEN,
    }
}

/// A verify command whose `cwd` is in the checkout runs at the same place in the worktree.
pub(super) fn verify_command(ledger: &Ledger, step: StepIx, command: &Command) -> Shell {
    let mut shell = Shell::of(command, ledger[step].cwd());
    if let Some(cwd) = Enclosure::of(ledger, step).and_then(|enclosure| enclosure.counterpart(&shell.cwd)) {
        shell.cwd = cwd;
    }
    shell
}
