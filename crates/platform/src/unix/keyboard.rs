//! Lines that a person types at this process's terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};

/// No terminal passes on a longer line.
const MAX_LINE_BYTES: usize = 4096;

/// The input side of a terminal. Nothing here blocks.
#[derive(Debug)]
pub struct Keyboard(File);

impl Keyboard {
    /// stdin if that is a terminal, and else the process's own terminal, if it has one.
    pub fn open() -> io::Result<Self> {
        let stdin = io::stdin();
        Ok(Self(if stdin.is_terminal() { stdin.as_fd().try_clone_to_owned()?.into() } else { File::open("/dev/tty")? }))
    }

    /// A job that touches its terminal from the background is suspended, with all that it supervises.
    fn is_ours(&self) -> bool {
        !tcgetpgrp(&self.0).is_ok_and(|foreground| foreground != rustix::process::getpgrp())
    }

    /// Forgets what has been typed so far.
    pub fn discard_input(&mut self) {
        if self.is_ours() {
            let _ = tcflush(&self.0, QueueSelector::IFlush);
        }
    }

    /// The next line, if a whole one has been typed. The end of the input is an error.
    pub fn typed_line(&mut self) -> io::Result<Option<String>> {
        if !self.is_ours() || poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&Timespec::default())) != Ok(1) {
            return Ok(None);
        }
        let mut line = [0; MAX_LINE_BYTES];
        match self.0.read(&mut line)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            length => Ok(Some(String::from_utf8_lossy(&line[..length]).trim().to_owned())),
        }
    }
}
