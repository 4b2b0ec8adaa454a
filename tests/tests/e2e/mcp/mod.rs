//! `muster mcp`, as a client sees it. The real Claude Code and Codex are its clients in the external tests.

mod approvals;
mod ceiling;

use muster_testkit::{Gate, Lab, Rpc, Running, Signal, bash, say, wait_for, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, complete, each, ending};

struct Client {
    rpc: Rpc,
    /// What each request carries.
    meta: Value,
}

impl Client {
    fn new(lab: &Lab, flags: &[&str]) -> Self {
        Self::with_handshake(lab, flags, "lab", json!({}))
    }

    fn with_handshake(lab: &Lab, flags: &[&str], name: &str, capabilities: Value) -> Self {
        let mut rpc = Rpc::start(lab.muster_command(&["mcp"]).args(flags));
        let client = json!({"name": name, "version": "1"});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": client});
        assert_eq!(rpc.call("initialize", hello)["protocolVersion"], "2025-06-18");
        rpc.wire.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        Self { rpc, meta: json!({}) }
    }

    /// A client of the revision that has no handshake.
    fn current(lab: &Lab, capabilities: Value) -> Self {
        let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28",
                          "io.modelcontextprotocol/clientCapabilities": capabilities});
        Self { rpc: Rpc::start(&mut lab.muster_command(&["mcp"])), meta }
    }

    fn params(&self, arguments: Value) -> Value {
        json!({"name": "subagent", "arguments": arguments, "_meta": self.meta})
    }

    fn begin(&mut self, arguments: Value) -> u64 {
        self.rpc.request("tools/call", self.params(arguments))
    }

    /// A result's text, which starts with `ERROR` if the result is marked as one.
    #[track_caller]
    fn result(&mut self, call: u64) -> String {
        let result = self.rpc.response(call).unwrap();
        format!("{}{}", if result["isError"] == true { "ERROR " } else { "" }, result["content"][0]["text"].text())
    }

    #[track_caller]
    fn call(&mut self, arguments: Value) -> String {
        let call = self.begin(arguments);
        self.result(call)
    }

    fn cancel(&mut self, call: u64) {
        self.rpc
            .wire
            .send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": call}}));
    }
}

fn latest_run(lab: &Lab) -> String {
    wait_for("a run", || Some(lab.muster(&["list", "--json"]).json()["runs"][0]["runId"].as_str()?.to_owned()))
}

fn wait(lab: &Lab, id: &str) -> Value {
    lab.muster(&["wait", id, "--json"]).json()
}

#[test]
fn both_revisions_get_the_one_tool_and_its_answers() {
    let lab = Lab::new();
    lab.model.on("KID", [say("the answer")]);
    let mut current = Client::current(&lab, json!({}));
    let discovered = current.rpc.call("server/discover", json!({"_meta": current.meta}));
    assert_has!(discovered["supportedVersions"].to_string(), "2026-07-28", "2024-11-05");
    for mut client in [current, Client::new(&lab, &[])] {
        let tools = client.rpc.call("tools/list", json!({"_meta": client.meta}))["tools"].take();
        assert_eq!(each(&tools, "name"), ["subagent"]);
        assert_has!(tools[0]["description"], "reviewer: ");
        assert!(tools[0]["description"].text().len() < 2048, "Claude Code would cut it");
        assert!(client.call(json!({"task": "KID"})).starts_with("the answer"));
        assert_has!(client.call(json!({"agent": "reviwer", "task": "KID"})), "ERROR Nothing was done", "`reviewer`");
    }
}

#[test]
fn a_bad_line_gets_the_protocols_error_and_the_server_goes_on() {
    let lab = Lab::new();
    let too_long = format!("\"{}\"", "x".repeat(17 << 20));
    let bad: [(&[u8], Value, i64); 8] = [
        (b"{not json", Value::Null, -32700),
        (b"\xff\xfe", Value::Null, -32700),
        (b"[]", Value::Null, -32600),
        (too_long.as_bytes(), Value::Null, -32600),
        (br#"{"jsonrpc": "2.0", "id": {}, "method": "ping"}"#, Value::Null, -32600),
        (br#"{"id": "a", "method": "ping"}"#, json!("a"), -32600),
        (br#"{"jsonrpc": "2.0", "id": "b"}"#, json!("b"), -32600),
        (br#"{"jsonrpc": "2.0", "id": "c", "method": "tools/call", "params": 7}"#, json!("c"), -32602),
    ];
    for mut client in [Client::current(&lab, json!({})), Client::new(&lab, &[])] {
        client.rpc.wire.send(&json!({"jsonrpc": "2.0", "id": 99, "result": {}}));
        client.rpc.wire.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": 7}));
        for (line, id, code) in &bad {
            client.rpc.wire.send_line(line);
            let answer = client.rpc.wire.receive();
            assert_eq!((&answer["id"], answer["error"]["code"].as_i64()), (id, Some(*code)), "{answer}");
        }
        let meta = client.meta.clone();
        assert_eq!(client.rpc.error("no/such", json!({"_meta": meta}))["code"], -32601);
        assert_eq!(client.rpc.error("tools/call", json!({"name": "other", "_meta": meta}))["code"], -32602);
        assert_eq!(client.rpc.error("tools/call", json!({"arguments": [], "_meta": meta}))["code"], -32602);
        assert_has!(client.call(json!({"action": "guide"})), "# The subagent tool");
        assert_eq!(client.rpc.wire.close(), Some(0));
    }
}

#[test]
fn a_call_returns_in_time_with_progress_and_how_to_wait() {
    let (lab, gate) = (Lab::new(), Gate::new());
    lab.model.on("KID", [say("late answer").held_by(&gate)]);
    let mut client = Client::new(&lab, &["--call-timeout", "2s"]);
    client.meta["progressToken"] = "mine".into();
    let early = client.call(json!({"task": "KID"}));
    let id = latest_run(&lab);
    assert!(early.ends_with(&format!(r#"call subagent {{"action":"wait","id":"{id}"}}."#)), "{early}");
    assert_lacks!(early, "ERROR", "message");
    let progress = client.rpc.wire.receive_where(|message| message["method"] == "notifications/progress");
    assert_eq!(progress["params"]["progressToken"], "mine");
    assert_has!(progress["params"]["message"], id);

    // To cancel a mere wait stops nothing.
    let waiting = client.begin(json!({"action": "wait"}));
    client.cancel(waiting);
    assert_has!(client.call(json!({"action": "wait"})), "has not ended");
    gate.open();
    complete(wait(&lab, &id));
    assert_has!(client.call(json!({"action": "wait"})), "late answer");
}

#[test]
fn a_cancelled_call_stops_its_run_and_a_client_that_leaves_does_not() {
    let (lab, gate) = (Lab::new(), Gate::new());
    lab.model.on("KID", [say("late answer").held_by(&gate)]);
    let mut ids = Vec::new();
    for leaving in 1..=3 {
        let mut client = Client::new(&lab, &[]);
        let call = client.begin(json!({"task": "KID"}));
        gate.wait_for(leaving);
        ids.push(latest_run(&lab));
        match leaving {
            1 => {
                client.cancel(call);
                assert_eq!(client.rpc.wire.close(), Some(0));
                assert_eq!(ending(&wait(&lab, &ids[0])), "stopped");
            }
            2 => assert_eq!(client.rpc.wire.close(), Some(0)),
            _ => {
                let server = muster_testkit::Process::with_pid(client.rpc.wire.pid());
                server.signal(Signal::TERM);
                wait_until("the server to exit", || !lab.processes().iter().any(|it| it.pid == server.pid));
            }
        }
    }
    gate.open();
    let mut later = Client::new(&lab, &[]);
    assert_has!(later.call(json!({"action": "wait"})), r#"Action "list""#);
    assert_has!(later.call(json!({"action": "list"})), ids[0], ids[1], ids[2]);
    for id in &ids[1..] {
        assert_has!(later.call(json!({"action": "wait", "id": id})), "complete", "late answer");
    }
    drop(later);
    lab.wait_until_quiet();
}

#[test]
fn a_cancelled_wait_has_told_nothing() {
    let lab = Lab::new();
    let mut client = Client::new(&lab, &[]);
    for command in
        ["until test -f one; do sleep 0.05; done; echo FAULT; false", "until test -f two; do sleep 0.05; done"]
    {
        client.call(json!({"run": command, "async": true}));
    }
    lab.write("one", "");
    client.meta["progressToken"] = 1.into();
    let waiting = client.begin(json!({"action": "wait"}));
    client
        .rpc
        .wire
        .receive_where(|message| message["params"]["message"].as_str().is_some_and(|it| it.contains("failed")));
    client.cancel(waiting);
    client.call(json!({"action": "guide"}));
    lab.write("two", "");
    assert_has!(client.call(json!({"action": "wait"})), "ERROR", "FAULT");
}

#[test]
fn every_result_fits_its_client_and_names_the_files_with_the_rest() {
    let lab = Lab::new();
    let mut client = Client::new(&lab, &[]);
    let mut fitting = |arguments: Value| {
        let text = client.call(arguments);
        assert!(json!(text).to_string().len() <= 30_000 && text.lines().count() <= 2000, "{}", text.len());
        assert_lacks!(text, "to fit one result");
        text
    };
    let long = |n| json!({"run": format!("echo START{n}; seq 100000")});
    let three = fitting(json!({"tasks": [long(1), long(2), long(3)]}));
    assert_has!(three, "START1", "START2", "START3");
    let path = three.split("The whole answer is in ").nth(1).and_then(|rest| rest.split(']').next()).unwrap();
    assert_has!(lab.read(path), "\n100000");

    let many = fitting(json!({"tasks": [{"run": "seq 900", "count": 40}, {"run": "exit 7"}]}));
    assert_has!(many, "ERROR", "status 7", "The other steps are in", "To continue");
    fitting(json!({"run": "seq 100000 > numbers", "worktree": true}));
    assert_has!(fitting(json!({"action": "diff", "id": latest_run(&lab)})), "+1\n", "The whole patch is");
}

#[test]
fn a_child_gets_no_tool_even_through_a_program_that_clears_its_variables() {
    let lab = Lab::new();
    let client = Client::current(&lab, json!({}));
    let requests =
        [("tools/list", json!({"_meta": client.meta})), ("tools/call", client.params(json!({"task": "KID"})))];
    let lines =
        requests.map(|(method, params)| json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}));
    lab.write("requests", format!("{}\n{}\n", lines[0], lines[1]));
    let server = format!(r#"env -i HOME="$HOME" PATH="$PATH" '{}' mcp < requests; true"#, lab.binary().display());
    lab.model.on("OUTER", [bash(&server), say("done")]);
    complete(lab.run(json!({"task": "OUTER"})));
    assert_has!(lab.model.last("OUTER").last_tool_result(), r#""tools":[]"#, "You are a subagent yourself");
    assert!(lab.model.asked("KID").is_empty());
}

#[test]
fn with_another_default_backend_it_needs_no_pi() {
    let lab = Lab::new().with_env("MUSTER_PI", "/no/such/pi");
    lab.muster(&["doctor"]).exited(1);
    lab.settings(json!({"subagents": {"defaults": {"backend": "command", "command": "tr a-z A-Z"}}}));
    assert_has!(Client::new(&lab, &[]).call(json!({"task": "shout this"})), "SHOUT THIS");
    let checks = lab.muster(&["doctor", "--json"]).exited(0).json()["checks"].take();
    assert_eq!((checks[2]["name"].text(), checks[2]["health"].text()), ("pi", "ok"));

    lab.settings(
        json!({"subagents": {"defaults": {"backend": "codex"}, "backends": {"codex": {"command": "/no/codex"}}}}),
    );
    assert_has!(lab.muster(&["doctor"]).exited(1).stdout, "/no/codex");
}

#[test]
fn a_registration_has_the_flags_and_the_names_of_variables() {
    let lab = Lab::new().with_env("GROQ_API_KEY", "made-up").with_env("UNRELATED", "x");
    let printed = ["claude", "codex", "opencode", "cursor"].map(|client| {
        let mut command = lab.muster_command(&["mcp", "--config", client, "--sandbox", "--max-cost", "2.50"]);
        let finished = Running::start(&mut command, b"").finish().exited(0);
        finished.stderr + &finished.stdout.replace(lab.binary().canonicalize().unwrap().to_str().unwrap(), "MUSTER")
    });
    insta::assert_snapshot!(printed.join("\n"));
}
