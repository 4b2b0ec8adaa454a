//! A throwaway git directory with the repository's objects and files, but its own index and no configuration.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::command::{Git, Oid, answer, records, to_path};
use super::error::{Context, GitError};
use super::repo::Repo;

/// `info/attributes` outranks every `.gitattributes`.
const ATTRIBUTES: &str = "* -text -filter -ident !eol !working-tree-encoding !diff !merge\n";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    File,
    Executable,
    Symlink,
    Submodule,
}

impl Mode {
    pub fn parse(octal: &[u8]) -> Option<Self> {
        let all = [Self::File, Self::Executable, Self::Symlink, Self::Submodule];
        all.into_iter().find(|mode| mode.octal().as_bytes() == octal)
    }

    fn octal(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Symlink => "120000",
            Self::Submodule => "160000",
        }
    }
}

/// What a tree holds at a path.
#[derive(Clone, PartialEq)]
pub(super) struct Entry {
    pub mode: Mode,
    pub oid: Oid,
}

/// A path at which two trees differ.
pub(super) struct Difference {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

/// A path, and what it is to hold.
pub(super) type Edit = (PathBuf, Option<Entry>);

pub(super) struct Sandbox<'a> {
    pub repo: &'a Repo,
    dir: TempDir,
}

impl<'a> Sandbox<'a> {
    /// A sandbox with an empty index.
    pub fn new(repo: &'a Repo) -> Result<Self, GitError> {
        let make = || {
            let dir = tempfile::Builder::new().prefix("muster-git-").tempdir()?;
            let at = |name| dir.path().join(name);
            let format = &repo.object_format;
            fs::create_dir(at("refs"))?;
            fs::create_dir(at("info"))?;
            fs::write(at("info/attributes"), ATTRIBUTES)?;
            fs::write(at("HEAD"), "ref: refs/heads/none\n")?;
            fs::write(
                at("config"),
                format!("[core]\nrepositoryFormatVersion=1\n[extensions]\nobjectFormat={format}\n"),
            )?;
            Ok(dir)
        };
        Ok(Self { repo, dir: make().cannot("make a folder in", &std::env::temp_dir())? })
    }

    /// A sandbox with a copy of the repository's index, whose timestamps spare reading unchanged files.
    pub fn with_index(repo: &'a Repo) -> Result<Self, GitError> {
        let sandbox = Self::new(repo)?;
        let copy = || {
            let mut original = match File::open(repo.index()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
                original => original?,
            };
            let mut copy = File::create(sandbox.index())?;
            io::copy(&mut original, &mut copy)?;
            // Git distrusts the timestamps of files that are as new as the index itself.
            copy.set_modified(original.metadata()?.modified()?)?;
            for file in fs::read_dir(&repo.git_dir)?.flatten() {
                if file.file_name().as_bytes().starts_with(b"sharedindex.") {
                    std::os::unix::fs::symlink(file.path(), sandbox.dir.path().join(file.file_name()))?;
                }
            }
            Ok(())
        };
        copy().cannot("copy", &repo.index())?;
        Ok(sandbox)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn index(&self) -> PathBuf {
        self.file("index")
    }

    pub fn git(&self, args: &[&str]) -> Git {
        Git::new(&self.repo.root, args)
            .env("GIT_DIR", self.dir.path())
            .env("GIT_WORK_TREE", &self.repo.root)
            .env("GIT_OBJECT_DIRECTORY", self.repo.common_dir.join("objects"))
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CONFIG_COUNT", "0")
            .env("GIT_CONFIG_PARAMETERS", "")
    }

    pub fn has(&self, object: &Oid) -> Result<bool, GitError> {
        Ok(answer(self.git(&["cat-file", "-e", object.as_str()]).run())?.is_some())
    }

    pub fn read_tree(&self, tree: &Oid) -> Result<(), GitError> {
        self.git(&["read-tree", tree.as_str()]).run()
    }

    pub fn write_tree(&self) -> Result<Oid, GitError> {
        // A partial clone lacks the files outside its sparse checkout.
        self.git(&["write-tree", "--missing-ok"]).oid()
    }

    pub fn empty_tree(&self) -> Result<Oid, GitError> {
        self.git(&["mktree"]).oid()
    }

    /// Sets entries of the index. They lose their flags and timestamps.
    pub fn edit(&self, edits: &[Edit]) -> Result<(), GitError> {
        if edits.is_empty() {
            return Ok(());
        }
        let nothing = "0".repeat(if self.repo.object_format == "sha1" { 40 } else { 64 });
        let mut input = Vec::new();
        for (path, entry) in edits {
            let (mode, oid) = entry.as_ref().map_or(("0", &*nothing), |entry| (entry.mode.octal(), entry.oid.as_str()));
            input.extend([mode.as_bytes(), b" ", oid.as_bytes(), b"\t", path.as_os_str().as_bytes(), b"\0"].concat());
        }
        self.git(&["update-index", "-z", "--index-info"]).input(input).run()
    }

    /// Reads `paths` from the disk into the index, ignored or not.
    pub fn add(&self, paths: &[PathBuf]) -> Result<(), GitError> {
        if paths.is_empty() {
            return Ok(());
        }
        self.git(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]).paths(paths).run()
    }

    /// Writes the files of the index into `dir`.
    pub fn check_out(&self, dir: &Path) -> Result<(), GitError> {
        self.git(&["checkout-index", "--all"]).env("GIT_WORK_TREE", dir).run()
    }

    pub fn differences(&self, old: &Oid, new: &Oid) -> Result<Vec<Difference>, GitError> {
        if old == new {
            return Ok(Vec::new());
        }
        let diff = self.git(&["diff-tree", "-r", "-z", "--ignore-submodules=none", old.as_str(), new.as_str()]);
        Ok(parse_differences(&diff.output()?))
    }

    /// A comparison for people to read, in which a moved file is a rename.
    pub fn diff(&self, old: &Oid, new: &Oid) -> Git {
        self.git(&["diff-tree", "-r", "-M", "--ignore-submodules=none", old.as_str(), new.as_str()])
    }
}

/// Reads pairs of records: `:MODE MODE OID OID STATUS`, then the path.
fn parse_differences(output: &[u8]) -> Vec<Difference> {
    let mut records = records(output);
    let next = || {
        let mut fields = records.next()?.strip_prefix(b":")?.split(|&byte| byte == b' ');
        let (old_mode, new_mode, old, new) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
        let entry = |mode, oid| Mode::parse(mode).map(|mode| Entry { mode, oid: Oid::from_output(oid) });
        Some(Difference { path: to_path(records.next()?), old: entry(old_mode, old), new: entry(new_mode, new) })
    };
    std::iter::from_fn(next).collect()
}
