//! What to run, and under which shim.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;
use std::process::Stdio;

use tokio::process::Command;

use super::{Input, MARKER, Marker, Running, Tree};
use crate::busy::BusyLocks;
use crate::shim;
use crate::shim_arguments::Stdin;

/// The command that starts a [shim](crate::shim).
#[derive(Clone, Debug)]
pub struct Shim {
    binary: PathBuf,
    arguments: Vec<OsString>,
    /// Whether no process can be left once the shim has exited by itself.
    is_thorough: bool,
    shell: Option<PathBuf>,
}

impl Shim {
    /// The shim is `binary`, which passes the arguments after `subcommand` to [`shim::main`].
    pub fn new(binary: impl Into<PathBuf>, subcommand: &str) -> Self {
        Self { binary: binary.into(), arguments: vec![subcommand.into()], is_thorough: true, shell: None }
    }

    /// Names the shell for [`shell::argv`](crate::shell::argv), on a system that has no `sh` of its own.
    pub fn with_shell(self, shell: Option<PathBuf>) -> Self {
        Self { shell, ..self }
    }

    /// For tests that have no such binary. Every call works the same, with leftover processes found by their marker.
    /// But a program outlives this process, and one that ignores TERM is killed only after 2.5 s.
    #[cfg(unix)]
    pub fn for_tests() -> Self {
        let (binary, arguments) = shim::substitute();
        Self { binary, arguments, is_thorough: false, shell: None }
    }

    pub(crate) fn argv(&self) -> impl Iterator<Item = OsString> {
        [self.binary.clone().into()].into_iter().chain(self.arguments.clone())
    }
}

/// A program to run. By default it has our folder and our environment, and no input.
#[derive(Debug)]
pub struct Program {
    argv: Vec<OsString>,
    /// The command that confines it, if any.
    sandbox: Vec<OsString>,
    cwd: PathBuf,
    /// Changes to our environment, in order. `None` removes the variable.
    env: Vec<(OsString, Option<OsString>)>,
    input: Input,
    marker: Marker,
    busy: BusyLocks,
}

impl Program {
    /// `argv` is the program, which is looked up in `PATH`, and its arguments.
    pub fn new(argv: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        let (marker, busy) = (Marker::unique(), BusyLocks::default());
        Self { argv, sandbox: Vec::new(), cwd: ".".into(), env: Vec::new(), input: Input::Null, marker, busy }
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.argv.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets the working folder.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = folder.into();
        self
    }

    /// Sets variables.
    pub fn envs(mut self, variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        self.env.extend(variables.into_iter().map(|(name, value)| (name.into(), Some(value.into()))));
        self
    }

    /// Passes on only those of our own variables whose names `inherits` accepts. It does not affect [`Self::envs`].
    pub fn inherit_only(mut self, inherits: impl Fn(&OsStr) -> bool) -> Self {
        let withheld = std::env::vars_os().filter(|(name, _)| !crate::os::variables::is_inherited(name, &inherits));
        self.env.splice(..0, withheld.map(|(name, _)| (name, None)));
        self
    }

    /// Confines it with a [`Means::command`](crate::sandbox::Means::command). Its variables are set only inside.
    pub fn sandboxed(mut self, command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.sandbox = command.into_iter().map(Into::into).collect();
        self
    }

    /// Sets stdin.
    pub fn stdin(mut self, input: Input) -> Self {
        self.input = input;
        self
    }

    /// Gives the tree this marker, in place of a new one.
    pub fn marker(mut self, marker: Marker) -> Self {
        self.marker = marker;
        self
    }

    /// Puts off ending the program, for up to 16 s, while a lock file exists whose path starts with one of these.
    pub fn busy_while_locked(mut self, starts: impl IntoIterator<Item = PathBuf>) -> Self {
        self.busy.0.extend(starts);
        self
    }

    /// Starts the program, inside a tokio runtime. An error means that the shim did not start. If the program itself
    /// cannot, the tree ends with [`Status::could_not_start`](super::Status::could_not_start), and stderr says why.
    pub fn spawn(self, shim: &Shim) -> io::Result<Running> {
        self.spawn_to(shim, Stdio::piped())
    }

    pub(super) fn spawn_to(self, shim: &Shim, stdout: Stdio) -> io::Result<Running> {
        let stdin = match &self.input {
            Input::Null => Stdin::Null,
            Input::File(path) => Stdin::File(std::path::absolute(path)?),
            Input::Texts(_) | Input::Stream(_) => Stdin::Lifeline,
        };
        let mut command = Command::new(&shim.binary);
        command.args(&shim.arguments).arg(self.cwd).arg(stdin.to_argument()).args(&self.sandbox).args(self.argv);
        for (name, value) in self.env {
            match value {
                Some(value) if self.sandbox.is_empty() => command.env(name, value),
                Some(value) => command.env(crate::os::confine::held_name(&name), value),
                None => command.env_remove(name),
            };
        }
        command.env(MARKER, self.marker.as_str()).envs(self.busy.to_env());
        shim::prepare(&mut command, shim.shell.as_deref());
        let mut child = command.stdin(Stdio::piped()).stdout(stdout).stderr(Stdio::piped()).spawn()?;
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
        Ok(Running::new(Tree::new(child, self.input, self.marker, self.busy, shim.is_thorough), stdout, stderr))
    }
}
