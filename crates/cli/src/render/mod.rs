//! Results as text for people. Whatever came from a user or a model passes through `excerpt` or `printable`.

mod outline;
mod reports;
mod table;

use console::{StyledObject, style};
use muster_core::Status;

pub use self::outline::{mermaid, tree};
pub use self::reports::{agents, collected, diagnosis, ending, export, patches, runs, status};

pub fn status_word(status: Status) -> StyledObject<Status> {
    match status {
        Status::Complete => style(status).green(),
        Status::Failed | Status::Lost => style(status).red(),
        Status::Pending | Status::Skipped => style(status).dim(),
        Status::Running => style(status).cyan(),
        _ => style(status).yellow(),
    }
}
