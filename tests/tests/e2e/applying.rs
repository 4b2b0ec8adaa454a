//! `apply`: what is offered, what is recorded, and what an interruption leaves.

use std::path::PathBuf;

use muster_testkit::{Lab, Running, Signal, Tmux, bash, call, say, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, column, complete, each};

/// One step whose work is rejected, and one whose work is verified.
fn bad_and_good(lab: &Lab) -> Value {
    lab.model.on("KID bad", [bash("touch bad.txt"), say("ok")]).on("KID good", [bash("touch good.txt"), say("ok")]);
    let checks = json!({"verify": ["test ! -f bad.txt"], "maxFinalizationTurns": 0});
    json!({"tasks": [{"task": "KID bad", "acceptance": checks}, {"task": "KID good", "acceptance": checks}], "worktree": true})
}

/// A run whose patch changes this many files.
fn many_files(lab: &Lab, count: usize) -> String {
    (0..count).for_each(|number| drop(lab.write(format!("d/{number:04}"), "old\n")));
    lab.commit();
    let command = "sed -i s/old/new/ d/*; echo done";
    complete(lab.run(json!({"backend": "command", "command": command, "task": "x", "worktree": true})))["runId"]
        .text()
        .into()
}

fn applied(lab: &Lab, id: &str) -> Vec<bool> {
    column(&lab.status(id), "worktree").iter().map(|worktree| worktree["applied"].as_bool().unwrap()).collect()
}

#[test]
fn only_complete_work_is_offered_and_applied_is_recorded() {
    let lab = Lab::new();
    let (before, run) = (lab.checkout(), lab.run(bad_and_good(&lab)));
    let (id, [bad, good]) = (run["runId"].text(), [0, 1].map(|index| run["steps"][index]["id"].text()));
    let shown = lab.muster(&["status", id]).stdout;
    assert_has!(shown, format!("muster apply {id} --step {good}"), format!("muster diff {id} --step {bad}"));
    assert_eq!(shown.matches("muster apply").count(), 1);
    assert_has!(lab.muster(&["apply", id, "--step", bad, "--only", "complete"]).exited(2).stderr, "is failed");

    lab.apply_checked(&before, &run);
    assert_eq!((before.changes(), applied(&lab, id)), (vec![PathBuf::from("good.txt")], vec![false, true]));
    let shown = lab.muster(&["status", id]).stdout;
    assert_has!(shown, "+0 -0, applied");
    assert_lacks!(shown, "muster apply");
    assert_has!(lab.read(run["runDir"].path().join("summary.md")), "applied");
    std::fs::remove_file(run["runDir"].path().join("status.json")).unwrap();
    assert_eq!(applied(&lab, id), [false, true], "the journal has it");

    let all = lab.serve().call("worktree.apply", json!({"runId": id}));
    assert_eq!(each(&all["steps"], "outcome"), ["applied", "already_applied"]);
    assert_has!(all["warnings"][0], bad, "acceptance_rejected");
    assert_eq!(lab.muster(&["gc", "--older-than", "0", "--json"]).json()["removed"], json!([id]));
}

#[test]
fn the_tool_offers_complete_work_only() {
    let lab = Lab::new();
    let apply = call("subagent", json!({"action": "apply", "only": "complete"}));
    let turns = [call("subagent", bad_and_good(&lab)), apply, call("subagent", json!({"action": "status"})), say("ok")];
    lab.model.rule(move |request| request.user_text().contains("PARENT").then(|| turns[request.turn()].clone()));
    lab.parent("PARENT");
    let told = lab.model.last("PARENT").tool_results();
    assert_has!(told[0], r#""only":"complete""#, "not accepted");
    assert_has!(told[2], "applied");
    assert_lacks!(told[2], r#""apply""#);
    assert_eq!(lab.git(&["status", "--porcelain"]), "?? good.txt\n");
}

#[test]
fn on_a_terminal_rejected_work_needs_a_yes() {
    let lab = Lab::new();
    let run = lab.run(bad_and_good(&lab));
    let script = r#"for _ in 1 2; do "$0" apply "$1"; echo "exit $?"; done; sleep 900"#;
    let terminal =
        Tmux::start(&lab, (150, 30), &["sh", "-c", script, lab.binary().to_str().unwrap(), run["runId"].text()]);
    terminal.wait_for_line(&["Apply that work too?"]);
    terminal.keys(&["Enter"]);
    terminal.wait_for_line(&["exit 1"]);
    assert_eq!(lab.git(&["status", "--porcelain"]), "");
    terminal.keys(&["y", "Enter"]);
    terminal.wait_for_line(&["exit 0"]);
    assert!(lab.has("bad.txt") && lab.has("good.txt"));
}

#[test]
fn a_patch_is_applied_while_its_run_goes_on() {
    let lab = Lab::new();
    let step = |command: &str| json!({"backend": "command", "command": command, "task": "x", "worktree": true});
    let id = lab.detach(json!({"tasks": [step("touch done; echo ok"), step("sleep 901")]}));
    wait_until("the first step", || lab.status(&id)["steps"][0]["status"] == "complete");
    wait_until("the second step", || !lab.running("sleep 901").is_empty());
    lab.muster(&["apply", &id, "--only", "complete"]).exited(0);
    assert_eq!(applied(&lab, &id), [true, false]);
    lab.muster(&["stop", &id]).exited(0);
    assert_eq!(applied(&lab, &id), [true, false]);
}

#[test]
fn an_interrupted_apply_leaves_all_or_nothing_and_no_litter() {
    const FILES: usize = 1500;
    let lab = Lab::new();
    let id = many_files(&lab, FILES);
    let is_staging = || std::fs::read_dir(&lab.repo).unwrap().count() > 3;
    let is_swapping = || lab.read("d/0000") == "new\n";
    let moments: [(Signal, &dyn Fn() -> bool); 4] = [
        (Signal::KILL, &is_staging),
        (Signal::INT, &is_staging),
        (Signal::KILL, &is_swapping),
        (Signal::INT, &is_swapping),
    ];
    for (signal, has_come) in moments {
        let mut apply = Running::start(&mut lab.muster_command(&["apply", &id]), b"");
        while !has_come() && !apply.has_exited() {}
        if !apply.has_exited() {
            apply.signal(signal);
        }
        apply.finish();
        if signal == Signal::KILL {
            lab.muster(&["list"]).exited(0);
        }
        let changed = lab.git(&["status", "--porcelain", "--ignored"]).lines().count();
        assert!(changed == 0 || (changed == FILES && applied(&lab, &id) == [true]), "{changed} files after {signal:?}");
        lab.git(&["checkout", "."]);
    }
    lab.wait_until_quiet();
}

#[test]
fn damaged_records_lose_no_patch() {
    let lab = Lab::new();
    let id = many_files(&lab, 1);
    let patch = lab.status(&id)["steps"][0]["worktree"]["patchPath"].path();
    let gc = || lab.muster(&["gc", "--older-than", "0"]).exited(0).stdout;
    lab.write(patch.with_file_name("worktree.json"), "");
    assert_has!(gc(), "kept", "damaged");
    assert_has!(lab.muster(&["apply", &id]).exited(1).stderr, "damaged", "git apply");
    assert_has!(lab.muster(&["diff", &id]).exited(0).stdout, "+new");
    std::fs::remove_file(patch.with_file_name("worktree.json")).unwrap();
    assert_has!(gc(), "kept", "not applied");
    lab.muster(&["discard", &id]).exited(0);
    assert_has!(gc(), "removed 1");
}

/// A step with no model, whose child is this script.
pub(crate) fn script(command: &str) -> Value {
    json!({"backend": "command", "command": format!("{command}; echo done"), "task": "Do the work"})
}

#[test]
fn results_become_branches_commits_or_conflict_markers() {
    let lab = Lab::new();
    let own = "git checkout -qb topic; echo one > notes.txt; git -c user.name=c -c user.email=c@c commit -qam Mine";
    let run = complete(lab.run(json!({"tasks": [script(own), script("echo two > notes.txt")], "worktree": true})));
    let (id, [one, two]) = (run["runId"].text(), [0, 1].map(|index| run["steps"][index]["id"].text()));
    assert_has!(run["warnings"].to_string(), "(topic) are not in your repository");
    assert_has!(lab.muster(&["diff", id, "--stat"]).stdout, "notes.txt |", "1 file changed");

    assert_has!(lab.muster(&["apply", id, "--branch", "both"]).exited(1).stderr, "No branch was made", "{step}");
    let made = lab.serve().call("worktree.apply", json!({"runId": id, "branch": "try/{step}"}));
    let subjects = [0, 1].map(|index| made["steps"][index]["commits"][0]["subject"].text());
    assert_eq!(subjects, ["Mine", "Do the work"]);
    assert_eq!(lab.git(&["show", &format!("try/{two}:notes.txt")]), "two\n");
    assert_eq!(lab.git(&["status", "--porcelain"]), "");
    assert_eq!(lab.muster(&["gc", "--older-than", "0", "--dry-run", "--json"]).json()["removed"], json!([id]));

    lab.muster(&["apply", id, "--step", one, "--commit"]).exited(0);
    assert_eq!(lab.git(&["log", "-1", "--format=%s"]) + &lab.git(&["status", "--porcelain"]), "Mine\n");
    assert_has!(lab.muster(&["apply", id, "--step", two, "--3way"]).exited(1).stdout, "markers in notes.txt");
    assert_has!(lab.read("notes.txt"), "one\n=======\ntwo");
}

#[test]
fn a_branch_that_a_child_makes_in_the_checkout_is_named_once() {
    let lab = Lab::new();
    lab.git(&["branch", "mine"]);
    let run = complete(lab.run(json!({"chain": [script("git branch stray"), script("true")]})));
    assert_eq!(run["warnings"].as_array().unwrap().len(), 1);
    assert_has!(run["warnings"][0], "step-1", "new branches: stray");
}
