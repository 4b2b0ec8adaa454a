//! The pool's wire format: each line is a child's number, a space, and a line of pi's RPC mode.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use muster_core::child::{ModelChoice, Powers, Setup};
use schemars::JsonSchema;
use serde::Serialize;

use super::{LINE_LIMIT, Message};
use crate::{Frame, Framer};

/// Tells the children of one pool apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(pub u64);

impl Tag {
    /// The pool itself.
    pub const POOL: Self = Self(0);
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What the pool takes besides pi's [commands](super::Command).
#[derive(Debug, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Control<'a> {
    /// For [`Tag::POOL`]: say something.
    Ping,
    /// For [`Tag::POOL`]: load now what a first child would.
    Warm {
        /// Where that child will work.
        cwd: &'a Path,
    },
    /// Start a session under this tag.
    Open {
        /// The folder that it works in.
        cwd: &'a Path,
        /// Its session file.
        session: Option<&'a Path>,
        /// Its model.
        model: &'a ModelChoice,
        /// What it may use.
        powers: &'a Powers,
        /// How it behaves.
        setup: &'a Setup,
        /// Variables for every process that it starts.
        env: &'a BTreeMap<String, String>,
    },
    /// End this tag's session. [`Message::Ended`] follows.
    Close,
}

impl Control<'_> {
    /// The line to send, with its LF.
    ///
    /// # Errors
    /// If a path is not UTF-8.
    pub fn line(&self, tag: Tag) -> serde_json::Result<String> {
        Ok(format!("{tag} {}\n", serde_json::to_string(self)?))
    }
}

/// A framer for the pool's stdout.
pub fn framer() -> Framer {
    Framer::new(LINE_LIMIT).filtered(|head| split(head).is_some())
}

/// Reads one line: whose it is, and what it means. A line with no tag is not the pool's.
pub fn decode(frame: Frame<'_>) -> Option<(Tag, Option<Message>)> {
    match frame {
        Frame::Line(line) => split(line).map(|(tag, rest)| (tag, super::decode_child(Frame::Line(rest)))),
        Frame::TooLong(head) => split(head).map(|(tag, rest)| (tag, super::decode_child(Frame::TooLong(rest)))),
    }
}

fn split(line: &[u8]) -> Option<(Tag, &[u8])> {
    let digits = line.iter().position(|byte| !byte.is_ascii_digit())?;
    let number = str::from_utf8(&line[..digits]).ok()?.parse().ok()?;
    Some((Tag(number), line[digits..].strip_prefix(b" ")?))
}
