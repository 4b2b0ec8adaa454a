//! Worktrees and patches that the release left.

use muster_testkit::{Lab, Signal, bash, say, wait_until};
use serde_json::{Value, json};

use super::{before_upgrade, collect_garbage, listed_states, upgrade};
use crate::support::{Text, complete, each};

/// Scripts a child that writes `one` to the file `name`, and `two` if it is asked again.
fn plan(lab: &Lab, name: &str, after_writing: &str) -> Value {
    let write = |line| bash(&format!("echo {line} >> {name}; {after_writing}"));
    lab.model.on(&format!("WRITE {name}"), [write("one"), say("done"), write("two"), say("done again")]);
    json!({"task": format!("WRITE {name}"), "worktree": true})
}

fn finish(lab: &Lab, plan: Value) -> String {
    complete(lab.run(plan))["runId"].text().to_owned()
}

fn apply(lab: &Lab, id: &str) -> String {
    each(&lab.muster(&["apply", id, "--json"]).exited(0).json()["steps"], "outcome")[0].text().to_owned()
}

fn worktrees(lab: &Lab) -> usize {
    lab.git(&["worktree", "list"]).lines().count() - 1
}

#[test]
fn a_patch_whose_worktree_was_removed_keeps_its_fate() {
    let lab = before_upgrade();
    let [unapplied, applied, extended, discarded] =
        ["unapplied", "applied", "extended", "discarded"].map(|name| finish(&lab, plan(&lab, name, "")));
    for id in [&applied, &extended] {
        apply(&lab, id);
    }
    lab.muster(&["discard", &discarded]).exited(0);
    assert_eq!(worktrees(&lab), 0);

    let lab = upgrade(lab);
    assert_eq!(apply(&lab, &applied), "already_applied");
    assert_has!(lab.muster(&["apply", &discarded]).exited(2).stderr, "discarded");
    lab.muster(&["resume", &extended, "--message", "more"]).exited(0);
    assert_eq!(collect_garbage(&lab), [applied, discarded]);

    assert_has!(lab.muster(&["diff", &unapplied]).exited(0).stdout, "unapplied", "+one");
    assert_eq!([apply(&lab, &unapplied), apply(&lab, &extended)], ["applied"; 2]);
    assert_eq!(["unapplied", "applied", "extended"].map(|file| lab.read(file)), ["one\n", "one\n", "one\ntwo\n"]);
    assert!(!lab.has("discarded"));
    assert_eq!(collect_garbage(&lab), [unapplied, extended]);
}

#[test]
fn a_worktree_that_was_kept_stays_until_it_is_applied_or_discarded() {
    let lab = before_upgrade();
    let [unapplied, applied] = ["unapplied", "applied"].map(|name| {
        let mut plan = plan(&lab, name, "");
        plan["keepBackground"] = true.into();
        finish(&lab, plan)
    });
    apply(&lab, &applied);

    let lab = upgrade(lab);
    assert_eq!(
        [&unapplied, &applied].map(|id| lab.status(id)["steps"][0]["worktree"]["applied"].take()),
        [false, true]
    );
    assert_eq!(collect_garbage(&lab), [applied]);
    assert_eq!(worktrees(&lab), 1);
    assert_has!(lab.muster(&["diff", &unapplied]).exited(0).stdout, "+one");
    assert_eq!(apply(&lab, &unapplied), "applied");
    lab.muster(&["discard", &unapplied]).exited(0);
    assert_eq!(collect_garbage(&lab), [unapplied]);
    assert_eq!(lab.git(&["for-each-ref", "refs/muster"]), "");
    assert_eq!(worktrees(&lab), 0);
    assert_eq!(["unapplied", "applied"].map(|file| lab.read(file)), ["one\n"; 2]);
}

#[test]
fn the_work_of_paused_lost_and_live_runs_is_shown_finished_and_applied() {
    let lab = before_upgrade();
    let names = ["paused", "lost", "live"];
    let ids = names.map(|name| lab.detach(plan(&lab, name, "sleep 901")));
    let [paused, lost, live] = &ids;
    wait_until("the children to have written", || lab.running("sleep 901").len() == 3);
    lab.muster(&["pause", paused]).exited(0);
    lab.supervisor(lost).signal(Signal::KILL);
    wait_until("only the live child to be left", || lab.running("sleep 901").len() == 1);

    let lab = upgrade(lab);
    assert_eq!(listed_states(&lab), ["paused", "lost", "running"]);
    assert_eq!(collect_garbage(&lab), [""; 0]);
    for (id, name) in ids.iter().zip(names) {
        assert_has!(lab.muster(&["diff", id]).exited(0).stdout, name, "+one");
    }
    assert_has!(lab.muster(&["apply", live]).exited(2).stderr, "still running");
    lab.muster(&["stop", live]).exited(0);

    for (id, name) in ids.iter().zip(names) {
        let run = complete(lab.muster(&["resume", id, "--json"]).json());
        assert_eq!(run["steps"][0]["worktree"]["files"], json!([name]));
        assert_eq!(apply(&lab, id), "applied");
        assert_eq!(lab.read(name), "one\n");
    }
    assert_eq!(collect_garbage(&lab), ids);
    assert_eq!(worktrees(&lab), 0);
    lab.wait_until_quiet();
}

#[test]
fn a_paused_worktrees_link_to_node_modules_becomes_a_copy() {
    let lab = before_upgrade();
    lab.sh("echo node_modules > .gitignore; mkdir node_modules; echo installed > node_modules/package");
    lab.model.on("", [bash("sleep 901"), bash("cat node_modules/package > seen; rm node_modules/*"), say("done")]);
    let id = lab.detach(json!({"task": "work", "worktree": true}));
    wait_until("the command", || !lab.running("sleep 901").is_empty());
    lab.muster(&["pause", &id]).exited(0);

    let lab = upgrade(lab);
    complete(lab.muster(&["resume", &id, "--json"]).json());
    assert_eq!(apply(&lab, &id), "applied");
    assert_eq!([lab.read("seen"), lab.read("node_modules/package")], ["installed\n"; 2]);
}
