//! pi's RPC and JSON modes, and the pool's tagged form of them.

mod client;
mod decode;
#[doc(hidden)]
pub mod pool;
#[doc(hidden)]
pub mod scripts;
mod wire;

use muster_core::child::{ChildEvent, Exit};

pub use client::{Client, Command, Reaction};
pub use decode::{decode, decode_child};

use crate::Framer;

/// The longest line that is read.
pub const LINE_LIMIT: usize = crate::dialect::LINE_LIMIT;

/// A framer for pi's stdout. It drops the events that [`decode`] would ignore.
pub fn framer() -> Framer {
    Framer::new(LINE_LIMIT).filtered(decode::wanted)
}

/// What one line from pi means.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub enum Message {
    /// Something for the run.
    Event(ChildEvent),
    /// Someone else's extension waits for an answer to the dialog with this ID.
    Dialog(String),
    /// The answer to [`Command::GetAvailableModels`], each as `provider/id`.
    Models(Vec<String>),
    /// The answer to [`Command::Abort`]: the child is idle.
    Aborted,
    /// A pooled child's session is over. Its processes may not be.
    Ended(Exit),
    /// The child has settled because its work was aborted. An extension does that to compact.
    #[doc(hidden)]
    Interrupted,
    /// A prompt was refused, for this reason, because the child is doing work that an extension has started.
    #[doc(hidden)]
    Busy(String),
    /// Such work is over.
    #[doc(hidden)]
    Idle,
    /// A tool's start or end and its details, in the order in which the run takes them.
    #[doc(hidden)]
    Tool(Box<[ChildEvent; 2]>),
}
