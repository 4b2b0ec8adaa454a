//! Fits a worktree's files to its place, in ways that its git does not show and its patch does not hold.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::Worktree;
use super::relocation::Relocation;
use super::repository::exclude;
use super::rewrite::{anchor_pi_settings, retarget};
use crate::error::{Context, GitError};
use crate::name::Name;
use crate::object::{Entry, Mode};
use crate::repo::{Repo, Tracked};
use crate::scan::Member;
use crate::scratch::Scratch;

/// Git tries every pattern on every file.
const MAX_EXCLUDED: usize = 2000;

impl Worktree {
    /// Adjusts one member, once its start is committed.
    pub(super) fn adjust(&mut self, member: &Member, repo: &Repo, relocation: &mut Relocation) -> Result<(), GitError> {
        let tracked = repo.tracked(&repo.index())?;
        // On another machine, a path that leaves the repository has nowhere to lead.
        let mut adjusted =
            if self.source.is_none() { self.mend_paths(member, repo, &tracked, relocation)? } else { Vec::new() };
        let tracked: BTreeSet<_> = tracked.into_iter().map(|file| file.path).collect();
        adjusted.retain(|path| tracked.contains(path));
        if !adjusted.is_empty() {
            repo.git(&["update-index", "--skip-worktree", "-z", "--stdin"]).paths(&adjusted)?.run()?;
        }
        self.contents.adjusted.extend(adjusted.iter().map(|path| Name(member.path.join(path))));

        let unstored = self.base.unstored.iter().filter_map(|path| path.strip_prefix(&member.path).ok());
        let mut uncommitted: Vec<_> = unstored.filter(|path| !tracked.contains(*path)).collect();
        uncommitted.sort_by_cached_key(|path| Reverse(repo.stat(path).map(|found| found.len())));
        let dependencies = self.base.dependencies.iter().filter_map(|path| path.strip_prefix(&member.path).ok());
        exclude(repo, dependencies.chain(uncommitted.into_iter().take(MAX_EXCLUDED)))
    }

    /// Gives each of these files that is a moved or copied link of [`Self::mend_paths`] the user's own target back.
    pub(super) fn unadjust_moved_links<'a>(
        &self,
        scratch: &Scratch,
        files: impl Iterator<Item = (&'a Path, &'a mut Entry)>,
    ) -> Result<(), GitError> {
        let links: Vec<_> = files.filter(|(_, entry)| entry.mode == Mode::Symlink).collect();
        if links.is_empty() || self.contents.adjusted.is_empty() {
            return Ok(());
        }
        let (baseline, mut relocation) =
            (scratch.entries(&self.baseline)?, Relocation::new(&self.base.root, &self.path));
        let by_target = self.contents.adjusted.iter().filter_map(|path| {
            let original = self.base.root.join(path);
            let target = relocation.link(&original, &self.path.join(path), &fs::read_link(&original).ok()?);
            Some((target, baseline.get(&**path)?))
        });
        let by_target: BTreeMap<_, _> = by_target.collect();
        for (path, entry) in links {
            if let Some(&original) = fs::read_link(self.path.join(path)).ok().and_then(|it| by_target.get(&it)) {
                *entry = original.clone();
            }
        }
        Ok(())
    }

    /// Makes links, and the paths in pi's settings, lead where they do in the checkout. Gives the files that it changed.
    fn mend_paths(
        &self,
        member: &Member,
        repo: &Repo,
        tracked: &[Tracked],
        relocation: &mut Relocation,
    ) -> Result<Vec<PathBuf>, GitError> {
        let original = |path: &Path| self.base.root.join(&member.path).join(path);
        let mut changed = Vec::new();
        for Tracked { path, .. } in tracked.iter().filter(|file| file.entry.mode == Mode::Symlink) {
            let link = repo.root.join(path);
            if retarget(&original(path), &link, relocation).cannot("link", &link)? {
                changed.push(path.clone());
            }
        }
        let settings = self.base.prefix.strip_prefix(&member.path).map(|cwd| cwd.join(".pi/settings.json"));
        if let Some(path) = settings.ok().filter(|path| repo.has_file(path)) {
            let copy = repo.root.join(&path);
            if anchor_pi_settings(&original(&path), &copy, &self.base.root).cannot("write", &copy)? {
                changed.push(path);
            }
        }
        Ok(changed)
    }
}
