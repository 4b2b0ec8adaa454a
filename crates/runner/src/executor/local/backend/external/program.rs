//! Starting a foreign child's programs, and running a plain one to its end.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use muster_core::backend::Cli;
use muster_platform::process::{Input, Program, Running, Shim};
use muster_protocol::pi::LINE_LIMIT;
use tempfile::TempDir;

use crate::executor::local::backend::output::{Line, Output};
use crate::files::private_scratch;

pub(super) struct Spawner<'a> {
    shim: &'a Shim,
    pub cwd: PathBuf,
    pub env: Vec<(&'static str, OsString)>,
    /// With this, arguments follow its command, and only the variables that it lists are inherited.
    pub cli: Option<Cli>,
    scratch: Option<TempDir>,
}

impl<'a> Spawner<'a> {
    pub fn new(shim: &'a Shim, cwd: PathBuf) -> Self {
        Self { shim, cwd, env: Vec::new(), cli: None, scratch: None }
    }

    /// A path in a private folder, which goes with this.
    pub fn scratch(&mut self, name: &str) -> Result<PathBuf, String> {
        let folder = match self.scratch.take() {
            Some(folder) => folder,
            None => private_scratch(&std::env::temp_dir()).map_err(|error| format!("{error}; check TMPDIR"))?,
        };
        Ok(self.scratch.insert(folder).path().join(name))
    }

    pub fn task_file(&mut self, text: &str) -> Result<PathBuf, String> {
        let path = self.scratch("task.md")?;
        std::fs::write(&path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        Ok(path)
    }

    pub fn spawn(&self, arguments: Vec<String>, input: Input) -> Result<Running, String> {
        let command = self.cli.iter().flat_map(|cli| cli.command.iter().cloned());
        let inherits = |name: &OsStr| self.cli.as_ref().is_none_or(|cli| cli.inherits(&name.to_string_lossy()));
        let program =
            Program::new(command).args(arguments).cwd(&self.cwd).envs(self.env.clone()).inherit_only(inherits);
        program.stdin(input).spawn(self.shim).map_err(|error| format!("it cannot start: {error}"))
    }

    pub fn plain(&mut self, argv: Vec<String>, stdin: Option<&str>) -> Result<Plain, String> {
        let input = stdin.map(|text| self.task_file(text)).transpose()?.map_or(Input::Null, Input::File);
        let output = Output::unframed(self.spawn(argv, input)?);
        Ok(Plain { output, decoder: encoding_rs::UTF_8.new_decoder_with_bom_removal(), stdout: String::new() })
    }
}

/// A program whose stdout is just text.
pub(super) struct Plain {
    pub output: Output<Vec<u8>>,
    decoder: encoding_rs::Decoder,
    pub stdout: String,
}

impl Plain {
    /// The next piece of output; `None` once it has ended, or has written too much. Safe to cancel.
    pub async fn next(&mut self) -> Option<Line<String>> {
        if self.is_full() {
            return None;
        }
        Some(match self.output.next().await? {
            Line::Stderr(text) => Line::Stderr(text),
            Line::Stdout(bytes) => {
                let mut text = String::with_capacity(self.decoder.max_utf8_buffer_length(bytes.len())?);
                let _ = self.decoder.decode_to_string(&bytes, &mut text, false);
                self.stdout.push_str(&text);
                Line::Stdout(text)
            }
        })
    }

    pub fn is_full(&self) -> bool {
        self.stdout.len() > LINE_LIMIT
    }

    /// Its stdout, if it succeeds in time. Its processes are dead when this returns. Safe to cancel.
    pub async fn finish(&mut self, limit: Duration) -> Result<String, Failure> {
        let in_time = tokio::time::timeout(limit, async { while self.next().await.is_some() {} }).await.is_ok();
        self.output.tree().end().await;
        match (in_time, self.is_full()) {
            (false, _) => Err(Failure::CutOff(format!("did not end within {} s", limit.as_secs()))),
            (_, true) => Err(Failure::CutOff(format!("wrote over {} MiB", LINE_LIMIT >> 20))),
            _ if self.output.succeeded() => Ok(std::mem::take(&mut self.stdout)),
            _ if self.output.was_killed() => Err(Failure::CutOff(self.output.epitaph())),
            _ => Err(Failure::Exited(self.output.epitaph())),
        }
    }
}

/// Each is the end of a sentence about the program.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}")]
    Exited(String),
    #[error("{0}")]
    CutOff(String),
}
