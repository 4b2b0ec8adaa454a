//! Tests on scratch repositories.

mod apply;
mod commit;
mod dependencies;
mod ignored;
mod interrupted;
mod nested;
mod settings;
mod snapshot;
mod unstored;
mod worktree;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use muster_platform::process::Shim;

use super::*;

/// A repository with one commit, in which `lines.txt` holds the numbers 1 to 9.
struct Lab {
    dir: tempfile::TempDir,
    repo: PathBuf,
    git: Git,
}

/// A worktree, and its captured patch.
struct Work {
    git: Git,
    tree: Worktree,
    files: PatchFiles,
    patch: Patch,
}

impl Lab {
    fn unborn(init_options: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        sh(dir.path(), &format!("git init -q -b main {init_options} repo"));
        let root = dir.path().canonicalize().unwrap();
        let git = Git::new(Shim::for_tests(), &root.join("home"), root.join("home/store"));
        Self { repo: root.join("repo"), dir, git }
    }

    fn new(then: &str) -> Self {
        let lab = Self::unborn("");
        lab.sh("seq 9 > lines.txt; echo old > old.txt; mkdir src; echo lib > src/lib.txt; git add .; git commit -qm a");
        lab.sh(then);
        lab
    }

    fn sh(&self, script: &str) -> String {
        sh(&self.repo, script)
    }

    fn base(&self) -> Base {
        Base::of(&self.git, &self.repo).unwrap()
    }

    fn create(&self, base: &Base, name: &str) -> (Worktree, Vec<String>) {
        Worktree::create(&self.git, base, &self.dir.path().join("home/trees").join(name), None).unwrap()
    }

    fn worktree(&self, name: &str) -> Worktree {
        let (tree, warnings) = self.create(&self.base(), name);
        assert_eq!(warnings, [""; 0]);
        tree
    }

    fn child(&self, name: &str, script: &str) -> Work {
        self.work_in(self.worktree(name), script)
    }

    fn work_in(&self, tree: Worktree, script: &str) -> Work {
        sh(&tree.cwd(), script);
        let [changes, originals] = ["patch", "originals"].map(|extension| tree.path().with_extension(extension));
        let files = PatchFiles { changes, originals };
        Work { patch: tree.capture(&self.git, &files).unwrap(), git: self.git.clone(), tree, files }
    }

    fn changes(&self, script: &str) -> Changes {
        let token = snapshot(&self.git, &self.repo).unwrap().to_string();
        self.sh(script);
        changes_since(&self.git, &self.repo, &token.parse().unwrap(), 10_000).unwrap()
    }

    /// Every file of the checkout, with those that git ignores and those in `.git`.
    fn everything(&self) -> Vec<String> {
        [contents(&self.repo), contents(&self.repo.join(".git"))].concat()
    }

    /// The caller's index, HEAD, branches and stash.
    fn git_state(&self) -> (Vec<u8>, String) {
        (
            fs::read(self.repo.join(".git/index")).unwrap(),
            self.sh("cat .git/HEAD; git for-each-ref refs/heads refs/stash"),
        )
    }
}

impl Work {
    fn remove(&self) -> Removal {
        self.tree.remove_if_rebuildable(&self.git, &self.files, &IgnoredWork::default())
    }

    fn restore(&self) -> Restored {
        self.tree.clone().restore(&self.git, &self.files).unwrap()
    }

    fn lock(&self) -> ApplyLock {
        ApplyLock::acquire(&self.git, &self.git.home().join("applying")).unwrap()
    }

    fn apply(&self) -> Result<Applied, ApplyError> {
        let lock = self.lock();
        apply(&self.git, &lock, "test", &self.tree, &self.files, None, OnConflict::Refuse)
            .inspect(|_| lock.forget("test"))
    }

    #[track_caller]
    fn assert_kept(&self, reason: &str) {
        let removal = self.remove();
        assert!(matches!(&removal, Removal::Kept(why) if why.contains(reason)), "{removal:?}");
        assert!(self.tree.path().exists());
    }

    /// Checks that both restoring and applying give back the files as the child left them.
    fn assert_round_trip(&self, lab: &Lab) {
        let (expected, git_state) = (contents(self.tree.path()), lab.git_state());
        assert_eq!(self.remove(), Removal::Removed);
        assert!(!self.tree.path().exists());
        assert_eq!(self.restore(), Restored::Rebuilt(Vec::new()));
        assert_eq!(contents(self.tree.path()), expected);
        assert!(matches!(self.apply().unwrap(), Applied::Changed { .. }));
        assert_eq!(contents(&lab.repo), expected);
        assert_eq!(self.apply().unwrap(), Applied::Already);
        assert!(lab.git_state() == git_state);
    }
}

fn sh(dir: &Path, script: &str) -> String {
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(dir)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_AUTHOR_NAME", "t"), ("GIT_COMMITTER_NAME", "t"), ("EMAIL", "t@t")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Each file's name, kind and bytes, read without git.
fn contents(dir: &Path) -> Vec<String> {
    let walk = walkdir::WalkDir::new(dir)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|it| it.depth() == 0 || it.file_name() != ".git");
    let describe = |file: walkdir::DirEntry| {
        let name = file.path().strip_prefix(dir).unwrap();
        if let Ok(target) = fs::read_link(file.path()) {
            return format!("{name:?} -> {target:?}");
        }
        let executable = muster_platform::entries::is_executable(&file.metadata().unwrap());
        format!("{name:?} {executable} {}", fs::read(file.path()).unwrap().escape_ascii())
    };
    walk.map(Result::unwrap).filter(|file| !file.file_type().is_dir()).map(describe).collect()
}
