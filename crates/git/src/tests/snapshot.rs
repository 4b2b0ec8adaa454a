use super::*;

const DIRTY: &str = "echo mine >> old.txt; echo draft > draft.txt; echo s > staged.txt; git add staged.txt";

#[test]
fn the_callers_earlier_work_is_no_change() {
    let lab = Lab::new(DIRTY);
    let before = lab.git_state();
    assert_eq!(lab.changes("touch lines.txt draft.txt"), Changes { files: Some(vec![]), ..Changes::default() });
    assert!(lab.git_state() == before);
}

#[test]
fn commits_edits_and_staging_are_changes() {
    let lab = Lab::new(DIRTY);
    let changes = lab.changes("echo 10 >> lines.txt; git commit -qm b lines.txt; rm draft.txt; echo n > n; git add n");
    assert!(changes.changed && changes.diff.contains("+10\n") && !changes.diff.contains("mine"));
    assert_eq!(changes.files.unwrap(), ["draft.txt", "lines.txt", "n"]);
    assert_eq!(changes.newly_staged, ["n"]);
}

#[test]
fn committing_what_was_there_changes_no_file() {
    let changes = Lab::new(DIRTY).changes("git commit -qam b");
    assert_eq!(changes, Changes { changed: true, files: Some(vec![]), ..Changes::default() });
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen() {
    let lab = Lab::new("git config core.trustctime false; touch -t 202001010000 old.txt; git add old.txt");
    lab.sh("touch -r old.txt .git/index");
    assert_eq!(lab.changes("echo new > old.txt; touch -r .git/index old.txt").files.unwrap(), ["old.txt"]);
}

#[test]
fn works_before_the_first_commit_and_during_a_conflict() {
    assert_eq!(Lab::unborn("").changes("echo a > a; git add a").newly_staged, ["a"]);
    let lab = Lab::new(
        "git checkout -qb other; echo a > old.txt; git commit -qam a; git checkout -q main
         echo b > old.txt; git commit -qam b; git merge other || true",
    );
    assert!(!lab.changes("true").changed);
    assert_eq!(lab.changes("echo c > old.txt").files.unwrap(), ["old.txt"]);
}

#[test]
fn names_are_from_the_root_and_results_are_bounded() {
    let lab = Lab::new("");
    let cwd = lab.repo.join("src");
    let before = snapshot(&lab.git, &cwd).unwrap();
    lab.sh("for n in $(seq 1100); do echo éé > src/$n; done");
    let changes = changes_since(&lab.git, &cwd, &before, 500).unwrap();
    let files = changes.files.unwrap();
    assert_eq!((&*changes.prefix, &*files[0], files.len()), ("src", "src/1", MAX_LISTED_FILES));
    assert!(changes.diff.len() < 550 && changes.diff.ends_with("is cut]\n"));
}

#[test]
fn ignored_files_do_not_count_and_newly_ignored_ones_are_not_deleted() {
    let lab = Lab::new("echo draft > draft.txt");
    assert_eq!(lab.changes("printf 'draft.txt\\nout\\n' > .gitignore; echo x > out").files.unwrap(), [".gitignore"]);
}

#[test]
fn nothing_is_written_to_the_repository() {
    let lab = Lab::new(DIRTY);
    let stamps = || lab.sh("find .git -printf '%p %s %T@\\n' | sort");
    let before = stamps();
    assert_eq!(lab.changes("echo x > x; echo 10 >> lines.txt").files.unwrap(), ["lines.txt", "x"]);
    assert_eq!(stamps(), before);
}

#[test]
fn a_snapshot_outlasts_pruning_and_tells_of_a_change_without_its_objects() {
    let lab = Lab::new(DIRTY);
    let changes = lab.changes("git reset -q; git gc -q --prune=now; echo t >> staged.txt");
    assert!(changes.diff.contains(" s\n+t\n"), "{}", changes.diff);
    assert!(!lab.changes("rm -r ../home/store").changed);
    let changes = lab.changes("rm -r ../home/store; echo x > x");
    assert!(changes.changed && changes.files.is_none());
}

#[test]
fn musters_own_folder_is_no_part_of_the_project() {
    let mut lab = Lab::new("mkdir state");
    lab.git = Git::new(Shim::for_tests(), &lab.repo.join("state"), lab.repo.join("state/store"));
    assert!(!lab.changes("echo x > state/journal").changed);
}

#[test]
fn a_folder_that_git_does_not_watch_gets_a_fingerprint() {
    let lab = Lab::new("echo scratch > .gitignore; mkdir scratch ../plain");
    for dir in [lab.repo.join("scratch"), lab.dir.path().join("plain")] {
        let before = snapshot(&lab.git, &dir).unwrap().to_string().parse().unwrap();
        assert_eq!(changes_since(&lab.git, &dir, &before, 100).unwrap(), Changes::default());
        sh(&dir, "echo x > x");
        assert_eq!(
            changes_since(&lab.git, &dir, &before, 100).unwrap(),
            Changes { changed: true, ..Changes::default() }
        );
    }
    assert!(matches!(Base::of(&lab.git, &lab.dir.path().join("plain")), Err(GitError::NotARepository(_))));
}

#[test]
fn a_damaged_token_is_refused() {
    assert!(r#"{"git":{"files":"--output=x","staged":""}}"#.parse::<Snapshot>().is_err());
}
