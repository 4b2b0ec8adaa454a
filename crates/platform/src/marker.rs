//! An environment variable by which a tree's processes can be found without its shim.

use std::fmt::Display;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// The name of the variable.
pub const MARKER: &str = "MUSTER_CHILD";

/// The length of a UUID in hex.
const ROOT_LENGTH: usize = 32;

/// A value of [`MARKER`]. Markers nest by prefix: this process's, then a tree's, then that of a part of the tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker(String);

impl Marker {
    /// What the marker of every tree that this process starts begins with.
    pub fn of_this_process() -> &'static Self {
        static OWN: LazyLock<Marker> = LazyLock::new(|| Marker(uuid::Uuid::new_v4().simple().to_string()));
        &OWN
    }

    /// A marker that no other tree has.
    pub fn unique() -> Self {
        static TREES: AtomicU64 = AtomicU64::new(0);
        Self(format!("{}.{}.", Self::of_this_process().0, TREES.fetch_add(1, Ordering::Relaxed)))
    }

    /// A marker that was stored as text. One that is cut short is refused, since it would match others' processes.
    pub fn parse(text: &str) -> Option<Self> {
        (text.len() >= ROOT_LENGTH).then(|| Self(text.to_owned()))
    }

    /// The marker in an environment, whose entries are `NAME=VALUE`.
    pub(crate) fn among<'a>(mut entries: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let value = entries.find_map(|entry| entry.strip_prefix(MARKER.as_bytes())?.strip_prefix(b"="))?;
        Self::parse(str::from_utf8(value).ok()?)
    }

    /// The marker of one part of the tree. It starts with the tree's, and with no other part's.
    pub fn part(&self, name: impl Display) -> Self {
        Self(format!("{}/{name}/", self.0))
    }

    /// Whether this is the marker of a part of `tree`.
    pub fn is_part_of(&self, tree: &Self) -> bool {
        self.0.strip_prefix(&tree.0).is_some_and(|rest| rest.starts_with('/'))
    }

    /// The variable's value.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}
