//! A program on a pseudo-terminal, and the screen that a person would see.

use std::fs::File;
use std::io::Read;
use std::num::NonZeroU16;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::wait::{PATIENCE, poll, wait_for};

const ROWS: NonZeroU16 = NonZeroU16::new(40).unwrap();
const COLUMNS: NonZeroU16 = NonZeroU16::new(100).unwrap();

/// A terminal that one program writes to.
pub struct Terminal {
    child: Child,
    written: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Terminal {
    /// Starts `command` with its stdout and stderr on a new terminal.
    pub fn start(mut command: Command) -> Self {
        let (mut ours, theirs) = open_pty().expect("a pseudo-terminal");
        let stdout = theirs.try_clone().expect("a second handle");
        command.env("TERM", "xterm-256color").stdin(Stdio::null()).stdout(stdout).stderr(theirs);
        let child = command.spawn().expect("the program starts");
        let written = Arc::<Mutex<Vec<u8>>>::default();
        let sink = Arc::clone(&written);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = ours.read(&mut buffer) {
                sink.lock().expect("no reader panics").extend(&buffer[..length]);
            }
        });
        Self { child, written, reader }
    }

    /// All that was written, control sequences included.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.written.lock().expect("no writer panics")).into_owned()
    }

    /// What the screen shows now.
    pub fn screen(&self) -> String {
        let mut parser = vt100::Parser::new(ROWS, COLUMNS, 0);
        parser.process(self.raw().as_bytes());
        parser.screen().contents()
    }

    /// Waits for a line of the screen that holds all these parts.
    #[track_caller]
    pub fn wait_for_line(&self, parts: &[&str]) {
        let shown = || self.screen().lines().find(|line| parts.iter().all(|part| line.contains(part))).map(drop);
        assert!(poll(PATIENCE, shown).is_some(), "no line with {parts:?} on the screen:\n{}", self.screen());
    }

    /// Waits for the program's exit status, and for the last of its output.
    #[track_caller]
    pub fn finish(&mut self) -> Option<i32> {
        let exit = || self.child.try_wait().expect("the exit status").filter(|_| self.reader.is_finished());
        wait_for("the program to exit", exit).code()
    }
}

fn open_pty() -> rustix::io::Result<(File, File)> {
    let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&ours)?;
    pty::unlockpt(&ours)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    tcsetwinsize(&theirs, Winsize { ws_row: ROWS.get(), ws_col: COLUMNS.get(), ws_xpixel: 0, ws_ypixel: 0 })?;
    Ok((ours.into(), theirs.into()))
}
