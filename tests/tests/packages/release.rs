//! What `cargo xtask dist` makes.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use muster_testkit::{Lab, paths};
use serde_json::{Value, json};

use crate::user::{ask_pi, assert_command_delegates, assert_pi_delegates, finish, manual, packages, sh, user, xtask};

/// A user who has downloaded a release of the binary under test, and has the tarball's path in `TARBALL`.
pub fn user_with_release() -> Lab {
    static RELEASE: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
        let lab = user();
        finish(lab.command(xtask()).args(["dist", "--out", "out", "--binary"]).arg(paths::muster())).exited(0);
        let out = lab.repo.join("out");
        let files = [&out, &out.join("npm")].map(|folder| fs::read_dir(folder).unwrap()).into_iter().flatten();
        let files = files.map(|file| file.unwrap().path()).filter(|file| file.is_file());
        files.map(|file| (file.strip_prefix(&out).unwrap().into(), fs::read(&file).unwrap())).collect()
    });
    let lab = user();
    let files: Vec<PathBuf> = RELEASE.iter().map(|(name, bytes)| lab.write(name, bytes)).collect();
    lab.with_env("TARBALL", files.iter().find(|file| file.extension().unwrap() == "tgz").unwrap())
}

/// Makes an unpacked release claim to be for a processor that no test runs on.
fn make_foreign(lab: &Lab, folder: &Path) {
    let mut manifest: Value = serde_json::from_str(&lab.read(folder.join("package.json"))).unwrap();
    assert!(manifest["os"] == json!(["linux"]) && manifest["cpu"][0].is_string(), "{manifest}");
    manifest["cpu"] = json!(["mips"]);
    lab.write(folder.join("package.json"), manifest.to_string());
}

#[test]
#[ignore = "it packs a release, so it is run before one"]
fn the_archive_gives_the_command_and_the_tool() {
    let lab = user_with_release();
    let [install] = manual("From a release archive");
    sh(&lab, &install).exited(0);
    assert_command_delegates(&lab, &lab.home.join(".local/bin/muster"));
    assert_pi_delegates(&lab);

    let [_, remove] = manual("From a checkout");
    sh(&lab, &remove).exited(0);
    assert_eq!(packages(&lab), [""; 0]);
}

#[test]
#[ignore = "it packs a release, so it is run before one"]
fn both_files_have_a_checksum_and_the_same_contents() {
    let lab = user_with_release();
    assert_has!(sh(&lab, "sha256sum -c *.sha256").exited(0).stdout, ".tar.gz: OK", ".tgz: OK");
    sh(&lab, "tar -xzf *.tar.gz; tar -xzf *.tgz; diff -r muster-*/ package").exited(0);

    let read = |file| lab.read(Path::new("package").join(file));
    assert_has!(read("completions/muster.bash"), "complete -F", "resume");
    assert_has!(read("completions/muster.fish"), "complete -c muster");
    assert_has!(read("completions/_muster"), "#compdef muster");
    assert_has!(read("THIRD-PARTY-LICENSES"), "\ntokio 1.", "Tokio Contributors");
    assert_lacks!(read("THIRD-PARTY-LICENSES"), "proptest", "muster-core");
    assert_lacks!(read("package.json"), "postinstall", "private");
    for file in ["LICENSE", "README.md", "schemas/plan.schema.json", "schemas/openrpc.json", "prompts/review-loop.md"] {
        assert_eq!(read(file), lab.read(paths::root().join(file)));
    }
    let sections = sh(&lab, "test -x package/bin/muster; readelf --sections package/bin/muster").exited(0).stdout;
    assert_lacks!(sections, ".symtab", ".debug_info");
}

#[test]
#[ignore = "it packs a release, so it is run before one"]
fn the_tarball_installs_into_pi() {
    let lab = user_with_release();
    let [install, remove] = manual("From an npm tarball");
    sh(&lab, &install).exited(0);
    assert_pi_delegates(&lab);
    let command = lab.agent_dir.join("npm/node_modules/.bin/muster");
    assert_command_delegates(&lab, &command);

    let next = "tar -xzf *.tgz; echo next >package/README.md; tar -cf next.tar package; TARBALL=$PWD/next.tar";
    sh(&lab, &format!("{next}\n{install}")).exited(0);
    assert_eq!(lab.read(lab.agent_dir.join("npm/node_modules/pi-muster/README.md")), "next\n");
    assert_eq!(packages(&lab).len(), 1);

    sh(&lab, &remove).exited(0);
    assert_eq!((packages(&lab), command.exists()), (vec![], false));
}

#[test]
#[ignore = "it packs a release, so it is run before one"]
fn another_platforms_release_is_refused_by_name() {
    let lab = user_with_release();
    sh(&lab, "tar -xzf *.tgz").exited(0);
    make_foreign(&lab, Path::new("package"));

    let [install, _] = manual("From an npm tarball");
    let refused = sh(&lab, &format!("tar -cf foreign.tar package; TARBALL=$PWD/foreign.tar\n{install}")).exited(1);
    assert_has!(refused.stderr, "EBADPLATFORM", "mips");
    assert_eq!(packages(&lab), [""; 0]);

    sh(&lab, "pi install ./package").exited(0);
    assert_has!(ask_pi(&lab), "is the release for linux-mips. Install one for linux-");
}

#[test]
#[ignore = "it packs a release, so it is run before one"]
fn a_binary_of_another_version_is_not_released() {
    let lab = user();
    let old = lab.write_script("old", "echo muster 0.0.1");
    let refused = finish(lab.command(xtask()).args(["dist", "--out", "out", "--binary"]).arg(old)).exited(1);
    assert_has!(refused.stderr, "muster 0.0.1", env!("CARGO_PKG_VERSION"));
    assert_eq!(fs::read_dir(lab.repo.join("out")).unwrap().count(), 0);
}
