//! Two promises about worktrees, as checks for any test: the checkout is untouched until `apply`, and what was
//! verified passes again after it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use walkdir::WalkDir;

use crate::{Lab, Running};

/// Every file, link and folder of a checkout at one moment, with those that git ignores and those in `.git`.
pub struct Checkout {
    root: PathBuf,
    entries: BTreeMap<PathBuf, Entry>,
}

#[derive(PartialEq)]
enum Entry {
    Folder,
    Link(PathBuf),
    File { permissions: fs::Permissions, bytes: Vec<u8> },
}

impl Checkout {
    /// Reads all of it.
    pub fn of(root: &Path) -> Self {
        let read = |entry: walkdir::DirEntry| {
            let found = match entry.file_type() {
                kind if kind.is_symlink() => Entry::Link(fs::read_link(entry.path()).expect("a link")),
                kind if kind.is_file() => Entry::File {
                    permissions: entry.metadata().expect("a file").permissions(),
                    bytes: fs::read(entry.path()).expect("a file"),
                },
                _ => Entry::Folder,
            };
            (entry.path().strip_prefix(root).expect("a path in the checkout").to_owned(), found)
        };
        let entries = WalkDir::new(root).into_iter().map(|entry| read(entry.expect("an entry")));
        Self { root: root.to_owned(), entries: entries.collect() }
    }

    /// The paths that are not as they were.
    pub fn changes(&self) -> Vec<PathBuf> {
        let now = Self::of(&self.root).entries;
        let new = now.keys().filter(|path| !self.entries.contains_key(*path));
        let changed = self.entries.iter().filter(|(path, entry)| now.get(*path) != Some(entry));
        changed.map(|(path, _)| path).chain(new).cloned().collect()
    }

    /// Insists that it is the same, byte for byte.
    #[track_caller]
    pub fn assert_unchanged(&self) {
        let changes = self.changes();
        assert!(
            changes.is_empty(),
            "{} paths of the checkout have changed: {:?}",
            changes.len(),
            &changes[..changes.len().min(20)]
        );
    }
}

impl Lab {
    /// The checkout as it is now.
    pub fn checkout(&self) -> Checkout {
        Checkout::of(&self.repo)
    }

    /// Runs in the checkout the commands that the run's complete steps have passed, and gives those that fail there.
    pub fn failing_checks(&self, run: &Value) -> Vec<String> {
        let complete = run["steps"].as_array().into_iter().flatten().filter(|step| step["status"] == "complete");
        let passed = complete.flat_map(|step| {
            let checks = &step["acceptance"];
            let last_round = checks["rounds"].as_array().map(Vec::len);
            let runs = checks["verifyRuns"].as_array().into_iter().flatten();
            runs.filter(move |run| run["status"] == "passed" && run["round"].as_u64() == last_round.map(|it| it as u64))
        });
        let failure = |command: &str| {
            let finished = Running::start(self.command("sh").args(["-c", command]), b"").finish();
            (finished.code != Some(0)).then(|| format!("`{command}`: {finished}"))
        };
        passed.filter_map(|run| failure(run["command"].as_str()?)).collect()
    }

    /// Applies a run's complete work, and insists that the checkout was as `before` until then, and that it now
    /// passes what the worktrees did.
    #[track_caller]
    pub fn apply_checked(&self, before: &Checkout, run: &Value) {
        before.assert_unchanged();
        self.muster(&["apply", run["runId"].as_str().expect("a run ID"), "--only", "complete"]).exited(0);
        assert_eq!(self.failing_checks(run), [""; 0]);
    }

    /// Runs a shell script in the checkout, and returns its stdout.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Running::start(self.command("sh").args(["-ec", script]), b"").finish().exited(0).stdout
    }
}
