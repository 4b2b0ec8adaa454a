//! Runs a program so that the kernel keeps it, and all that it starts, from writing outside some folders.

use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::os::confine::MEANS;
pub use crate::os::confine::Means;
use crate::process::{Capture, Program, Shim};
pub use crate::shim_arguments::Access;

const PROBE_LIMIT: Duration = Duration::from_secs(20);

/// This machine has no way to confine a program.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(String);

impl Means {
    /// The best that works here, found by trying each. The first call blocks.
    pub fn best(shim: &Shim) -> Result<Self, Unavailable> {
        static FOUND: OnceLock<Means> = OnceLock::new();
        let mut failure = Unavailable(String::new());
        for means in MEANS {
            match FOUND.get().map_or_else(|| means.probe(shim), |_| Ok(())) {
                Ok(()) => return Ok(*FOUND.get_or_init(|| means)),
                Err(why) => failure = why,
            }
        }
        Err(failure)
    }

    /// Whether this one works here. It blocks.
    fn probe(self, shim: &Shim) -> Result<(), Unavailable> {
        let protect = Path::new("/etc").canonicalize().into_iter().filter(|_| self.can_protect()).collect();
        let program = Program::new(crate::shell::argv(":")).cwd("/");
        let program = program.sandboxed(self.command(shim, &Access { protect, ..Access::default() }));
        let capture = Capture { timeout: PROBE_LIMIT, ..Capture::default() };
        match program.run_blocking(shim, capture, &CancellationToken::new()) {
            Ok(finished) if finished.success() => Ok(()),
            Ok(finished) => Err(Unavailable(finished.stderr.text().trim().to_owned())),
            Err(error) => Err(Unavailable(error.to_string())),
        }
    }

    /// What goes before a program and its arguments. See [`Program::sandboxed`].
    pub fn command(self, shim: &Shim, access: &Access) -> Vec<OsString> {
        shim.argv().chain(self.arguments(access)).collect()
    }
}
