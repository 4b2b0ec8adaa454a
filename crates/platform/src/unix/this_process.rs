//! What the running process does to itself.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The second is the most that older versions of macOS allow, though they state no limit.
const WANTED_FILES: [u64; 2] = [65_536, 10_240];

/// Runs a program's `main` function. Nothing has to be prepared here.
pub fn start(main: fn() -> ExitCode) -> ExitCode {
    main()
}

/// Starts a process that outlives this one. It must call [`leave_terminal`].
pub fn spawn_detached(command: &mut tokio::process::Command) -> io::Result<tokio::process::Child> {
    command.spawn()
}

/// Leaves the terminal's session, so that neither its Ctrl-C nor its closing reaches this process.
pub fn leave_terminal() {
    let _ = rustix::process::setsid();
}

/// Makes `file` this process's stderr.
pub fn redirect_stderr(file: &std::fs::File) -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(file)?)
}

/// Raises the limit on open files as far as is allowed and useful. The usual 1,024 is soon reached.
pub fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    for wanted in WANTED_FILES {
        // `None` is no limit.
        let allowed = limit.maximum.map_or(wanted, |maximum| maximum.min(wanted));
        let is_enough = limit.current.is_none_or(|current| current >= allowed);
        if is_enough || setrlimit(Resource::Nofile, Rlimit { current: Some(allowed), ..limit }).is_ok() {
            return;
        }
    }
}

/// Becomes `command`, with the same standard streams. Returns only if that fails.
pub fn replace_with(command: &mut Command) -> io::Error {
    command.exec()
}

/// Reads one byte of stdin and buffers no more, so the rest is still there after [`replace_with`]. Gives `None` at
/// the end of the input, or if nothing comes within `limit`.
pub fn read_stdin_byte(limit: Duration) -> io::Result<Option<u8>> {
    let stdin = io::stdin();
    let limit = Timespec::try_from(limit).ok();
    let mut byte = [0];
    let has_byte = poll(&mut [PollFd::new(&stdin, PollFlags::IN)], limit.as_ref())? > 0
        && rustix::io::read(&stdin, &mut byte)? > 0;
    Ok(has_byte.then_some(byte[0]))
}
