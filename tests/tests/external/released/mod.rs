//! The last release against this build: what it promised still holds, and what it stored still opens.

mod runs;
mod surface;
mod worktrees;

use muster_testkit::{Lab, paths, released};
use serde_json::Value;

use crate::support::{Text, each};

/// A user who still has the release.
fn before_upgrade() -> Lab {
    Lab::new().with_binary(released::muster())
}

/// Gives the user this build. Supervisors that the release started go on running.
fn upgrade(lab: Lab) -> Lab {
    lab.with_binary(paths::muster())
}

/// The state of each run, the oldest first.
fn listed_states(lab: &Lab) -> Vec<String> {
    let list = lab.muster(&["list", "--json"]).exited(0).json();
    assert_eq!(list["warnings"], Value::Array(Vec::new()));
    each(&list["runs"], "state").into_iter().rev().map(|state| state.text().to_owned()).collect()
}

/// Runs `gc`, and returns the IDs of the runs that it removed, the oldest first.
fn collect_garbage(lab: &Lab) -> Vec<String> {
    let collected = lab.muster(&["gc", "--older-than", "0", "--json"]).exited(0).json();
    collected["removed"].as_array().unwrap().iter().rev().map(|id| id.text().to_owned()).collect()
}

/// Insists that a document still has every value that the release showed in it. It may have more.
#[track_caller]
fn assert_still_shows(now: &Value, then: &Value, path: &str) {
    match then {
        Value::Object(fields) => {
            for (name, value) in fields {
                assert_still_shows(&now[name], value, &format!("{path}/{name}"));
            }
        }
        Value::Array(items) if now.as_array().is_some_and(|now| now.len() == items.len()) => {
            for (index, item) in items.iter().enumerate() {
                assert_still_shows(&now[index], item, &format!("{path}/{index}"));
            }
        }
        _ => assert_eq!(now, then, "{path} has changed"),
    }
}
