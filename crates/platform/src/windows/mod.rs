//! Windows.

pub mod confine;
pub mod entries;
pub mod files;
pub mod keyboard;
mod launcher;
mod orders;
pub mod paths;
mod process_table;
pub mod shell;
pub mod shim;
pub mod signals;
pub mod socket;
pub mod terminate;
pub mod this_process;
pub mod variables;

use std::io;

pub use process_table::{Process, StartTime};

/// Whether a shim becomes the parent of orphans. Its job holds them, but they are nobody's children.
pub fn adopts_orphans() -> bool {
    false
}

/// The error for something that muster cannot do here.
fn not_ported(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("{what} is not ported to Windows; run muster in WSL for that"))
}

fn os_error(code: winsafe::co::ERROR) -> io::Error {
    io::Error::from_raw_os_error(code.raw().cast_signed())
}
