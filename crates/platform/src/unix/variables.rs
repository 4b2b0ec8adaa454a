//! Which environment variables a program inherits.

use std::ffi::OsStr;

/// Whether a variable is passed on, if `is_wanted` chooses. The system itself needs none.
pub fn is_inherited(name: &OsStr, is_wanted: impl Fn(&OsStr) -> bool) -> bool {
    is_wanted(name)
}
