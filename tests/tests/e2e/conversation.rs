//! The `conversation` methods, without pi: what is told and billed when runs cannot be read, or calls are aborted.

use std::fs;

use muster_testkit::{Lab, Rpc};
use serde_json::{Value, json};

use crate::support::Text;

fn command(shell: &str) -> Value {
    json!({"backend": "command", "task": "work", "command": shell})
}

fn begin(server: &mut Rpc, arguments: Value) -> Value {
    server.call("conversation.begin", json!({"arguments": arguments}))
}

fn change_where(server: &mut Rpc, wanted: impl Fn(&Value) -> bool) -> Value {
    let is_wanted =
        |message: &Value| message["method"] == "conversation.change" && wanted(&message["params"]["result"]);
    server.wire.receive_where(is_wanted)["params"]["result"].take()
}

fn take_news(server: &mut Rpc) -> Value {
    server.call("conversation.takeNews", json!({}))["news"].take()
}

/// A new server that has the account of a finished background run, after `damage` was done to that run's folder.
fn restored(lab: &Lab, damage: impl FnOnce(&std::path::Path)) -> Rpc {
    let mut plan = command("echo the answer");
    plan["async"] = true.into();
    let launch = begin(&mut lab.serve(), plan)["delivery"].take();
    lab.muster(&["wait", launch["runs"][0]["runId"].text()]).exited(0);
    damage(launch["runs"][0]["runDir"].path().as_ref());

    let mut server = lab.serve();
    server.call("conversation.restore", json!({"accounts": launch["accounts"]}));
    server.call("conversation.subscribe", json!({}));
    server
}

#[test]
fn a_run_that_cannot_be_read_for_a_while_is_still_told_once() {
    let lab = Lab::new();
    let (mut folder, aside) = (Default::default(), lab.root.join("aside"));
    let mut server = restored(&lab, |run| {
        folder = run.to_owned();
        fs::rename(run, &aside).unwrap();
        fs::create_dir(run).unwrap();
    });
    let unreadable = change_where(&mut server, |change| change["runs"][0].is_object());
    assert_has!(unreadable["runs"][0]["text"], "cannot be read just now");
    assert_eq!(take_news(&mut server), Value::Null);

    fs::rename(aside, folder).unwrap();
    change_where(&mut server, |change| change["hasNews"] == true);
    let news = take_news(&mut server);
    assert_has!(news["text"], "the answer");
    assert_eq!((&news["accounts"][0]["open"], take_news(&mut server)), (&json!(false), Value::Null));
}

#[test]
fn the_parent_hears_that_a_run_is_gone() {
    let lab = Lab::new();
    let mut server = restored(&lab, |run| fs::remove_dir_all(run).unwrap());
    let news = take_news(&mut server);
    assert_has!(news["text"], "there is no run");
    assert_eq!(news["accounts"][0]["open"], false);
}

#[test]
fn an_abort_that_overtakes_its_call_stops_a_foreground_run_and_only_ends_a_wait() {
    let lab = Lab::new();
    let mut server = lab.serve();
    let mut aborted = |call_id: u64, arguments: Value| {
        let pending = begin(&mut server, arguments)["pending"].take();
        server.call("conversation.abort", json!({"callId": call_id}));
        server.call("conversation.finish", json!({"callId": call_id, "pending": pending}))["runs"][0]["state"].take()
    };
    assert_eq!(aborted(1, command("sleep 900")), "stopped");

    let other = lab.detach(command("sleep 900"));
    assert_eq!(aborted(2, json!({"action": "wait", "id": other})), "running");
    assert_eq!(lab.status(&other)["state"], "running");
}
