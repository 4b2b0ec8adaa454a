//! How a backend's programs end, and running one for the text that it prints.

use std::time::Duration;
use std::{fmt, io};

use muster_core::text::printable;
use muster_platform::process::{Capture, Ending, Program, Shim, Status, Stdout, Tail};
use muster_protocol::pi::LINE_LIMIT;
use tokio_util::sync::CancellationToken;

/// How a program ended, and the end of its stderr. It displays as the rest of a sentence about the program.
#[derive(Debug)]
pub(crate) struct ExitReport {
    pub status: Status,
    stderr: String,
}

impl ExitReport {
    pub fn new(status: Status, stderr: &Tail) -> Self {
        Self { status, stderr: printable(stderr.text().trim()).into_owned() }
    }

    /// Node ends its report of an uncaught error with its own version.
    pub fn node_version(&self) -> Option<semver::Version> {
        self.stderr.lines().last()?.strip_prefix("Node.js v")?.parse().ok()
    }
}

impl fmt::Display for ExitReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.stderr.is_empty() { "" } else { ": " };
        write!(f, "{}{separator}{}", self.status, self.stderr)
    }
}

/// Why a program gave no text. Each displays as the rest of a sentence about the program.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ProgramError {
    #[error("could not be started: {0}")]
    NotStarted(#[from] io::Error),
    #[error("{0}")]
    Failed(ExitReport),
    #[error("did not end within {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("was interrupted")]
    Cancelled,
    #[error("wrote over {} MiB", LINE_LIMIT >> 20)]
    TooMuchOutput,
}

impl ProgramError {
    /// Whether the program was ended from outside, so that there is no telling how far it got.
    pub fn was_cut_off(&self) -> bool {
        match self {
            Self::NotStarted(_) => false,
            Self::Failed(report) => report.status.was_killed(),
            Self::TimedOut(_) | Self::Cancelled | Self::TooMuchOutput => true,
        }
    }
}

/// The stdout of a program that succeeds within `limit`. Its processes are dead when this returns.
pub(super) async fn text_of(
    program: Program,
    shim: &Shim,
    limit: Duration,
    cancel: &CancellationToken,
) -> Result<String, ProgramError> {
    let capture = Capture { stdout: Stdout::Head(LINE_LIMIT), timeout: limit, ..Capture::default() };
    let finished = program.run(shim, capture, cancel).await?;
    match finished.ending {
        Ending::Exited(status) if status.success() => {
            Ok(encoding_rs::UTF_8.decode_with_bom_removal(&finished.stdout.into_bytes()).0.into_owned())
        }
        Ending::Exited(status) => Err(ProgramError::Failed(ExitReport::new(status, &finished.stderr))),
        Ending::TimedOut => Err(ProgramError::TimedOut(limit)),
        Ending::Cancelled => Err(ProgramError::Cancelled),
        Ending::TooMuchOutput => Err(ProgramError::TooMuchOutput),
    }
}

/// What a program prints for `--version`.
pub(super) async fn version_text(program: Program, shim: &Shim, limit: Duration) -> Result<String, ProgramError> {
    text_of(program.args(["--version"]), shim, limit, &CancellationToken::new()).await
}
