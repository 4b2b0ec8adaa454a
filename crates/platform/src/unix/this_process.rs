//! What the running process does to itself.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const WANTED_FILES: u64 = 65_536;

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
    // `None` is no limit.
    let allowed = limit.maximum.map_or(WANTED_FILES, |maximum| maximum.min(WANTED_FILES));
    if limit.current.is_some_and(|current| current < allowed) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(allowed), ..limit });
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
