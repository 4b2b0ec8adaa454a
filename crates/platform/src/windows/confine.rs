//! The system's part of the [`sandbox`](crate::sandbox). Windows has none, so whatever asks for one is refused.

use std::ffi::{OsStr, OsString};

use crate::shim_arguments::Access;

pub(crate) const MEANS: [Means; 1] = [Means::None];
/// The shim refuses a command that begins with this.
pub(crate) const FLAG: &str = "--sandbox";

/// A way to confine a program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Means {
    /// It starts no program, so [`Means::best`] never gives it.
    None,
}

impl Means {
    /// Whether it can keep a path as it is inside a writable folder.
    pub fn can_protect(self) -> bool {
        false
    }

    /// Its name for people.
    pub fn describe(self) -> String {
        "none".into()
    }

    pub(crate) fn arguments(self, _: &Access) -> impl Iterator<Item = OsString> {
        [FLAG.into()].into_iter()
    }
}

/// No program is started, so no variable has to be held back from one.
pub(crate) fn held_name(name: &OsStr) -> OsString {
    name.into()
}
