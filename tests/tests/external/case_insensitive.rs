//! Worktrees on a disk that ignores case, as those of macOS and Windows do. Here that is exFAT.

use std::fs;
use std::process::Command;

use muster_testkit::{Lab, Running};
use serde_json::{Value, json};

use crate::isolation::{isolated, must};
use crate::support::{Text, complete};

#[test]
fn a_rename_that_changes_only_case_reaches_the_checkout() {
    isolated(&["exfat-fuse", "exfatprogs"], || {
        let lab = Lab::new();
        let (image, disk) = (lab.root.join("image"), lab.root.join("disk"));
        fs::File::create(&image).unwrap().set_len(256 << 20).unwrap();
        fs::create_dir(&disk).unwrap();
        must(Command::new("mkfs.exfat").arg(&image));
        // With a cache, the kernel would go on showing a file under the name that it has lost.
        let options = "loop,entry_timeout=0,attr_timeout=0";
        must(Command::new("mount").args(["-t", "exfat-fuse", "-o", options]).arg(&image).arg(&disk));
        let lab = lab.with_env("MUSTER_HOME", disk.join("state"));
        let repo = disk.join("repo");
        let sh =
            |script: &str| Running::start(lab.command("sh").args(["-ec", script]).current_dir(&repo), b"").finish();
        fs::create_dir(&repo).unwrap();
        sh("git init -q; mkdir src; seq 3 | tee readme.md edited.txt src/lib.rs; git add .; git commit -qm a")
            .exited(0);
        assert!(repo.join("README.MD").exists());

        let renames = "git mv readme.md README.md; git mv edited.txt Edited.txt; echo 4 >> Edited.txt; git mv src t; git mv t Src";
        let run: Value = complete(lab.run(json!({"run": renames, "worktree": true, "cwd": repo})));
        lab.muster(&["apply", run["runId"].text()]).exited(0);
        assert_eq!(
            sh("echo $(LC_ALL=C ls) Src/* $(cat edited.txt)").stdout,
            "Edited.txt README.md Src Src/lib.rs 1 2 3 4\n"
        );
        must(Command::new("umount").arg(&disk));
    });
}
