//! Work in a worktree stays apart until it is applied.

use muster_testkit::{Lab, bash, call, say};
use serde_json::json;

use crate::support::{Text, complete};

fn write(path: &str, content: &str) -> muster_testkit::Turn {
    call("write", json!({"path": path, "content": content}))
}

#[test]
fn a_patch_is_verified_apart_and_applied() {
    let lab = Lab::new();
    lab.write("old/gone.txt", "to delete\n");
    lab.commit();
    lab.write("draft.txt", "not committed\n");
    let into_the_checkout = write(lab.repo.join("notes.txt").to_str().unwrap(), "astray\n");
    let edit = bash("echo second line >> notes.txt; git rm --quiet old/gone.txt");
    lab.model.on("WORK", [into_the_checkout, edit, write("new folder/größe.txt", "new\r\n"), say("ok")]);
    let before = lab.checkout();
    let verify = ["test -f draft.txt && test -f 'new folder/größe.txt'"];
    let run = complete(lab.run(json!({"task": "WORK", "worktree": true, "acceptance": {"verify": verify}})));
    let (id, worktree) = (run["runId"].text(), &run["steps"][0]["worktree"]);
    assert_eq!(worktree["files"], json!(["new folder/größe.txt", "notes.txt", "old/gone.txt"]));
    assert!(!worktree["path"].path().exists(), "{run:#}");
    assert_has!(lab.muster(&["diff", id]).exited(0).stdout, "+second line");
    before.assert_unchanged();

    lab.muster(&["apply", id]).exited(0);
    assert_eq!([lab.read("notes.txt"), lab.read("new folder/größe.txt")], ["first line\nsecond line\n", "new\r\n"]);
    assert_eq!(
        lab.git(&["status", "--porcelain"]),
        " M notes.txt\n D old/gone.txt\n?? draft.txt\n?? \"new folder/\"\n"
    );
    assert_eq!(lab.muster(&["gc", "--older-than", "0", "--json"]).exited(0).json()["removed"], json!([id]));
}

#[test]
fn a_commit_keeps_a_files_mode_and_follows_the_users_line_endings() {
    let lab = Lab::new();
    lab.git(&["config", "core.autocrlf", "true"]);
    lab.write_script("tool.sh", "true");
    lab.git(&["add", "--chmod=+x", "tool.sh"]);
    lab.commit();
    lab.model.on("WORK", [bash("echo false >> tool.sh"), write("added.txt", "one\r\n"), say("ok")]);
    let run = complete(lab.run(json!({"task": "WORK", "worktree": true})));
    lab.muster(&["apply", run["runId"].text(), "--branch", "work"]).exited(0);
    assert!(lab.git(&["ls-tree", "work", "tool.sh"]).starts_with("100755 "));
    assert_eq!(lab.git(&["show", "work:tool.sh", "work:added.txt"]), "#!/bin/sh\ntrue\nfalse\none\n");
}
