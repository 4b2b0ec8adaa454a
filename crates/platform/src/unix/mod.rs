//! Linux, macOS and their relatives.

pub mod confine;
pub mod entries;
pub mod files;
pub mod keyboard;
pub mod paths;
pub mod shell;
pub mod shim;
pub mod signals;
pub mod socket;
pub mod terminate;
pub mod this_process;

/// What differs between the members of the family, above all how processes are found.
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod flavor;

pub use flavor::{ADOPTS_ORPHANS, Process, StartTime};
use rustix::process::Signal;

impl Process {
    /// Asks the process to end.
    pub(crate) fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// Ends the process, whether it wants to or not.
    pub(crate) fn kill(&self) {
        self.signal(Signal::KILL);
    }
}
