//! A child's own copy of the checkout, and the patch that it comes back as.
//!
//! It is a worktree in the plain sense, but not one of `git worktree`'s. Those share their refs, stash, settings and
//! objects with the checkout, so a child's `git stash pop` or an install's `git config` would reach the user.
//!
//! | In the step's folder | Is |
//! |---|---|
//! | `worktree/` | the files: [`create`] checks them out, and [`copy`] adds what git does not hold |
//! | `worktree.git/` | its [`repository`], which outlasts the files, with the child's commits |
//! | `worktree.build/` | what build tools would otherwise share with the checkout: see [`environment`] |

mod adjust;
mod base;
mod checks;
mod copy;
mod create;
mod environment;
mod extras;
mod ignored;
mod leaks;
mod origin;
mod own_branches;
mod patch;
mod relocation;
mod removal;
mod repository;
mod rewrite;
mod start;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::base::Base;
pub use self::checks::CheckStart;
pub use self::create::Restored;
pub use self::environment::Environment;
pub use self::ignored::IgnoredWork;
pub(crate) use self::patch::MAX_UNSTORED_BYTES;
pub use self::patch::{Patch, PatchFiles};
pub use self::removal::Removal;
use crate::command::Git;
use crate::error::GitError;
use crate::folders::git_folder;
use crate::name::Name;
use crate::object::Oid;
use crate::repo::Repo;
use crate::scan::{Nested, Scan, Scope, Unstored, scan};
use crate::scratch::{Lifetime, Scratch};

/// The record of a worktree. It stays useful after the files are removed, until [`Worktree::discard`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worktree {
    pub(crate) base: Base,
    pub(crate) path: PathBuf,
    /// The files that the child found, which its patch is measured from.
    pub(crate) baseline: Oid,
    /// Where unstored files are copied from, if not from the checkout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<PathBuf>,
    /// The commit that each member's HEAD started at.
    #[serde(default)]
    pub(crate) starts: Vec<Option<Oid>>,
    #[serde(default)]
    pub(crate) contents: Contents,
    /// In a record of format 1, which is of a `git worktree`: the end of the ref that holds `baseline`.
    #[serde(default, rename = "id", skip_serializing_if = "Option::is_none")]
    pub(crate) linked_id: Option<String>,
}

/// What a worktree was given besides its baseline, the last time that its files were made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Contents {
    /// The files that the baseline does not hold as they are, as the child found them.
    pub unstored: Unstored,
    /// Those of them that were copied, as their sources were at the time.
    pub sources: Unstored,
    /// Those of them that the baseline has, and whose paths were changed to suit the worktree's place.
    pub adjusted: BTreeSet<Name>,
    /// The ignored files and folders that were copied. They are in no patch.
    pub extras: BTreeSet<Name>,
    /// An ignored file that has changed after this moment is the child's.
    pub ready_at: i64,
    /// When verify commands have run since, from and to, the latest first.
    #[serde(default)]
    pub checks: Vec<(i64, i64)>,
    /// Whether its setup command made files that git ignores.
    pub has_setup_output: bool,
}

impl Worktree {
    /// The record of a worktree whose files are not made here, or not yet.
    pub fn reserve(base: &Base, path: &Path) -> Self {
        Self {
            base: base.clone(),
            path: path.to_owned(),
            baseline: base.files.clone(),
            source: None,
            starts: Vec::new(),
            contents: Contents::default(),
            linked_id: None,
        }
    }

    /// The root of the checkout that it is a copy of.
    pub fn checkout(&self) -> &Path {
        &self.base.root
    }

    /// The root of the checkout: its true name, and the one that it has above `cwd`.
    pub fn names_of_checkout(&self, cwd: &Path) -> Vec<PathBuf> {
        let as_given =
            cwd.ancestors().nth(self.base.prefix.components().count()).filter(|_| cwd.ends_with(&self.base.prefix));
        [self.checkout()].into_iter().chain(as_given).map(Path::to_owned).collect()
    }

    /// The worktree's root.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its repository, which outlasts its files.
    pub fn git_dir(&self) -> PathBuf {
        git_folder(&self.path)
    }

    /// Where its tools build, if they would otherwise share a folder with the checkout's.
    pub fn build_dir(&self) -> PathBuf {
        build_folder(&self.path)
    }

    /// The folder that stands for the user's working folder.
    pub fn cwd(&self) -> PathBuf {
        self.path.join(&self.base.prefix).components().collect()
    }

    /// Whether a worktree that is made again lacks something until its setup command has run again.
    pub fn has_setup_output(&self) -> bool {
        self.contents.has_setup_output
    }

    /// Keeps all that is in the worktree now out of its patch. Call it between setup and the child's first turn.
    pub fn mark_baseline(&mut self, git: &Git) -> Result<(), GitError> {
        let repo = self.open(git)?;
        let (scratch, found) = self.scan(&repo, Lifetime::Stored)?;
        scratch
            .secure([&found.files].into_iter(), self.base.members.iter().filter_map(|member| member.head.as_ref()))?;
        let before = std::mem::replace(&mut self.contents.unstored, found.unstored);
        // What setup has changed is no longer a copy of anything.
        for path in crate::scan::changed(&before, &self.contents.unstored) {
            self.contents.sources.remove(path);
            self.contents.adjusted.remove(path);
        }
        self.baseline = found.files;
        self.contents.has_setup_output = !self.new_ignored_files(git, ignored::Depth::InFolders)?.is_empty();
        self.mark_ready()
    }

    pub(crate) fn open(&self, git: &Git) -> Result<Repo, GitError> {
        Repo::open_exactly(git, &self.path)
    }

    pub(crate) fn source(&self) -> &Path {
        self.source.as_deref().unwrap_or(&self.base.root)
    }

    /// The commit that the outermost repository's HEAD started at.
    pub(crate) fn start(&self) -> Option<&Oid> {
        self.starts.first().map_or(self.base.linked_start.as_ref(), Option::as_ref)
    }

    fn scan<'a>(&self, repo: &'a Repo, lifetime: Lifetime) -> Result<(Scratch<'a>, Scan), GitError> {
        let mut scratch = self.base.scratch(repo, lifetime)?;
        if !scratch.has(&self.baseline)? {
            return Err(GitError::BaselineGone(self.path.clone()));
        }
        let scope = Scope {
            without: &self.base.dependencies.union(&self.contents.extras).cloned().collect(),
            since: Some((&self.baseline, &self.contents.unstored)),
            nested: Nested::Only(&self.base.members),
        };
        let found = scan(&mut scratch, scope)?;
        Ok((scratch, found))
    }
}

fn build_folder(worktree: &Path) -> PathBuf {
    worktree.with_added_extension("build")
}
