//! Submodules, and clones inside the checkout.

use super::*;

const SUBMODULE: &str = "git init -q ../lib; seq 9 > ../lib/a; echo node_modules > ../lib/.gitignore
    git -C ../lib add .; git -C ../lib commit -qm a
    git -c protocol.file.allow=always submodule -q add ../lib sub; git commit -qm sub";

#[test]
fn a_submodule_is_there_as_the_user_has_it_and_edits_in_it_come_back() {
    let lab =
        Lab::new(&format!("{SUBMODULE}; echo mine >> sub/a; mkdir sub/node_modules; echo x > sub/node_modules/x"));
    let before = lab.everything();
    let work =
        lab.child("w", r#"test -z "$(git status --porcelain)"; test -f sub/node_modules/x; git -C sub log -1 >&2"#);
    assert_eq!((contents(work.tree.path()), &work.patch), (contents(&lab.repo), &Patch::default()));
    let work = lab.work_in(work.tree, "sed -i 1s/1/child/ sub/a; echo new > sub/new");
    assert_eq!(work.patch.files, ["sub/a", "sub/new"]);
    assert_eq!(lab.everything(), before);
    work.assert_round_trip(&lab);
}

#[test]
fn a_submodules_commit_keeps_the_worktree() {
    let lab = Lab::new(SUBMODULE);
    lab.child("a", "git -C sub commit -q --allow-empty -m b").assert_kept("submodule sub");
    lab.child("b", "git rm -q --cached sub").assert_kept("submodule sub");
    lab.sh("git submodule -q deinit sub");
    let work = lab.child("c", r#"test -d sub; test -z "$(git status --porcelain)"; echo x > x"#);
    assert_eq!(work.remove(), Removal::Removed);
}

#[test]
fn an_untracked_clone_is_there_too() {
    let lab = Lab::new("git init -q inner; cd inner; echo a > a; git add a; git commit -qm a");
    let work = lab.child("w", "echo b >> inner/a; git add -A 2>&1");
    assert_eq!(work.patch.files, ["inner/a"]);
    work.assert_round_trip(&lab);
}

#[test]
fn a_snapshot_sees_into_nested_and_ignored_clones() {
    let lab = Lab::new(&format!(
        "{SUBMODULE}; echo repos > .gitignore; git init -q inner; git clone -q ../lib repos/team/lib"
    ));
    assert!(!lab.changes("echo x > repos/notes").changed);
    let changes = lab.changes("echo edit | tee -a inner/x sub/a repos/team/lib/a");
    assert_eq!(changes.files.unwrap(), ["inner/x", "repos/team/lib/a", "sub/a"]);
    assert_eq!(changes.diff.matches("\n+edit\n").count(), 3);
}
