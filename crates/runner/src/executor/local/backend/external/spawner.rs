//! What the programs of one external child have in common: a folder, variables, and a place for temporary files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use muster_core::backend::{Cli, CommandLine};
use muster_core::child::Launch;
use muster_core::child::sandbox::SandboxSetup;
use muster_platform::files::{create_named_pipe, private_scratch};
use muster_platform::process::{Input, Program, Running, Shim};
use muster_platform::shell;
use tempfile::TempDir;

use crate::blocking::briefly;
use crate::executor::local::backend::child_env;
use crate::executor::local::shell::confined;
use crate::files::{Cannot, FileError};

#[derive(Debug, thiserror::Error)]
pub(super) enum SpawnError {
    #[error("{0}; check TMPDIR")]
    TemporaryFile(#[from] FileError),
    #[error("it cannot start: {0}")]
    Shim(#[from] io::Error),
}

pub(super) struct Spawner {
    pub shim: Shim,
    cwd: PathBuf,
    env: BTreeMap<String, String>,
    /// For a command. Another agent's program has a sandbox of its own, or no tool that needs one.
    sandbox: Option<SandboxSetup>,
    /// A private folder, made when it is first needed and removed with the child.
    scratch: Option<TempDir>,
}

impl Spawner {
    pub fn new(shim: &Shim, launch: &Launch) -> Self {
        let sandbox = launch.setup.sandbox.clone();
        Self { shim: shim.clone(), cwd: launch.cwd.clone(), env: child_env(launch), sandbox, scratch: None }
    }

    /// Another agent's program, with no arguments yet.
    pub fn agent(&self, cli: &Cli) -> Program {
        self.for_child(agent_program(cli))
    }

    /// A command that the plan gives.
    pub fn command(&self, line: &CommandLine) -> Program {
        let program = self.for_child(match line {
            CommandLine::Shell(script) => Program::new(shell::argv(script)),
            CommandLine::Words(words) => Program::new(words),
        });
        confined(program, self.sandbox.as_ref())
    }

    /// As [`Self::command`], with `text` on stdin.
    pub async fn command_reading(&mut self, line: &CommandLine, text: String) -> Result<Program, SpawnError> {
        let file = self.task_file(text).await?;
        Ok(self.command(line).stdin(Input::File(file)))
    }

    pub fn spawn(&self, program: Program) -> Result<Running, SpawnError> {
        Ok(program.spawn(&self.shim)?)
    }

    /// A private file with this text.
    pub async fn task_file(&mut self, text: String) -> Result<PathBuf, SpawnError> {
        let path = self.scratch_path("task.md").await?;
        let file = path.clone();
        briefly(move || std::fs::write(file, text)).await.cannot("write", &path)?;
        Ok(path)
    }

    /// A private named pipe, and our end of it.
    pub async fn named_pipe(&mut self, name: &str) -> Result<(PathBuf, File), SpawnError> {
        let path = self.scratch_path(name).await?;
        let pipe = path.clone();
        let end = briefly(move || create_named_pipe(&pipe)).await.cannot("make the named pipe", &path)?;
        Ok((path, end))
    }

    fn for_child(&self, program: Program) -> Program {
        program.cwd(&self.cwd).envs(&self.env)
    }

    async fn scratch_path(&mut self, name: &str) -> Result<PathBuf, FileError> {
        let folder = match self.scratch.take() {
            Some(folder) => folder,
            None => {
                let made = briefly(|| private_scratch(&std::env::temp_dir())).await;
                made.cannot("make a folder in", &std::env::temp_dir())?
            }
        };
        Ok(self.scratch.insert(folder).path().join(name))
    }
}

/// Of our environment, another agent gets only the variables that its settings list.
pub(super) fn agent_program(cli: &Cli) -> Program {
    Program::new(&cli.command).inherit_only(|name| cli.inherits(&name.to_string_lossy()))
}
