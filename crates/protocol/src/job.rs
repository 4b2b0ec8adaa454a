//! What a job's `start` and `status` commands print.

use muster_core::child::job::Status;
use muster_core::text;

const MAX_ID_BYTES: usize = 256;
const REASON_BYTES: usize = 2000;

/// The status that the first word of `output` names. Schedulers' usual words are taken too.
pub fn status(output: &str) -> Option<Status> {
    let word = output.split_whitespace().next()?.trim_end_matches([':', '+', '.', ',']);
    Some(match word.to_ascii_lowercase().as_str() {
        "queued" | "pending" => Status::Queued,
        "running" | "completing" => Status::Running,
        "completed" | "complete" | "succeeded" | "done" => Status::Completed,
        "failed" | "cancelled" | "canceled" | "stopped" | "timeout" => {
            Status::Failed(text::printable(text::head(output.trim(), REASON_BYTES, usize::MAX)).into_owned())
        }
        _ => return None,
    })
}

/// The job's ID: the last line of `output`, if that can be one.
pub fn id(output: &str) -> Option<&str> {
    let line = output.trim().lines().last()?.trim();
    (line.len() <= MAX_ID_BYTES && !line.contains(char::is_control)).then_some(line)
}
