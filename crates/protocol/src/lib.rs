//! Bytes in, events out: the wire formats of muster's children, with no I/O.
//!
//! A [`Framer`] cuts a stream into lines. [`pi::decode`] reads one of pi's lines, and a
//! [`pi::Client`] holds muster's side of the conversation with one child. The dialects of other agents follow
//! those programs' releases, and are not public.
//!
//! ```
//! use muster_core::child::ChildEvent;
//! use muster_protocol::pi::{self, Message};
//!
//! let mut framer = pi::framer();
//! let mut messages = Vec::new();
//! for chunk in [r#"{"type":"agent_se"#, "ttled\"}\r\n"] {
//!     framer.push(chunk.as_bytes(), |frame| messages.extend(pi::decode(frame)));
//! }
//! assert_eq!(messages, [Message::Event(ChildEvent::Settled)]);
//! ```

#[doc(hidden)]
pub mod claude;
#[doc(hidden)]
pub mod codex;
#[doc(hidden)]
pub mod cursor;
#[doc(hidden)]
pub mod dialect;
mod framer;
#[doc(hidden)]
pub mod job;
mod json;
pub mod pi;
mod tool;

pub use framer::{Frame, Framer};
pub use json::parse as parse_json;
