//! Installing from a git URL, with pi and with Cargo.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Stdio;
use std::{fs, thread};

use muster_testkit::{Lab, Tools, paths};

use crate::builds::with_dependencies_built;
use crate::user::{
    ask_pi, assert_command_delegates, assert_pi_delegates, cargo_home, finish, manual, packages, sh, user,
};

/// Commits the checkout as it is now, uncommitted changes included, to a new repository of the lab's.
fn publish(lab: &Lab, name: &str) -> PathBuf {
    let repository = lab.root.join("served/owner").join(name);
    let script = r#"git init --quiet "$0"; export GIT_DIR="$0/.git"
        git --work-tree=. add --all; git --work-tree=. commit --quiet --message Snapshot"#;
    finish(lab.command("sh").args(["-ec", script]).arg(&repository).current_dir(paths::root())).exited(0);
    repository
}

/// A user who has in `URL` a git server on loopback, with the checkout on it.
fn user_with_url() -> Lab {
    let lab = user();
    publish(&lab, "muster");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("git://{}/owner/muster", listener.local_addr().unwrap());
    let mut daemon = lab.command("git");
    daemon.args(["daemon", "--inetd", "--export-all", "--log-destination=none"]);
    daemon.arg(format!("--base-path={}/served", lab.root.display()));
    thread::spawn(move || {
        for stream in listener.incoming() {
            let socket = OwnedFd::from(stream.unwrap());
            daemon.stdin(socket.try_clone().unwrap()).stdout(socket).status().unwrap();
            // The command would otherwise hold the connection open.
            daemon.stdin(Stdio::null()).stdout(Stdio::null());
        }
    });
    lab.with_env("URL", url)
}

/// Leaves on `PATH` only what pi needs to install a package.
fn without_rust(lab: Lab) -> Lab {
    let folder = lab.root.join("few-programs");
    fs::create_dir(&folder).unwrap();
    for name in ["bash", "env", "git", "node", "npm", "pi", "sh"] {
        symlink(which::which_in(name, Some(Tools::get().unwrap().path()), "/").unwrap(), folder.join(name)).unwrap();
    }
    lab.with_env("PATH", folder)
}

#[test]
#[ignore = "it compiles muster again, so it is run before a release"]
fn pi_builds_the_binary_and_builds_it_again_for_an_update() {
    let (lab, _target) = with_dependencies_built(user_with_url());
    let debug_cargo = r#"if test "$1" = install; then set -- "$@" --debug; fi; exec "$REAL_CARGO" "$@""#;
    let lab = lab.with_env("REAL_CARGO", env!("CARGO")).with_program("cargo", debug_cargo);
    let [install, update, remove] = manual("From git, with pi");
    sh(&lab, &install).exited(0);
    assert_pi_delegates(&lab);

    lab.git(&["-C", "../served/owner/muster", "commit", "--quiet", "--allow-empty", "--message", "Next"]);
    // Offline, pi skips updates. The only source that it has is on loopback.
    assert_has!(sh(&lab, &format!("unset PI_OFFLINE\n{update}")).exited(0).stderr, "Building muster");
    assert_command_delegates(&lab, &lab.agent_dir.join("git/127.0.0.1/owner/muster/bin/muster"));

    sh(&lab, &remove).exited(0);
    assert_eq!((packages(&lab), lab.has(lab.agent_dir.join("git/127.0.0.1"))), (vec![], false));
}

#[test]
fn pi_says_what_is_missing_and_installs_nothing() {
    let mut lab = without_rust(user_with_url());
    let [install, _, _] = manual("From git, with pi");
    let needed = format!("Rust {} or later", env!("CARGO_PKG_RUST_VERSION"));
    assert_has!(sh(&lab, &install).exited(1).stderr, "`cargo` is not on PATH", needed, "release archive");

    for (cargo, problem) in [
        ("echo cargo 1.9.0", format!("needs {needed}, and cargo is 1.9.0")),
        ("echo no default toolchain >&2; exit 1", "failed (no default toolchain)".into()),
        (r#"test "$1" = --version && echo cargo 1.1000.0"#, "cargo failed.\nIt needs a C compiler".into()),
    ] {
        lab = lab.with_program("cargo", cargo);
        assert_has!(sh(&lab, &install).exited(1).stderr, problem);
    }
    assert_eq!((packages(&lab), lab.has(lab.agent_dir.join("git/127.0.0.1"))), (vec![], false));
}

#[test]
fn with_a_binary_of_the_users_own_pi_builds_nothing() {
    let lab = without_rust(user_with_url());
    let [install, _, _] = manual("From git, with pi");
    finish(lab.command("sh").args(["-ec", &install]).env("MUSTER_BIN", paths::muster())).exited(0);
    assert_has!(ask_pi(&lab), "Cannot start muster", "Run `cargo build --release` in");
    assert_pi_delegates(&lab.with_env("MUSTER_BIN", paths::muster()));
}

/// Cargo's clones of one repository. They are in the real `CARGO_HOME`, as another would rebuild every dependency.
struct Clones(String);

impl Drop for Clones {
    fn drop(&mut self) {
        let folders = ["git/db", "git/checkouts"].map(|folder| cargo_home().join(folder));
        for clone in folders.iter().flat_map(fs::read_dir).flatten().flatten() {
            if clone.file_name().to_string_lossy().starts_with(&self.0) {
                fs::remove_dir_all(clone.path()).ok();
            }
        }
    }
}

#[test]
#[ignore = "it compiles muster again, so it is run before a release"]
fn cargo_installs_the_command() {
    let (lab, _target) = with_dependencies_built(user());
    let name = lab.root.file_name().unwrap().to_str().unwrap().to_owned();
    let (url, root) = (format!("file://{}", publish(&lab, &name).display()), lab.home.join(".cargo"));
    let _clones = Clones(format!("{name}-"));
    let lab = lab.with_env("URL", url).with_env("CARGO_INSTALL_ROOT", &root);
    // Offline, Cargo clones not even a local URL. Asked for a crate that is not there, it clones and stops.
    let cloned = sh(&lab, r#"CARGO_NET_OFFLINE=false cargo install --git "$URL" no-such-crate"#).exited(101);
    assert_has!(cloned.stderr, "could not find `no-such-crate`");

    let [install, remove] = manual("From git, with Cargo");
    sh(&lab, &format!("{} --debug", install.trim())).exited(0);
    assert_command_delegates(&lab, &root.join("bin/muster"));

    sh(&lab, &remove).exited(0);
    assert!(!lab.has(root.join("bin/muster")));
}
