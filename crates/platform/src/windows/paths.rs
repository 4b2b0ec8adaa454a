//! Paths as the bytes that programs such as git read and print: UTF-8, with `/` between folders.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The file that is always empty, and discards what is written to it.
pub const NULL_DEVICE: &str = "NUL";
/// What separates the paths in a variable such as `PATH`.
pub const LIST_SEPARATOR: &str = ";";

/// The bytes that name `path`.
pub fn to_bytes(path: &Path) -> Cow<'_, [u8]> {
    with_slashes(path.as_os_str().as_encoded_bytes())
}

/// The path that `bytes` name.
pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    let text = String::from_utf8_lossy(bytes);
    // A path inside a repository reads the same on every system.
    if starts_absolute(bytes) { text.replace('/', "\\") } else { text.into_owned() }.into()
}

/// A text of the same length, in which any path is spelled as [`to_bytes`] spells it.
pub fn with_slashes(text: &[u8]) -> Cow<'_, [u8]> {
    text.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect()
}

/// Whether a text [`with_slashes`] begins as an absolute path does.
pub fn starts_absolute(text: &[u8]) -> bool {
    matches!(text, [b'A'..=b'Z' | b'a'..=b'z', b':', b'/', ..])
}

/// The program and leading arguments that run this file. For a launcher of npm's, they are what that would start.
pub fn command_for(program: PathBuf) -> Vec<OsString> {
    super::launcher::command_behind(&program).unwrap_or_else(|| vec![program.into()])
}
