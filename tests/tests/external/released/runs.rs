//! Finished, paused, lost and live runs of the release, without worktrees.

use std::fs;

use muster_testkit::{Lab, Signal, say, structured, wait_until};
use serde_json::json;

use super::{assert_still_shows, before_upgrade, collect_garbage, listed_states, upgrade};
use crate::support::{Text, cents, column, complete, each, endings, gated};

#[test]
fn a_finished_run_is_shown_as_it_was_and_takes_a_follow_up() {
    let lab = before_upgrade();
    lab.model.on("LIST", [structured(json!({"items": ["a", "b"]})), say("listed")]);
    lab.model.on("SUM", [say("the sum"), say("the rest")]).on("ITEM", [say("seen")]);
    let then = complete(lab.run(json!({"chain": [
        {"task": "LIST", "as": "list", "outputSchema": {"type": "object"}},
        {
            "expand": {"from": {"output": "list", "path": "/items"}, "maxItems": 2},
            "parallel": {"task": "ITEM {item}"},
            "collect": {"as": "all"},
        },
        {"task": "SUM {outputs.all}", "acceptance": {"verify": ["true"]}},
    ]})));
    let id = then["runId"].text();

    let lab = upgrade(lab);
    assert_eq!(listed_states(&lab), ["complete"]);
    assert_still_shows(&lab.status(id), &then, "stored");
    fs::remove_file(then["runDir"].path().join("status.json")).unwrap();
    assert_still_shows(&lab.status(id), &then, "replayed");
    assert_has!(lab.muster(&["logs", id]).exited(0).stdout, "the sum");

    let last = then["steps"][3]["id"].text();
    let run = complete(lab.muster(&["resume", id, "--step", last, "--message", "AND?", "--json"]).json());
    assert_eq!(run["output"], "the rest");
    assert_eq!(lab.read(run["steps"][3]["earlierOutputs"][0]["outputPath"].path()), "the sum");
    assert_eq!(collect_garbage(&lab), [id]);
}

/// Starts a chain, and returns once its second step waits for the file `name`.
fn start_chain(lab: &Lab, name: &str) -> String {
    lab.model
        .on(&format!("WAIT {name}"), [gated(name), say("two")])
        .on("FIRST", [say("one")])
        .on("LAST", [say("three")]);
    let steps = ["FIRST".into(), format!("WAIT {name}"), "LAST {previous}".into()].map(|task| json!({"task": task}));
    let id = lab.detach(json!({"chain": steps}));
    wait_until("the second step", || lab.has(format!("{name}.waits")));
    id
}

#[test]
fn paused_and_lost_runs_are_resumed_or_stopped() {
    let lab = before_upgrade();
    let [paused, lost, unwanted] = ["paused", "lost", "unwanted"].map(|name| start_chain(&lab, name));
    lab.muster(&["pause", &paused]).exited(0);
    for id in [&lost, &unwanted] {
        lab.supervisor(id).signal(Signal::KILL);
    }
    lab.wait_until_quiet();
    let then = lab.status(&paused);

    let lab = upgrade(lab);
    assert_eq!(listed_states(&lab), ["paused", "lost", "lost"]);
    assert_still_shows(&lab.status(&paused), &then, "paused");
    assert_eq!(collect_garbage(&lab), [""; 0]);
    for id in [&paused, &lost] {
        let run = complete(lab.muster(&["resume", id, "--json"]).json());
        assert_eq!(column(&run, "output"), ["one", "two", "three"]);
        assert_eq!(cents(&run["usage"]["cost"]), 44, "each of the four replies is paid for once");
    }
    assert_eq!(lab.model.asked("FIRST").len(), 3, "no finished step runs again");
    assert_eq!(lab.muster(&["stop", &unwanted, "--json"]).exited(0).json()["state"], "stopped");
    assert_eq!(collect_garbage(&lab), [paused, lost, unwanted]);
    lab.wait_until_quiet();
}

#[test]
fn live_runs_are_steered_followed_stopped_and_taken_over() {
    let lab = before_upgrade();
    let [steered, stopped] = ["steered", "stopped"].map(|name| start_chain(&lab, name));

    let lab = upgrade(lab);
    assert_eq!(listed_states(&lab), ["running", "running"]);
    assert_eq!(endings(&lab.status(&steered)), ["complete", "running", "pending"]);
    assert_eq!(collect_garbage(&lab), [""; 0]);
    assert_has!(lab.muster(&["resume", &steered]).exited(2).stderr, "is running");

    let mut server = lab.serve();
    let subscription = server.call("run.subscribe", json!({"runId": steered}));
    lab.muster(&["steer", &steered, "TURN LEFT"]).exited(0);
    lab.muster_with_stdin(&["append", &steered, "-"], r#"{"task": "LAST again"}"#).exited(0);
    lab.write("steered", "");
    let events = server.events_until(&subscription, "run.completed");
    let numbers: Vec<u64> = events.iter().filter_map(|event| event["seq"].as_u64()).collect();
    assert_eq!(numbers, Vec::from_iter(1..=numbers.len() as u64));
    let run = complete(lab.muster(&["wait", &steered, "--json"]).json());
    assert_eq!(column(&run, "output"), ["one", "two", "three", "three"]);
    assert_eq!(each(&run["steps"][1]["steers"], "state"), ["delivered"]);
    assert!(lab.model.last("WAIT steered").mentions("TURN LEFT"));
    server.wire.close();

    assert_eq!(lab.muster(&["stop", &stopped, "--json"]).exited(0).json()["state"], "stopped");
    assert_eq!(complete(lab.muster(&["resume", &stopped, "--json"]).json())["output"], "three");
    lab.wait_until_quiet();
}
