//! The shim: a small process above a program, which leaves none of its descendants behind.
//!
//! A program may start others in sessions of their own, as pi does with each shell command, so killing a process group
//! misses them. The shim adopts them instead, or else finds them by their marker and their session. Its stdin is its lifeline: when that pipe closes, even because the
//! process that started it was killed, the whole tree ends.
//!
//! | Cause | What the shim does |
//! |---|---|
//! | the program exits | ends its descendants, and exits with its status (128 + N for a signal) |
//! | stdin closes | gives the program a moment to exit, then ends the tree |
//! | SIGTERM, SIGINT, SIGHUP | ends the tree |
//! | SIGUSR1 | from now on, ends only the program and spares its descendants |
//!
//! A program that holds one of its [`BusyLocks`] is ended only once it has let go.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use super::supervision::{self, Sessions};
use super::terminate::{Descendants, Termination, marked, with_descendants};
use super::{Process, confine};
use crate::busy::BusyLocks;
use crate::marker::{MARKER, Marker};
use crate::shim_arguments::Stdin;

/// How long a program that reads the lifeline gets to exit by itself once that has closed.
pub(crate) const GRACE: Duration = Duration::from_secs(1);
/// On macOS, a poll that has seen the program's input no longer sees the lifeline close, so it is repeated.
const LOOK_AGAIN: Duration = Duration::from_millis(250);
/// The exit code for a program that did not start, as in a shell.
pub(crate) const CANNOT_START: u8 = 127;

/// Runs the shim. `args` are `CWD STDIN PROGRAM [ARG]...`, where `STDIN` is `pipe`, `null` or an absolute path.
/// The sandbox has the same way in, so that a program which embeds muster needs no second one.
pub fn main(args: Vec<OsString>) -> ExitCode {
    let error = match args.split_first() {
        Some((first, rest)) if first == confine::FLAG => confine::enter(rest).to_string(),
        _ => match Shim::start(&args) {
            Ok(shim) => return shim.run().into(),
            Err(error) => error.to_string(),
        },
    };
    let _ = writeln!(io::stderr(), "{error}");
    CANNOT_START.into()
}

/// Readies the command that starts a shim. This one leaves the terminal by itself, and the shell is always `sh`.
pub(crate) fn prepare(_: &mut tokio::process::Command, _shell: Option<&std::path::Path>) {}

/// Tells a shim to end only its program.
pub(crate) fn spare_descendants(shim: Process) {
    shim.signal(Signal::USR1);
}

/// A command that takes the arguments of [`main`], and simply becomes the program.
pub(crate) fn substitute() -> (PathBuf, Vec<OsString>) {
    let script = r#"
        case $2 in pipe) ;; null) exec </dev/null ;; *) command exec <"$2" || exit 127 ;; esac
        cd "$1" || exit 127
        shift 2
        exec "$@"
    "#;
    ("/bin/sh".into(), ["-c", script, "shim"].map(OsString::from).into())
}

#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error("the shim is for muster's own use; see `muster --help`")]
    Usage,
    #[error("cannot watch for signals: {0}")]
    Signals(#[source] io::Error),
    #[error("cannot work in {}: {}", .0.display(), .1)]
    Folder(PathBuf, #[source] io::Error),
    #[error("cannot read {}: {}", .0.display(), .1)]
    Input(PathBuf, #[source] io::Error),
    #[error("cannot start {}: {}", .0.display(), .1)]
    Program(PathBuf, #[source] io::Error),
}

struct Shim {
    signals: SignalDelivery<UnixStream, SignalOnly>,
    program: Pid,
    status: Option<u8>,
    grace: Duration,
    busy: BusyLocks,
    descendants: Descendants,
    /// `None` if it adopts its orphans.
    search: Option<Search>,
}

/// How a shim finds the orphans that it cannot adopt.
struct Search {
    marker: Marker,
    sessions: Option<Sessions>,
}

impl Shim {
    fn start(args: &[OsString]) -> Result<Self, StartError> {
        let [cwd, stdin, program, args @ ..] = args else { return Err(StartError::Usage) };
        // The terminal's Ctrl-C is for the process that started us, which decides what becomes of the tree.
        super::this_process::leave_terminal();
        supervision::chosen().adopt_orphans();
        let marker = std::env::var(MARKER).ok().and_then(|text| Marker::parse(&text));
        let search = marker.filter(|_| !supervision::adopts_orphans());
        let search = search.map(|marker| Search { marker, sessions: Sessions::open() });
        let watched = [SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1];
        let signals = UnixStream::pair()
            .and_then(|(read, write)| SignalDelivery::with_pipe(read, write, SignalOnly, watched))
            .map_err(StartError::Signals)?;
        std::env::set_current_dir(cwd).map_err(|error| StartError::Folder(cwd.into(), error))?;
        let (stdin, grace) = match Stdin::from_argument(stdin) {
            Stdin::Lifeline => (Stdio::inherit(), GRACE),
            Stdin::Null => (Stdio::null(), Duration::ZERO),
            Stdin::File(path) => {
                (File::open(&path).map_err(|error| StartError::Input(path, error))?.into(), Duration::ZERO)
            }
        };
        let (busy, mut command) = (BusyLocks::from_env(), Command::new(program));
        for (name, _) in busy.to_env() {
            command.env_remove(name);
        }
        command.envs(search.iter().flat_map(|search| &search.sessions).map(|it| (Sessions::VARIABLE, it.path())));
        let spawned = command.args(args).stdin(stdin).spawn();
        let child = spawned.map_err(|error| StartError::Program(program.into(), error))?;
        let program = Pid::from_child(&child);
        Ok(Self { signals, program, status: None, grace, busy, descendants: Descendants::End, search })
    }

    fn run(mut self) -> u8 {
        let mut deadline: Option<Instant> = None;
        while self.status.is_none() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            self.record_session();
            if self.sleep(deadline) {
                deadline = Some(Instant::now() + self.grace);
            }
            for signal in self.signals.pending() {
                match signal {
                    SIGCHLD => {}
                    SIGUSR1 => self.descendants = Descendants::Keep,
                    _ => deadline = Some(Instant::now()),
                }
            }
            self.reap();
        }
        self.wait_while_busy();
        self.end_tree();
        self.search.iter().flat_map(|search| &search.sessions).for_each(Sessions::forget_own);
        self.status.unwrap_or(CANNOT_START)
    }

    /// If this process is killed, the record lets another find what is left.
    fn record_session(&self) {
        if let Some(Search { marker, sessions: Some(sessions) }) = &self.search {
            sessions.record_own(marker);
        }
    }

    /// Waits for a signal or the deadline. With no deadline it watches the lifeline, and returns whether that closed.
    fn sleep(&self, deadline: Option<Instant>) -> bool {
        let stdin = io::stdin();
        // Stdin is only watched: its bytes are the program's.
        let mut watched = [PollFd::new(self.signals.get_read(), PollFlags::IN), PollFd::new(&stdin, PollFlags::HUP)];
        let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
        let left = left.or(self.search.as_ref().map(|_| LOOK_AGAIN)).and_then(|left| Timespec::try_from(left).ok());
        let count = if deadline.is_some() { 1 } else { 2 };
        let _ = poll(&mut watched[..count], left.as_ref());
        !watched[1].revents().is_empty()
    }

    fn wait_while_busy(&mut self) {
        let began = Instant::now();
        while self.status.is_none() && self.busy.any_held() && began.elapsed() < BusyLocks::LIMIT {
            std::thread::sleep(BusyLocks::POLL);
            self.reap();
        }
    }

    /// Collects the children that have ended. Returns whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.program => {
                    let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                    self.status = code.map(|code| code as u8);
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    fn end_tree(&mut self) {
        self.record_session();
        let mut termination = Termination::begin();
        while self.may_have_more_to_end() && !termination.is_overdue() {
            let found_any = termination.round(self.processes_to_end());
            // A child that has just ended is not found, but its status is still to be collected.
            if !found_any && !self.reap() {
                return;
            }
            std::thread::sleep(Termination::PAUSE);
        }
    }

    fn may_have_more_to_end(&mut self) -> bool {
        let has_children = self.reap();
        match self.descendants {
            Descendants::End => has_children || self.search.is_some(),
            Descendants::Keep => has_children && self.status.is_none(),
        }
    }

    fn processes_to_end(&self) -> Vec<Process> {
        if self.descendants == Descendants::Keep {
            return Process::find(self.program.as_raw_nonzero().get().unsigned_abs()).into_iter().collect();
        }
        let Some(shim) = Process::find(std::process::id()) else { return Vec::new() };
        let mut roots = self.search.as_ref().map(|search| marked(&search.marker)).unwrap_or_default();
        roots.push(shim);
        with_descendants(roots).into_iter().filter(|process| *process != shim).collect()
    }
}
