//! Children that delegate, and the cap on live children that all muster processes share.

use std::fs;

use muster_testkit::{Lab, Signal, Turn, bash, call, say, wait_until};
use serde_json::{Value, json};

use crate::support::{Text, cents, column, complete, each, ending};

on_both_hosts!(
    a_tree_shares_one_slot_and_one_budget_and_its_powers_narrow,
    orders_cascade_down_one_subtree,
    a_childs_call_is_read_as_leniently_as_a_parents
);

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

fn a_childs_call_is_read_as_leniently_as_a_parents(lab: Lab) {
    lab.model.on("LEAF", [say("from the leaf")]);
    let filled = json!({"task": "LEAF", "agent": null, "tasks": [], "chain": [], "action": "run", "async": "false"});
    let calls = [filled, json!({"tasks": r#"["LEAF"]"#}), json!({"action": "stop", "task": "LEAF"})];
    lab.model.on("TOP", calls.map(delegate).into_iter().chain([say("bye")]));
    complete(lab.run(json!({"task": "TOP", "spawns": "*"})));

    let results = lab.model.last("TOP").tool_results();
    assert_has!(results[0], "from the leaf");
    assert_has!(results[1], "from the leaf");
    assert_has!(results[2], "refused", "action");
}

fn orders_cascade_down_one_subtree(lab: Lab) {
    for (name, seconds) in [("LEFT", 901), ("RIGHT", 902)] {
        let leaf = format!("{name} LEAF");
        lab.model.on(&leaf, [bash(&format!("echo paid >> log; sleep {seconds}")), say(format!("leaf {seconds}"))]);
        lab.model.on(&format!("{name} TOP"), [delegate(json!({"task": leaf})), say("top")]);
    }
    let id = lab.detach(json!({"tasks": [{"task": "LEFT TOP", "spawns": "*"}, {"task": "RIGHT TOP", "spawns": "*"}]}));
    let leaves = |run: Value| json!([0, 1].map(|index| &run["steps"][index]["children"][0]["status"]));
    wait_until("both leaves to work", || lab.running("sleep 90").len() == 2);

    lab.muster(&["pause", &id, "--step", lab.status(&id)["steps"][0]["id"].text()]).exited(0);
    wait_until("one subtree to pause", || lab.status(&id)["steps"][0]["status"] == "paused");
    assert_eq!((lab.running("sleep 901").len(), lab.running("sleep 902").len()), (0, 1));
    assert_eq!(leaves(lab.status(&id)), json!(["paused", "running"]));
    assert_eq!(leaves(lab.muster(&["stop", &id, "--json"]).exited(0).json()), json!(["stopped", "stopped"]));
    lab.wait_until_quiet();

    assert_eq!(column(&complete(lab.muster(&["resume", &id, "--json"]).json()), "output"), ["top"; 2]);
    assert_has!(lab.model.last("LEFT TOP").user_text(), "leaf 901");
    assert_has!(lab.model.last("RIGHT TOP").user_text(), "leaf 902");
    assert_eq!((lab.read("log").as_str(), lab.model.requests().len()), ("paid\npaid\n", 8));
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
