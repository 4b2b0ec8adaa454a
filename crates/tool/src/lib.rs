//! The `subagent` tool as a parent model meets it: what its calls mean, and what it is told.

mod call;
mod definition;
mod menu;
mod report;

pub use self::call::{Call, OwnRuns, Target, Waiting};
pub use self::definition::Definition;
pub use self::menu::{agent_menu, listing};
pub use self::report::{DONE, Heading, News, NewsKind, Report, started_in_background};

/// The answer to `guide`: the fields that the tool's schema leaves out.
pub const GUIDE: &str = include_str!("guide.md");
