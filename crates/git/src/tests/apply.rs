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
fn a_patch_outlasts_the_history_that_it_started_from() {
    let lab = Lab::new("seq 9 > draft.txt");
    let work = lab.child("w", "echo 10 | tee -a draft.txt >> lines.txt");
    assert_eq!(work.remove(), Removal::Removed);
    lab.sh("seq 0 9 | tee draft.txt > lines.txt; rm -rf .git ../home/store; git init -q");
    work.apply().unwrap();
    assert_eq!(lab.sh("cat draft.txt lines.txt"), lab.sh("seq 0 10; seq 0 10"));
}

#[test]
fn no_save_is_lost_whenever_it_comes() {
    use std::io::Write;
    use std::sync::atomic::{AtomicBool, Ordering};
    let lab = Lab::new("mkdir d; for n in $(seq 100 160); do seq 20 > d/$n; done; git add .; git commit -qm d");
    let work = lab.child("w", "sed -i 1s/.*/child/ d/*");
    for pause_ms in [1, 15, 60, 250] {
        let is_over = AtomicBool::new(false);
        let (result, saves) = std::thread::scope(|threads| {
            let saving = threads.spawn(|| {
                let save = |_: &usize| {
                    let mut file = fs::File::options().append(true).open(lab.repo.join("d/130")).unwrap();
                    file.write_all(b"user\n").unwrap();
                    std::thread::sleep(std::time::Duration::from_millis(pause_ms));
                    !is_over.load(Ordering::Relaxed)
                };
                (0..).take_while(save).count() + 1
            });
            let result = work.apply();
            is_over.store(true, Ordering::Relaxed);
            (result, saving.join().unwrap())
        });
        let count = |word: &str, folder: &Path| contents(folder).concat().matches(word).count();
        let rescued = match &result {
            Err(ApplyError::Partial { backup, .. }) => count("user", backup),
            other => {
                assert_eq!(count("child", &lab.repo), if other.is_ok() { 61 } else { 0 }, "{other:?}");
                0
            }
        };
        assert!(count("user", &lab.repo) + rescued >= saves, "{result:?}");
        assert!(!lab.sh("ls -A").contains("muster"));
        lab.sh("git checkout -q .");
    }
}
