//! The system's shell.

use std::ffi::OsString;

/// The program and arguments that run `script`.
pub fn argv(script: &str) -> Vec<OsString> {
    ["sh", "-c", script].map(OsString::from).into()
}
