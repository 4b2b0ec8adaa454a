//! Git's objects, and the entries of its trees.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The name of a git object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Oid(String);

impl Oid {
    pub fn from_output(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).trim().to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Oid {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let valid = matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        if valid { Ok(Self(text)) } else { Err("not the name of a git object") }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    File,
    Executable,
    Symlink,
    Submodule,
}

impl Mode {
    pub fn parse(octal: &[u8]) -> Option<Self> {
        let all = [Self::File, Self::Executable, Self::Symlink, Self::Submodule];
        all.into_iter().find(|mode| mode.octal().as_bytes() == octal)
    }

    pub fn octal(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Symlink => "120000",
            Self::Submodule => "160000",
        }
    }
}

/// What a tree holds at a path.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub mode: Mode,
    pub oid: Oid,
}

/// A path at which two trees differ.
pub(crate) struct Difference {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Difference {
    pub fn is_of_submodule(&self) -> bool {
        self.old.iter().chain(&self.new).any(|entry| entry.mode == Mode::Submodule)
    }
}

/// A path, and what it is to hold.
pub(crate) type Edit = (PathBuf, Option<Entry>);
