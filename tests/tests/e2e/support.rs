//! Small things that many tests need.

use std::path::PathBuf;

use muster_testkit::{Turn, bash};
use serde_json::Value;

/// Makes two tests of each `fn(Lab)`: `pooled::NAME` and `process::NAME`.
macro_rules! on_both_hosts {
    ($($test:ident),+ $(,)?) => {
        mod pooled {
            $(#[test] fn $test() { super::$test(muster_testkit::Lab::on_host("pooled")) })+
        }
        mod process {
            $(#[test] fn $test() { super::$test(muster_testkit::Lab::on_host("process")) })+
        }
    };
}

/// Insists that a text, or a JSON string, holds each of the parts.
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let whole = $crate::support::Text::text(&$text).to_owned();
        $(assert!(whole.contains(&*$part), "{:?} is not in:\n{whole:.4000}", &$part);)+
    }};
}

/// Insists that a text, or a JSON string, holds none of the parts.
macro_rules! assert_lacks {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let whole = $crate::support::Text::text(&$text).to_owned();
        $(assert!(!whole.contains(&*$part), "{:?} is in:\n{whole:.4000}", &$part);)+
    }};
}

pub trait Text {
    fn text(&self) -> &str;

    fn path(&self) -> PathBuf {
        self.text().into()
    }
}

impl Text for String {
    fn text(&self) -> &str {
        self
    }
}

impl Text for Value {
    #[track_caller]
    fn text(&self) -> &str {
        assert!(self.is_string(), "not a string: {self}");
        self.as_str().unwrap()
    }
}

/// One field of every step of a run.
pub fn column<'a>(run: &'a Value, field: &str) -> Vec<&'a Value> {
    each(&run["steps"], field)
}

/// One field of every item of a list.
pub fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[field]).collect()
}

/// Insists that a run is complete, and passes it on.
#[track_caller]
pub fn complete(run: Value) -> Value {
    assert!(run["state"] == "complete", "the run is not complete: {run:#}");
    run
}

/// How a run or a step ended, as `status` or `status/reason`.
pub fn ending(run_or_step: &Value) -> String {
    let status = run_or_step.get("state").unwrap_or(&run_or_step["status"]).text();
    run_or_step["stopReason"].as_str().map_or_else(|| status.into(), |reason| format!("{status}/{reason}"))
}

/// How each step of a run ended.
pub fn endings(run: &Value) -> Vec<String> {
    run["steps"].as_array().unwrap().iter().map(ending).collect()
}

/// A tool call that makes `FILE.waits`, and ends once `FILE` exists.
pub fn gated(file: &str) -> Turn {
    bash(&format!("touch {file}.waits; until test -f {file}; do sleep 0.05; done"))
}

/// A cost in dollars, as whole cents.
pub fn cents(cost: &Value) -> u64 {
    (cost.as_f64().unwrap() * 100.0).round() as u64
}
