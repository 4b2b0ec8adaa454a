//! A machine that is not ready: each fault is named with its fix, by a run and by `doctor`.

use std::fs;

use muster_testkit::Lab;
use serde_json::json;

use crate::support::{Text, ending};

on_both_hosts!(a_missing_pi, an_old_pi, an_old_node, no_model_at_all, a_model_without_a_key, an_extension_that_throws);

#[track_caller]
fn spawn_error(lab: &Lab) -> String {
    let run = lab.run(json!({"task": "work"}));
    assert_eq!(ending(&run), "failed/spawn_error", "{run:#}");
    lab.wait_until_quiet();
    run["steps"][0]["error"].text().into()
}

fn a_missing_pi(lab: Lab) {
    let missing = lab.root.join("no-such-pi");
    let lab = lab.with_env("MUSTER_PI", missing);
    assert_has!(spawn_error(&lab), "no-such-pi", "npm install", "MUSTER_PI");
    assert_has!(lab.muster(&["doctor"]).exited(1).stdout, "no-such-pi", "npm install");
}

fn an_old_pi(lab: Lab) {
    let script = r#"if [ "$1" = --version ]; then echo 0.73.0; else echo "Unknown option" >&2; exit 1; fi"#;
    let old = lab.write_script(lab.root.join("old-pi"), script);
    let lab = lab.with_env("MUSTER_PI", old);
    assert_has!(spawn_error(&lab), "0.73.0", "npm install");
    assert_has!(lab.muster(&["doctor"]).exited(1).stdout, "0.73.0", "npm install");
}

fn an_old_node(lab: Lab) {
    let script = r#"printf 'SyntaxError: no such export\n\nNode.js %s\n' "$NODE" >&2; exit 1"#;
    let pi = lab.write_script(lab.root.join("crashing-pi"), script);
    let lab = lab.with_env("MUSTER_PI", pi).with_env("NODE", "v22.19.0");
    assert_has!(spawn_error(&lab), "no such export");
    let lab = lab.with_env("NODE", "v20.20.2");
    assert_has!(spawn_error(&lab), "Node 20.20.2", "22.19.0 or later", "no such export");
}

#[test]
fn doctor_names_an_old_node_once() {
    let lab = Lab::new();
    let script = r#"[ "$1" = --version ] && exec echo 1.10.0; echo 'Node.js v20.20.2' >&2; exit 1"#;
    let pi = lab.write_script(lab.root.join("crashing-pi"), script);
    let said = lab.with_env("MUSTER_PI", pi).muster(&["doctor"]).exited(1).stdout.clone();
    assert_eq!(said.matches("Node 20.20.2; put Node 22.19.0 or later").count(), 1, "{said}");
}

fn no_model_at_all(lab: Lab) {
    fs::remove_dir_all(&lab.agent_dir).unwrap();
    assert_has!(spawn_error(&lab), "key", "/login");
    assert_has!(lab.muster(&["doctor"]).exited(1).stdout, "key", "/login");
}

fn a_model_without_a_key(lab: Lab) {
    let mut provider = lab.model.provider(&["a"]);
    provider["apiKey"] = "$NOT_SET".into();
    lab.write(lab.agent_dir.join("models.json"), json!({"providers": {"lab": provider}}).to_string());
    assert_has!(spawn_error(&lab), "key", "/login");
    assert!(lab.model.requests().is_empty());
}

fn an_extension_that_throws(lab: Lab) {
    lab.extension("broken.js", "throw new Error('A BROKEN EXTENSION');");
    assert_has!(spawn_error(&lab), "broken.js", "A BROKEN EXTENSION");
}

/// An old pi may well start and answer. It must not be trusted to, since its events mean other things.
#[test]
fn an_old_pi_that_starts() {
    assert_has!(spawn_error(&Lab::with_fake_pi().with_env("FAKE_PI_VERSION", "0.73.0")), "0.73.0", "npm install");
}

#[test]
fn doctor_passes_a_ready_machine_and_asks_no_model() {
    let lab = Lab::new();
    assert_has!(lab.muster(&["doctor"]).exited(0).stdout, "1.10.0", "lab/a");
    assert!(lab.model.requests().is_empty());
    lab.wait_until_quiet();
}
