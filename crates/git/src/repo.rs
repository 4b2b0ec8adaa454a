//! A repository, seen with its user's configuration but without its hooks.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use muster_platform::RealPath;
use muster_platform::paths::{from_bytes, to_bytes};

use crate::command::{Command, Git, answer, records};
use crate::distrust::Author;
use crate::error::{Context, GitError};
use crate::object::{Entry, Mode, Oid};

/// One working tree of a repository.
pub(crate) struct Repo {
    pub git: Git,
    pub root: PathBuf,
    /// Where this working tree's index and HEAD are.
    pub git_dir: PathBuf,
    /// Where the objects and refs of all the working trees are.
    pub common_dir: PathBuf,
    /// The folder that was opened, from `root`.
    pub prefix: PathBuf,
    pub object_format: String,
    pub author: Author,
}

/// An entry of an index.
pub(crate) struct Tracked {
    pub path: PathBuf,
    pub entry: Entry,
    pub flag: Flag,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flag {
    None,
    Unmerged,
    AssumeUnchanged,
    /// As on the files outside a sparse checkout.
    SkipWorktree,
}

impl Repo {
    /// The working tree that contains `dir`.
    pub fn open(git: &Git, dir: &Path) -> Result<Self, GitError> {
        let dir = dir.real_path().cannot("open", dir)?;
        let ask = |questions: &[&str]| {
            let command = git.command(&dir, &[&["rev-parse", "--path-format=absolute"], questions].concat());
            let mut output = command.output().map_err(|error| match &error {
                // Git gives every fatal error the same exit status, and `LC_ALL=C` fixes its wording.
                GitError::Failed { message, .. }
                    if message.contains("not a git repository") || message.contains("must be run in a work tree") =>
                {
                    GitError::NotARepository(dir.clone())
                }
                _ => error,
            })?;
            output.pop();
            Ok::<_, GitError>(output)
        };
        let questions = ["--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format"];
        git.version()?;
        let lines: Vec<_> = ask(&questions)?.split(|&byte| byte == b'\n').map(from_bytes).collect();
        let [root, git_dir, common_dir, format] = match lines.try_into() {
            Ok(lines) => lines,
            // A folder's name holds a newline, so the answers cannot be told apart.
            Err(_) => {
                let [a, b, c, d] = questions.map(|question| ask(&[question]).map(|answer| from_bytes(&answer)));
                [a?, b?, c?, d?]
            }
        };
        let prefix = dir.strip_prefix(&root).unwrap_or(Path::new("")).to_owned();
        let object_format = format.to_string_lossy().into_owned();
        Ok(Self { git: git.clone(), root, git_dir, common_dir, prefix, object_format, author: Author::Anyone })
    }

    /// The working tree whose root is `root`. Git by itself would also take one in some parent folder, or where
    /// `core.worktree` says.
    pub fn open_exactly(git: &Git, root: &Path) -> Result<Self, GitError> {
        match Self::open(git, root) {
            Ok(repo) if root.real_path().is_ok_and(|root| root == repo.root) => Ok(repo),
            Ok(_) | Err(GitError::NotARepository(_)) => Err(GitError::NotAWorktree(root.to_owned())),
            Err(error) => Err(error),
        }
    }

    /// A command with this repository's settings.
    pub fn git(&self, args: &[&str]) -> Command<'_> {
        self.git.command(&self.root, args).writing_only(self.git.writable_for(&self.root, self.author))
    }

    /// The commit that is checked out, unless there is none yet.
    pub fn head(&self) -> Result<Option<Oid>, GitError> {
        answer(self.git(&["rev-parse", "--quiet", "--verify", "HEAD^{commit}"]).oid())
    }

    pub fn is_ancestor(&self, commit: &str, of: &str) -> Result<bool, GitError> {
        Ok(answer(self.git(&["merge-base", "--is-ancestor", commit, of]).run())?.is_some())
    }

    pub fn index(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    pub fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    /// Where a sparse checkout has its patterns.
    pub fn sparse_patterns(&self) -> PathBuf {
        self.git_dir.join("info/sparse-checkout")
    }

    /// The entries of `index`, which is this working tree's or a copy of it.
    pub fn tracked(&self, index: &Path) -> Result<Vec<Tracked>, GitError> {
        let output = self.git(&["ls-files", "-z", "-v", "--stage"]).env("GIT_INDEX_FILE", index).output()?;
        Ok(records(&output).filter_map(parse_tracked).collect())
    }

    /// The entries that a sparse checkout leaves out: absent without having been deleted.
    pub fn outside_sparse_checkout(&self) -> Result<Vec<Tracked>, GitError> {
        let mut entries = self.tracked(&self.index())?;
        entries.retain(|file| file.flag == Flag::SkipWorktree && self.stat(&file.path).is_none());
        Ok(entries)
    }

    /// What git ignores. A folder that is ignored whole is one entry, and [`is_folder`].
    pub fn ignored(&self) -> Result<Vec<PathBuf>, GitError> {
        self.git(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]).listing()
    }

    /// What is at `path`. As for git, nothing lies beyond a symbolic link.
    pub fn stat(&self, path: &Path) -> Option<Metadata> {
        let found = fs::symlink_metadata(self.root.join(path)).ok()?;
        let mut folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
        (!folders.any(|folder| self.root.join(folder).is_symlink())).then_some(found)
    }

    /// Whether the disk has `path` only in another case. A disk that ignores case then gives that file for it.
    pub fn is_in_another_case(&self, path: &Path) -> bool {
        let differs = |part: &Path| {
            let Some((folder, name)) = part.parent().zip(part.file_name()) else { return false };
            let (folder, text) = (self.root.join(folder), name.to_string_lossy());
            let (lower, upper) = (text.to_lowercase(), text.to_uppercase());
            // On a disk that tells cases apart, this spares reading the folder.
            if lower == upper || [&lower, &upper].iter().any(|other| folder.join(other).symlink_metadata().is_err()) {
                return false;
            }
            let names = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
            let twins: Vec<_> = names.filter(|other| other.to_string_lossy().to_lowercase() == lower).collect();
            !twins.is_empty() && !twins.iter().any(|twin| twin == name)
        };
        path.ancestors().any(differs)
    }

    /// Whether `path` is something that a tree can hold.
    pub fn has_file(&self, path: &Path) -> bool {
        self.stat(path).is_some_and(|found| found.is_file() || found.is_symlink())
    }
}

/// Removes the folders that deleting `file` has left empty, as git would.
pub(crate) fn remove_empty_folders_above(root: &Path, file: &Path) {
    for folder in file.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
        // Never through a link, which may have taken a folder's place.
        let is_linked = folder.ancestors().any(|above| !above.as_os_str().is_empty() && root.join(above).is_symlink());
        if is_linked || fs::remove_dir(root.join(folder)).is_err() {
            break;
        }
    }
}

/// Git's listings end a folder's name with a slash.
pub(crate) fn is_folder(listed: &Path) -> bool {
    to_bytes(listed).ends_with(b"/")
}

/// Reads `TAG MODE OID STAGE<tab>PATH`.
fn parse_tracked(record: &[u8]) -> Option<Tracked> {
    let mut halves = record.splitn(2, |&byte| byte == b'\t');
    let mut fields = halves.next()?.split(|&byte| byte == b' ');
    let (tag, mode, oid, stage) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
    let flag = match tag {
        _ if stage != b"0" => Flag::Unmerged,
        b"S" | b"s" => Flag::SkipWorktree,
        b"h" => Flag::AssumeUnchanged,
        _ => Flag::None,
    };
    let entry = Entry { mode: Mode::parse(mode)?, oid: Oid::from_output(oid) };
    Some(Tracked { path: from_bytes(halves.next()?), entry, flag })
}
