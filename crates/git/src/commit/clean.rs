//! A patch has files as they are on disk. A commit needs them as `git add` would store them, filters and all.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use muster_platform::paths::from_bytes;

use crate::command::{Command, answer, records};
use crate::delete::remove_folder;
use crate::error::{Context, GitError};
use crate::object::Oid;
use crate::scratch::Scratch;

/// Stages files with the user's settings, from a folder of its own, since the checkout may not have them.
pub(super) struct Cleaner<'a> {
    scratch: &'a Scratch<'a>,
    head: &'a Oid,
    paths: &'a HashSet<PathBuf>,
    folder: PathBuf,
    /// Options for git, by which each filter runs in the checkout, and none may fail unnoticed.
    filters: Vec<String>,
}

impl<'a> Cleaner<'a> {
    pub fn new(scratch: &'a Scratch<'a>, head: &'a Oid, paths: &'a HashSet<PathBuf>) -> Result<Self, GitError> {
        let query = scratch.repo.git(&["config", "-z", "--get-regexp", r"^filter\..*\.(clean|process)$"]);
        let mut filters = Vec::new();
        for setting in records(&answer(query.output())?.unwrap_or_default()).map(String::from_utf8_lossy) {
            let Some((key, command)) = setting.split_once('\n').filter(|(_, command)| !command.is_empty()) else {
                continue;
            };
            let filter = key.rsplit_once('.').map_or(key, |(filter, _)| filter);
            filters.extend(["-c".into(), format!("{key}=cd \"$MUSTER_CHECKOUT\" && {command}")]);
            filters.extend(["-c".into(), format!("{filter}.required=true")]);
        }
        Ok(Self { scratch, head, paths, folder: scratch.file("files"), filters })
    }

    fn git(&self, args: &[&str]) -> Command<'a> {
        let command = self.filters.iter().fold(self.scratch.git_with_users_settings(&self.folder), Command::arg);
        command.env("MUSTER_CHECKOUT", &self.scratch.repo.root).subcommand(args)
    }

    /// The tree of `head`, with the paths as `files` has them.
    pub fn clean(&self, files: &Oid) -> Result<Oid, GitError> {
        let scratch = self.scratch;
        remove_folder(&self.folder)?;
        fs::create_dir(&self.folder).cannot("make", &self.folder)?;
        let folders: BTreeSet<_> = self.paths.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        for rules in folders.into_iter().map(|folder| folder.join(".gitattributes")) {
            if !self.paths.contains(&rules) && scratch.repo.stat(&rules).is_some_and(|found| found.is_file()) {
                let copy = self.folder.join(&rules);
                let made = fs::create_dir_all(copy.parent().unwrap_or(&self.folder));
                made.and_then(|()| fs::copy(scratch.repo.root.join(&rules), &copy)).cannot("write", &copy)?;
            }
        }
        let mut present = scratch.entries(files)?;
        present.retain(|path, _| self.paths.contains(path));
        scratch.clear_index()?;
        scratch.edit(&present.iter().map(|(path, entry)| (path.clone(), Some(entry.clone()))).collect::<Vec<_>>())?;
        scratch.check_out(&self.folder)?;

        scratch.read_tree(self.head)?;
        let absent = self.paths.iter().filter(|path| !present.contains_key(*path));
        scratch.edit(&absent.map(|path| (path.clone(), None)).collect::<Vec<_>>())?;
        self.git(&["update-index", "--add", "--replace", "-z", "--stdin"]).paths(present.keys())?.run()?;
        scratch.write_tree()
    }

    /// Those of the paths that a filter looks after.
    pub fn filtered(&self, paths: impl Iterator<Item: AsRef<Path>>) -> Result<HashSet<PathBuf>, GitError> {
        if self.filters.is_empty() {
            return Ok(HashSet::new());
        }
        let output = self.git(&["check-attr", "-z", "--stdin", "filter"]).paths(paths)?.output()?;
        let records: Vec<_> = records(&output).collect();
        let filtered = records.chunks_exact(3).filter(|answer| !matches!(answer[2], b"unspecified" | b"unset"));
        Ok(filtered.map(|answer| from_bytes(answer[0])).collect())
    }
}
