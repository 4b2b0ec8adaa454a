//! One run of the `git` command, with a known environment and bounded output.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use muster_platform::process::{MARKER, Marker};
use serde::{Deserialize, Serialize};

use super::error::{Context, GitError};
use super::guard::Guard;

/// Enough for a listing of about a million files.
const MAX_OUTPUT_BYTES: usize = 128 << 20;
const MAX_MESSAGE_BYTES: u64 = 2000;

/// The inherited `GIT_` variables that say how git is set up. The rest could point it at another repository.
const INHERITED: [&str; 3] = ["GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES"];

const SETTINGS: [&str; 10] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "gc.auto=0",
    "log.showSignature=false",
    "submodule.recurse=false",
    "worktree.useRelativePaths=false",
];

/// The name of a git object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Oid(String);

impl Oid {
    pub fn from_output(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).trim().to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Oid {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let valid = matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        if valid { Ok(Self(text)) } else { Err("not the name of a git object") }
    }
}

pub(super) struct Git {
    command: Command,
    name: String,
    dir: PathBuf,
    input: Vec<u8>,
    guard: Option<Guard>,
}

impl Git {
    pub fn new(dir: &Path, args: &[&str]) -> Self {
        let mut command = Command::new("git");
        for (name, _) in std::env::vars_os() {
            let starts_with = |prefix: &str| name.as_bytes().starts_with(prefix.as_bytes());
            if starts_with("GIT_") && !INHERITED.into_iter().any(starts_with) {
                command.env_remove(name);
            }
        }
        command.current_dir(dir).envs([
            ("LC_ALL", "C"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("GIT_AUTHOR_NAME", "muster"),
            ("GIT_AUTHOR_EMAIL", "muster@localhost"),
            ("GIT_COMMITTER_NAME", "muster"),
            ("GIT_COMMITTER_EMAIL", "muster@localhost"),
        ]);
        // Whoever takes a killed supervisor's run over waits until its git commands have ended.
        command.env(MARKER, Marker::of_this_process().as_str());
        command.args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting])).args(args);
        Self { command, name: args.join(" "), dir: dir.to_owned(), input: Vec::new(), guard: None }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(mut self, input: Vec<u8>) -> Self {
        self.input = input;
        self
    }

    /// Gives `paths` on standard input, for `-z --stdin`.
    pub fn paths<'a>(self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        self.input(paths.into_iter().flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0])).collect())
    }

    pub fn run(self) -> Result<(), GitError> {
        self.stdout_to(Stdio::null())
    }

    pub fn stdout_to(mut self, stdout: impl Into<Stdio>) -> Result<(), GitError> {
        let (child, stderr) = self.spawn(stdout.into())?;
        self.wait(child, stderr)
    }

    pub fn output(self) -> Result<Vec<u8>, GitError> {
        let dir = self.dir.clone();
        let output = self.first_bytes(MAX_OUTPUT_BYTES)?;
        if output.len() > MAX_OUTPUT_BYTES { Err(GitError::TooManyFiles(dir)) } else { Ok(output) }
    }

    pub fn oid(self) -> Result<Oid, GitError> {
        Ok(Oid::from_output(&self.output()?))
    }

    /// The output of a `-z` listing of names.
    pub fn listing(self) -> Result<Vec<PathBuf>, GitError> {
        Ok(records(&self.output()?).map(to_path).collect())
    }

    /// The output, or `limit` bytes of it and one more if it is longer.
    pub fn first_bytes(mut self, limit: usize) -> Result<Vec<u8>, GitError> {
        let (mut child, stderr) = self.spawn(Stdio::piped())?;
        let mut output = Vec::new();
        let most = (limit as u64).saturating_add(1);
        let read = child.stdout.take().map_or(Ok(0), |pipe| pipe.take(most).read_to_end(&mut output));
        // The pipe is closed by now, which ends a git that has more to say.
        let ended = self.wait(child, stderr);
        read.cannot("read git's output in", &self.dir)?;
        if output.len() <= limit {
            ended?;
        }
        Ok(output)
    }

    /// Input and errors go through files, so that git and this thread never wait for each other.
    fn spawn(&mut self, stdout: Stdio) -> Result<(Child, File), GitError> {
        let files = || -> io::Result<_> {
            let (mut stdin, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
            stdin.write_all(&self.input)?;
            stdin.rewind()?;
            Ok((stdin, stderr.try_clone()?, stderr))
        };
        let (stdin, theirs, stderr) = files().cannot("write a file in", &std::env::temp_dir())?;
        self.guard = Guard::over(&mut self.command);
        match self.command.stdin(stdin).stdout(stdout).stderr(theirs).spawn() {
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.dir.is_dir() => Err(GitError::NotInstalled),
            child => Ok((child.cannot("run git in", &self.dir)?, stderr)),
        }
    }

    fn wait(&self, mut child: Child, mut stderr: File) -> Result<(), GitError> {
        let status = child.wait().cannot("wait for git in", &self.dir)?;
        if status.success() {
            return Ok(());
        }
        let mut said = Vec::new();
        let read = stderr.rewind().and_then(|()| stderr.take(MAX_MESSAGE_BYTES).read_to_end(&mut said));
        let message = match read {
            Ok(1..) => String::from_utf8_lossy(&said).trim().to_owned(),
            _ => status.to_string(),
        };
        Err(GitError::Failed { command: self.name.clone(), dir: self.dir.clone(), message })
    }
}

/// For a command whose failure means "no". Failing to run it at all is still an error.
pub(super) fn answer<T>(result: Result<T, GitError>) -> Result<Option<T>, GitError> {
    match result {
        Err(GitError::Failed { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// The NUL-terminated records of `-z` output.
pub(super) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|&byte| byte == 0).filter_map(|record| record.strip_suffix(b"\0"))
}

pub(super) fn to_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
