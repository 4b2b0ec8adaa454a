//! What can go wrong for a caller of the engine.

use std::io;
use std::path::Path;

use muster_core::Refusal;

/// Why a request was not carried out.
#[derive(Clone, Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// The request is at fault.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The machine, or what is stored on it, is at fault.
    #[error(transparent)]
    Failed(Refusal),
}

impl Error {
    /// The cause, the place and the fix.
    pub fn details(&self) -> &Refusal {
        let (Self::Refused(details) | Self::Failed(details)) = self;
        details
    }

    /// A failure to read or write muster's own files.
    pub(crate) fn storage(path: &Path, cause: &io::Error) -> Self {
        let hint = "check the disk's free space and the folder's permissions, or set MUSTER_HOME to another folder";
        Self::Failed(Refusal::new(path.display(), cause.to_string(), hint))
    }
}
