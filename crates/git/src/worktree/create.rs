//! Makes a worktree's files, for the first time or again from its patch.

use std::fs;
use std::path::{Path, PathBuf};

use muster_platform::RealPath;

use super::copy::Copier;
use super::extras::Extras;
use super::relocation::Relocation;
use super::repository::attach;
use super::{Base, Contents, PatchFiles, Worktree, git_folder};
use crate::command::Git;
use crate::delete::remove_folder;
use crate::error::{Context, GitError};
use crate::name::Name;
use crate::named;
use crate::object::Edit;
use crate::repo::{Repo, remove_empty_folders_above};
use crate::scan::{Member, StateReader};
use crate::scratch::{Lifetime, Scratch};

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
        let path = fs::create_dir_all(path).and_then(|()| path.real_path()).cannot("make", path)?;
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
        made.inspect_err(|_| drop(self.remove_files(git))).map(Restored::Rebuilt)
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
        git.remove_links_in(&self.git_dir())?;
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

    fn note_unstored(&mut self) {
        let mut states = StateReader::new();
        for path in self.base.unstored.union(&self.contents.adjusted) {
            self.contents.unstored.extend(states.read(&self.path.join(path)).map(|state| (path.clone(), state)));
        }
    }
}

/// Writes and deletes files in the scratch's working tree.
pub(super) fn write_files(scratch: &Scratch, edits: Vec<Edit>) -> Result<(), GitError> {
    let (writes, deletions): (Vec<_>, Vec<_>) = edits.into_iter().partition(|(_, entry)| entry.is_some());
    for (path, _) in deletions.iter().filter(|(path, _)| scratch.repo.has_file(path)) {
        let file = scratch.repo.root.join(path);
        fs::remove_file(&file).cannot("remove", &file)?;
        remove_empty_folders_above(&scratch.repo.root, path);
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
