//! Filtered, large and changing files, which reach no repository.

use super::*;

const ENCRYPTED: &str = "git config filter.crypt.clean 'tr a-z n-za-m'; git config filter.crypt.smudge 'tr a-z n-za-m'
    echo '*.key filter=crypt' > .gitattributes; (echo secret; seq 9) | tee a.key > b.key; git add .; git commit -qm keys
    echo unsaved >> b.key; echo secret > new.key";

fn stored_text(lab: &Lab, objects: &Path) -> String {
    lab.sh(&format!("GIT_OBJECT_DIRECTORY='{}' git cat-file --batch --batch-all-objects", objects.display()))
}

#[test]
fn a_filtered_files_plain_text_is_in_no_repository() {
    let lab = Lab::new(ENCRYPTED);
    assert_eq!(lab.changes("echo secret >> a.key; touch b.key").files.unwrap(), ["a.key"]);
    let work =
        lab.child("w", r#"test -z "$(git status --porcelain)"; git checkout -q .; echo more >> b.key; rm a.key"#);
    assert_eq!(work.patch.files, ["a.key", "b.key"]);
    for objects in
        [lab.repo.join(".git/objects"), lab.git.objects(), work.tree.path().with_extension("git").join("objects")]
    {
        let stored = stored_text(&lab, &objects);
        assert!(!stored.contains("secret") && !stored.contains("unsaved"), "{}", objects.display());
    }
    work.assert_round_trip(&lab);
}

#[test]
fn a_filtered_file_merges_with_what_the_user_did_meanwhile() {
    let lab = Lab::new(ENCRYPTED);
    let tree = lab.worktree("w");
    lab.sh("sed -i s/^2$/mine/ a.key");
    lab.work_in(tree, "sed -i s/^8$/child/ a.key").apply().unwrap();
    assert_eq!(lab.sh("echo $(cat a.key)"), "secret 1 mine 3 4 5 6 7 child 9\n");
}

#[test]
fn leaving_the_starting_commit_does_not_undo_a_filtered_files_edits() {
    let lab = Lab::new(ENCRYPTED);
    assert_eq!(lab.child("w", "git checkout -q main; echo x > x").patch.files, ["x"]);
}

#[test]
fn a_large_file_is_copied_but_not_stored() {
    let lab = Lab::new("head -c 9000000 /dev/urandom > data.bin");
    assert!(!lab.changes("true").changed);
    assert_eq!(lab.changes("echo more >> data.bin").files.unwrap(), ["data.bin"]);
    let work = lab.child("w", "git add -A; git clean -fdq; wc -c < data.bin > size");
    assert_eq!(work.patch.files, ["size"]);
    assert!(sh(&lab.git.home(), "du -sm store trees/w.git").lines().all(|line| line.starts_with("1\t")));
    work.assert_round_trip(&lab);
    lab.child("gone", "rm data.bin").assert_round_trip(&lab);
}

#[test]
fn a_file_that_no_patch_can_hold_keeps_the_worktree() {
    let lab = Lab::new("");
    let work = lab.child("w", "truncate -s 300M model.bin; echo x > x");
    assert_eq!((&work.patch.files, &work.patch.left_out), (&vec!["x".to_owned()], &vec!["model.bin".into()]));
    work.assert_kept("model.bin");
}

#[test]
fn files_that_come_and_go_fail_nothing() {
    use std::sync::atomic::{AtomicBool, Ordering};
    let (lab, is_over) = (Lab::new("mkfifo pipe"), AtomicBool::new(false));
    let made = std::thread::scope(|threads| {
        threads.spawn(|| {
            for size in (0..100_000).step_by(7919).cycle().take_while(|_| !is_over.load(Ordering::Relaxed)) {
                fs::write(lab.repo.join("busy.log"), vec![b'x'; size]).unwrap();
                let _ = (size % 3 == 0).then(|| fs::remove_file(lab.repo.join("busy.log")));
                std::thread::yield_now();
            }
        });
        let create = |n: u8| {
            Worktree::create(&lab.git, &Base::of(&lab.git, &lab.repo)?, &lab.dir.path().join(n.to_string()), None)
        };
        let made: Result<Vec<_>, _> = (0..4).map(create).collect();
        is_over.store(true, Ordering::Relaxed);
        made
    });
    assert_eq!(made.unwrap().len(), 4);
}

#[test]
fn a_worktree_that_is_made_again_after_an_apply_has_the_same_patch() {
    let lab = Lab::new(&format!("{ENCRYPTED}; echo '*.example' > .worktreeinclude"));
    let first = lab.child("w", "echo more >> b.key; rm new.key; echo rule > AGENTS.md; echo x > env.example");
    first.assert_round_trip(&lab);
    first.tree.remove_files(&lab.git).unwrap();
    let mut tree = first.tree.clone();
    tree.restore(&lab.git, &first.files).unwrap();
    assert_eq!(lab.work_in(tree, "").patch, first.patch);
}
