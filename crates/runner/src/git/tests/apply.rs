use super::*;

fn replace(line: u8, text: &str) -> String {
    format!("sed 's/^{line}$/{text}/' lines.txt > t; cat t > lines.txt; rm t")
}

#[test]
fn merges_with_nearby_changes_and_keeps_permissions() {
    let lab = Lab::new("");
    let (left, right) = (lab.child("a", &replace(3, "left")), lab.child("b", &replace(5, "right")));
    lab.sh(&format!("{}; git add .; {}; chmod 600 lines.txt", replace(1, "staged"), replace(7, "mine")));
    for work in [&left, &right] {
        assert_eq!(work.apply().unwrap(), Applied::Changed { files: vec!["lines.txt".into()] });
    }
    assert_eq!(left.apply().unwrap(), Applied::Already);
    assert_eq!(lab.sh("echo $(cat lines.txt)"), "staged 2 left 4 right 6 mine 8 9\n");
    assert!(lab.sh("ls -l lines.txt").starts_with("-rw-------"));
}

#[test]
fn a_conflict_changes_nothing_and_names_the_files() {
    for (child, caller, file) in [
        ("echo a > old.txt", "echo b > old.txt", "old.txt"),
        ("echo a > old.txt", "rm old.txt", "old.txt"),
        ("rm old.txt", "echo b > old.txt", "old.txt"),
        (r"printf '\000a' > old.txt", r"printf '\000b' > old.txt", "old.txt"),
        ("echo a > new", "echo new > .gitignore; echo b > new", "new"),
        ("echo a > new", "mkdir new; echo b > new/b", "new"),
        ("mkdir new; echo a > new/a", "echo b > new", "new/a"),
        ("mkdir new; echo a > new/a", "ln -s src new", "new/a"),
    ] {
        let lab = Lab::new("");
        let work = lab.child("w", &format!("echo fine > fine; {child}"));
        lab.sh(caller);
        let before = contents(&lab.repo);
        let result = work.apply();
        assert!(matches!(&result, Err(ApplyError::Conflict { files }) if files == &[file]), "{caller}: {result:?}");
        assert_eq!(contents(&lab.repo), before);
    }
}

#[test]
fn a_failed_write_puts_everything_back() {
    use super::super::{repo::Repo, swap::swap_in};
    let lab = Lab::new("");
    let repo = Repo::open(&lab.repo).unwrap();
    let entry = repo.tracked(&repo.index()).unwrap().pop().map(|file| file.entry);
    let before = contents(&lab.repo);
    // The last one fails, as the folder is not empty.
    let mut edits: Vec<_> = ["lines.txt", "a/b/new", "src"].map(|path| (path.into(), entry.clone())).into();
    edits.push(("old.txt".into(), None));
    assert!(matches!(swap_in(&repo, &edits), Err(ApplyError::Git(_))));
    assert_eq!(contents(&lab.repo), before);
    assert!(!lab.repo.join("a").exists());
}

#[test]
fn survives_gc_until_discarded() {
    let lab = Lab::new("seq 9 > draft.txt");
    let work = lab.child("w", "echo 10 >> draft.txt");
    assert_eq!(work.remove(), Removal::Removed);
    lab.sh("seq 0 9 > draft.txt; git gc -q --prune=now");
    work.apply().unwrap();
    assert_eq!(lab.sh("cat draft.txt"), lab.sh("seq 0 10"));
    discard(&work.tree).unwrap();
    lab.sh("git gc -q --prune=now; git fsck");
    assert!(matches!(work.apply(), Err(ApplyError::Git(GitError::BaselineGone(_)))));
}
