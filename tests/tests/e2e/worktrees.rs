//! Work in worktrees stays apart until it is applied, and is never lost on the way.

use muster_testkit::{Lab, Signal, bash, say, wait_until};
use serde_json::json;

use crate::support::{Text, column, complete, each, ending};

on_both_hosts!(a_child_goes_on_in_its_worktree_after_a_pause_a_stop_and_a_kill);

#[test]
fn patches_are_shown_applied_and_discarded() {
    let lab = Lab::new();
    lab.write("draft.txt", "not committed\n");
    lab.model.on("LEFT", [bash("cat draft.txt built > left.txt; echo left > notes.txt"), say("ok")]);
    lab.model.on("RIGHT", [bash("echo right | tee right.txt > notes.txt; git commit -qm mine notes.txt"), say("ok")]);
    let step = |task, file| json!({"task": task, "acceptance": {"verify": [format!("test -f {file}")]}});
    let mut server = lab.serve();
    let steps = [step("LEFT", "left.txt"), step("RIGHT", "right.txt")];
    let before = lab.checkout();
    let run = complete(server.run(json!({"tasks": steps, "worktree": {"setup": "echo set up > built"}})));
    let (id, ids) = (run["runId"].text(), column(&run, "id"));
    before.assert_unchanged();
    assert!(!run["steps"][0]["worktree"]["path"].path().exists());
    assert_eq!(run["steps"][0]["worktree"]["files"], json!(["left.txt", "notes.txt"]));

    let patch = lab.muster(&["diff", id, "--step", ids[0].text()]).exited(0).stdout;
    assert_has!(patch, "+not committed", "+set up");
    assert_lacks!(patch, "draft.txt", "right");
    assert_eq!(server.call("worktree.diff", json!({"runId": id}))["steps"][0]["patch"], patch);

    let conflict = lab.muster(&["apply", id]).exited(1).stderr;
    let (first, second) = (ids[0].text(), ids[1].text());
    assert_has!(conflict, format!("error: Applied: {first}. {second} did not go in"), "notes.txt");
    assert_eq!(lab.git(&["status", "--porcelain"]), " M notes.txt\n?? draft.txt\n?? left.txt\n");
    assert_eq!(lab.read("notes.txt"), "left\n");
    let [left, right] = [0, 1].map(|index| json!({"runId": id, "step": ids[index]}));
    assert_has!(server.error("worktree.apply", right.clone()).to_string(), "notes.txt");
    assert_eq!(server.call("worktree.apply", left)["steps"][0]["outcome"], "already_applied");

    let gc = || lab.muster(&["gc", "--older-than", "0", "--json"]).exited(0).json();
    assert_has!(gc()["kept"][0]["reason"], "patch");
    server.call("worktree.discard", right);
    assert_has!(lab.muster(&["apply", id, "--step", ids[1].text()]).exited(2).stderr, "discarded");
    assert_eq!(gc()["removed"], json!([id]));
}

#[test]
fn a_setup_that_fails_starts_no_child_and_leaves_no_worktree() {
    let lab = Lab::new();
    let run = lab.run(json!({"task": "work", "worktree": {"setup": "echo no-$((6*7)) >&2; false"}}));
    assert_eq!((ending(&run).as_str(), lab.model.requests().len()), ("failed/spawn_error", 0));
    assert_has!(run["error"], "no-42");
    assert_eq!(lab.muster(&["gc", "--older-than", "0", "--json"]).json()["removed"], json!([run["runId"]]));
}

#[test]
fn a_follow_up_adds_to_a_patch_that_was_applied() {
    let lab = Lab::new();
    let turns =
        [bash("echo one | tee new.txt >> notes.txt"), say("ok"), bash("echo two | tee -a new.txt >> notes.txt")];
    lab.model.on("", turns.into_iter().chain([say("again")]));
    let run = complete(lab.run(json!({"task": "work", "worktree": true})));
    let id = run["runId"].text();
    lab.muster(&["apply", id]).exited(0);
    lab.muster(&["resume", id, "--message", "more"]).exited(0);
    assert_eq!(lab.muster(&["gc", "--older-than", "0", "--json"]).json()["removed"], json!([]));
    lab.muster(&["apply", id]).exited(0);
    assert_eq!([lab.read("notes.txt"), lab.read("new.txt")], ["first line\none\ntwo\n", "one\ntwo\n"]);

    lab.git(&["stash", "--include-untracked"]);
    lab.muster(&["apply", id]).exited(0);
    assert_eq!(lab.read("new.txt"), "one\ntwo\n", "what was undone goes in whole");
}

#[test]
fn a_kill_while_a_worktree_is_made_again_loses_nothing() {
    let slow_git = r#"case "$*" in *checkout-index*) test -f "$HOME/hang" && sleep 901;; esac; exec git "$@""#;
    let lab = Lab::new().with_program("git", slow_git);
    lab.model.on("", [bash("echo mine > work.txt"), say("ok"), say("again")]);
    let run = complete(lab.run(json!({"task": "work", "worktree": true})));
    let (id, hang) = (run["runId"].text(), lab.write(lab.home.join("hang"), ""));
    lab.muster(&["resume", id, "--message", "more", "--detach"]).exited(0);
    wait_until("the checkout to hang", || !lab.running("sleep 901").is_empty());
    lab.supervisor(id).signal(Signal::KILL);
    lab.wait_until_quiet();
    std::fs::remove_file(hang).unwrap();

    assert_has!(lab.muster(&["diff", id]).exited(0).stdout, "+mine");
    let run = complete(lab.muster(&["resume", id, "--json"]).json());
    assert_eq!(json!([run["output"], run["steps"][0]["worktree"]["files"]]), json!(["again", ["work.txt"]]));
    lab.wait_until_quiet();
}

fn a_child_goes_on_in_its_worktree_after_a_pause_a_stop_and_a_kill(lab: Lab) {
    let work = [1, 2, 3].map(|part| bash(&format!("echo {part} >> work.txt; sleep 90{part}")));
    lab.model.on("", work.into_iter().chain([say("done")]));
    let before = lab.checkout();
    let id = lab.detach(json!({"task": "work", "worktree": {"setup": "echo x >> \"$HOME/setups\""}}));
    let reach = |part: u8| wait_until("the next part", || !lab.running(&format!("sleep 90{part}")).is_empty());

    reach(1);
    assert_has!(lab.muster(&["diff", &id]).exited(0).stdout, "+1");
    assert_has!(lab.muster(&["apply", &id]).exited(2).stderr, "still running");
    lab.muster(&["pause", &id]).exited(0);
    lab.muster(&["resume", &id, "--detach"]).exited(0);
    reach(2);
    lab.muster(&["stop", &id]).exited(0);
    lab.muster(&["resume", &id, "--detach"]).exited(0);
    reach(3);
    lab.supervisor(&id).signal(Signal::KILL);
    complete(lab.muster(&["resume", &id, "--json"]).json());

    before.assert_unchanged();
    assert_eq!(each(&lab.muster(&["apply", &id, "--json"]).json()["steps"], "outcome"), ["applied"]);
    assert_eq!([lab.read("work.txt"), lab.read(lab.home.join("setups"))], ["1\n2\n3\n", "x\n"]);
    lab.wait_until_quiet();
}
