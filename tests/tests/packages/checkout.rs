//! `cargo xtask install`.

use muster_testkit::{Lab, paths};
use serde_json::json;

use crate::user::{assert_command_delegates, assert_pi_delegates, finish, manual, packages, sh, user, xtask};

/// A user whose `cargo xtask install` takes the binary under test, in place of a release build.
fn developer() -> Lab {
    let lab = user().with_env("XTASK", xtask()).with_env("BUILD", paths::muster());
    lab.with_program("cargo", r#"test "$1" = xtask && shift && exec "$XTASK" "$@" --binary "$BUILD""#)
}

#[test]
fn it_installs_upgrades_and_is_removed() {
    let lab = developer();
    let [install, remove] = manual("From a checkout");
    assert_has!(sh(&lab, &install).exited(0).stdout, ".local/bin to PATH");
    let outdated = lab.write(lab.home.join(".local/share/muster/extension/outdated.ts"), "");

    sh(&lab, &install).exited(0);
    assert_eq!((packages(&lab).len(), outdated.exists()), (1, false));
    sh(&lab, &format!("BUILD=/bin/false\n{install}")).exited(1);
    assert_pi_delegates(&lab);
    assert_command_delegates(&lab, &lab.home.join(".local/bin/muster"));

    sh(&lab, &remove).exited(0);
    assert_eq!(packages(&lab), [""; 0]);
    assert_eq!(sh(&lab, "find ~/.local -mindepth 2").exited(0).stdout, "");
}

#[test]
fn it_replaces_nothing_that_it_did_not_install() {
    let lab = developer();
    let clones_manifest = lab.read(paths::root().join("package.json"));
    for (prefix, file) in [("a", "a/bin/muster"), ("b", "b/share/muster/package.json")] {
        lab.write(file, &clones_manifest);
        assert_has!(sh(&lab, &format!("cargo xtask install --prefix {prefix}")).exited(1).stderr, "is in the way");
        assert_eq!(lab.read(file), clones_manifest);
    }
    assert_eq!(packages(&lab), [""; 0]);
}

#[test]
fn it_does_not_give_pi_a_second_copy() {
    let lab = developer();
    lab.settings(json!({"packages": [paths::root()]}));
    let refusal = sh(&lab, "cargo xtask install").exited(1).stderr;
    assert!(!lab.has(lab.home.join(".local")));

    let advice = refusal.split('`').nth(1).unwrap();
    sh(&lab, advice).exited(0);
    assert_eq!(packages(&lab), [""; 0]);
}

#[test]
fn without_pi_it_says_how_to_get_it() {
    let lab = user().with_env("PATH", "/nowhere");
    assert_has!(finish(lab.command(xtask()).arg("install")).exited(1).stderr, "pi is needed", "npm install");
    assert!(!lab.has(lab.home.join(".local")));
}
