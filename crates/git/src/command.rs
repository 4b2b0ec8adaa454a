//! One run of the `git` command: under the shim, with a known environment and bounded output.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use muster_platform::RealPath;
use muster_platform::files::{create_private, private_scratch};
use muster_platform::lock::Lock;
use muster_platform::paths::{NULL_DEVICE, from_bytes, to_bytes};
use muster_platform::process::{Capture, Ending, Input, Program, Shim, Stdout};
use muster_platform::sandbox::{Access, Means};
use tempfile::{NamedTempFile, TempDir};
use tokio_util::sync::CancellationToken;

use crate::error::{Context, GitError, OLDEST_VERSION};
use crate::object::Oid;

/// Enough for a listing of about a million files.
const MAX_OUTPUT_BYTES: usize = 128 << 20;
const MAX_MESSAGE_BYTES: usize = 2000;
const LOCK_RETRY: Duration = Duration::from_millis(20);

/// The inherited `GIT_` variables that say how git is set up. The rest could point it at another repository.
const INHERITED: [&str; 3] = ["GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES"];

const SETTINGS: [&str; 9] = [
    "core.fsmonitor=",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.longpaths=true",
    "core.safecrlf=false",
    "gc.auto=0",
    "log.showSignature=false",
    "submodule.recurse=false",
];

const VARIABLES: [(&str, &str); 4] =
    [("LC_ALL", "C"), ("GIT_OPTIONAL_LOCKS", "0"), ("GIT_TERMINAL_PROMPT", "0"), ("GIT_NO_REPLACE_OBJECTS", "1")];

const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "muster"),
    ("GIT_AUTHOR_EMAIL", "muster@localhost"),
    ("GIT_COMMITTER_NAME", "muster"),
    ("GIT_COMMITTER_EMAIL", "muster@localhost"),
];

/// What every call of this crate needs: how to run git, and where to keep what it makes.
#[derive(Clone, Debug)]
pub struct Git {
    shim: Shim,
    home: PathBuf,
    store: PathBuf,
    cancel: CancellationToken,
}

impl Git {
    /// `home` is muster's own folder, which is never taken for a part of a project. Objects and temporary files go in
    /// `store`, which snapshots and worktrees need for as long as they are used.
    pub fn new(shim: Shim, home: &Path, store: PathBuf) -> Self {
        Self { shim, home: home.to_owned(), store, cancel: CancellationToken::new() }
    }

    /// The same, but its calls end with [`GitError::Cancelled`] soon after `cancel` is cancelled.
    #[must_use]
    pub fn cancelled_by(&self, cancel: &CancellationToken) -> Self {
        Self { cancel: cancel.clone(), ..self.clone() }
    }

    /// Git's version, if it is installed and new enough.
    pub fn version(&self) -> Result<&'static str, GitError> {
        static GOOD: OnceLock<String> = OnceLock::new();
        if let Some(version) = GOOD.get() {
            return Ok(version);
        }
        let said = String::from_utf8_lossy(&self.command(Path::new("/"), &["version"]).output()?).trim().to_owned();
        let mut numbers = said.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse::<u32>().ok());
        match numbers.next().zip(numbers.next()) {
            Some(version) if version < OLDEST_VERSION => Err(GitError::TooOld(said)),
            _ => Ok(GOOD.get_or_init(|| said)),
        }
    }

    /// Waits for the lock on a file.
    pub fn lock(&self, file: &Path) -> Result<Lock, GitError> {
        loop {
            if let Some(lock) = Lock::try_acquire(file).cannot("lock", file)? {
                return Ok(lock);
            }
            self.check_cancelled()?;
            std::thread::sleep(LOCK_RETRY);
        }
    }

    /// By its true name, as git gives a working tree's root.
    pub(crate) fn home(&self) -> PathBuf {
        self.home.real_path().unwrap_or_else(|_| self.home.clone())
    }

    pub(crate) fn store(&self) -> &Path {
        &self.store
    }

    pub(crate) fn objects(&self) -> PathBuf {
        self.store.join("objects")
    }

    /// In the store, so that whatever a kill leaves behind goes with the run.
    pub(crate) fn temporary_folder(&self) -> Result<TempDir, GitError> {
        create_private(&self.store).and_then(|()| private_scratch(&self.store)).cannot("write in", &self.store)
    }

    pub(crate) fn check_cancelled(&self) -> Result<(), GitError> {
        if self.cancel.is_cancelled() { Err(GitError::Cancelled) } else { Ok(()) }
    }

    /// The same, for work that must be finished once it has begun.
    pub(crate) fn uncancellable(&self) -> Self {
        self.cancelled_by(&CancellationToken::new())
    }

    pub(crate) fn command(&self, dir: &Path, args: &[&str]) -> Command<'_> {
        IDENTITY.into_iter().fold(self.command_as_user(dir, args), |command, (name, value)| command.env(name, value))
    }

    /// The same, under the user's name and not under muster's.
    pub(crate) fn command_as_user(&self, dir: &Path, args: &[&str]) -> Command<'_> {
        let inherits = |name: &OsStr| {
            let name = name.to_string_lossy();
            let is_identity = IDENTITY.iter().any(|(variable, _)| name == *variable);
            !name.starts_with("GIT_") || is_identity || INHERITED.iter().any(|prefix| name.starts_with(prefix))
        };
        let program = Program::new(["git", "-c", &format!("core.hooksPath={NULL_DEVICE}")])
            .args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .cwd(dir)
            .inherit_only(inherits)
            .envs(VARIABLES);
        Command { git: self, program, name: args.join(" "), dir: dir.to_owned(), input: None, writable: None }
    }
}

pub(crate) struct Command<'a> {
    git: &'a Git,
    program: Program,
    name: String,
    dir: PathBuf,
    /// Its stdin, which must last until it has run.
    input: Option<NamedTempFile>,
    /// Set if it runs in a sandbox.
    writable: Option<Vec<PathBuf>>,
}

impl Command<'_> {
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.program = self.program.args([arg.as_ref()]);
        self
    }

    /// For a command that has had only git's own options so far.
    pub fn subcommand(mut self, args: &[&str]) -> Self {
        self.name = args.join(" ");
        args.iter().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.program = self.program.envs([(name, OsString::from(value.as_ref()))]);
        self
    }

    pub fn writing_only(self, writable: Option<Vec<PathBuf>>) -> Self {
        Self { writable, ..self }
    }

    pub fn stdin(mut self, file: PathBuf) -> Self {
        self.program = self.program.stdin(Input::File(file));
        self
    }

    pub fn input(mut self, bytes: &[u8]) -> Result<Self, GitError> {
        let store = &self.git.store;
        let mut file = create_private(store).and_then(|()| NamedTempFile::new_in(store)).cannot("write in", store)?;
        file.write_all(bytes).cannot("write in", store)?;
        let path = self.input.insert(file).path().to_owned();
        Ok(self.stdin(path))
    }

    /// Gives `paths` on standard input, for `-z --stdin`.
    pub fn paths(self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, GitError> {
        let mut input = Vec::new();
        for path in paths {
            input.extend_from_slice(&to_bytes(path.as_ref()));
            input.push(0);
        }
        self.input(&input)
    }

    pub fn run(self) -> Result<(), GitError> {
        self.finish(Stdout::Discard).map(drop)
    }

    pub fn stdout_to(self, file: File) -> Result<(), GitError> {
        self.finish(Stdout::File(file)).map(drop)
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
        Ok(records(&self.output()?).map(from_bytes).collect())
    }

    /// The output, or `limit` bytes of it and one more if it is longer.
    pub fn first_bytes(self, limit: usize) -> Result<Vec<u8>, GitError> {
        self.finish(Stdout::Head(limit.saturating_add(1)))
    }

    fn finish(self, stdout: Stdout) -> Result<Vec<u8>, GitError> {
        let Self { git, mut program, name, dir, input: _input, writable } = self;
        if let Some(write) = writable {
            let means = Means::best(&git.shim).map_err(std::io::Error::other).cannot("confine git in", &dir)?;
            program = program.sandboxed(means.command(&git.shim, &Access { write, ..Access::default() }));
        }
        let capture = Capture { stdout, stderr_bytes: MAX_MESSAGE_BYTES, ..Capture::default() };
        let finished = program.run_blocking(&git.shim, capture, &git.cancel).cannot("run git in", &dir)?;
        match finished.ending {
            Ending::Exited(status) if status.could_not_start() && dir.is_dir() => Err(GitError::NotInstalled),
            Ending::Exited(status) if !status.success() => {
                let said = String::from_utf8_lossy(&finished.stderr.into_bytes()).trim().to_owned();
                let message = if said.is_empty() { status.to_string() } else { said };
                Err(GitError::Failed { command: name, dir, message })
            }
            Ending::Exited(_) | Ending::TooMuchOutput => Ok(finished.stdout.into_bytes()),
            Ending::Cancelled | Ending::TimedOut => Err(GitError::Cancelled),
        }
    }
}

/// For a command whose failure means "no". Failing to run it at all is still an error.
pub(crate) fn answer<T>(result: Result<T, GitError>) -> Result<Option<T>, GitError> {
    match result {
        Err(GitError::Failed { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// The NUL-terminated records of `-z` output.
pub(crate) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|&byte| byte == 0).filter_map(|record| record.strip_suffix(b"\0"))
}

/// A path in the C-style quotes that git takes in lists of object folders.
pub(crate) fn quoted(path: &Path) -> String {
    let escaped = |&byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", to_bytes(path).iter().map(escaped).collect::<String>())
}
