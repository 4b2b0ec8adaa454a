//! The state of the user's checkout that a group of worktrees starts from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::command::Git;
use crate::distrust::Author;
use crate::error::GitError;
use crate::name::Name;
use crate::object::Oid;
use crate::repo::Repo;
use crate::scan::{Member, Nested, Scope, scan};
use crate::scratch::{Lifetime, Scratch, Trees};

/// The checkout's HEAD with its uncommitted and untracked work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    pub(crate) root: PathBuf,
    /// The user's working folder, from `root`.
    pub(crate) prefix: PathBuf,
    pub(crate) head: Option<Oid>,
    /// The files of the checkout and of the repositories in it, as the bytes on disk.
    pub(crate) files: Oid,
    /// Installed packages that git does not ignore. They are in no tree and no patch.
    #[serde(alias = "links")]
    pub(crate) dependencies: BTreeSet<Name>,
    /// The files that are copied from the disk, because they are filtered, large or unreadable.
    #[serde(default)]
    pub(crate) unstored: BTreeSet<Name>,
    /// The checkout's repository, then those in it. Empty where only `head` and `files` are known.
    #[serde(default)]
    pub(crate) members: Vec<Member>,
    /// The repositories in it that git could not read.
    #[serde(default)]
    pub(crate) unreadable: Vec<Name>,
    #[serde(default)]
    pub(crate) uncommitted: Uncommitted,
    /// In a record of format 1, the commit that the worktree's HEAD started at.
    #[serde(default, rename = "start", skip_serializing_if = "Option::is_none")]
    pub(crate) linked_start: Option<Oid>,
}

/// What a worktree's repository makes of the user's uncommitted work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Uncommitted {
    /// It commits it, which keeps it safe from a child's `git stash`, `git clean` or `git checkout .`.
    #[default]
    Commit,
    Leave,
}

impl Base {
    /// Records the checkout that contains `cwd`.
    pub fn of(git: &Git, cwd: &Path) -> Result<Self, GitError> {
        let repo = Repo::open(git, cwd)?;
        let place = repo.root.join(&repo.prefix);
        if place.to_str().is_none() {
            return Err(GitError::NotUtf8(place));
        }
        let dependencies = unignored_dependencies(&repo)?;
        let scope = Scope { without: &dependencies, since: None, nested: Nested::Visible };
        let mut scratch = Scratch::new(&repo, Lifetime::Stored)?;
        scratch.trees = Trees::Borrow;
        let found = scan(&mut scratch, scope)?;
        let trees = found.members.iter().map(|member| &member.files).chain([&found.files]);
        scratch.secure(trees, found.members.iter().filter_map(|member| member.head.as_ref()))?;
        Ok(Self {
            root: repo.root.clone(),
            prefix: repo.prefix.clone(),
            head: found.members.first().and_then(|outermost| outermost.head.clone()),
            files: found.files,
            dependencies,
            unstored: found.unstored.into_keys().collect(),
            members: found.members,
            unreadable: found.left_out.into_iter().map(Name).collect(),
            uncommitted: Uncommitted::Commit,
            linked_start: None,
        })
    }

    /// The same files, with the user's work as uncommitted as it is in the checkout.
    #[must_use]
    pub fn uncommitted(self) -> Self {
        Self { uncommitted: Uncommitted::Leave, ..self }
    }

    pub(crate) fn open(&self, git: &Git) -> Result<Repo, GitError> {
        if !self.root.join(".git").exists() {
            return Err(GitError::CheckoutGone(self.root.clone()));
        }
        Repo::open_exactly(git, &self.root)
    }

    /// For a call that must change the user's repository, or fetch into it.
    pub(crate) fn open_trusted(&self, git: &Git) -> Result<Repo, GitError> {
        Ok(Repo { author: Author::User, ..self.open(git)? })
    }

    /// The repositories that a worktree is made of, the outermost first.
    pub(crate) fn members(&self) -> Vec<Member> {
        if !self.members.is_empty() {
            return self.members.clone();
        }
        let (head, files) = (self.head.clone(), self.files.clone());
        vec![Member { path: Name::default(), head, files, edited_filtered: Vec::new(), objects: Name::default() }]
    }

    /// A scratch over `repo` that can read all of the base.
    pub(crate) fn scratch<'a>(&self, repo: &'a Repo, lifetime: Lifetime) -> Result<Scratch<'a>, GitError> {
        let mut scratch = Scratch::new(repo, lifetime)?;
        scratch.trees = Trees::Borrow;
        scratch.borrowed.extend(self.members.iter().map(|member| member.objects.0.clone()));
        Ok(scratch)
    }
}

/// The `node_modules` folders and Python environments that nobody has told git to ignore, and that it does not track.
fn unignored_dependencies(repo: &Repo) -> Result<BTreeSet<Name>, GitError> {
    let root_of = |file: &PathBuf| {
        let outermost = file.ancestors().filter(|above| above.ends_with("node_modules")).last();
        let environment = || file.parent().filter(|_| file.ends_with("pyvenv.cfg"));
        outermost.or_else(environment).filter(|root| !root.as_os_str().is_empty()).map(|root| Name(root.to_owned()))
    };
    let untracked = repo.git(&["ls-files", "-z", "--others", "--exclude-standard"]).listing()?;
    let mut roots = BTreeSet::new();
    for root in untracked.iter().filter_map(root_of).collect::<BTreeSet<_>>() {
        if repo.git(&["--literal-pathspecs", "ls-files", "--"]).arg(&root.0).first_bytes(0)?.is_empty() {
            roots.insert(root);
        }
    }
    Ok(roots)
}
