//! What the running process does to itself.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, IntoRawHandle};
use std::process::{Command, ExitCode};
use std::time::Duration;

use filedescriptor::{FileDescriptor, StdioDescriptor};

use super::not_ported;

const DETACHED_PROCESS: u32 = 0x0000_0008;
const CREATE_NEW_PROCESS_GROUP: u32 = 0x0000_0200;
const CREATE_BREAKAWAY_FROM_JOB: u32 = 0x0100_0000;

const SERVING: &str = "being another muster's `machine`";

/// What the first thread has on other systems. Here it would be 1 MiB.
const STACK_BYTES: usize = 8 << 20;

/// Runs a program's `main` function, in the conditions that it has on other systems.
pub fn start(main: fn() -> ExitCode) -> ExitCode {
    withhold_streams();
    match std::thread::Builder::new().name("main".into()).stack_size(STACK_BYTES).spawn(main) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => main(),
    }
}

/// Keeps the standard streams from programs that are given others. Windows would pass them on too, and whoever reads
/// our output would then wait for a detached supervisor.
fn withhold_streams() {
    // A copy is not inherited.
    let originals = [
        FileDescriptor::redirect_stdio(&io::stdin(), StdioDescriptor::Stdin),
        FileDescriptor::redirect_stdio(&io::stdout(), StdioDescriptor::Stdout),
        FileDescriptor::redirect_stdio(&io::stderr(), StdioDescriptor::Stderr),
    ];
    // Two streams may have had the same handle, which must be closed only once.
    let mut closed = HashSet::new();
    for original in originals.into_iter().flatten() {
        if !closed.insert(original.as_raw_handle()) {
            let _ = original.into_raw_handle();
        }
    }
}

/// Starts a process that outlives this one and its console. It stays in a job that forbids leaving, such as a shim's.
pub fn spawn_detached(command: &mut tokio::process::Command) -> io::Result<tokio::process::Child> {
    let no_console = DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP;
    match command.creation_flags(no_console | CREATE_BREAKAWAY_FROM_JOB).spawn() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => command.creation_flags(no_console).spawn(),
        spawned => spawned,
    }
}

/// Nothing is left to do after [`spawn_detached`].
pub fn leave_terminal() {}

/// Makes `file` this process's stderr.
pub fn redirect_stderr(file: &File) -> io::Result<()> {
    FileDescriptor::redirect_stdio(file, StdioDescriptor::Stderr).map(drop).map_err(io::Error::other)
}

/// Windows has no such limit.
pub fn raise_file_limit() {}

/// Fails: a process cannot become another here.
pub fn replace_with(_: &mut Command) -> io::Error {
    not_ported(SERVING)
}

/// Fails, as it only serves [`replace_with`].
pub fn read_stdin_byte(_: Duration) -> io::Result<Option<u8>> {
    Err(not_ported(SERVING))
}
