//! What the commands print. A snapshot holds the exit status, stdout and stderr.

use muster_testkit::{Lab, call, fail, paths, say};
use serde_json::json;

use crate::support::{Text, complete, each};

/// Compares text with its snapshot, apart from what differs from run to run.
macro_rules! snapshot {
    ($lab:expr, $name:literal, $text:expr) => {{
        let text = $text.to_string().replace($lab.root.to_str().unwrap(), "[LAB]");
        let filters = vec![
            (r"\b[0-9a-f]{8,}\b", "[ID]"),
            (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?", "[DATE]"),
            (r"\d\d:\d\d:\d\d", "[CLOCK]"),
            (r"\b(\d+m ?)?\d+(\.\d)?m?s\b", "[TIME]"),
            // A table's padding depends on how long its times are.
            (r"([\w\]]) {2,}", "$1  "),
        ];
        insta::with_settings!({filters => filters, omit_expression => true}, { insta::assert_snapshot!($name, text) });
    }};
}

fn example(name: &str) -> String {
    paths::root().join(format!("examples/{name}.yaml")).display().to_string()
}

#[test]
fn a_run_prints_its_answer_on_stdout_and_plain_progress_on_stderr() {
    let lab = Lab::new();
    lab.model.on("", [call("read", json!({"path": "notes.txt"})), say("It has one line.")]);
    snapshot!(lab, "run", lab.muster(&["run", "-a", "scout", "-t", "Describe notes.txt"]));
}

#[test]
fn a_failed_run_can_be_looked_up_afterwards() {
    let lab = Lab::new();
    lab.model
        .on("GOOD", [call("read", json!({"path": "notes.txt"})), say("the answer")])
        .on("BAD", [fail(400, "no such thing")]);
    let plan = "chain:\n  - {agent: scout, task: GOOD}\n  - {label: broken, task: BAD}\n  - {task: LATER}\n";
    snapshot!(lab, "failed_run", lab.muster_with_stdin(&["run", "-"], plan));

    let list = lab.muster(&["list", "--json"]).json();
    let prefix = &list["runs"][0]["runId"].text()[..4];
    snapshot!(lab, "list", lab.muster(&["list"]));
    snapshot!(lab, "status", lab.muster(&["status", prefix]));
    snapshot!(lab, "logs", lab.muster(&["logs", prefix]));
    snapshot!(lab, "unknown_run", lab.muster(&["status", "../nope"]));
}

#[test]
fn list_has_the_newest_run_first() {
    let lab = Lab::with_fake_pi();
    assert_eq!(lab.muster(&["list", "--json"]).exited(0).json()["runs"], json!([]));
    let [older, newer] = [(); 2].map(|()| complete(lab.run(json!({"task": "work"}))));
    assert_eq!(each(&lab.muster(&["list", "--json"]).json()["runs"], "runId"), [&newer["runId"], &older["runId"]]);
    assert_eq!(lab.muster(&["status", older["runId"].text(), "--json"]).json(), older);
}

#[test]
fn check_shows_a_tree_or_mermaid_and_starts_nothing() {
    let lab = Lab::new();
    snapshot!(lab, "check_tree", lab.muster(&["check", &example("review-until-clean"), "-t", "Add a flag"]));
    snapshot!(lab, "check_mermaid", lab.muster(&["check", &example("map-reduce"), "-t", "Why?", "--mermaid"]));
    assert!(lab.model.requests().is_empty());
    assert_eq!(lab.muster(&["list", "--json"]).json()["runs"], json!([]));
}

#[test]
fn a_bad_plan_is_refused_with_its_place_and_a_hint() {
    let lab = Lab::new();
    let deep = (0..20).fold(json!({"task": "a"}), |inner, _| json!({"repeat": [inner]}));
    let plans = [
        ("a wrong field", r#"{"tasks": [{"task": "a"}], "concurency": 2}"#.to_owned()),
        ("a wrong type", "tasks:\n  - task: a\n    count: many\n".into()),
        ("an unknown agent", "chain:\n  - task: a\n  - agent: reviwer\n".into()),
        ("a missing cwd", "task: a\ncwd: missing\n".into()),
        ("a dangling output", "chain:\n  - {task: a, as: notes}\n  - task: '{outputs.ntoes}'\n".into()),
        ("two shapes", "tasks: [{task: a}]\nchain: [{task: b}]\n".into()),
        ("broken JSON", "{\"task\": \"a\",\n \"agent\" \"scout\"}".into()),
        ("broken YAML", "chain:\n  - task: look: here\n".into()),
        ("nothing", String::new()),
        ("too many children", "tasks: [{task: a, count: 65}]".into()),
        ("too deep", json!({"chain": [deep]}).to_string()),
        ("far too deep", "[".repeat(1 << 20)),
        ("too large", json!({"task": "x".repeat(8 << 20)}).to_string()),
    ];
    let refusals = plans.map(|(fault, plan)| {
        let finished = lab.muster_with_stdin(&["run", "-"], plan).exited(2);
        assert_eq!(finished.stdout, "");
        format!("# {fault}\n{}", finished.stderr)
    });
    snapshot!(lab, "refusals", refusals.join("\n"));
    assert!(lab.model.requests().is_empty());
    assert_eq!(lab.muster(&["list", "--json"]).json()["runs"], json!([]));
}

#[test]
fn with_json_a_refusal_is_one_object_too() {
    let lab = Lab::new();
    snapshot!(lab, "json_refusal", lab.muster(&["run", "-a", "reviwer", "-t", "work", "--json"]));
}

#[test]
fn wrong_arguments_exit_2() {
    let lab = Lab::new();
    for arguments in [&["run"][..], &["run", "missing.yaml"], &["run", "."], &["rnu"], &["schema", "nope"]] {
        assert_ne!(lab.muster(arguments).exited(2).stderr, "");
    }
    assert_has!(lab.with_env("MUSTER_HOST", "poold").muster(&["run", "-t", "work"]).exited(2).stderr, "pooled");
}

#[test]
fn a_resume_tells_only_of_what_it_does() {
    let lab = Lab::new();
    let run = lab.run(json!({"chain": [{"run": "true"}, {"run": "test -e ready"}]}));
    lab.write("ready", "");
    let said = lab.muster(&["resume", run["runId"].text()]).exited(0).stderr.clone();
    assert_has!(said, "resumed", "complete step-2");
    assert_lacks!(said, "step-1", "failed");
}
