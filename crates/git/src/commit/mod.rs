//! Turns patches into commits of the user's repository, on a new branch or on HEAD.
//!
//! The commits are made first, and no ref leads to them until [`Series::publish`]. No hook runs, and none is signed.

mod clean;
mod history;

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use self::clean::Cleaner;
use self::history::Commit;
use crate::command::{Git, answer};
use crate::error::{CommitError, Context, GitError};
use crate::listed;
use crate::merge::merge;
use crate::object::{Difference, Edit, Oid};
use crate::repo::{Flag, Repo};
use crate::scratch::{Lifetime, Scratch, UPDATE_INDEX, edit_index};
use crate::worktree::{PatchFiles, Worktree};

/// While one of these is in the git directory, the next commit belongs to an operation of the user's.
const UNDER_WAY: [&str; 5] = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];
const USERS_WORK: &str = "Uncommitted work that the next commits build on\n";

/// Commits in the making.
pub struct Series {
    repo: Repo,
    /// The new branch. Without one, the commits go on HEAD.
    branch: Option<String>,
    /// The commit that they go on, and the last of them.
    start: Option<Oid>,
    tip: Option<Oid>,
    /// `Name <address> time zone`, of the author and of the committer.
    identities: [Vec<u8>; 2],
    /// What the user should know once they are published.
    pub warnings: Vec<String>,
}

impl Series {
    /// For a new branch, at the commit that `worktree` started from.
    pub fn on_branch(git: &Git, worktree: &Worktree, name: &str) -> Result<Self, CommitError> {
        let (repo, full) = (worktree.base.open_trusted(git)?, format!("refs/heads/{name}"));
        let is_valid = answer(repo.git(&["check-ref-format", &full]).run())?.is_some();
        if !is_valid || name.starts_with('-') || name == "HEAD" {
            return Err(CommitError::BadName(name.into()));
        }
        if repo.branches()?.contains_key(name) || repo.current_branch()?.as_deref() == Some(name) {
            return Err(CommitError::BranchExists(name.into()));
        }
        Ok(Self::new(repo, Some(name.into()), worktree.base.head.clone())?)
    }

    /// For the HEAD of the checkout that `worktree` is a copy of.
    pub fn on_head(git: &Git, worktree: &Worktree) -> Result<Self, CommitError> {
        let repo = worktree.base.open_trusted(git)?;
        let has_conflicts = repo.tracked(&repo.index())?.iter().any(|file| file.flag == Flag::Unmerged);
        if has_conflicts || UNDER_WAY.iter().any(|name| repo.git_dir.join(name).exists()) {
            return Err(CommitError::UnderWay);
        }
        let head = repo.head()?;
        Ok(Self::new(repo, None, head)?)
    }

    fn new(repo: Repo, branch: Option<String>, start: Option<Oid>) -> Result<Self, GitError> {
        let (mut identities, mut warnings) = <([Vec<u8>; 2], Vec<String>)>::default();
        for (identity, name) in identities.iter_mut().zip(["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"]) {
            let line = match answer(repo.git.command_as_user(&repo.root, &["var", name]).output())? {
                Some(line) => line,
                None => {
                    warnings = vec!["git has no `user.name` and `user.email`, so the commits are muster's".into()];
                    repo.git(&["var", name]).output()?
                }
            };
            *identity = line.trim_ascii_end().to_vec();
        }
        Ok(Self { repo, branch, tip: start.clone(), start, identities, warnings })
    }

    /// Adds the child's own commits, then one with `message` for the rest of its patch. `earlier` is as for
    /// [`crate::apply`]. Gives each new commit's name and subject, and none if there is nothing new.
    pub fn add(
        &mut self,
        worktree: &Worktree,
        patch: &PatchFiles,
        earlier: Option<&Path>,
        message: &str,
    ) -> Result<Vec<(String, String)>, CommitError> {
        if worktree.checkout() != self.repo.root {
            return Err(CommitError::OtherRepository(worktree.checkout().to_owned()));
        }
        let mut scratch = Scratch::new(&self.repo, Lifetime::Temporary)?;
        scratch.borrowed.insert(worktree.git_dir().join("objects"));
        let (old, new) = worktree.patched(&scratch, patch)?;
        let earlier = earlier.map(|file| scratch.read_tree(&old).and_then(|()| scratch.patch(file))).transpose()?;
        let mut touched = HashSet::new();
        for tree in earlier.iter().chain([&new]) {
            touched.extend(scratch.differences(&old, tree)?.into_iter().map(|it| it.path));
        }
        let mut nested = worktree.base.members.iter().skip(1);
        if let Some(member) = nested.find(|member| touched.iter().any(|path| path.starts_with(&member.path))) {
            return Err(CommitError::InSubmodule(member.path.0.clone()));
        }
        let head = tree_of(&scratch, worktree.base.head.as_ref())?;
        let cleaner = Cleaner::new(&scratch, &head, &touched)?;
        let (mut old, new) = (cleaner.clean(&old)?, cleaner.clean(&new)?);
        let mut trees = Trees { scratch: &scratch, last: tree_of(&scratch, self.tip.as_ref())?, commits: Vec::new() };

        let mut own = history::of(worktree, &self.repo)?;
        if let Some(earlier) = earlier.map(|tree| cleaner.clean(&tree)).transpose()?
            && trees
                .merged(&old, scratch.differences(&old, &earlier)?)
                .is_ok_and(|(tree, conflicts)| tree == trees.last && conflicts.is_empty())
        {
            history::skip_those_in(&mut own, &self.repo, self.tip.as_ref())?;
            old = earlier;
        }
        let (_, conflicts) = trees.merged(&old, scratch.differences(&old, &new)?)?;
        let uncommitted = scratch.differences(&head, &old)?.into_iter();
        let uncommitted: Vec<_> = uncommitted.filter(|it| conflicts.contains(&it.path)).collect();
        if !uncommitted.is_empty() {
            let files = crate::named(&uncommitted.iter().map(|it| &it.path).collect::<Vec<_>>());
            let (tree, _) = trees.merged(&head, uncommitted)?;
            if self.branch.is_none() && tree != trees.last {
                return Err(CommitError::NeedsUncommitted(files));
            } else if trees.push(tree, Commit::of(USERS_WORK)) {
                self.warnings
                    .push(format!("it builds on your uncommitted work in {files}, so a first commit has that"));
            }
        }
        let (target, conflicts) = trees.merged(&old, scratch.differences(&old, &new)?)?;
        if !conflicts.is_empty() {
            return Err(CommitError::Conflict { files: listed(&conflicts) });
        }
        if target != trees.last {
            trees.replay(own, &touched, &cleaner, &target)?;
            trees.push(target, Commit::of(message));
        }

        send(&scratch, trees.commits.iter().map(|(tree, _)| tree), self.tip.as_ref())?;
        let mut made = Vec::new();
        for (tree, commit) in trees.commits {
            let text = commit.text(&tree, self.tip.as_ref(), &self.identities);
            let oid = self.repo.git(&["hash-object", "-t", "commit", "-w", "--stdin"]).input(&text)?.oid()?;
            made.push((oid.as_str().to_owned(), commit.subject()));
            self.tip = Some(oid);
        }
        Ok(made)
    }

    /// Fails if what the user has staged conflicts with the commits.
    pub fn check_index(&self) -> Result<(), CommitError> {
        self.index_edits().map(drop)
    }

    /// What brings the commits into the user's index, on top of what is staged there.
    fn index_edits(&self) -> Result<Vec<Edit>, CommitError> {
        let scratch = Scratch::new(&self.repo, Lifetime::Temporary)?;
        scratch.copy_index()?;
        let (old, new) = (tree_of(&scratch, self.start.as_ref())?, tree_of(&scratch, self.tip.as_ref())?);
        let merged = merge(&scratch, &old, &scratch.write_tree()?, scratch.differences(&old, &new)?)?;
        if !merged.conflicts.is_empty() {
            return Err(CommitError::Staged(crate::named(&merged.conflicts)));
        }
        scratch.edit(&merged.edits)?;
        send(&scratch, [&scratch.write_tree()?].into_iter(), self.tip.as_ref())?;
        Ok(merged.edits)
    }

    /// Makes the branch, or moves HEAD and the index. Gives the branch that has the commits, unless HEAD is detached.
    pub fn publish(&mut self) -> Result<Option<String>, CommitError> {
        self.repo.git = self.repo.git.uncancellable();
        let Some(tip) = self.tip.as_ref().filter(|_| self.tip != self.start) else { return Ok(None) };
        let update = |name: &str, old: &str| {
            self.repo.git(&["update-ref", "--create-reflog", "-m", "muster apply", name, tip.as_str(), old]).run()
        };
        if let Some(branch) = &self.branch {
            update(&format!("refs/heads/{branch}"), "")?;
            return Ok(Some(branch.clone()));
        }
        // The index goes first. After a kill in between, the changes are staged, and a second try commits them.
        edit_index(self.repo.git(&UPDATE_INDEX), &self.repo.object_format, &self.index_edits()?)?;
        update("HEAD", self.start.as_ref().map_or("", Oid::as_str))?;
        answer(self.repo.git(&["update-index", "-q", "--refresh"]).run())?;
        Ok(self.repo.current_branch()?)
    }
}

/// The trees of the commits that one patch adds.
struct Trees<'a> {
    scratch: &'a Scratch<'a>,
    last: Oid,
    commits: Vec<(Oid, Commit)>,
}

impl Trees<'_> {
    /// The last tree with these changes to `base`, and the paths that are left as they were because they conflict.
    fn merged(&self, base: &Oid, changes: Vec<Difference>) -> Result<(Oid, Vec<PathBuf>), GitError> {
        let mut merged = merge(self.scratch, base, &self.last, changes)?;
        let tree = self.edited(&self.last, &merged.edits)?;
        // A file and a folder of one name displace each other.
        let edited: HashSet<_> = merged.edits.iter().map(|(path, _)| path).collect();
        let changed = self.scratch.differences(&self.last, &tree)?.into_iter().map(|it| it.path);
        merged.conflicts.extend(changed.filter(|path| !edited.contains(path)));
        Ok((tree, merged.conflicts))
    }

    fn edited(&self, tree: &Oid, edits: &[Edit]) -> Result<Oid, GitError> {
        if edits.is_empty() {
            return Ok(tree.clone());
        }
        self.scratch.read_tree(tree)?;
        self.scratch.edit(edits)?;
        self.scratch.write_tree()
    }

    /// A commit that would change nothing is left out.
    fn push(&mut self, tree: Oid, commit: Commit) -> bool {
        let is_new = tree != self.last;
        if is_new {
            self.last = tree.clone();
            self.commits.push((tree, commit));
        }
        is_new
    }

    /// Adds the child's commits on the way to `target`. What does not merge is left to the last commit.
    fn replay(
        &mut self,
        own: history::History,
        in_patch: &HashSet<PathBuf>,
        cleaner: &Cleaner,
        target: &Oid,
    ) -> Result<(), GitError> {
        let Some((newest, _)) = own.commits.last() else { return Ok(()) };
        let mut previous = tree_of(self.scratch, own.start.as_ref())?;
        // What `git add -A` took along, such as the files of a setup command.
        let committed = self.scratch.differences(&previous, newest)?.into_iter().map(|it| it.path);
        let foreign: HashSet<_> = committed.filter(|path| !in_patch.contains(path)).collect();
        for (next, commit) in own.commits {
            let mut changes = self.scratch.differences(&previous, &next)?;
            changes.retain(|it| !foreign.contains(&it.path) && !it.is_of_submodule());
            // A filter may keep contents elsewhere, as LFS does, and has been given only the last version.
            let filtered = cleaner.filtered(changes.iter().map(|it| &it.path))?;
            changes.retain(|it| !filtered.contains(&it.path));
            let (tree, _) = self.merged(&previous, changes)?;
            let finished = self.scratch.differences(&tree, target)?.into_iter();
            let finished: Vec<_> =
                finished.filter(|it| filtered.contains(&it.path)).map(|it| (it.path, it.new)).collect();
            self.push(self.edited(&tree, &finished)?, commit);
            previous = next;
        }
        Ok(())
    }
}

fn tree_of(scratch: &Scratch, commit: Option<&Oid>) -> Result<Oid, GitError> {
    match commit {
        Some(commit) => scratch.git(&["rev-parse", "--verify", &format!("{}^{{tree}}", commit.as_str())]).oid(),
        None => scratch.empty_tree(),
    }
}

/// Copies what `trees` hold into the user's repository, which has `commit` already.
fn send<'o>(scratch: &Scratch, trees: impl Iterator<Item = &'o Oid>, commit: Option<&Oid>) -> Result<(), GitError> {
    let held = commit.map(|commit| format!("^{}^{{tree}}\n", commit.as_str()));
    let revisions: String = trees.map(|tree| format!("{}\n", tree.as_str())).chain(held).collect();
    let file = scratch.file("sent.pack");
    let pack = scratch.git(&["pack-objects", "--revs", "--stdout", "--quiet", "--window=0", "--missing=allow-any"]);
    pack.input(revisions.as_bytes())?.stdout_to(File::create(&file).cannot("write", &file)?)?;
    scratch.repo.git(&["unpack-objects", "-q"]).stdin(file).run()
}
