//! What it means for a child to work in a worktree: its own, or that of a step that it runs for.

use std::iter::successors;
use std::path::{Path, PathBuf};

use super::context::Context;
use super::{KeepIgnored, Origin, Shell, Vacated};
use crate::acceptance::Worktree;
use crate::child::FileAccess;
use crate::journal::Fact;
use crate::ledger::{Binding, StepIx};
use crate::plan::{Command, WorktreeStart};
use crate::types::paths::normalized;
use crate::workflow::ChildSpec;
use crate::{Ledger, Status, StepId};

/// Past this many, a step's written files are no longer noted one by one.
const MAX_WRITTEN: usize = 1000;

/// How many steps back a `from` is followed, which ends a circle of them in a loop.
const MAX_SOURCES: usize = 1000;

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

pub(super) fn reason_to_keep(spec: &ChildSpec, status: Status) -> Option<&'static str> {
    if status == Status::Paused {
        Some("the step is paused")
    } else if status != Status::Complete && spec.recipe.backend().may_outlive_its_step() {
        Some("its job may still use it")
    } else {
        spec.keep_background.then_some("`keepBackground` may have left processes in it")
    }
}

/// The shared worktrees of a run that has ended.
pub fn vacated_worktrees(ledger: &Ledger) -> Vec<Vacated> {
    vacated_under(ledger, None)
}

/// The shared worktrees of the plans that have run for `owner`, or of the run's own.
pub(super) fn vacated_under(ledger: &Ledger, owner: Option<StepIx>) -> Vec<Vacated> {
    let holders = ledger.shared_worktrees.iter().filter(|(_, holder)| ledger.with_owners(**holder).nth(1) == owner);
    let vacated = holders.filter_map(|(name, holder)| {
        let status = ledger.shown_worktree(*holder)?.shared_status?;
        let keep = (status == Status::Paused).then(|| "its steps are paused".into());
        let mut vacated = Vacated { name: name.clone(), keep, keep_ignored: KeepIgnored::default() };
        let has_begun = |step: &StepIx| ledger[*step].workplace.worktree.is_some();
        for step in ledger.all_steps().filter(has_begun).filter(|it| ledger.shared_worktree(*it).as_ref() == Some(name))
        {
            let ignored = keep_ignored(ledger, step, status);
            vacated.keep_ignored.written.extend(ignored.written);
            vacated.keep_ignored.in_folders |= ignored.in_folders;
            vacated.keep = vacated.keep.or(reason_to_keep(&ledger[step].spec, ledger.status(step)).map(Into::into));
        }
        Some(vacated)
    });
    vacated.collect()
}

/// What a step's worktree starts from. A named step that has not run has changed nothing, so its own start counts.
pub(super) fn origin(ledger: &Ledger, step: StepIx) -> Option<Origin> {
    let flow = ledger.flow_of(step);
    let mut step = step;
    for _ in 0..MAX_SOURCES {
        let name = match ledger[step].spec.worktree.as_ref()?.start.as_ref()? {
            WorktreeStart::BaseRef(name) => return Some(Origin::Ref(name.clone())),
            WorktreeStart::From(name) => name,
        };
        let is_named = |other: &StepIx| {
            let (other, node) = (&ledger[*other], &ledger[ledger[*other].node]);
            let of_group = node.spec.pick.as_ref().filter(|_| !node.has_begun).and_then(|pick| pick.name.as_ref());
            node.flow == flow
                && other.node != ledger[step].node
                && [other.spec.name.as_ref(), of_group].contains(&Some(name))
        };
        let source = match ledger[flow].outputs.get(name) {
            _ if ledger.call(step).is_some() => ledger.step_named(&StepId::new(name))?,
            Some(Binding::Step(source)) => *source,
            _ => ledger.all_steps().find(is_named)?,
        };
        if let Some((name, _)) = ledger.made_worktree(source) {
            return Some(Origin::Worktree(name));
        }
        step = source;
    }
    None
}

/// A worktree that starts from another's result needs what that one's setup made, unless it has a setup of its own.
pub(super) fn setup<'a>(ledger: &'a Ledger, step: StepIx, origin: Option<&Origin>) -> Option<&'a Command> {
    let holder = |name: &StepId| ledger.step_named(name).or_else(|| ledger.shared_worktrees.get(name).copied());
    let source = |of: &StepIx| match (ledger.made_worktree(*of), origin) {
        (Some((_, made)), _) => holder(ledger[made].workplace.worktree.as_ref()?.from.as_ref()?),
        (None, Some(Origin::Worktree(name))) if *of == step => holder(name),
        (None, _) => None,
    };
    successors(Some(step), source)
        .take(MAX_SOURCES)
        .find_map(|step| ledger[step].spec.worktree.as_ref()?.setup.as_ref())
}
