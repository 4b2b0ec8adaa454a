//! Paths as the bytes that programs such as git read and print. They need not be UTF-8.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The file that is always empty, and discards what is written to it.
pub const NULL_DEVICE: &str = "/dev/null";
/// What separates the paths in a variable such as `PATH`.
pub const LIST_SEPARATOR: &str = ":";

/// The bytes that name `path`.
pub fn to_bytes(path: &Path) -> Cow<'_, [u8]> {
    path.as_os_str().as_bytes().into()
}

/// The path that `bytes` name.
pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// A text of the same length, in which any path is spelled as [`to_bytes`] spells it.
pub fn with_slashes(text: &[u8]) -> Cow<'_, [u8]> {
    text.into()
}

/// Whether a text [`with_slashes`] begins as an absolute path does.
pub fn starts_absolute(text: &[u8]) -> bool {
    text.starts_with(b"/")
}

/// The program and leading arguments that run this file.
pub fn command_for(program: PathBuf) -> Vec<OsString> {
    vec![program.into()]
}
