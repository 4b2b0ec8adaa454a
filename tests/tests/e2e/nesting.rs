//! Children that delegate, and the cap on live children that all muster processes share.

use std::fs;

use muster_testkit::{Lab, Signal, Turn, bash, call, say, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, cents, column, complete, each, ending};

on_both_hosts!(a_tree_shares_one_slot_and_one_budget_and_its_powers_narrow, orders_cascade_down_one_subtree);

fn delegate(plan: Value) -> Turn {
    call("subagent", plan)
}

fn a_tree_shares_one_slot_and_one_budget_and_its_powers_narrow(lab: Lab) {
    let lab = lab.with_env("MUSTER_MAX_LIVE", "1");
    lab.agent("helper", "---\nspawns: '*'\n---\nHelp.\n");
    lab.model.on("LEAF", [say("from the leaf")]).on("SPENDER", [bash("true")]);
    let leaves = json!({"tasks": [{"agent": "helper", "task": "LEAF"}, {"agent": "helper", "task": "LEAF"}]});
    let turns = [
        delegate(json!({"agent": "scout", "task": "FORBIDDEN"})),
        delegate(leaves),
        delegate(json!({"agent": "helper", "task": "SPENDER", "usageBudget": {"costUsd": 100}})),
    ];
    lab.model.on("TOP", turns);
    let run = lab
        .run(json!({"task": "TOP", "spawns": ["helper"], "excludeTools": ["write"], "usageBudget": {"costUsd": 0.7}}));

    assert_eq!((ending(&run).as_str(), lab.model.requests().len()), ("partial/usage_budget", 7));
    assert_eq!([&run["usage"], &run["steps"][0]["usage"]].map(|usage| cents(&usage["cost"])), [77, 77]);
    assert_eq!(each(&run["steps"][0]["children"], "status"), ["complete", "complete", "partial"]);
    let results = lab.model.last("TOP").tool_results();
    assert_has!(results[0], "refused", "scout");
    assert_has!(results[1], "from the leaf");
    assert_eq!(lab.model.last("LEAF").tools(), ["bash", "contact_supervisor", "edit", "read"]);
}

fn orders_cascade_down_one_subtree(lab: Lab) {
    lab.model
        .on("DOOMED LEAF", [bash("sleep 901")])
        .on("SPARED LEAF", [bash("echo paid >> log; sleep 902"), say("leaf")]);
    lab.model.on("DOOMED", [delegate(json!({"task": "DOOMED LEAF"})), say("went on alone")]);
    lab.model.on("SPARED", [delegate(json!({"task": "SPARED LEAF"})), say("top")]);
    let id = lab.detach(json!({"tasks": [{"task": "DOOMED", "spawns": "*"}, {"task": "SPARED", "spawns": "*"}]}));
    wait_until("both leaves to work", || lab.running("sleep 90").len() == 2);

    lab.muster(&["stop", &id, "--step", lab.status(&id)["steps"][0]["id"].text()]).exited(0);
    wait_until("one subtree to stop", || lab.status(&id)["steps"][0]["status"] == "stopped");
    assert_eq!((lab.running("sleep 901").len(), lab.running("sleep 902").len()), (0, 1));
    let run = lab.muster(&["pause", &id, "--json"]).exited(0).json();
    let leaves: Vec<_> = column(&run, "children").iter().map(|rows| &rows[0]["status"]).collect();
    assert_eq!(leaves, ["stopped", "paused"]);
    lab.wait_until_quiet();

    lab.muster(&["resume", &id, "--detach"]).exited(0);
    wait_until("the paused subtree to finish", || lab.status(&id)["steps"][1]["status"] == "complete");
    assert_has!(lab.model.last("Your subagent call has ended").user_text(), "SPARED", "leaf");
    assert_eq!(lab.read("log"), "paid\n");
}

#[test]
fn the_cap_holds_across_processes_and_a_kill_frees_its_slots() {
    let lab = Lab::with_fake_pi().with_env("MUSTER_MAX_LIVE", "2");
    let holding = || {
        fs::read_dir(&lab.repo)
            .unwrap()
            .flatten()
            .filter(|file| file.path().to_string_lossy().contains("holding."))
            .count()
    };
    let hog = lab.detach(json!({"tasks": [{"task": "fake:hold", "count": 3}]}));
    wait_until("two to start", || holding() == 2);

    let starved = lab.run(json!({"task": "work", "timeoutMs": 400}));
    assert_eq!((ending(&starved).as_str(), &starved["steps"][0]["timeoutPhase"]), ("failed/timeout", &json!("queued")));
    assert_eq!(holding(), 2);

    let waiting = lab.detach(json!({"tasks": [{"task": "fake:hold", "count": 2}]}));
    lab.supervisor(&hog).signal(Signal::KILL);
    wait_until("both slots to pass on", || holding() == 4);
    lab.muster(&["stop", &waiting]).exited(0);
    complete(lab.run(json!({"tasks": [{"task": "work", "count": 5}]})));
}
