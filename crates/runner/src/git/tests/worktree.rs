use super::*;

const DIRTY: &str = "sed 's/^1$/mine/' lines.txt > t; mv t lines.txt; echo draft > draft.txt; git rm -q old.txt";

fn assert_kept(work: &Work, reason: &str) {
    let removal = work.remove();
    assert!(matches!(&removal, Removal::Kept(why) if why.contains(reason)), "{removal:?}");
    assert!(work.tree.path().exists());
}

#[test]
fn starts_clean_with_the_callers_work() {
    let lab = Lab::new(DIRTY);
    let work = lab.child("w", "test -z \"$(git status --porcelain)\"; git clean -fdq; git checkout -q .");
    assert_eq!(contents(work.tree.path()), contents(&lab.repo));
    assert_eq!(work.patch, Patch::default());
    assert_eq!(work.apply().unwrap(), Applied::Empty);
    assert_eq!(restore(&work.tree, &work.file).unwrap(), Restored::StillThere);
    assert_eq!(work.remove(), Removal::Removed);
}

#[test]
fn a_patch_holds_every_kind_of_change() {
    let lab = Lab::new(DIRTY);
    let work = lab.child(
        "w",
        r"git checkout -qb topic; echo 10 >> lines.txt; git commit -qam b; git mv src/lib.txt moved.txt
          printf '\000\377' > blob; chmod +x draft.txt; ln -s nowhere link; : > empty; printf 'no end ' > tail",
    );
    assert_eq!(
        work.patch.files,
        ["blob", "draft.txt", "empty", "lines.txt", "link", "moved.txt", "src/lib.txt", "tail"]
    );
    assert_eq!((work.patch.files_changed, work.patch.insertions, work.patch.deletions), (8, 3, 0));
    work.assert_round_trip(&lab);
    assert!(!lab.repo.join("src").exists());
}

#[test]
fn files_folders_and_links_can_trade_places() {
    for script in [
        "rm old.txt; mkdir old.txt; echo x > old.txt/x; rm -r src; echo x > src",
        "mv src real; ln -s real src; rm old.txt; ln -s lines.txt old.txt",
    ] {
        let lab = Lab::new("");
        lab.child("w", script).assert_round_trip(&lab);
    }
}

#[test]
fn any_file_name_will_do() {
    let odd = if cfg!(target_os = "linux") { r"$(printf 'x\377')" } else { "x" };
    let each = format!(r#"for n in 'a b' -rf ':(top)*' 'q"\' é "$(printf 'l\nf')" "{odd}"; do echo x >> "./$n"; done"#);
    let mut lab = Lab::new(&each);
    let renamed = lab.repo.with_file_name("re: po\nsitory");
    fs::rename(&lab.repo, &renamed).unwrap();
    lab.repo = renamed;
    let work = lab.child("-w x", &each);
    assert_eq!(work.patch.files_changed, 7);
    work.assert_round_trip(&lab);
}

#[test]
fn works_before_the_first_commit_and_with_sha256() {
    let lab = Lab::unborn("--object-format=sha256");
    lab.sh("echo a > a; echo b > b; git add a");
    lab.child("w", "echo more >> a; rm b").assert_round_trip(&lab);
}

#[test]
fn leaving_the_starting_commit_does_not_undo_the_callers_work() {
    let lab = Lab::new(DIRTY);
    let work = lab.child("w", "git checkout -q --detach main; echo 10 >> lines.txt; git commit -qam b");
    assert_eq!(work.patch, Patch { files: vec!["lines.txt".into()], files_changed: 1, insertions: 1, deletions: 0 });
    work.apply().unwrap();
    assert_eq!(lab.sh("head -1 lines.txt; tail -1 lines.txt; cat draft.txt"), "mine\n10\ndraft\n");
}

#[test]
fn node_modules_is_linked_and_stays_out_of_the_patch() {
    for ignore in ["", "node_modules/", "node_modules"] {
        let lab = Lab::new(&format!("echo {ignore} > .gitignore; mkdir -p node_modules app/node_modules"));
        lab.sh("echo a > node_modules/a; echo b > app/node_modules/b");
        let base = base(&lab.repo.join("app")).unwrap().to_string().parse().unwrap();
        let tree = create(&base, &lab.dir.path().join("w")).unwrap();
        assert!(tree.cwd().join("node_modules").is_symlink());
        let work = Work::done_in(tree, "cat ../node_modules/a node_modules/b > out; git add -A; git commit -qm b");
        assert_eq!(work.patch.files, ["app/out"]);
        assert_eq!(work.remove(), Removal::Removed);
        assert_eq!(lab.sh("cat node_modules/a app/node_modules/b"), "a\nb\n");
    }
}

#[test]
fn what_setup_made_is_not_the_childs() {
    let lab = Lab::new("printf '.env\\ntarget/\\n' > .gitignore");
    let mut tree = lab.worktree("w");
    sh(tree.path(), "echo x > generated; echo x > .env; echo setup >> old.txt");
    tree.mark_baseline().unwrap();
    let tree = serde_json::from_str(&serde_json::to_string(&tree).unwrap()).unwrap();
    let work = Work::done_in(tree, "echo x > new; mkdir target; echo x > target/x");
    assert_eq!(work.patch.files, ["new"]);
    assert_eq!(work.remove(), Removal::Removed);
}

#[test]
fn keeps_what_a_patch_cannot_carry() {
    let lab = Lab::new("echo .env > .gitignore");
    assert_kept(&lab.child("a", "git init -q inner; echo x > inner/x"), "inner");
    assert_kept(&lab.child("b", "echo x > .env"), ".env");
    assert_kept(&lab.child("c", "mkdir new; echo x > new/.env; echo x > new/x"), ".env");
    assert_kept(&lab.child("d", "mkdir new; echo x > new/.env"), ".env");
    assert_kept(&lab.child("e", "echo x > old.txt; git commit -qam b; git checkout -q HEAD~"), "made commit");
}

#[test]
fn a_submodule_keeps_the_worktree_only_once_touched() {
    let lab = Lab::new("git init -q sub; git -C sub commit -q --allow-empty -m a; git add sub; git commit -qm sub");
    assert_eq!(lab.child("a", "test -z \"$(git status --porcelain)\"; echo x > x").remove(), Removal::Removed);
    assert_kept(&lab.child("b", "echo x > sub/x"), "sub");
    assert_kept(&lab.child("c", "git rm -q --cached sub"), "sub");
}

#[test]
fn keeps_a_worktree_whose_patch_is_stale_damaged_or_missing() {
    let lab = Lab::new("");
    let work = lab.child("w", "echo x > x");
    sh(work.tree.path(), "echo late > late");
    assert_kept(&work, "late");
    fs::write(&work.file, "rubbish").unwrap();
    assert_kept(&work, "git apply");
    fs::remove_file(&work.file).unwrap();
    assert_kept(&work, "cannot read");
    sh(work.tree.path(), "rm .git");
    assert_kept(&work, "no longer a git worktree");
    discard(&work.tree).unwrap();
    assert_eq!(lab.sh("git worktree list").lines().count(), 1);
}

#[test]
fn discard_leaves_no_trace_and_spares_the_users_worktrees() {
    let lab = Lab::new("git worktree add -q ../own; mv ../own ../unmounted");
    let tree = lab.worktree("w");
    assert!(matches!(create(tree.base(), tree.path()), Err(GitError::Occupied(_))));
    discard(&tree).unwrap();
    discard(&tree).unwrap();
    assert!(!tree.path().exists());
    assert_eq!(lab.sh("git for-each-ref refs/muster; ls .git/worktrees"), "own\n");
}

#[test]
fn many_at_once() {
    let lab = Lab::new(DIRTY);
    let base = base(&lab.repo).unwrap();
    std::thread::scope(|threads| {
        for n in 0..8 {
            let (lab, base) = (&lab, &base);
            threads.spawn(move || {
                let tree = create(base, &lab.dir.path().join(format!("{n}/w"))).unwrap();
                let work = Work::done_in(tree, &format!("echo {n} > out{n}"));
                assert_eq!(work.remove(), Removal::Removed);
                work.apply().unwrap();
                snapshot(&lab.repo).unwrap();
                discard(&work.tree).unwrap();
            });
        }
    });
    assert_eq!(lab.sh("cat out*"), "0\n1\n2\n3\n4\n5\n6\n7\n");
}
