//! The `subagent` tool, for any parent agent and over any transport.
//!
//! A parent offers its model the [`Definition`], and passes the model's calls to a [`Conversation`]. That reads
//! them leniently, carries them out, waits, puts runs into words, and tells and bills each thing once.
//!
//! This crate serves muster's own front ends. Its API is not yet a promise to other programs.
#![doc(hidden)]

mod call;
mod conversation;
mod definition;
mod hints;
mod menu;
mod parent;
mod perform;
mod report;
mod size;

pub use self::call::OwnRuns;
pub use self::conversation::{
    Account, Begun, Change, Changes, Charge, Client, Conversation, Delivery, Interruption, Pending, RunView,
};
pub use self::definition::Definition;
pub use self::hints::users_limits;
pub use self::menu::agent_menu;
pub use self::parent::{Parent, Program, Updates};
pub use self::perform::{Called, perform};
pub use self::report::{Heading, News, NewsKind, Report};
pub use self::size::Size;
