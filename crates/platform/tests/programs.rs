//! Running programs, under the shim for tests. The real shim is tested through the `muster` binary.
#![cfg(test)]
#![cfg(unix)]

use std::fs;
use std::io::{Read, Seek};
use std::path::Path;
use std::time::Duration;

use muster_platform::process::{Capture, Ending, Finished, Input, Marker, Program, Shim, Stdout, Tail, marked};
use muster_platform::shell;
use tokio_util::sync::CancellationToken;

fn sh(script: &str) -> Program {
    Program::new(shell::argv(script))
}

fn run(program: Program, stdout: Stdout) -> Finished {
    let capture = Capture { stdout, ..Capture::default() };
    program.run_blocking(&Shim::for_tests(), capture, &CancellationToken::new()).unwrap()
}

fn wait_for(file: &Path) {
    while !file.exists() {
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_program_gets_its_folder_its_input_and_only_the_variables_that_it_inherits() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("input"), "read;").unwrap();
    let program = sh(r#"cat; cat input; echo "$CARGO_PKG_NAME;$CARGO_PKG_VERSION;$CARGO"; echo why >&2; exit 3"#)
        .cwd(folder.path())
        .stdin(Input::File(folder.path().join("input")))
        .envs([("CARGO_PKG_VERSION", "set")])
        .inherit_only(|name| name == "PATH" || name == "CARGO_PKG_NAME");
    let finished = run(program, Stdout::Head(100));
    assert_eq!(finished.stdout.text(), "read;read;muster-platform;set;\n");
    assert_eq!(finished.stderr.text(), "why\n");
    assert!(matches!(finished.ending, Ending::Exited(status) if status.code() == Some(3)));
}

#[test]
fn stdout_can_go_to_a_file() {
    let mut file = tempfile::tempfile().unwrap();
    assert!(run(sh("echo there"), Stdout::File(file.try_clone().unwrap())).success());
    let mut text = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
    assert_eq!(text, "there\n");
}

#[test]
fn a_program_that_writes_too_much_is_ended_and_its_first_bytes_are_kept() {
    let finished = run(sh("echo first; yes"), Stdout::Head(8));
    assert_eq!((finished.ending, finished.stdout.text().as_str()), (Ending::TooMuchOutput, "first\ny\n"));
    assert!(run(sh("printf 12345678"), Stdout::Head(8)).success());
}

#[test]
fn a_missing_program_could_not_start() {
    let finished = run(Program::new(["no-such-program"]), Stdout::Discard);
    assert!(matches!(finished.ending, Ending::Exited(status) if status.could_not_start()));
    assert!(finished.stderr.text().contains("no-such-program"));
}

#[test]
fn cancelling_ends_the_whole_tree() {
    let folder = tempfile::tempdir().unwrap();
    let cancel = CancellationToken::new();
    let marker = Marker::unique();
    let program = sh("(trap '' TERM; touch up; sleep 600) & sleep 600").cwd(folder.path()).marker(marker.clone());
    let finished = std::thread::scope(|scope| {
        let running = scope.spawn(|| program.run_blocking(&Shim::for_tests(), Capture::default(), &cancel));
        wait_for(&folder.path().join("up"));
        assert!(marked(&marker).len() >= 2);
        cancel.cancel();
        running.join().unwrap().unwrap()
    });
    assert_eq!(finished.ending, Ending::Cancelled);
    assert_eq!(marked(&marker), []);
}

#[tokio::test]
async fn a_program_times_out_and_the_blocking_call_works_inside_a_runtime() {
    let capture = Capture { timeout: Duration::from_millis(10), ..Capture::default() };
    let finished = sh("sleep 600").run_blocking(&Shim::for_tests(), capture, &CancellationToken::new());
    assert_eq!(finished.unwrap().ending, Ending::TimedOut);
}

#[test]
fn a_tail_counts_what_it_drops_and_shows_no_half_character() {
    let mut tail = Tail::new(4);
    for piece in ["abcdefg", "é", "xyz"] {
        tail.push(piece.as_bytes());
    }
    assert_eq!((tail.dropped(), tail.text().as_str()), (8, "xyz"));
}
