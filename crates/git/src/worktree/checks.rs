//! What a worktree needs around a verify command: the files that its patch will give, and a note of when it ran.

use std::fs::Metadata;
use std::time::UNIX_EPOCH;

use muster_platform::entries::changed_at;

use super::Worktree;
use super::create::write_files;
use crate::command::Git;
use crate::error::GitError;
use crate::scratch::Lifetime;

/// Past this many, what the oldest made counts as the child's.
const MAX_CHECKS: usize = 200;

/// When a verify command began, by the file system's clock.
#[derive(Debug)]
pub struct CheckStart(i64);

impl Worktree {
    /// Call it before a verify command. A child that checks out another commit drops the user's uncommitted work from
    /// its files. Its patch is applied on top of that work, so this puts it back for the command to see.
    pub fn begin_check(&self, git: &Git) -> Result<CheckStart, GitError> {
        if self.start() != self.base.head.as_ref() {
            let repo = self.open(git)?;
            if let Some(start) = self.left_start(&repo)? {
                let (scratch, mut found) = self.scan(&repo, Lifetime::Temporary)?;
                let on_disk = found.files.clone();
                self.put_back_users_work(start, &scratch, &mut found)?;
                let missing = scratch.differences(&on_disk, &found.files)?;
                write_files(&scratch, missing.into_iter().map(|it| (it.path, it.new)).collect())?;
            }
        }
        self.tick().map(CheckStart)
    }

    /// Call it after the command. The ignored files that it made are not the child's work.
    pub fn end_check(&mut self, start: CheckStart) -> Result<(), GitError> {
        let period = (start.0, self.tick()?);
        self.contents.checks.insert(0, period);
        self.contents.checks.truncate(MAX_CHECKS);
        Ok(())
    }

    /// Whether verify commands both made the file and last changed it.
    pub(super) fn is_a_checks(&self, file: &Metadata) -> bool {
        let is_in_a_check = |time: i64| self.contents.checks.iter().any(|&(start, end)| start < time && time <= end);
        let made = file.created().ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok());
        made.is_some_and(is_in_a_check) && is_in_a_check(changed_at(file))
    }
}
