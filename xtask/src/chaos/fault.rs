//! What can go wrong, and the disk that can fill up.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use fastrand::Rng;
use muster_testkit::{Lab, Process};

use super::journal::Journal;
use super::machine::LINK;

/// Leaves a process behind in a session of its own, as a careless command does.
pub const LITTER: &str = "(setsid sleep 900 >/dev/null 2>&1 &)";

/// In a worktree, overwrites an installed package, as an install does.
pub const REINSTALL: &str = "{ test -d .git || echo reinstalled > node_modules/package; }";

/// Who supervises the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Attached,
    Detached,
    Rpc,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    KillSupervisor,
    /// Suspends it first, so that its children get ahead of its journal.
    KillSlowSupervisor,
    KillSupervisorInGit,
    TerminateSupervisor,
    KillShim,
    KillHost,
    FreezeHost,
    KillChild,
    KillCommand,
    KillGit,
    /// Kills the connection to another machine.
    CutLink,
    ProviderError,
    /// A 429 with `Retry-After`.
    RateLimit,
    ModelHangs,
    ToolHangs,
    Pause,
    PauseStep,
    Stop,
    Steer,
    FullDisk,
    DeafSubscriber,
}

/// A fault, and its moment: this many entries of the journal after the fault before it, and a little more.
#[derive(Clone, Copy, Debug)]
pub struct Strike {
    pub fault: Fault,
    pub entries: usize,
    pub delay_ms: u64,
}

impl Fault {
    pub fn pick(rng: &mut Rng) -> Self {
        let weights = [
            (Self::KillSupervisor, 8),
            (Self::KillSlowSupervisor, 4),
            (Self::KillSupervisorInGit, 4),
            (Self::TerminateSupervisor, 3),
            (Self::KillShim, 7),
            (Self::KillHost, 6),
            (Self::FreezeHost, 2),
            (Self::KillChild, 7),
            (Self::KillCommand, 4),
            (Self::KillGit, 4),
            (Self::ProviderError, 7),
            (Self::ModelHangs, 3),
            (Self::ToolHangs, 3),
            (Self::Pause, 5),
            (Self::PauseStep, 4),
            (Self::Stop, 3),
            (Self::Steer, 14),
            (Self::FullDisk, 14),
            (Self::DeafSubscriber, 6),
        ];
        let urn: Vec<Self> = weights.into_iter().flat_map(|(fault, weight)| vec![fault; weight]).collect();
        urn[rng.usize(..urn.len())]
    }

    pub fn kills_supervisor(self) -> bool {
        matches!(self, Self::KillSupervisor | Self::KillSlowSupervisor | Self::KillSupervisorInGit)
    }

    pub fn ends_supervisor(self) -> bool {
        self.kills_supervisor() || self == Self::TerminateSupervisor
    }

    /// How many resumes it can make necessary.
    pub fn resumes(self) -> usize {
        match self {
            // It can fail a step and end the supervisor. One resume then ends the run, and another tries again.
            Self::FullDisk => 2,
            Self::RateLimit => 0,
            _ => 1,
        }
    }

    pub fn needs_git(self) -> bool {
        matches!(self, Self::KillGit | Self::KillSupervisorInGit)
    }

    /// The live processes that it could hit. `None` if it is no signal.
    pub fn targets(self, lab: &Lab) -> Option<Vec<Process>> {
        let is_shim = |process: &Process| process.command.contains(" __shim ");
        // pi hides its arguments, but its shim shows them.
        let is_pi = |process: &Process, script: &str| {
            let shim = process.parent().map(Process::with_pid).filter(is_shim);
            process.command == "pi" && shim.is_some_and(|shim| shim.command.contains(script))
        };
        let fits: &dyn Fn(&Process) -> bool = match self {
            Self::KillSupervisorInGit if lab.running("git ").is_empty() => &|_| false,
            _ if self.ends_supervisor() => {
                &|process| Some(process.pid.into()) == Journal::read(&lab.state).supervisor()
            }
            Self::KillShim => &is_shim,
            Self::CutLink => &|process| process.command.contains(LINK),
            Self::KillGit => &|process| process.command.starts_with("git "),
            Self::KillHost | Self::FreezeHost => &|process| is_pi(process, "/pool.js"),
            Self::KillChild => &|process| is_pi(process, "/process.js"),
            Self::KillCommand => &|process| process.command.contains(LITTER) && !is_shim(process),
            _ => return None,
        };
        Some(lab.processes().into_iter().filter(fits).collect())
    }
}

/// Where a case keeps muster's state.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Disk {
    /// On a small file system, in a mount namespace of the case's own.
    Own,
    /// Beside its other files, where it cannot be filled.
    Shared,
}

/// Unmounts when dropped.
pub struct Mount(PathBuf);

/// Fills a disk until it is dropped.
pub struct Ballast(PathBuf);

impl Disk {
    pub fn on_this_system() -> Self {
        let trial = Self::Own.command("mount").args(["-t", "tmpfs", "disk"]).arg(std::env::temp_dir()).output();
        if trial.is_ok_and(|trial| trial.status.success()) {
            return Self::Own;
        }
        eprintln!("No disk will be filled, as `unshare` cannot mount one here");
        Self::Shared
    }

    pub fn name(self) -> &'static str {
        if self == Self::Own { "own" } else { "shared" }
    }

    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        if self == Self::Shared {
            return Command::new(program);
        }
        let mut command = Command::new("unshare");
        // With its own processes too, the case finds them quickly, and none can outlive it.
        command.args(["-Urmp", "--kill-child", "--mount-proc"]).arg(program);
        command
    }

    pub fn mount(self, folder: &Path) -> Result<Option<Mount>> {
        if self == Self::Shared {
            return Ok(None);
        }
        fs::create_dir_all(folder)?;
        let mounted = Command::new("mount").args(["-t", "tmpfs", "-o", "size=32m", "disk"]).arg(folder).status()?;
        ensure!(mounted.success(), "cannot mount a disk on {}", folder.display());
        Ok(Some(Mount(folder.to_owned())))
    }

    /// Leaves only `room` bytes free.
    pub fn fill(self, folder: &Path, room: u64) -> Result<Option<Ballast>> {
        if self == Self::Shared {
            return Ok(None);
        }
        let path = folder.join("ballast");
        let (mut file, block) = (File::create(&path)?, vec![0; 1 << 20]);
        while file.write_all(&block).is_ok() {}
        file.set_len(file.metadata()?.len().saturating_sub(room))?;
        Ok(Some(Ballast(path)))
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

impl Drop for Ballast {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
