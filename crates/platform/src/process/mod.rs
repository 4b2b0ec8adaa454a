//! Running programs so that none of their processes is ever left behind.
//!
//! Describe a [`Program`], and start it under a [`Shim`], the small process that ends whatever the program leaves.
//!
//! | To | Call | Which gives |
//! |---|---|---|
//! | run it to its end | [`Program::run`], [`Program::run_blocking`] | how it [`Finished`], and its output |
//! | read its output as it comes | [`Program::spawn`] | the [`Running`] program |
//! | use it as a byte stream | [`Running::split`] | its [`Tree`], its stdout, and the end of its stderr |

mod input;
mod program;
mod run;
mod running;
mod tail;
mod tree;

pub use input::Input;
pub use program::{Program, Shim};
pub use run::{Capture, Ending, Finished, Stdout};
pub use running::{Chunk, Running, StderrWatch};
pub use tail::Tail;
pub use tree::{Status, Tree};

pub use crate::marker::{MARKER, Marker};
pub use crate::os::terminate::{Descendants, marked, terminate, terminate_marked, with_descendants};
pub use crate::os::{Process, StartTime, adopts_orphans};

/// Whether this process, or one above it, has a [`MARKER`]. It reads the process table, so it blocks.
pub fn is_in_a_tree() -> bool {
    std::iter::successors(Process::find(std::process::id()), Process::parent).any(|process| process.marker().is_some())
}
