//! Fan-out, loops, conditions, and plans that start from a name or from another run.

use muster_testkit::{Gate, Lab, fail, say, structured};
use serde_json::{Value, json};

use crate::support::{Text, column, complete, each, ending};

fn fan_out(lab: &Lab, items: Value) -> Value {
    lab.model.on("SUM", [say("summed")]).on("LIST", [structured(json!({"files": items})), say("listed")]);
    json!({"chain": [
        {"task": "LIST", "as": "found", "outputSchema": {"type": "object"}, "phase": "Find"},
        {"expand": {"from": {"output": "found", "path": "/files"}, "item": "file", "key": "/name", "maxItems": 2},
         "parallel": {"task": "REVIEW {file.name}", "label": "review {file.name}"},
         "collect": {"as": "reviews", "outputSchema": {"type": "array"}}, "phase": "Review"},
        {"task": "SUM {previous}"},
    ]})
}

#[test]
fn a_fan_out_replaces_its_placeholder_and_collects_in_order() {
    let (lab, listing) = (Lab::new(), Gate::new());
    let hold = listing.clone();
    let items = json!([{"name": "a/b.rs"}, {"name": "a-b.rs"}]);
    let value = json!({"files": items});
    lab.model.rule(move |asked| {
        (asked.mentions("LIST") && asked.turn() == 0).then(|| structured(value.clone()).held_by(&hold))
    });
    let plan = fan_out(&lab, items);
    lab.model.on("REVIEW a/b.rs", [say("first")]).on("REVIEW a-b.rs", [say("second")]);
    let mut server = lab.serve();
    let id = server.start_run(plan);
    listing.wait_for(1);
    let before = server.call("run.get", id.clone());
    listing.open();
    let run = complete(server.call("run.wait", id));

    assert_eq!(column(&before, "status"), ["running", "pending", "pending"]);
    assert_eq!(before["steps"][2]["id"], run["steps"][3]["id"]);
    assert_eq!(column(&run, "label")[1..3], ["review a/b.rs", "review a-b.rs"]);
    assert_eq!(each(&run["outputs"]["reviews"]["structured"], "text"), ["first", "second"]);
    assert_has!(lab.model.last("SUM").user_text(), "=== Dynamic Item 2 (delegate, key a-b.rs) ===\nsecond");
    let graph = &run["workflowGraph"];
    assert_eq!(each(&graph["phases"], "title"), ["Find", "Review"]);
    assert_eq!(each(&graph["nodes"][1]["children"], "id"), column(&run, "id")[1..3]);
}

#[test]
fn a_fan_out_past_a_limit_starts_no_item() {
    for (count, max_children, limit) in [(3, 64, "maxItems"), (2, 2, "maxChildren")] {
        let lab = Lab::new();
        let mut plan = fan_out(&lab, (0..count).map(|name| json!({"name": name})).collect());
        plan["maxChildren"] = max_children.into();
        let run = lab.run(plan);
        assert_eq!(run["state"], "failed");
        assert_has!(run["error"], limit);
        assert!(lab.model.asked("REVIEW").is_empty());
    }
}

#[test]
fn a_loop_that_never_ends_runs_out_of_rounds() {
    let lab = Lab::new();
    lab.model.on("", [say("not yet")]);
    let until = json!({"output": "verdict", "equals": "done"});
    let run =
        lab.run(json!({"chain": [{"repeat": [{"task": "work", "as": "verdict"}], "until": until, "maxRounds": 2}]}));
    assert_eq!(ending(&run), "failed/max_rounds");
    assert_eq!(column(&run, "output"), ["not yet", "not yet"]);
}

#[test]
fn a_saved_plan_runs_by_name_and_the_projects_comes_first() {
    let lab = Lab::new();
    lab.model.on_request("", |request| say(request.user_text().trim()));
    lab.write(lab.agent_dir.join("workflows/audit.yaml"), "chain:\n  - task: the user's audit\n");
    lab.write(lab.agent_dir.join("workflows/tidy.json"), r#"{"chain": [{"task": "tidy {task}"}]}"#);
    lab.write(".pi/workflows/audit.yml", "chain:\n  - task: the project's audit of {task}\n");

    assert_eq!(lab.muster(&["run", "audit", "-t", "src", "--json"]).json()["output"], "the project's audit of src");
    assert_eq!(lab.muster(&["run", "tidy", "-t", "src", "--json"]).json()["output"], "tidy src");
    assert_has!(lab.muster(&["run", "audti"]).exited(2).stderr, "audti", "`audit`");
}

#[test]
fn a_plan_starts_from_a_complete_run_only() {
    let lab = Lab::new();
    lab.model.on("NEXT", [say("ok")]).on("ONE", [say("one")]).on("TWO", [say("two")]).on("BAD", [fail(400, "no")]);
    let earlier = complete(lab.run(json!({"chain": [{"task": "ONE", "as": "first"}, {"task": "TWO"}]})));
    complete(lab.run(json!({"fromRun": earlier["runId"], "task": "NEXT {outputs.first} {previous}"})));
    assert_eq!(lab.model.last("NEXT").user_text().trim(), "NEXT one two");

    let failed = lab.run(json!({"task": "BAD"}));
    assert_has!(lab.refusal(json!({"fromRun": failed["runId"], "task": "NEXT"})), "fromRun", failed["runId"].text());
}
