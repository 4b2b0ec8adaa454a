//! Takes a worktree to a machine that lacks its repository. Objects go out as a pack, and work comes back as a patch.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use muster_platform::RealPath;
use muster_platform::files::create_private;
use muster_platform::lock::Lock;
use muster_platform::paths::to_bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::command::{Command, Git, answer};
use crate::delete::remove_folder;
use crate::error::{Context, GitError};
use crate::object::Oid;
use crate::repo::Repo;
use crate::scan::import;
use crate::scratch::{ALTERNATES, Lifetime, Scratch, alternates};
use crate::worktree::{Base, MAX_UNSTORED_BYTES, Worktree};

/// Names the last commit that came, so that the next pack holds only what is new.
const LATEST: &str = "refs/mirror/latest";

/// Describes a worktree to another machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    worktree: Worktree,
    object_format: String,
    /// The commits of a shallow clone whose parents it lacks.
    shallow: BTreeSet<Oid>,
}

/// A request for a pack.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wanted {
    /// A commit that is there already, with its history.
    beyond: Option<Oid>,
}

impl Worktree {
    /// What a [`Mirror`] is opened with.
    pub fn manifest(&self, git: &Git) -> Result<Manifest, GitError> {
        let repo = self.base.open(git)?;
        Ok(Manifest { worktree: self.clone(), shallow: shallow(&repo.common_dir), object_format: repo.object_format })
    }

    /// The commit and the trees that it is made from.
    fn roots(&self) -> impl Iterator<Item = &str> {
        self.base.head.iter().chain([&self.base.files, &self.baseline]).map(Oid::as_str)
    }

    /// Writes the commits and the files that this starts from, uncommitted ones included.
    pub fn write_pack(&self, git: &Git, wanted: &Wanted, file: &Path) -> Result<(), GitError> {
        let repo = self.base.open_trusted(git)?;
        let scratch = self.base.scratch(&repo, Lifetime::Temporary)?;
        let mut revisions: Vec<String> = self.roots().map(str::to_owned).collect();
        if let Some(commit) = &wanted.beyond
            && scratch.has(commit)?
        {
            revisions.extend(["", "^{tree}"].map(|part| format!("^{}{part}", commit.as_str())));
        }
        // With the user's settings, by which a partial clone fetches what it lacks.
        let folders = alternates(scratch.borrowed.iter().cloned().chain([git.objects()]));
        let pack = repo.git(&["pack-objects", "--revs", "--stdout", "--quiet"]).env(ALTERNATES, folders);
        pack.input((revisions.join("\n") + "\n").as_bytes())?.stdout_to(File::create(file).cannot("write", file)?)
    }

    /// Writes the filtered and large files, which no repository may hold, as a patch that creates them.
    /// It has the smallest, as many as one patch takes.
    pub fn write_unstored(&self, git: &Git, file: &Path) -> Result<(), GitError> {
        if self.base.unstored.is_empty() {
            return File::create(file).map(drop).cannot("write", file);
        }
        let size = |path: &Path| self.base.root.join(path).symlink_metadata().map_or(0, |found| found.len());
        let mut paths: Vec<_> = self.base.unstored.iter().map(|path| path.0.clone()).collect();
        paths.sort_by_cached_key(|path| size(path));
        let mut total = 0;
        paths.retain(|path| {
            total += size(path);
            total <= MAX_UNSTORED_BYTES
        });
        let repo = self.base.open(git)?;
        let scratch = Scratch::new(&repo, Lifetime::Temporary)?;
        let files: Vec<_> = paths.iter().map(|path| repo.root.join(path)).collect();
        scratch.edit(&paths.into_iter().zip(import(&scratch, &files, MAX_UNSTORED_BYTES)?).collect::<Vec<_>>())?;
        scratch.write_patch(&scratch.empty_tree()?, &scratch.write_tree()?, file)
    }

    /// Writes how the baseline differs from the files that the worktree was made from.
    pub fn write_setup(&self, git: &Git, file: &Path) -> Result<(), GitError> {
        if self.baseline == self.base.files {
            return File::create(file).map(drop).cannot("write", file);
        }
        let repo = self.open(git)?;
        self.base.scratch(&repo, Lifetime::Temporary)?.write_patch(&self.base.files, &self.baseline, file)
    }

    /// Takes on the baseline of the copy that wrote this patch.
    pub fn adopt_setup(&mut self, git: &Git, file: &Path) -> Result<(), GitError> {
        let repo = self.base.open(git)?;
        let scratch = self.base.scratch(&repo, Lifetime::Stored)?;
        scratch.read_tree(&self.base.files)?;
        self.baseline = scratch.patch(file)?;
        Ok(())
    }
}

fn shallow(git_dir: &Path) -> BTreeSet<Oid> {
    let listed = fs::read_to_string(git_dir.join("shallow")).unwrap_or_default();
    listed.lines().filter_map(|line| line.to_owned().try_into().ok()).collect()
}

/// The repository that stands for the user's on this machine. No other can be opened until this one is dropped.
pub struct Mirror {
    git: Git,
    root: PathBuf,
    manifest: Manifest,
    _lock: Lock,
}

impl Mirror {
    /// Opens or makes it, in `folder`.
    pub fn open(git: &Git, folder: &Path, manifest: Manifest) -> Result<Self, GitError> {
        let digest = Sha256::new().chain_update(to_bytes(&manifest.worktree.base.root));
        let digest = digest.chain_update(&manifest.object_format).finalize();
        let root = folder.join(digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect::<String>());
        let root = create_private(&root).and_then(|()| root.real_path()).cannot("make", &root)?;
        let path = root.with_extension("lock");
        let mirror = Self { git: git.clone(), _lock: git.lock(&path)?, root, manifest };
        if mirror.latest()?.is_none() {
            let format = format!("--object-format={}", mirror.manifest.object_format);
            git.command(&mirror.root, &["init", "--quiet", "--template=", &format]).run()?;
        }
        Ok(mirror)
    }

    /// Pins GIT_DIR, or git would use a repository in some parent folder.
    fn git(&self, args: &[&str]) -> Command<'_> {
        self.git.command(&self.root, args).env("GIT_DIR", self.root.join(".git"))
    }

    fn latest(&self) -> Result<Option<Oid>, GitError> {
        answer(self.git(&["rev-parse", "--quiet", "--verify", LATEST]).oid())
    }

    /// `None` if it has all that the worktree needs.
    pub fn wanted(&self) -> Result<Option<Wanted>, GitError> {
        let check = self.git(&["rev-list", "--quiet", "--objects"]);
        let check = self.manifest.worktree.roots().fold(check, Command::arg).arg("--not").arg("--all");
        Ok(if answer(check.run())?.is_some() { None } else { Some(Wanted { beyond: self.latest()? }) })
    }

    /// Takes in the pack, if one has come, and removes its file.
    pub fn take_pack(&self, pack: &Path) -> Result<(), GitError> {
        if !pack.exists() {
            return Ok(());
        }
        let (Manifest { worktree, shallow: theirs, .. }, git_dir) = (&self.manifest, self.root.join(".git"));
        if !theirs.is_empty() {
            let all: String = shallow(&git_dir).union(theirs).map(|commit| format!("{}\n", commit.as_str())).collect();
            let draft = git_dir.join("shallow.new");
            fs::write(&draft, all)
                .and_then(|()| fs::rename(&draft, git_dir.join("shallow")))
                .cannot("write", &draft)?;
        }
        self.git(&["index-pack", "--stdin"]).stdin(pack.to_owned()).run()?;
        if let Some(head) = &worktree.base.head {
            self.git(&["update-ref", LATEST, head.as_str()]).run()?;
        }
        fs::remove_file(pack).cannot("remove", pack)
    }

    /// Unpacks what [`Worktree::write_unstored`] wrote into `folder`, and removes its file.
    pub fn take_unstored(&self, file: &Path, folder: &Path) -> Result<(), GitError> {
        remove_folder(folder)?;
        fs::create_dir_all(folder).cannot("make", folder)?;
        if !file.metadata().is_ok_and(|found| found.len() > 0) {
            return Ok(());
        }
        let repo = Repo::open_exactly(&self.git, &self.root)?;
        let scratch = Scratch::new(&repo, Lifetime::Temporary)?;
        scratch.patch(file)?;
        scratch.check_out(folder)?;
        fs::remove_file(file).cannot("remove", file)
    }

    /// What the worktree is made from here: one repository, with no dependencies.
    pub fn base(&self) -> Base {
        let theirs = self.manifest.worktree.base.clone();
        Base { root: self.root.clone(), dependencies: BTreeSet::new(), members: Vec::new(), ..theirs }
    }

    /// The worktree, ready for [`Worktree::restore`] at `path`. `source` is as for [`Worktree::create`].
    pub fn worktree(&self, path: &Path, source: &Path) -> Worktree {
        let Worktree { baseline, linked_id, .. } = self.manifest.worktree.clone();
        let mut worktree =
            Worktree { baseline, linked_id, source: Some(source.to_owned()), ..Worktree::reserve(&self.base(), path) };
        // It is not known here what setup made on another machine.
        worktree.contents.has_setup_output = true;
        worktree
    }
}
