//! A step's transcript on disk.
//!
//! - `transcript.jsonl` has the finished entries, one a line. An entry's `seq` is its line's number.
//! - `current.jsonl` has those under way, and then, as JSON strings, the pieces that continue the last one's text.
//! - `transcript.log` has the same as plain text, which is safe to `cat`.

mod read;
mod write;

pub use self::read::Window;
pub(crate) use self::read::read;
pub(super) use self::write::TranscriptWriter;
