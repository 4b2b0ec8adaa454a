//! The true name of a file, in a form that other programs take.

use std::io;
use std::path::{Path, PathBuf};

/// Use this in place of [`Path::canonicalize`]. On Windows that gives `\\?\C:\…`, which git and Node refuse, and which
/// equals no path that they print.
pub trait RealPath {
    /// The absolute path, with every link followed.
    fn real_path(&self) -> io::Result<PathBuf>;
}

impl RealPath for Path {
    fn real_path(&self) -> io::Result<PathBuf> {
        dunce::canonicalize(self)
    }
}
