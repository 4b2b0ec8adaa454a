//! The user's repository, seen with the user's configuration but without its hooks.

use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};

use super::command::{Git, Oid, answer, records, to_path};
use super::error::{Context, GitError};
use super::sandbox::{Entry, Mode};

/// One working tree of a repository.
pub(super) struct Repo {
    pub root: PathBuf,
    /// Where this working tree's index and HEAD are.
    pub git_dir: PathBuf,
    /// Where the objects and refs of all the working trees are.
    pub common_dir: PathBuf,
    /// The folder that was opened, from `root`.
    pub prefix: PathBuf,
    pub object_format: String,
}

/// An entry of an index.
pub(super) struct Tracked {
    pub path: PathBuf,
    pub entry: Entry,
    pub standing: Standing,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Plain,
    Unmerged,
    AssumedUnchanged,
    /// Marked skip-worktree, as the files outside a sparse checkout are.
    Skipped,
}

impl Repo {
    /// The working tree that contains `dir`.
    pub fn open(dir: &Path) -> Result<Self, GitError> {
        let dir = dir.canonicalize().cannot("open", dir)?;
        let ask = |questions: &[&str]| {
            let git = Git::new(&dir, &[&["rev-parse", "--path-format=absolute"], questions].concat());
            let mut output = git.output().map_err(|error| match &error {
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
        let answers = ask(&questions)?;
        let lines: Vec<_> = answers.split(|&byte| byte == b'\n').map(to_path).collect();
        let [root, git_dir, common_dir, format] = match lines.try_into() {
            Ok(lines) => lines,
            // A folder's name holds a newline, so the answers cannot be told apart.
            Err(_) => {
                let [a, b, c, d] = questions.map(|question| ask(&[question]).map(|answer| to_path(&answer)));
                [a?, b?, c?, d?]
            }
        };
        let prefix = dir.strip_prefix(&root).unwrap_or(Path::new("")).to_owned();
        Ok(Self { root, git_dir, common_dir, prefix, object_format: format.to_string_lossy().into_owned() })
    }

    /// The working tree whose root is `root`, and never one that merely surrounds it.
    pub fn open_exactly(root: &Path) -> Result<Self, GitError> {
        match Self::open(root) {
            Ok(repo) if repo.prefix.as_os_str().is_empty() => Ok(repo),
            Ok(_) | Err(GitError::NotARepository(_)) => Err(GitError::NotAWorktree(root.to_owned())),
            Err(error) => Err(error),
        }
    }

    pub fn git(&self, args: &[&str]) -> Git {
        Git::new(&self.root, args)
    }

    /// The commit that is checked out, unless there is none yet.
    pub fn head(&self) -> Result<Option<Oid>, GitError> {
        answer(self.git(&["rev-parse", "--quiet", "--verify", "HEAD^{commit}"]).oid())
    }

    pub fn commit(&self, tree: &Oid, parent: Option<&Oid>, message: &str) -> Result<Oid, GitError> {
        let git = self.git(&["commit-tree", "--no-gpg-sign", "-m", message, tree.as_str()]);
        parent.into_iter().fold(git, |git, parent| git.arg("-p").arg(parent.as_str())).oid()
    }

    pub fn index(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    /// The entries of `index`, which is this working tree's or a copy of it.
    pub fn tracked(&self, index: &Path) -> Result<Vec<Tracked>, GitError> {
        let output = self.git(&["ls-files", "-z", "-v", "--stage"]).env("GIT_INDEX_FILE", index).output()?;
        Ok(records(&output).filter_map(parse_tracked).collect())
    }

    /// Shuts out other threads and processes of muster until the file is dropped.
    pub fn lock(&self) -> Result<File, GitError> {
        let path = self.common_dir.join("muster.flock");
        let file = File::options().create(true).append(true).open(&path).cannot("open", &path)?;
        file.lock().cannot("lock", &path)?;
        Ok(file)
    }

    /// What is at `path`. As for git, nothing lies beyond a symbolic link.
    pub fn stat(&self, path: &Path) -> Option<Metadata> {
        let found = fs::symlink_metadata(self.root.join(path)).ok()?;
        let mut folders = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
        (!folders.any(|folder| self.root.join(folder).is_symlink())).then_some(found)
    }

    /// Whether `path` is something that a tree can hold.
    pub fn has_file(&self, path: &Path) -> bool {
        self.stat(path).is_some_and(|found| found.is_file() || found.is_symlink())
    }
}

/// Reads `TAG MODE OID STAGE<tab>PATH`.
fn parse_tracked(record: &[u8]) -> Option<Tracked> {
    let mut halves = record.splitn(2, |&byte| byte == b'\t');
    let mut fields = halves.next()?.split(|&byte| byte == b' ');
    let (tag, mode, oid, stage) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
    let standing = match tag {
        _ if stage != b"0" => Standing::Unmerged,
        b"S" | b"s" => Standing::Skipped,
        b"h" => Standing::AssumedUnchanged,
        _ => Standing::Plain,
    };
    let entry = Entry { mode: Mode::parse(mode)?, oid: Oid::from_output(oid) };
    Some(Tracked { path: to_path(halves.next()?), entry, standing })
}
