//! The small process above every child, pool and verify command, which leaves no descendant behind.
//!
//! pi starts each shell command in a session of its own, so killing a process group misses them.
//! The shim adopts them instead. Its stdin is its lifeline: when that pipe closes, even because the
//! supervisor was killed, the whole tree ends.
//!
//! | Cause | What the shim does |
//! |---|---|
//! | the program exits | ends its descendants, and exits with its status (128 + N for a signal) |
//! | stdin closes | gives the program a moment to exit, then ends the tree |
//! | SIGTERM, SIGINT, SIGHUP | ends the tree |
//! | SIGUSR1 | from now on, ends only the program and spares its descendants |

mod capture;
mod tree;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

pub(crate) use capture::Capture;
use muster_core::child::Background;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;
pub(crate) use tree::{Input, Marker, Pipes, Program, Tree};

use crate::platform::{self, Process, Sweep};

/// How long a program that reads stdin gets to exit by itself once that has closed.
const GRACE: Duration = Duration::from_secs(1);
// The words for what the program gets as stdin: the lifeline, or nothing.
const PIPE: &str = "pipe";
const NULL: &str = "null";
/// As in a shell.
const CANNOT_START: u8 = 127;

/// Runs the shim. `args` are those after the subcommand: `CWD pipe|null PROGRAM [ARG]...`.
pub fn main(args: Vec<OsString>) -> ExitCode {
    match Shim::start(&args) {
        Ok(shim) => shim.run().into(),
        Err(error) => {
            let _ = writeln!(io::stderr(), "{error}");
            CANNOT_START.into()
        }
    }
}

struct Shim {
    signals: SignalDelivery<UnixStream, SignalOnly>,
    program: Pid,
    status: Option<u8>,
    grace: Duration,
    background: Background,
}

impl Shim {
    fn start(args: &[OsString]) -> Result<Self, String> {
        let [cwd, input, program, args @ ..] = args else {
            return Err("the shim is for muster's own use; see `muster --help`".into());
        };
        // Its own session keeps the terminal's Ctrl-C from reaching the tree before the supervisor.
        let _ = rustix::process::setsid();
        let _ = platform::adopt_orphans();
        let signals = UnixStream::pair()
            .and_then(|(read, write)| {
                SignalDelivery::with_pipe(read, write, SignalOnly, [SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1])
            })
            .map_err(|error| format!("cannot watch for signals: {error}"))?;
        std::env::set_current_dir(cwd)
            .map_err(|error| format!("cannot work in {}: {error}", Path::new(cwd).display()))?;
        let (stdin, grace) = if input == PIPE { (Stdio::inherit(), GRACE) } else { (Stdio::null(), Duration::ZERO) };
        let child = Command::new(program)
            .args(args)
            .stdin(stdin)
            .spawn()
            .map_err(|error| format!("cannot start {}: {error}", program.display()))?;
        Ok(Self { signals, program: Pid::from_child(&child), status: None, grace, background: Background::End })
    }

    fn run(mut self) -> u8 {
        let mut deadline: Option<Instant> = None;
        while self.status.is_none() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            if self.sleep(deadline) {
                deadline = Some(Instant::now() + self.grace);
            }
            for signal in self.signals.pending() {
                match signal {
                    SIGCHLD => {}
                    SIGUSR1 => self.background = Background::Keep,
                    _ => deadline = Some(Instant::now()),
                }
            }
            self.reap();
        }
        self.sweep();
        self.status.unwrap_or(CANNOT_START)
    }

    /// Waits for a signal, and for the deadline or else the lifeline. Returns whether that closed.
    fn sleep(&self, deadline: Option<Instant>) -> bool {
        let stdin = io::stdin();
        // Stdin is only watched: its bytes are the program's.
        let mut watched = [PollFd::new(self.signals.get_read(), PollFlags::IN), PollFd::new(&stdin, PollFlags::HUP)];
        let left = deadline.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        let count = if deadline.is_some() { 1 } else { 2 };
        let _ = poll(&mut watched[..count], left.as_ref());
        !watched[1].revents().is_empty()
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

    fn sweep(&mut self) {
        let mut sweep = Sweep::new();
        while self.has_work() && !sweep.is_overdue() {
            sweep.round(match self.background {
                Background::End => platform::with_descendants(
                    Process::find(std::process::id()).map(|shim| shim.children()).unwrap_or_default(),
                ),
                Background::Keep => {
                    Process::find(self.program.as_raw_nonzero().get().unsigned_abs()).into_iter().collect()
                }
            });
            std::thread::sleep(Sweep::PAUSE);
        }
    }

    fn has_work(&mut self) -> bool {
        self.reap() && (self.background == Background::End || self.status.is_none())
    }
}
