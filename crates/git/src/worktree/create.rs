//! Makes a worktree's files, for the first time or again from its patch.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::base::Uncommitted;
use super::copy::Copier;
use super::extras::Extras;
use super::relocation::Relocation;
use super::removal::remove_folder;
use super::repository::{attach, exclude};
use super::rewrite::{anchor_pi_settings, retarget};
use super::{Base, Contents, PatchFiles, Worktree, git_folder};
use crate::command::{Git, answer};
use crate::error::{Context, GitError};
use crate::name::Name;
use crate::named;
use crate::object::{Edit, Entry, Mode, Oid};
use crate::repo::{Repo, Tracked};
use crate::scan::{MAX_STORED_BYTES, Member, StateReader};
use crate::scratch::{Lifetime, Scratch, UPDATE_INDEX, edit_index};

/// How much of large untracked files a worktree gets, where they cannot be cloned.
const MAX_COPIED_BYTES: u64 = 2 << 30;

/// What [`Worktree::restore`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Restored {
    /// Nothing.
    StillThere,
    /// It made the files again, with these warnings.
    Rebuilt(Vec<String>),
}

impl Worktree {
    /// Makes a worktree that holds `base` at `path`, where there must be nothing or an empty folder. Also gives
    /// warnings, of what it lacks. `source` is the folder that has its unstored files, if that is not the checkout.
    pub fn create(git: &Git, base: &Base, path: &Path, source: Option<&Path>) -> Result<(Self, Vec<String>), GitError> {
        if !is_vacant(path) {
            return Err(GitError::Occupied(path.to_owned()));
        }
        let path = fs::create_dir_all(path).and_then(|()| path.canonicalize()).cannot("make", path)?;
        let mut worktree = Self { source: source.map(Path::to_owned), ..Self::reserve(base, &path) };
        let made = remove_folder(&git_folder(&path)).and_then(|()| worktree.make_files(git));
        let warnings = made.and_then(|warnings| worktree.mark_ready().map(|()| warnings));
        // The first error is the one to report.
        let warnings = warnings.inspect_err(|_| drop(worktree.discard(git)))?;
        Ok((worktree, warnings))
    }

    /// Brings a removed worktree back, from its baseline and its patch.
    pub fn restore(&mut self, git: &Git, patch: &PatchFiles) -> Result<Restored, GitError> {
        if !is_vacant(&self.path) {
            self.open(git)?;
            return self.unlink_dependencies(git).map(|()| Restored::StillThere);
        }
        fs::create_dir_all(&self.path).cannot("make", &self.path)?;
        let made = self.make_files(git).and_then(|warnings| self.reset_to_patch(git, patch).map(|()| warnings));
        // Half a worktree would later pass for the child's work.
        made.inspect_err(|_| drop(self.remove_files())).map(Restored::Rebuilt)
    }

    /// Makes the files that git does not ignore what the baseline and the patch say, as after a second setup.
    pub fn reset_to_patch(&mut self, git: &Git, patch: &PatchFiles) -> Result<(), GitError> {
        let repo = self.open(git)?;
        let (scratch, found) = self.scan(&repo, Lifetime::Temporary)?;
        let mut surplus = scratch.differences(&found.files, &self.baseline)?;
        surplus.retain(|it| !found.unstored.contains_key(it.path.as_path()));
        write_files(&scratch, surplus.into_iter().map(|it| (it.path, it.new)).collect())?;
        let (old, new) = self.patched(&scratch, patch)?;
        write_files(&scratch, scratch.differences(&old, &new)?.into_iter().map(|it| (it.path, it.new)).collect())?;
        self.mark_ready()
    }

    /// Format 1 linked `node_modules` to the checkout's, which an install in the worktree would empty.
    fn unlink_dependencies(&self, git: &Git) -> Result<(), GitError> {
        let mut copier = Copier::new(git, Relocation::new(&self.base.root, &self.path));
        for path in self.base.dependencies.iter().filter(|_| self.linked_id.is_some()) {
            let (original, link) = (self.base.root.join(path), self.path.join(path));
            if fs::read_link(&link).is_ok_and(|target| target == original) {
                fs::remove_file(&link).cannot("remove", &link)?;
                copier.copy_packages(&original, &link)?;
            }
        }
        Ok(())
    }

    /// Writes the files of the base, and all that goes with them.
    fn make_files(&mut self, git: &Git) -> Result<Vec<String>, GitError> {
        let members = self.base.members();
        let open = |member: &Member| Repo::open_exactly(git, &self.base.root.join(&member.path));
        let originals: Vec<_> =
            [self.base.open(git)].into_iter().chain(members.iter().skip(1).map(open)).collect::<Result<_, _>>()?;
        let extras = Extras::of(&self.base, &originals)?;
        let mut copier = Copier::new(git, Relocation::new(&self.base.root, &self.path));
        self.contents = Contents { has_setup_output: self.contents.has_setup_output, ..Contents::default() };

        // Git fails on a folder that appears just as it is about to make it.
        for folder in extras.dependencies.iter().filter_map(|path| path.parent()).map(|path| self.path.join(path)) {
            fs::create_dir_all(&folder).cannot("make", &folder)?;
        }
        let mut packages = Copier::new(git, copier.relocation.clone());
        let repos = std::thread::scope(|threads| {
            let copying = threads.spawn(|| {
                let mut paths = extras.dependencies.iter();
                paths.try_for_each(|path| packages.copy_packages(&self.base.root.join(path), &self.path.join(path)))
            });
            let repos = members.iter().zip(&originals).enumerate();
            let repos = repos.map(|(number, (member, original))| self.check_out(number, member, original, &mut copier));
            let repos = repos.collect::<Result<Vec<_>, _>>();
            copying.join().unwrap_or(Err(GitError::Cancelled)).and(repos)
        })?;
        self.contents.extras.extend(extras.dependencies.into_iter().map(Name));
        fs::create_dir_all(self.cwd()).cannot("make", &self.cwd())?;

        self.copy_unstored(&mut copier)?;
        self.start_repositories(&members, &repos)?;
        for path in extras.others {
            let copy = self.path.join(&path);
            if copy.symlink_metadata().is_err() {
                copier.copy(&self.base.root.join(&path), &copy)?;
                self.contents.extras.insert(Name(path));
            }
        }
        for (member, repo) in members.iter().zip(&repos) {
            self.adjust(member, repo, &mut copier.relocation)?;
        }
        self.note_unstored();

        let missed = copier.missed.iter().chain(&packages.missed);
        let missed = missed.map(|path| path.strip_prefix(self.source()).unwrap_or(path));
        let missed: Vec<_> = missed.chain(self.base.unreadable.iter().map(|path| &**path)).collect();
        let warning = || format!("its worktree lacks what is unreadable or too large to copy: {}", named(&missed));
        Ok((!missed.is_empty()).then(warning).into_iter().collect())
    }

    /// Makes one member's repository and files. Its index then holds those files, with their timestamps.
    fn check_out(
        &self,
        number: usize,
        member: &Member,
        original: &Repo,
        copier: &mut Copier,
    ) -> Result<Repo, GitError> {
        let git_dir =
            if number == 0 { git_folder(&self.path) } else { git_folder(&self.path).join(format!("nested/{number}")) };
        let root: PathBuf = self.path.join(&member.path).components().collect();
        let repo = attach(original, &git_dir, &root, member.head.as_ref(), copier)?;
        let scratch = self.base.scratch(&repo, Lifetime::Temporary)?;
        if !scratch.has(&member.files)? {
            return Err(GitError::BaselineGone(self.path.clone()));
        }
        let git = |args| scratch.git(args).env("GIT_INDEX_FILE", repo.index());
        git(&["read-tree"]).arg(member.files.as_str()).run()?;
        if original.sparse_patterns().exists() {
            let absent = original.outside_sparse_checkout()?.into_iter().map(|file| file.path);
            let held = scratch.entries(&member.files)?;
            let absent = absent.filter(|path| held.contains_key(path));
            git(&["update-index", "--skip-worktree", "-z", "--stdin"]).paths(absent)?.run()?;
        }
        git(&["checkout-index", "--all", "--force", "--index"]).run()?;
        Ok(repo)
    }

    /// The files that the tree has in another form, or not at all. The smallest go first, in case not all fit.
    fn copy_unstored(&mut self, copier: &mut Copier) -> Result<(), GitError> {
        let mut states = StateReader::new();
        let source = self.source().to_owned();
        let mut files: Vec<_> = self.base.unstored.iter().map(|path| (states.read(&source.join(path)), path)).collect();
        files.sort_by_key(|(state, _)| state.as_ref().map(|state| state.size));
        let mut untracked_allowance = MAX_COPIED_BYTES;
        for (state, path) in files {
            let (original, copy) = (source.join(path), self.path.join(path));
            let is_tracked = copy.symlink_metadata().is_ok();
            let draft = if is_tracked { copy.with_added_extension("muster-copy") } else { copy.clone() };
            copier.allowance = if is_tracked { u64::MAX } else { untracked_allowance };
            copier.copy(&original, &draft)?;
            if !is_tracked {
                untracked_allowance = copier.allowance;
            }
            if draft.symlink_metadata().is_ok() {
                fs::rename(&draft, &copy).cannot("write", &copy)?;
                self.contents.sources.extend(state.map(|state| (path.clone(), state)));
            }
        }
        copier.allowance = u64::MAX;
        Ok(())
    }

    /// The innermost go first, since a repository's commit names those of its submodules.
    fn start_repositories(&mut self, members: &[Member], repos: &[Repo]) -> Result<(), GitError> {
        let mut starts = Vec::new();
        for (member, repo) in members.iter().zip(repos).rev() {
            let nested: Vec<_> = repos.iter().rev().zip(&starts).map(|(inner, start)| (&*inner.root, start)).collect();
            let start = self.start_repository(member, repo, &nested)?;
            starts.push(start);
        }
        starts.reverse();
        // A repository from an earlier time has its start already, and HEAD where the child left it.
        let is_resumed = |repo: &Repo| repo.git_dir.join("logs/HEAD").exists();
        if self.starts.len() != starts.len() || !repos.iter().all(is_resumed) {
            for (repo, start) in repos.iter().zip(&starts).filter_map(|(repo, start)| Some((repo, start.as_ref()?))) {
                repo.git(&["update-ref", "--create-reflog", "--no-deref", "HEAD", start.as_str()]).run()?;
            }
            self.starts = starts;
            return Ok(());
        }
        repos.iter().try_for_each(|repo| repo.git(&["read-tree", "--reset", "HEAD"]).run())
    }

    /// Brings a member's index in line with its HEAD, and gives the commit that has the user's work on top of that.
    fn start_repository(
        &self,
        member: &Member,
        repo: &Repo,
        nested: &[(&Path, &Option<Oid>)],
    ) -> Result<Option<Oid>, GitError> {
        let scratch = self.base.scratch(repo, Lifetime::Temporary)?;
        let head = member.head.clone().map_or_else(|| scratch.empty_tree(), Ok)?;
        let (mut edits, mut uncommitted): (Vec<Edit>, BTreeSet<PathBuf>) = Default::default();
        for difference in scratch.differences(&head, &member.files)? {
            let folder = repo.root.join(&difference.path);
            let mut entry = difference.old.clone();
            if difference.is_of_submodule() && difference.new.is_none() {
                let start = nested.iter().find(|(root, _)| *root == folder).and_then(|(_, start)| (*start).clone());
                entry = start.map(|oid| Entry { mode: Mode::Submodule, oid }).or(entry);
                // One that the user has not checked out is an empty folder.
                let _ = fs::create_dir_all(folder);
            } else {
                uncommitted.insert(difference.path.clone());
            }
            edits.push((difference.path, entry));
        }
        edit_index(repo.git(&UPDATE_INDEX), &repo.object_format, &edits)?;
        if self.base.uncommitted == Uncommitted::Leave {
            return Ok(member.head.clone());
        }

        // The user's own settings apply here, filters and all, so that the child's `git status` starts clean.
        let is_small = |path: &PathBuf| repo.stat(path).is_some_and(|found| found.len() <= MAX_STORED_BYTES);
        uncommitted.extend(member.edited_filtered.iter().map(|path| path.0.clone()).filter(is_small));
        let is_nested = |path: &PathBuf| {
            edits.iter().any(|(above, entry)| {
                entry.as_ref().is_some_and(|entry| entry.mode == Mode::Submodule) && path.starts_with(above)
            })
        };
        if member.objects.as_os_str().is_empty() {
            // On another machine, a submodule's files have come as plain ones.
            uncommitted.retain(|path| !is_nested(path));
        }
        if !uncommitted.is_empty() {
            // With a broken filter git cannot say what it would commit, and the work stays uncommitted.
            let add = repo.git(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
            answer(add.paths(&uncommitted)?.run())?;
        }
        if member.head.is_some() && edits.is_empty() && uncommitted.is_empty() {
            return Ok(member.head.clone());
        }
        let tree = repo.git(&["write-tree", "--missing-ok"]).oid()?;
        if member.head.is_some() && scratch.differences(&head, &tree)?.is_empty() {
            return Ok(member.head.clone());
        }
        let message = "Uncommitted work that this worktree starts from";
        let commit = repo.git(&["commit-tree", "--no-gpg-sign", "-m", message, tree.as_str()]);
        member.head.iter().fold(commit, |commit, parent| commit.arg("-p").arg(parent.as_str())).oid().map(Some)
    }

    /// Mends the paths that the worktree's place would break, and hides from its git what the child must not commit.
    fn adjust(&mut self, member: &Member, repo: &Repo, relocation: &mut Relocation) -> Result<(), GitError> {
        let tracked = repo.tracked(&repo.index())?;
        let original = |path: &Path| self.base.root.join(&member.path).join(path);
        let mut adjusted = BTreeSet::new();
        for Tracked { path, .. } in tracked.iter().filter(|file| file.entry.mode == Mode::Symlink) {
            let link = repo.root.join(path);
            if self.source.is_none() && retarget(&original(path), &link, relocation).cannot("link", &link)? {
                adjusted.insert(path.clone());
            }
        }
        let cwd = self.base.prefix.strip_prefix(&member.path).ok().filter(|_| self.source.is_none());
        if let Some(path) = cwd.map(|cwd| cwd.join(".pi/settings.json")).filter(|path| repo.has_file(path)) {
            let copy = repo.root.join(&path);
            if anchor_pi_settings(&original(&path), &copy, &self.base.root).cannot("write", &copy)? {
                adjusted.insert(path);
            }
        }

        let is_large = |path: &Path| repo.stat(path).is_some_and(|found| found.len() > MAX_STORED_BYTES);
        let unstored = self.base.unstored.iter().filter_map(|path| path.strip_prefix(&member.path).ok());
        let tracked: BTreeSet<_> = tracked.into_iter().map(|file| file.path).collect();
        let untracked = unstored.filter(|path| !tracked.contains(*path));
        let dependencies = self.base.dependencies.iter().filter_map(|path| path.strip_prefix(&member.path).ok());
        let is_filtered = |path: &Path| member.edited_filtered.iter().any(|filtered| **filtered == *path);
        exclude(repo, untracked.filter(|path| is_large(path) || !is_filtered(path)).chain(dependencies))?;
        adjusted.retain(|path| tracked.contains(path));
        if !adjusted.is_empty() {
            repo.git(&["update-index", "--skip-worktree", "-z", "--stdin"]).paths(&adjusted)?.run()?;
        }
        self.contents.adjusted.extend(adjusted.iter().map(|path| Name(member.path.join(path))));
        Ok(())
    }

    fn note_unstored(&mut self) {
        let mut states = StateReader::new();
        for path in self.base.unstored.union(&self.contents.adjusted) {
            self.contents.unstored.extend(states.read(&self.path.join(path)).map(|state| (path.clone(), state)));
        }
    }
}

/// Writes and deletes files in the scratch's working tree.
fn write_files(scratch: &Scratch, edits: Vec<Edit>) -> Result<(), GitError> {
    let (writes, deletions): (Vec<_>, Vec<_>) = edits.into_iter().partition(|(_, entry)| entry.is_some());
    for (path, _) in deletions.iter().filter(|(path, _)| scratch.repo.has_file(path)) {
        let file = scratch.repo.root.join(path);
        fs::remove_file(&file).cannot("remove", &file)?;
        crate::apply::remove_empty_folders_above(&scratch.repo.root, path);
    }
    if writes.is_empty() {
        return Ok(());
    }
    scratch.clear_index()?;
    scratch.edit(&writes)?;
    scratch.check_out(&scratch.repo.root)
}

fn is_vacant(path: &Path) -> bool {
    path.symlink_metadata().is_err() || fs::read_dir(path).is_ok_and(|mut inside| inside.next().is_none())
}
