//! Plain values that every other layer uses.

pub mod acceptance;
pub(crate) mod ids;
pub mod layout;
pub(crate) mod markdown;
pub(crate) mod outcome;
pub(crate) mod paths;
pub(crate) mod refusal;
pub(crate) mod step_name;
#[doc(hidden)]
pub mod text;
pub(crate) mod usage;
