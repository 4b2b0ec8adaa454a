//! Tests on scratch repositories.

mod apply;
mod settings;
mod snapshot;
mod worktree;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::error::GitError;
use super::worktree::Restored;
use super::*;

/// A repository with one commit, in which `lines.txt` holds the numbers 1 to 9.
struct Lab {
    dir: tempfile::TempDir,
    repo: PathBuf,
}

/// A worktree, and its captured patch.
struct Work {
    tree: Worktree,
    file: PathBuf,
    patch: Patch,
}

impl Lab {
    fn unborn(init_options: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        sh(dir.path(), &format!("git init -q -b main {init_options} repo"));
        Self { repo: dir.path().canonicalize().unwrap().join("repo"), dir }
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

    fn worktree(&self, name: &str) -> Worktree {
        create(&base(&self.repo).unwrap(), &self.dir.path().join(name)).unwrap()
    }

    fn child(&self, name: &str, script: &str) -> Work {
        Work::done_in(self.worktree(name), script)
    }

    fn changes(&self, script: &str) -> Changes {
        let token = snapshot(&self.repo).unwrap().to_string();
        self.sh(script);
        changes_since(&self.repo, &token.parse().unwrap(), 10_000).unwrap()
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
    fn done_in(tree: Worktree, script: &str) -> Self {
        sh(&tree.cwd(), script);
        let file = tree.path().with_extension("patch");
        Self { patch: capture(&tree, &file).unwrap(), tree, file }
    }

    fn remove(&self) -> Removal {
        remove_if_rebuildable(&self.tree, &self.file)
    }

    fn apply(&self) -> Result<Applied, ApplyError> {
        apply(&self.tree, &self.file, None)
    }

    /// Checks that both restoring and applying give back the files as the child left them.
    fn assert_round_trip(&self, lab: &Lab) {
        let (expected, git_state) = (contents(self.tree.path()), lab.git_state());
        assert_eq!(self.remove(), Removal::Removed);
        assert!(!self.tree.path().exists());
        assert_eq!(restore(&self.tree, &self.file).unwrap(), Restored::Rebuilt);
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
    use std::os::unix::fs::PermissionsExt;
    let walk = walkdir::WalkDir::new(dir).sort_by_file_name().into_iter().filter_entry(|it| it.file_name() != ".git");
    let describe = |file: walkdir::DirEntry| {
        let name = file.path().strip_prefix(dir).unwrap();
        if let Ok(target) = fs::read_link(file.path()) {
            return format!("{name:?} -> {target:?}");
        }
        let executable = file.metadata().unwrap().permissions().mode() & 0o100;
        format!("{name:?} {executable} {}", fs::read(file.path()).unwrap().escape_ascii())
    };
    walk.map(Result::unwrap).filter(|file| !file.file_type().is_dir()).map(describe).collect()
}
