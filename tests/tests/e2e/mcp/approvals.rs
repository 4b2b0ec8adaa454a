//! An approval reaches the person through the client, or else through a terminal.

use muster_testkit::Lab;
use serde_json::{Value, json};

use super::{Client, latest_run, wait};
use crate::support::{Text, complete, ending};

fn plan() -> Value {
    json!({"chain": [{"approve": "Ship it?"}, {"run": "echo shipped >> log; cat log"}]})
}

fn says(is_yes: bool) -> Value {
    json!({"action": "accept", "content": {"approve": is_yes}})
}

fn with_dialogs(lab: &Lab, flags: &[&str], name: &str) -> Client {
    Client::with_handshake(lab, flags, name, json!({"elicitation": {}}))
}

impl Client {
    /// The ID of the next dialog.
    fn dialog(&mut self) -> Value {
        let mut request = self.rpc.wire.receive_where(|message| message["method"] == "elicitation/create");
        assert_has!(request["params"]["message"], "Ship it?");
        request["id"].take()
    }

    fn answer(&mut self, dialog: Value, result: Value) {
        self.rpc.wire.send(&json!({"jsonrpc": "2.0", "id": dialog, "result": result}));
    }
}

#[test]
fn only_the_persons_yes_goes_on() {
    let lab = Lab::new();
    let (waits, declined) = ("The user can, with `muster reply", "stopped (declined)");
    let answers = [
        ("lab", json!({"action": "cancel"}), waits),
        ("lab", json!({"action": "accept", "content": {}}), waits),
        ("codex-mcp-client", json!({"action": "decline"}), waits),
        ("lab", json!({"action": "decline"}), declined),
        ("lab", says(false), declined),
        ("lab", says(true), "shipped"),
    ];
    for (name, answer, outcome) in answers {
        assert!(!lab.has("log"));
        let mut client = with_dialogs(&lab, &[], name);
        let (call, dialog) = (client.begin(plan()), client.dialog());
        client.answer(dialog, answer);
        assert_has!(client.result(call), outcome);
    }
}

#[test]
fn with_no_dialogs_the_result_says_how_and_the_model_cannot_answer() {
    let lab = Lab::new();
    let mut client = Client::new(&lab, &["--call-timeout", "1h"]);
    let (asked, id) = (client.call(plan()), latest_run(&lab));
    assert_has!(asked, "Ship it?", format!("`muster reply {id} yes`"), r#""action":"wait""#);
    assert_has!(client.call(json!({"action": "reply", "message": "yes"})), "ERROR", "only a person");
    let waiting = client.begin(json!({"action": "wait"}));
    lab.muster(&["reply", &id, "yes"]).exited(0);
    assert_has!(client.result(waiting), "shipped");
}

#[test]
fn a_dialog_outlives_its_call_but_not_its_question() {
    let lab = Lab::new();
    let mut client = with_dialogs(&lab, &["--call-timeout", "1s"], "lab");
    let returned_with_a_dialog_open = |client: &mut Client| {
        client.call(plan());
        let id = latest_run(&lab);
        while !client.call(json!({"action": "wait", "id": id})).contains("Ship it?") {}
        (id, client.dialog())
    };
    let (id, dialog) = returned_with_a_dialog_open(&mut client);
    client.answer(dialog, says(true));
    complete(wait(&lab, &id));

    let (id, dialog) = returned_with_a_dialog_open(&mut client);
    lab.muster(&["reply", &id, "no"]).exited(0);
    let withdrawn = client.rpc.wire.receive_where(|message| message["method"] == "notifications/cancelled");
    assert_eq!(withdrawn["params"]["requestId"], dialog);
    assert_eq!(ending(&wait(&lab, &id)), "stopped/declined");
}

/// `status` reads a run at once, while the server's own view of it lags by a moment.
#[test]
fn a_dialog_for_a_question_that_has_just_been_asked_stays_open() {
    let lab = Lab::new();
    let mut client = with_dialogs(&lab, &[], "lab");
    let questions = ["1. Ship it?", "2. Ship it?", "3. Ship it?", "4. Ship it?"];
    client.call(json!({"chain": questions.map(|text| json!({"approve": text})), "async": true}));
    for text in questions {
        while !client.call(json!({"action": "status"})).contains(text) {}
        let dialog = client.dialog();
        client.call(json!({"action": "status"}));
        assert!(client.rpc.wire.backlog.iter().all(|message| message["method"] != "notifications/cancelled"));
        client.answer(dialog, says(true));
    }
    complete(wait(&lab, &latest_run(&lab)));
}

#[test]
fn a_dismissed_dialog_ends_a_later_calls_wait() {
    let lab = Lab::new();
    let mut client = with_dialogs(&lab, &["--call-timeout", "1h"], "lab");
    client.call(json!({"chain": plan()["chain"], "async": true}));
    while !client.call(json!({"action": "status"})).contains("Ship it?") {}
    client.meta["progressToken"] = 1.into();
    let (dialog, waiting) = (client.dialog(), client.begin(json!({"action": "wait"})));
    client.rpc.wire.receive_where(|message| message["method"] == "notifications/progress");
    client.answer(dialog, json!({"action": "cancel"}));
    assert_has!(client.result(waiting), "The user can, with `muster reply");
}

#[test]
fn in_the_current_revision_a_retry_carries_the_answer_and_starts_nothing() {
    let lab = Lab::new();
    let mut client = Client::current(&lab, json!({"elicitation": {"form": {}}}));
    let mut params = client.params(plan());
    let asked = client.rpc.call("tools/call", params.clone());
    assert_eq!(asked["resultType"].text(), "input_required");
    assert_has!(asked["inputRequests"]["approval"]["params"]["message"], "Ship it?");
    params["inputResponses"] = json!({"approval": says(true)});
    assert_eq!(client.rpc.error("tools/call", params.clone())["code"], -32602);

    params["requestState"] = asked["requestState"].clone();
    let retry = client.rpc.request("tools/call", params);
    assert_has!(client.result(retry), "complete", "shipped");
    assert_eq!(lab.muster(&["list", "--json"]).json()["runs"].as_array().unwrap().len(), 1);
}
