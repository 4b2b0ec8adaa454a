//! A file's name in a JSON record, whatever bytes it has.

use std::borrow::Borrow;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use muster_platform::paths::{from_bytes, to_bytes};
use serde::{Deserialize, Serialize};

/// A path from a working tree's root. One that is not UTF-8 is stored as a NUL, then one character for each byte.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) struct Name(pub PathBuf);

impl From<String> for Name {
    fn from(text: String) -> Self {
        match text.strip_prefix('\0') {
            Some(escaped) => Self(from_bytes(&escaped.chars().map(|byte| byte as u8).collect::<Vec<_>>())),
            None => Self(text.into()),
        }
    }
}

impl From<Name> for String {
    fn from(Name(path): Name) -> Self {
        let escaped = || std::iter::once('\0').chain(to_bytes(&path).iter().copied().map(char::from)).collect();
        path.to_str().map_or_else(escaped, str::to_owned)
    }
}

impl Deref for Name {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl AsRef<Path> for Name {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

impl Borrow<Path> for Name {
    fn borrow(&self) -> &Path {
        &self.0
    }
}
