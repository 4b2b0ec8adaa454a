//! What this process is told from outside: to stop.

use std::io;

use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

/// The requests to stop: Ctrl-C, Ctrl-Break, and the console closing. From its creation on, they no longer end the
/// process, though Windows waits only 5 s after the last.
#[derive(Debug)]
pub struct Interrupts(CtrlC, CtrlBreak, CtrlClose);

impl Interrupts {
    /// Must be called inside a tokio runtime.
    pub fn catch() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?, ctrl_close()?))
    }

    /// Waits for the next request. Safe to cancel.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
            _ = self.2.recv() => {}
        }
    }
}

/// Windows does not tell a process that it has been suspended. Only a late timer shows that.
#[derive(Debug)]
pub struct Suspensions;

impl Suspensions {
    /// Starts to watch.
    pub fn watch() -> Self {
        Self
    }

    /// Whether there has been one since the last call.
    pub fn take(&self) -> bool {
        false
    }
}
