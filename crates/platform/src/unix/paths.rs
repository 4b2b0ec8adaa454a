//! Paths as the bytes that programs such as git read and print. They need not be UTF-8.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The file that is always empty, and discards what is written to it.
pub const NULL_DEVICE: &str = "/dev/null";

/// The bytes that name `path`.
pub fn to_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// The path that `bytes` name.
pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}
