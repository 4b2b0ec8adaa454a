//! Results as text for people. Whatever came from a user or a model passes through `excerpt` or `printable`.

mod outline;
mod reports;
mod runs;
pub mod styled;
mod table;
pub mod transcript;

use console::{StyledObject, style};
use muster_core::{Status, Timestamp};

pub use self::outline::{mermaid, tree};
pub use self::reports::{agents, asks, collected, diagnosis, ending, export, patches};
pub use self::runs::{elapsed, folder_name, name, note, runs, screen_width, status};

pub fn status_word(status: Status) -> StyledObject<Status> {
    match status {
        Status::Complete => style(status).green(),
        Status::Failed | Status::Lost => style(status).red(),
        Status::Pending | Status::Skipped => style(status).dim(),
        Status::Running => style(status).cyan(),
        _ => style(status).yellow(),
    }
}

/// A time by the user's clock, in `strftime`'s terms.
pub fn local_time(at: Timestamp, format: &str) -> String {
    let at = i64::try_from(at.0).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    at.map(|at| at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()).unwrap_or_default()
}

pub fn rate_limited(until: Timestamp) -> String {
    format!("rate-limited until {}", local_time(until, "%F %T"))
}
