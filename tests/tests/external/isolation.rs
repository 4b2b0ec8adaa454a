//! Runs a test where it can reach nothing outside itself, and leave no process behind.

use std::env;
use std::io::{Write, stderr};
use std::path::Path;
use std::process::Command;

use muster_testkit::{Tools, paths};

use crate::packages;

/// Set in the namespaces, to the folder that holds the unpacked packages.
const INSIDE: &str = "MUSTER_TEST_INSIDE";
/// Set where these tests must run, as in CI: a skip is then a failure.
const REQUIRED: &str = "MUSTER_TEST_NO_SKIP";

/// Runs `test` in fresh network, process, mount and host-name namespaces. The only network there is loopback, and
/// every process ends with the test. The files of the Debian `packages` are in their usual places, there alone.
///
/// ```ignore
/// #[test]
/// fn it_answers() {
///     // Anything that needs the network comes first. It runs twice, so keep what it installs.
///     isolated(&[], || {
///         let lab = Lab::new(); // its model listens on the namespace's loopback
///     });
/// }
/// ```
///
/// It starts this binary again for the one test that calls it, so call it once, on the test's own thread. Where
/// that cannot be done, it says on stderr that the test was skipped, and why.
pub fn isolated(packages: &[&str], test: impl FnOnce()) {
    if let Some(unpacked) = env::var_os(INSIDE) {
        furnish(Path::new(&unpacked));
        return test();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let ip = which::which("ip").is_err().then_some("iproute2");
    let packages: Vec<&str> = packages.iter().copied().chain(ip).collect();
    let unpacked = match may_unshare().and_then(|()| packages::unpack(&packages)) {
        Ok(unpacked) => unpacked,
        Err(why) => return skip(&name, &why),
    };
    Tools::get().unwrap();
    // The shell stays as process 1, to collect orphans.
    let mut inside = unshare();
    inside.args(["sh", "-c", r#""$@"; exit $?"#, "sh"]).arg(env::current_exe().unwrap());
    inside.args(["--exact", &name, "--include-ignored", "--nocapture"]);
    let ended = inside.env(INSIDE, unpacked).env("MUSTER_BIN", paths::muster()).output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&ended.stdout), String::from_utf8_lossy(&ended.stderr));
    print!("{stdout}{stderr}");
    assert!(ended.status.success() && stdout.contains(" 1 passed;"), "it failed in its namespaces");
}

/// Runs a command that sets something up, and returns its stdout.
#[track_caller]
pub fn must(command: &mut Command) -> String {
    let ended = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    assert!(ended.status.success(), "{command:?}: {}", String::from_utf8_lossy(&ended.stderr));
    String::from_utf8_lossy(&ended.stdout).into_owned()
}

fn unshare() -> Command {
    let mut unshare = Command::new("unshare");
    unshare.args(["--net", "--uts", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]);
    unshare
}

fn may_unshare() -> Result<(), String> {
    match unshare().arg("true").output() {
        Ok(ended) if ended.status.success() => Ok(()),
        Ok(ended) => Err(format!("it needs root and namespaces ({})", String::from_utf8_lossy(&ended.stderr).trim())),
        Err(error) => Err(format!("it needs Linux's `unshare` ({error})")),
    }
}

/// Written past the harness, which hides what a passing test prints.
fn skip(name: &str, why: &str) {
    assert!(env::var_os(REQUIRED).is_none(), "{REQUIRED} is set, and this test cannot run: {why}");
    stderr().write_all(format!("SKIPPED {name}: {why}\n").as_bytes()).unwrap();
}

fn furnish(unpacked: &Path) {
    for folder in ["usr/bin", "usr/sbin", "usr/lib"].into_iter().filter(|folder| unpacked.join(folder).exists()) {
        let (layers, target) = (format!("lowerdir={folder}:/{folder}"), format!("/{folder}"));
        must(Command::new("mount").args(["-t", "overlay", "overlay", "-o", &layers, &target]).current_dir(unpacked));
    }
    must(Command::new("ip").args(["link", "set", "lo", "up"]));
}

#[test]
fn a_test_has_only_loopback_and_its_own_processes() {
    isolated(&[], || {
        let links = must(Command::new("ip").args(["-oneline", "link", "show", "up"]));
        assert!(links.lines().count() == 1 && links.contains("LOOPBACK"), "{links}");
        assert!(muster_testkit::Process::with_pid(1).command.starts_with("sh -c"));
    });
}
