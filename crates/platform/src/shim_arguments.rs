//! What a shim is told, on every system.

use std::ffi::OsStr;
use std::path::PathBuf;

/// What the program gets as its stdin.
pub(crate) enum Stdin {
    /// The shim's own.
    Lifeline,
    Null,
    /// The path is absolute.
    File(PathBuf),
}

impl Stdin {
    pub fn to_argument(&self) -> &OsStr {
        match self {
            Self::Lifeline => "pipe".as_ref(),
            Self::Null => "null".as_ref(),
            Self::File(path) => path.as_ref(),
        }
    }

    pub fn from_argument(argument: &OsStr) -> Self {
        let named = [Self::Lifeline, Self::Null].into_iter().find(|stdin| stdin.to_argument() == argument);
        named.unwrap_or_else(|| Self::File(argument.into()))
    }
}

/// What a confined program may do besides reading. Paths are real ones, and the deepest that covers a file decides.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// It may change these files, and whatever is in these folders.
    pub write: Vec<PathBuf>,
    /// These lie inside those, and stay as they are. That takes [`Means::can_protect`](crate::sandbox::Means::can_protect).
    pub protect: Vec<PathBuf>,
    /// Whether it may open connections.
    pub network: bool,
}
