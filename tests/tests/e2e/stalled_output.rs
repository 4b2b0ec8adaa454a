//! `muster run` when nobody reads its stdout or stderr.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use muster_testkit::{Lab, Process, Signal, say, wait_for, wait_until};
use serde_json::{Value, json};

/// A stream that takes no more until its other end, which comes second, is read.
fn full_stream() -> (OwnedFd, UnixStream) {
    let (mut writer, reader) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    while !writer.write(&[b'\n'; 512]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {}
    writer.set_nonblocking(false).unwrap();
    (writer.into(), reader)
}

fn state(lab: &Lab) -> Value {
    lab.muster(&["list", "--json"]).json()["runs"][0]["state"].clone()
}

#[test]
fn a_full_stderr_holds_up_neither_the_deadline_nor_the_result_nor_the_exit() {
    let lab = Lab::new().with_env("MUSTER_LOG", "trace");
    let plan = json!({"backend": "command", "task": "x", "command": "sleep 900", "timeoutMs": 300});
    lab.write("plan.json", plan.to_string());
    let (stderr, _unread) = full_stream();
    let mut command = lab.muster_command(&["run", "plan.json", "--json"]);
    let mut muster = command.stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();

    assert_eq!(wait_for("muster to exit", || muster.try_wait().unwrap()).code(), Some(1));
    let run: Value = serde_json::from_slice(&muster.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(run["stopReason"], "timeout");
}

#[test]
fn a_pager_on_both_streams_gets_everything_in_order() {
    let lab = Lab::new();
    lab.write("plan.json", json!({"backend": "command", "task": "x", "command": "echo the answer"}).to_string());
    let (both, mut pager) = full_stream();
    let mut muster =
        lab.muster_command(&["run", "plan.json"]).stdout(both.try_clone().unwrap()).stderr(both).spawn().unwrap();
    wait_until("the run to end", || state(&lab) == "complete");

    let mut text = String::new();
    pager.read_to_string(&mut text).unwrap();
    assert_has!(text, "run ", "started", "complete");
    assert!(text.ends_with("the answer\n") && muster.wait().unwrap().success(), "{}", text.trim());
}

#[test]
fn a_full_stdout_keeps_no_pool_alive_and_gives_way_to_a_signal() {
    let lab = Lab::new();
    lab.model.on("WORK", [say("the answer")]);
    let (stdout, _unread) = full_stream();
    let mut muster = lab.muster_command(&["run", "-t", "WORK"]).stdout(stdout).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the run to end", || state(&lab) == "complete");
    wait_until("muster alone to be left", || lab.processes().len() == 1);

    Process::with_pid(muster.id()).signal(Signal::TERM);
    assert_eq!(wait_for("muster to exit", || muster.try_wait().unwrap()).code(), Some(1));
}
