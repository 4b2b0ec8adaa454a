//! Which environment variables a program inherits.

use std::ffi::OsStr;

/// Without these, programs find neither the network, nor each other, nor the user's folders.
const ESSENTIAL: [&str; 12] = [
    "APPDATA",
    "COMSPEC",
    "LOCALAPPDATA",
    "PATHEXT",
    "PROGRAMFILES",
    "PROGRAMFILES(X86)",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "TMP",
    "USERPROFILE",
    "WINDIR",
];

/// Whether a variable is passed on, if `is_wanted` chooses. Case means nothing in a name, and `PATH` is often `Path`.
pub fn is_inherited(name: &OsStr, is_wanted: impl Fn(&OsStr) -> bool) -> bool {
    let name = name.to_ascii_uppercase();
    is_wanted(&name) || ESSENTIAL.iter().any(|essential| name == *essential)
}
