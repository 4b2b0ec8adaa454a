//! Ends a git command if muster dies first.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell that leads a process group, and ends it when its stdin closes. That is lighter than a shim, and enough for
/// git, whose helpers stay in its group. The group also keeps a terminal's Ctrl-C from a patch that is being taken.
pub(super) struct Guard(Child);

impl Guard {
    /// Puts `command` under a guard. Without a shell it runs unguarded.
    pub fn over(command: &mut Command) -> Option<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read _; kill 0"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let guard = Self(shell.process_group(0).spawn().ok()?);
        command.process_group(guard.0.id().try_into().ok()?);
        Some(guard)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
