//! `muster serve`.

use muster_testkit::{Gate, Lab, bash, say, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, column, complete, each};

fn request(id: u64, method: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": {}})
}

fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

fn numbers(events: &[Value]) -> Vec<u64> {
    events.iter().filter_map(|event| event["seq"].as_u64()).collect()
}

#[test]
fn each_bad_line_gets_the_specifications_error_and_the_server_goes_on() {
    let lab = Lab::new();
    let mut server = lab.serve();
    let unclosed = "[".repeat(100_000);
    let cases: [(&[u8], i64); 10] = [
        (b"{not json", -32700),
        (b"\xff\xfe", -32700),
        (unclosed.as_bytes(), -32700),
        (b"[]", -32600),
        (b"7", -32600),
        (br#"{"jsonrpc": "2.0", "method": 1}"#, -32600),
        (br#"{"jsonrpc": "1.0", "id": 1, "method": "run.list"}"#, -32600),
        (br#"{"jsonrpc": "2.0", "id": 1, "method": "no.such"}"#, -32601),
        (br#"{"jsonrpc": "2.0", "id": 1, "method": "run.get", "params": {}}"#, -32602),
        (br#"{"jsonrpc": "2.0", "id": 1, "method": "run.subscribe", "params": {"runId": "nope"}}"#, -32602),
    ];
    for (line, code) in cases {
        server.wire.send_line(line);
        assert_eq!(server.wire.receive()["error"]["code"], code, "for {:.60}", String::from_utf8_lossy(line));
    }
    assert!(server.call("initialize", json!({}))["protocolVersion"].is_number());
    assert_eq!(server.wire.close(), Some(0));
}

/// JavaScript writes these when a model stops in the middle of an emoji.
#[test]
fn half_a_surrogate_pair_does_not_lose_the_call() {
    let lab = Lab::new();
    lab.model.on("", [say("ok")]);
    let mut server = lab.serve();
    server.wire.send_line(r#"{"jsonrpc":"2.0","id":9,"method":"run.start","params":{"plan":{"task":"a \ud83d b"}}}"#);
    let started = server.response(9).unwrap();
    complete(server.call("run.wait", json!({"runId": started["runId"]})));
    assert!(lab.model.last("").mentions("a \u{fffd} b"));
}

#[test]
fn a_line_over_16_mib_is_refused_and_the_next_is_served() {
    let lab = Lab::new();
    let mut server = lab.serve();
    server.request("plan.check", json!({"plan": {"task": "x".repeat(16 << 20)}}));
    let refusal = server.wire.receive();
    assert_eq!((&refusal["id"], &refusal["error"]["code"]), (&Value::Null, &json!(-32600)));
    assert_has!(refusal["error"].to_string(), "16 MiB");

    let large = server.error("run.start", json!({"plan": {"task": "x".repeat(8 << 20)}}));
    assert_has!(large["data"]["message"], "8 MiB");
}

#[test]
fn a_batch_gets_one_reply_and_a_notification_none() {
    let lab = Lab::with_fake_pi();
    let mut server = lab.serve();
    let quiet = notification("run.list", json!({}));
    server.wire.send(&notification("no.such", json!({})));
    server.wire.send(&json!([quiet, quiet]));
    server.wire.send(&json!([request(101, "run.list"), quiet, 7, request(102, "no.such")]));

    let mut replies = server.wire.receive().as_array().unwrap().clone();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    let outline: Value = replies.iter().map(|reply| json!([reply["id"], reply["error"]["code"]])).collect();
    assert_eq!(outline, json!([[null, -32600], [101, null], [102, -32601]]));

    server.wire.send(&notification("run.start", json!({"plan": {"task": "work"}})));
    wait_until("the notification's run", || server.call("run.list", json!({}))["runs"][0]["state"] == "complete");
    assert_eq!(server.wire.backlog, [Value::Null; 0]);
}

#[test]
fn a_refused_plan_has_a_place_and_a_hint() {
    let lab = Lab::new();
    let mut server = lab.serve();
    for method in ["plan.check", "run.start"] {
        let error = server.error(method, json!({"plan": {"chain": [{"task": "a"}, {"agent": "reviwer"}]}}));
        assert_eq!((&error["code"], &error["data"]["path"]), (&json!(-32602), &json!("chain[1].agent")));
        assert_has!(error["data"]["hint"], "reviewer");
    }
    assert_eq!(server.call("run.list", json!({}))["runs"], json!([]));
}

#[test]
fn check_and_discover_agree_with_the_command_line() {
    let lab = Lab::with_fake_pi();
    let mut server = lab.serve();
    let plan = json!({"tasks": [{"task": "a"}, {"agent": "scout", "task": "b"}]});
    let checked = lab.muster_with_stdin(&["check", "-", "--json"], plan.to_string()).exited(0).json();
    assert_eq!(server.call("plan.check", json!({"plan": plan})), checked);

    let document = server.call("rpc.discover", json!({}));
    assert_eq!(document, lab.muster(&["schema", "rpc"]).json());
    let methods = each(&document["methods"], "name");
    assert!(methods.contains(&&json!("run.start")));
    for method in methods {
        let id = server.request(method.text(), json!({}));
        assert!(!server.response(id).is_err_and(|error| error["code"] == -32601), "{method} is not served");
    }
}

#[test]
fn a_subscription_has_history_then_live_events_without_a_gap() {
    let (lab, gate) = (Lab::new(), Gate::new());
    lab.model.on("FIRST", [say("one")]).on("SECOND", [bash("true").held_by(&gate), say("two")]);
    let mut server = lab.serve();
    let id = server.start_run(json!({"chain": [{"task": "FIRST"}, {"task": "SECOND"}]}));
    gate.wait_for(1);
    let subscription = server.call("run.subscribe", id.clone());
    let dropped = server.call("run.subscribe", id.clone());
    assert_eq!(server.call("run.unsubscribe", json!({"subscription": dropped})), true);
    gate.open();

    let events = server.events_until(&subscription, "run.completed");
    let all = numbers(&events);
    assert_eq!(all, (all[0]..=all[all.len() - 1]).collect::<Vec<_>>());
    let of_type = |name: &str| events.iter().filter(|event| event["type"] == name).collect::<Vec<_>>();
    assert_eq!(events[0]["type"], "run.started");
    assert_eq!([of_type("step.started").len(), of_type("step.completed").len()], [2, 2]);
    for live in [of_type("step.text"), of_type("step.tool")] {
        assert!(!live.is_empty() && live.iter().all(|event| event.get("seq").is_none()), "{live:?}");
    }
    complete(server.call("run.wait", id.clone()));
    assert!(server.wire.backlog.iter().all(|unread| unread["params"]["result"]["type"] != "run.completed"));

    // Another server has only the journal to go by.
    let mut later = lab.serve();
    let rest = later.call("run.subscribe", json!({"runId": id["runId"], "afterSeq": all[2]}));
    assert_eq!(numbers(&later.events_until(&rest, "run.completed")), all[3..]);
    assert_eq!(later.call("run.wait", id.clone()), server.call("run.get", id));
}

#[test]
fn stop_ends_one_run_while_other_calls_wait() {
    let (lab, gate) = (Lab::new(), Gate::new());
    lab.model.on("", [say("so far").interrupted_by(&gate)]);
    let mut server = lab.serve();
    let [stopped, other] = ["one", "two"].map(|task| server.start_run(json!({"task": task})));
    let [stopped_wait, other_wait] = [&stopped, &other].map(|id| server.request("run.wait", id.clone()));
    let log = ["logs", stopped["runId"].text()];
    wait_until("the text to arrive", || lab.muster(&log).stdout.contains("so far"));

    server.call("run.stop", stopped.clone());
    let run = server.response(stopped_wait).unwrap();
    assert_eq!((column(&run, "status"), column(&run, "output")), (vec![&json!("stopped")], vec![&json!("so far")]));
    assert_eq!(server.call("run.get", other)["state"], "running");
    gate.open();
    complete(server.response(other_wait).unwrap());
}

#[test]
fn closing_stdin_stops_the_runs_and_ends_every_process() {
    let lab = Lab::new();
    lab.model.on("", [bash("sleep 900")]);
    let mut server = lab.serve();
    let id = server.start_run(json!({"task": "work"}));
    wait_until("the command to start", || !lab.running("sleep 900").is_empty());
    assert_eq!(server.wire.close(), Some(0));
    lab.wait_until_quiet();
    assert_eq!(lab.muster(&["status", id["runId"].text(), "--json"]).json()["state"], "stopped");
}

#[test]
fn initialize_sets_the_context_of_later_runs_and_can_be_repeated() {
    let lab = Lab::new();
    lab.write("inner/file", "");
    lab.model.on("", [bash("basename $PWD"), say("ok")]);
    let mut server = lab.serve();
    for (cwd, model, thinking) in [("inner", "b", "high"), ("", "c", "low")] {
        let context = json!({"cwd": lab.repo.join(cwd), "model": format!("lab/{model}"), "thinking": thinking});
        server.call("initialize", context);
        complete(server.run(json!({"task": "work"})));
        let request = lab.model.last("");
        assert_eq!((request.model(), request.thinking()), (model, Some(thinking)));
        assert!(lab.repo.join(cwd).ends_with(request.last_tool_result().trim()));
    }
}
