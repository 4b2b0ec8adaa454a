//! Why no server could be reached.

use std::io;
use std::sync::Arc;

use crate::executor::remote::messages::VERSION;
use crate::files::FileError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectError {
    #[error("reaching a machine through {0} is not ported to Windows; run muster in WSL for that")]
    NotPorted(&'static str),
    #[error("cannot start its launcher: {0}")]
    Launcher(#[source] io::Error),
    #[error("its `muster` is no path: {0}")]
    BadPath(#[from] shlex::QuoteError),
    #[error(
        "{stderr}. Run `ssh {host}`, and make that work without a question: accept the host's key, and put yours in an agent"
    )]
    Login { host: String, stderr: String },
    #[error("muster did not start there; install muster {VERSION} there, or give its path as `muster`")]
    NoServer,
    #[error(
        "muster did not start there; check what it asks of Slurm, and install muster {VERSION} there, or give its path as `muster`"
    )]
    NoSlurmServer,
    #[error("it has muster {0}; install {VERSION} there")]
    OtherVersion(String),
    #[error("the connection has closed")]
    Closed(#[source] io::Error),
    #[error(transparent)]
    File(#[from] FileError),
    /// One failure that several steps were waiting for.
    #[error(transparent)]
    Shared(Arc<Self>),
}
