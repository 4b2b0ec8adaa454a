//! Worktrees that several steps share, or that start from another step's result or from a ref.

use muster_testkit::Lab;
use serde_json::{Value, json};

use crate::applying::script;
use crate::support::{Text, column, complete, each};

fn step(command: &str, fields: Value) -> Value {
    let mut step = script(&format!("set -e; {command}"));
    step.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    step
}

fn apply(lab: &Lab, run: &Value, options: &[&str]) -> Value {
    lab.muster(&[&["apply", run["runId"].text(), "--json"], options].concat()).exited(0).json()
}

fn is_collectable(lab: &Lab, run: &Value) -> bool {
    lab.muster(&["gc", "--older-than", "0", "--dry-run", "--json"]).json()["removed"] == json!([run["runId"]])
}

#[test]
fn a_chain_has_one_worktree_and_one_patch_through_a_failure_and_a_resume() {
    let lab = Lab::new();
    lab.write(".gitignore", "build/\n");
    lab.write("sub/file", "");
    lab.commit();
    let group = [step("echo a > a.txt", json!({})), step("echo b > b.txt", json!({"cwd": "sub"}))];
    let run = lab.run(json!({"worktree": {"setup": "echo once >> setup.log"}, "chain": [
        {"parallel": group},
        step("mkdir build; cat a.txt sub/b.txt setup.log > build/out", json!({"acceptance": {"verify": ["test -s build/out"]}})),
        step("test -f tried || { touch tried; exit 1; }; rm tried; cp build/out out.txt", json!({})),
    ]}));
    let id = run["runId"].text();
    assert_eq!(column(&run, "status"), ["complete", "complete", "complete", "failed"]);
    assert_has!(lab.muster(&["apply", id, "--step", "step-2", "--only", "complete"]).exited(2).stderr, "is failed");

    let run = complete(lab.muster(&["resume", id, "--json"]).json());
    let worktrees = column(&run, "worktree");
    assert_eq!(worktrees.iter().map(|it| it["filesChanged"].as_u64().unwrap()).collect::<Vec<_>>(), [0, 0, 0, 3]);
    assert!(!worktrees[0]["path"].path().exists(), "{}", run["warnings"]);
    assert!(!is_collectable(&lab, &run));
    assert_eq!(lab.git(&["status", "--porcelain"]), "");
    assert_eq!(each(&apply(&lab, &run, &["--only", "complete"])["steps"], "id"), ["step-3"]);
    assert_eq!(lab.read("out.txt"), "a\nb\nonce\n");
    assert!(is_collectable(&lab, &run));
}

#[test]
fn a_loop_that_never_ends_well_is_not_complete_work() {
    let lab = Lab::new();
    let round = step("echo round >> log", json!({"as": "round"}));
    let until = json!({"output": "round", "equals": "never"});
    let run = lab.run(json!({"chain": [{"repeat": [round], "until": until, "maxRounds": 2, "worktree": true}]}));
    let id = run["runId"].text();
    assert_has!(lab.muster(&["apply", id, "--only", "complete"]).exited(2).stderr, "loop that is failed");
    assert_has!(lab.muster(&["diff", id]).stdout, "+round\n+round\n");
    assert_eq!(lab.muster(&["discard", id, "--json"]).json()["steps"].as_array().unwrap().len(), 1);
    assert!(is_collectable(&lab, &run));
}

#[test]
fn a_patch_holds_the_result_that_it_started_from() {
    let lab = Lab::new();
    let first = "echo one > made; git add made; git -c user.name=c -c user.email=c@c commit -qm First";
    let run = complete(lab.run(json!({"chain": [
        step(first, json!({"as": "a", "worktree": true})),
        step("false", json!({"as": "skipped", "worktree": {"from": "a"}, "when": {"output": "a", "equals": "no"}})),
        step("sed -i s/one/two/ made", json!({"as": "b", "worktree": {"from": "skipped"}})),
        step("grep two made", json!({"worktree": {"from": "b"}})),
        step("cp made copy", json!({"worktree": {"from": "a"}})),
    ]})));
    assert!(run["warnings"][0].is_null(), "{}", run["warnings"]);
    let branch = apply(&lab, &run, &["--step", "step-3", "--branch", "b"]);
    assert_eq!(each(&branch["steps"][0]["commits"], "subject"), ["First", "Do the work"]);

    assert_eq!(each(&apply(&lab, &run, &[])["steps"], "id"), ["step-3", "step-5"]);
    assert_eq!([lab.read("made"), lab.read("copy")], ["two\n", "one\n"]);
    assert!(is_collectable(&lab, &run));
}

#[test]
fn a_step_in_a_loop_goes_on_from_its_last_round() {
    let lab = Lab::new();
    let round = json!({"backend": "command", "command": "echo x >> log; wc -l < log", "task": "x", "as": "n", "worktree": {"from": "n"}});
    let run = complete(
        lab.run(json!({"chain": [{"repeat": [round], "until": {"output": "n", "equals": "3"}, "maxRounds": 3}]})),
    );
    assert_eq!(apply(&lab, &run, &[])["steps"].as_array().unwrap().len(), 1);
    assert_eq!(lab.read("log"), "x\nx\nx\n");
}

#[test]
fn a_worktree_starts_from_a_ref_without_the_users_work() {
    let lab = Lab::new();
    lab.git(&["branch", "old"]);
    lab.write("later", "");
    lab.commit();
    lab.write("notes.txt", "edited\n");
    lab.write("untracked", "");
    let look = r#"test -z "$(git status -s)"; test ! -e later; test ! -e untracked; grep first notes.txt; touch made"#;
    let run = complete(lab.run(step(look, json!({"worktree": {"baseRef": "old"}}))));
    apply(&lab, &run, &["--branch", "ported"]);
    assert_eq!(lab.git(&["diff", "--name-status", "old", "ported"]), "A\tmade\n");
    apply(&lab, &run, &[]);
    assert_eq!(lab.git(&["status", "--porcelain"]), " M notes.txt\n?? made\n?? untracked\n");
    assert_has!(lab.run(step("true", json!({"worktree": {"baseRef": "-x"}})))["error"], "no commit `-x`");
}
