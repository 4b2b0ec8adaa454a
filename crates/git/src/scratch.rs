//! A throwaway git directory over a working tree, with an index of its own and none of the user's configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use muster_platform::RealPath;
use muster_platform::entries::HAS_MODES;
use muster_platform::files::{persist, sync_folder};
use muster_platform::paths::{LIST_SEPARATOR, from_bytes, to_bytes};
use tempfile::TempDir;

use crate::command::{Command, answer, quoted, records};
use crate::error::{Context, GitError};
use crate::object::{Difference, Edit, Entry, Mode, Oid};
use crate::repo::Repo;

/// `info/attributes` outranks every `.gitattributes`.
const ATTRIBUTES: &str = "* -text -filter -ident !eol !working-tree-encoding !diff !merge\n";

/// How long the objects that are made in a [`Scratch`] last.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lifetime {
    /// They go with it.
    Temporary,
    /// They stay in the run's store.
    Stored,
}

pub(crate) struct Scratch<'a> {
    pub repo: &'a Repo,
    dir: TempDir,
    /// Where new objects go.
    objects: PathBuf,
    /// Other repositories' object folders, which are only read.
    pub borrowed: BTreeSet<PathBuf>,
    pub trees: Trees,
}

/// What becomes of a tree that a borrowed folder has already.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trees {
    /// It is written again. Git would otherwise renew the time of the user's file that holds it.
    Rewrite,
    /// It is used where it is, which is much faster in a large repository. See [`Scratch::secure`].
    Borrow,
}

impl<'a> Scratch<'a> {
    /// One with an empty index.
    pub fn new(repo: &'a Repo, lifetime: Lifetime) -> Result<Self, GitError> {
        let dir = repo.git.temporary_folder()?;
        let at = |name| dir.path().join(name);
        let objects = if lifetime == Lifetime::Stored { repo.git.objects() } else { at("objects") };
        let config = format!(
            "[core]\nrepositoryFormatVersion=1\ncompression=1\nfileMode={HAS_MODES}\nsymlinks={HAS_MODES}\n\
             [checkout]\nworkers=0\n[extensions]\nobjectFormat={}\n",
            repo.object_format
        );
        let furnish = || {
            for folder in [at("refs"), at("info"), objects.join("pack"), repo.git.objects()] {
                fs::create_dir_all(folder)?;
            }
            fs::write(at("info/attributes"), ATTRIBUTES)?;
            fs::write(at("HEAD"), "ref: refs/heads/none\n")?;
            fs::write(at("config"), config)
        };
        furnish().cannot("write in", dir.path())?;
        Ok(Self { repo, dir, objects, borrowed: [repo.objects()].into(), trees: Trees::Rewrite })
    }

    /// One for another working tree, or another index, whose objects go where this one's do.
    pub fn sibling<'b>(&self, repo: &'b Repo) -> Result<Scratch<'b>, GitError> {
        let mut sibling = Scratch::new(repo, Lifetime::Temporary)?;
        sibling.objects = self.objects.clone();
        sibling.trees = self.trees;
        sibling.borrowed.extend(self.borrowed.iter().cloned());
        Ok(sibling)
    }

    /// Takes a copy of the repository's index, whose timestamps spare reading unchanged files.
    pub fn copy_index(&self) -> Result<(), GitError> {
        let repo = self.repo;
        let copy = || {
            let mut original = match File::open(repo.index()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
                original => original?,
            };
            let mut copy = File::create(self.index())?;
            io::copy(&mut original, &mut copy)?;
            // Git distrusts the timestamps of files that are as new as the index itself.
            copy.set_modified(original.metadata()?.modified()?)?;
            for file in fs::read_dir(&repo.git_dir)?.flatten() {
                if file.file_name().to_string_lossy().starts_with("sharedindex.") {
                    fs::copy(file.path(), self.dir.path().join(file.file_name()))?;
                }
            }
            Ok(())
        };
        copy().cannot("copy", &repo.index())?;
        if repo.sparse_patterns().exists() {
            // Expanding a sparse index reads trees, which the commands that write objects cannot.
            self.git(&["update-index", "--force-write-index"]).run()?;
        }
        Ok(())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn index(&self) -> PathBuf {
        self.file("index")
    }

    /// A command that can read every object.
    pub fn git(&self, args: &[&str]) -> Command<'a> {
        self.git_seeing(self.borrowed.iter(), args)
    }

    /// A command that makes objects. It does not see the user's, which `git gc` could prune from under us.
    pub fn git_writing(&self, args: &[&str]) -> Command<'a> {
        self.git_seeing([].iter(), args)
    }

    /// Git with no subcommand yet, for the files in `folder`. It has this index, and the repository's settings.
    pub fn git_with_users_settings(&self, folder: &Path) -> Command<'a> {
        let own = [self.dir.path(), &self.objects].into_iter().filter_map(|folder| folder.real_path().ok());
        let writable = self.repo.git.writable_for(&self.repo.root, self.repo.author);
        let command = self.repo.git.command(folder, &[]);
        command
            .writing_only(writable.map(|folders| folders.into_iter().chain(own).collect()))
            .env("GIT_DIR", &self.repo.git_dir)
            .env("GIT_WORK_TREE", folder)
            .env("GIT_INDEX_FILE", self.index())
            .env("GIT_OBJECT_DIRECTORY", &self.objects)
            .env(ALTERNATES, alternates(self.borrowed.iter().cloned()))
    }

    fn git_seeing<'p>(&self, borrowed: impl Iterator<Item = &'p PathBuf>, args: &[&str]) -> Command<'a> {
        let command = self.repo.git.command(&self.repo.root, args);
        command
            .env("GIT_DIR", self.dir.path())
            .env("GIT_WORK_TREE", &self.repo.root)
            .env("GIT_OBJECT_DIRECTORY", &self.objects)
            .env(ALTERNATES, alternates(borrowed.cloned().chain([self.repo.git.objects()])))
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

    pub fn clear_index(&self) -> Result<(), GitError> {
        self.git(&["read-tree", "--empty"]).run()
    }

    pub fn write_tree(&self) -> Result<Oid, GitError> {
        let args = ["write-tree", "--missing-ok"];
        if self.trees == Trees::Borrow { self.git(&args).oid() } else { self.git_writing(&args).oid() }
    }

    /// Copies all of `trees` that none of `commits` holds to where new objects go, since `git gc` may prune the rest.
    pub fn secure<'o>(
        &self,
        trees: impl Iterator<Item = &'o Oid>,
        commits: impl Iterator<Item = &'o Oid>,
    ) -> Result<(), GitError> {
        let held = commits.map(|commit| format!("^{}^{{tree}}\n", commit.as_str()));
        let revisions: String = trees.map(|tree| format!("{}\n", tree.as_str())).chain(held).collect();
        let pack = self.git(&["pack-objects", "--revs", "--quiet", "--non-empty", "--window=0", "--missing=allow-any"]);
        pack.arg(self.objects.join("pack/pack")).input(revisions.as_bytes())?.run()
    }

    pub fn empty_tree(&self) -> Result<Oid, GitError> {
        self.git_writing(&["mktree"]).oid()
    }

    /// Sets entries of the index. They lose their flags and timestamps.
    pub fn edit(&self, edits: &[Edit]) -> Result<(), GitError> {
        edit_index(self.git(&UPDATE_INDEX), &self.repo.object_format, edits)
    }

    /// What a tree holds, by path.
    pub fn entries(&self, tree: &Oid) -> Result<BTreeMap<PathBuf, Entry>, GitError> {
        let all = self.differences(&self.empty_tree()?, tree)?;
        Ok(all.into_iter().filter_map(|it| Some((it.path, it.new?))).collect())
    }

    /// Writes the files of the index into `dir`.
    pub fn check_out(&self, dir: &Path) -> Result<(), GitError> {
        self.git(&["checkout-index", "--all", "--force"]).env("GIT_WORK_TREE", dir).run()
    }

    pub fn differences(&self, old: &Oid, new: &Oid) -> Result<Vec<Difference>, GitError> {
        if old == new {
            return Ok(Vec::new());
        }
        let diff = self.git(&["diff-tree", "-r", "-z", "--ignore-submodules=none", old.as_str(), new.as_str()]);
        Ok(parse_differences(&diff.output()?))
    }

    /// A comparison for people to read, in which a moved file is a rename.
    pub fn diff(&self, old: &Oid, new: &Oid) -> Command<'a> {
        self.git(&["diff-tree", "-r", "-M", "--ignore-submodules=none", old.as_str(), new.as_str()])
    }

    /// Applies a patch file to the index, and gives the tree that results.
    pub fn patch(&self, file: &Path) -> Result<Oid, GitError> {
        let file = &file.real_path().cannot("read", file)?;
        if file.metadata().cannot("read", file)?.len() > 0 {
            self.git(&["apply", "--cached", "--whitespace=nowarn"]).arg(file).run()?;
        }
        self.write_tree()
    }

    /// Writes the patch between two trees. The file is replaced whole, and is on the disk when this returns.
    pub fn write_patch(&self, old: &Oid, new: &Oid, file: &Path) -> Result<(), GitError> {
        let folder = file.parent().unwrap_or(file);
        let draft = tempfile::NamedTempFile::new_in(folder).cannot("write in", folder)?;
        self.diff(old, new).arg("--binary").arg("--full-index").stdout_to(draft.reopen().cannot("write", file)?)?;
        draft.as_file().sync_all().cannot("write", file)?;
        persist(draft, file).cannot("write", file)?;
        sync_folder(folder).cannot("write in", folder)
    }
}

/// The variable that names further folders to read objects from.
pub(crate) const ALTERNATES: &str = "GIT_ALTERNATE_OBJECT_DIRECTORIES";
/// The command for [`edit_index`].
pub(crate) const UPDATE_INDEX: [&str; 3] = ["update-index", "-z", "--index-info"];

/// The value for [`ALTERNATES`].
pub(crate) fn alternates(folders: impl Iterator<Item = PathBuf>) -> String {
    folders.filter(|folder| folder.is_dir()).map(|folder| quoted(&folder)).collect::<Vec<_>>().join(LIST_SEPARATOR)
}

pub(crate) fn edit_index(command: Command, object_format: &str, edits: &[Edit]) -> Result<(), GitError> {
    if edits.is_empty() {
        return Ok(());
    }
    let nothing = "0".repeat(if object_format == "sha1" { 40 } else { 64 });
    let mut input = Vec::new();
    // Removals go first, or one could take away a file that has replaced its folder.
    let (removals, others): (Vec<_>, Vec<_>) = edits.iter().partition(|(_, entry)| entry.is_none());
    for (path, entry) in removals.into_iter().chain(others) {
        let (mode, oid) = entry.as_ref().map_or(("0", &*nothing), |entry| (entry.mode.octal(), entry.oid.as_str()));
        input.extend([mode.as_bytes(), b" ", oid.as_bytes(), b"\t", &to_bytes(path), b"\0"].concat());
    }
    command.input(&input)?.run()
}

/// Reads pairs of records: `:MODE MODE OID OID STATUS`, then the path.
fn parse_differences(output: &[u8]) -> Vec<Difference> {
    let mut records = records(output);
    let next = || {
        let mut fields = records.next()?.strip_prefix(b":")?.split(|&byte| byte == b' ');
        let (old_mode, new_mode, old, new) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
        let entry = |mode, oid| Mode::parse(mode).map(|mode| Entry { mode, oid: Oid::from_output(oid) });
        Some(Difference { path: from_bytes(records.next()?), old: entry(old_mode, old), new: entry(new_mode, new) })
    };
    std::iter::from_fn(next).collect()
}
