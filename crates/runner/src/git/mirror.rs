//! Takes a worktree to a machine that lacks its repository. Commits go out as a bundle, and work comes back as a patch.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::base::Base;
use super::command::{Git, Oid, answer};
use super::error::{Context, GitError};
use super::patch::patched;
use super::sandbox::Sandbox;
use super::worktree::Worktree;

/// Names the last commit that came, so that the next bundle holds only what is new.
const LATEST: &str = "refs/mirror/latest";

/// Describes a worktree to another machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shipment {
    worktree: Worktree,
    object_format: String,
    /// The commits of a shallow clone whose parents it lacks.
    shallow: BTreeSet<Oid>,
}

/// A request for a bundle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wanted {
    /// A commit that is there already, with its history.
    beyond: Option<Oid>,
}

impl Worktree {
    /// What a [`Mirror`] is opened with.
    pub fn shipment(&self) -> Result<Shipment, GitError> {
        let repo = self.open_caller()?;
        Ok(Shipment { worktree: self.clone(), shallow: shallow(&repo.common_dir), object_format: repo.object_format })
    }

    /// Writes the commits and the files that this starts from, uncommitted ones included.
    pub fn bundle(&self, wanted: &Wanted, file: &Path) -> Result<(), GitError> {
        let repo = self.open_caller()?;
        let mut git = repo.git(&["bundle", "create", "--quiet"]).arg(file).arg(self.ref_name());
        if let Some(commit) = &wanted.beyond
            && Sandbox::new(&repo)?.has(commit)?
        {
            git = git.arg(format!("^{}", commit.as_str()));
        }
        git.run()
    }

    /// Writes how the baseline differs from the files that the worktree was made from.
    pub fn write_setup(&self, patch_file: &Path) -> Result<(), GitError> {
        let file = File::create(patch_file).cannot("write", patch_file)?;
        if self.baseline == self.base.files {
            return Ok(());
        }
        let repo = self.open_caller()?;
        let sandbox = Sandbox::new(&repo)?;
        sandbox.diff(&self.base.files, &self.baseline).arg("--binary").arg("--full-index").stdout_to(file)
    }

    /// Takes on the baseline of the copy that wrote this patch.
    pub fn adopt_setup(&mut self, patch_file: &Path) -> Result<(), GitError> {
        let repo = self.open_caller()?;
        self.baseline = patched(&repo, &Self { baseline: self.base.files.clone(), ..self.clone() }, patch_file)?;
        self.pin(&repo)
    }
}

fn shallow(git_dir: &Path) -> BTreeSet<Oid> {
    let listed = fs::read_to_string(git_dir.join("shallow")).unwrap_or_default();
    listed.lines().filter_map(|line| line.to_owned().try_into().ok()).collect()
}

/// The repository that stands for the caller's on this machine. No other can be opened until this one is dropped.
pub struct Mirror {
    root: PathBuf,
    shipment: Shipment,
    _lock: File,
}

impl Mirror {
    /// Opens or makes it, in `folder`.
    pub fn open(folder: &Path, shipment: Shipment) -> Result<Self, GitError> {
        let digest = Sha256::new().chain_update(shipment.worktree.base.root.as_os_str().as_bytes());
        let digest = digest.chain_update(&shipment.object_format).finalize();
        let root = folder.join(digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect::<String>());
        let root = crate::files::create_private(&root).and_then(|()| root.canonicalize()).cannot("make", &root)?;
        let path = root.with_extension("lock");
        let lock =
            crate::files::append_private(&path).and_then(|file| file.lock().map(|()| file)).cannot("lock", &path)?;
        let mirror = Self { root, shipment, _lock: lock };
        if mirror.latest()?.is_none() {
            let format = format!("--object-format={}", mirror.shipment.object_format);
            Git::new(&mirror.root, &["init", "--quiet", "--template=", &format]).run()?;
        }
        Ok(mirror)
    }

    /// Never one that merely surrounds it.
    fn git(&self, args: &[&str]) -> Git {
        Git::new(&self.root, args).env("GIT_DIR", self.root.join(".git"))
    }

    fn latest(&self) -> Result<Option<Oid>, GitError> {
        answer(self.git(&["rev-parse", "--quiet", "--verify", LATEST]).oid())
    }

    /// `None` if it has all that the worktree needs.
    pub fn wanted(&self) -> Result<Option<Wanted>, GitError> {
        let Worktree { base, baseline, .. } = &self.shipment.worktree;
        let needed = ["rev-list", "--quiet", "--objects", base.start.as_str(), baseline.as_str(), "--not", "--all"];
        Ok(if answer(self.git(&needed).run())?.is_some() { None } else { Some(Wanted { beyond: self.latest()? }) })
    }

    /// Takes in the bundle, if one has come, and removes its file.
    pub fn take(&self, bundle: &Path) -> Result<(), GitError> {
        if !bundle.exists() {
            return Ok(());
        }
        let (Shipment { worktree, shallow: theirs, .. }, git_dir) = (&self.shipment, self.root.join(".git"));
        if !theirs.is_empty() {
            let all: String = shallow(&git_dir).union(theirs).map(|commit| format!("{}\n", commit.as_str())).collect();
            let draft = git_dir.join("shallow.new");
            fs::write(&draft, all)
                .and_then(|()| fs::rename(&draft, git_dir.join("shallow")))
                .cannot("write", &draft)?;
        }
        self.git(&["bundle", "unbundle"]).arg(bundle).run()?;
        let latest = worktree.base.head.as_ref().unwrap_or(&worktree.base.start);
        self.git(&["update-ref", LATEST, latest.as_str()]).run()?;
        fs::remove_file(bundle).cannot("remove", bundle)
    }

    /// What the worktree was made from. The caller's `node_modules` are not here.
    pub fn base(&self) -> Base {
        Base { root: self.root.clone(), links: Vec::new(), ..self.shipment.worktree.base.clone() }
    }

    /// The worktree, ready for [`super::restore`] at `path`.
    pub fn worktree(&self, path: PathBuf) -> Worktree {
        Worktree { base: self.base(), path, ..self.shipment.worktree.clone() }
    }
}
