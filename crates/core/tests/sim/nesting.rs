//! Children that delegate: one tree, one budget, and powers that only narrow.

use muster_core::agent::Origin;
use muster_core::journal::Fact;
use muster_core::view::Document;
use serde_json::{Value, json};

use crate::budgets::tireless;
use crate::orders::echo;
use crate::plans::with;
use crate::pretend::{Act, say};
use crate::scenarios::ending;
use crate::setting::Setting;
use crate::simulator::{Call, Sim, play, start};

/// A parent that delegates `plan` once, and children that do as `child` says.
fn delegating(plan: Value, mut child: impl FnMut(&Call) -> Act) -> impl FnMut(&Call) -> Act {
    move |call| match (call.task(), call.turn) {
        ("PARENT", 0) => Act::Delegate(plan.clone()),
        ("PARENT", _) => say("back"),
        _ => child(call),
    }
}

fn parent(fields: Value) -> Value {
    with(json!({"task": "PARENT", "spawns": "*"}), fields)
}

fn tree(run: &Document) -> String {
    run.all_steps().iter().map(|row| row.status.to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_nested_run_is_in_the_status_and_its_answers_go_to_the_parent() {
    let (run, sim) = play(
        &parent(json!({})),
        delegating(json!({"tasks": [{"task": "a"}, {"task": "b"}]}), |call| say(&call.task().repeat(3))),
    );
    assert_eq!(
        (run.steps.len(), run.steps[0].children[1].id.as_str(), run.usage.turns),
        (1, "step-1-run1-1-agent-2", 4)
    );
    assert!(sim.results[0].contains("aaa") && sim.results[0].contains("bbb"));
    assert_eq!(sim.launches[1].1.parent.as_ref(), Some(&run.steps[0].id));
}

#[test]
fn depth_ends_at_the_lowest_limit() {
    let setting = Setting::new().agent(Origin::User, "shallow", json!({"maxSubagentDepth": 2}));
    let table = [
        (json!({}), json!({}), 2),
        (json!({"maxDepth": 1}), json!({}), 1),
        (json!({"maxDepth": 4}), json!({}), 4),
        (json!({}), json!({"maxDepth": 9}), 2),
        (json!({"maxDepth": 4}), json!({"maxDepth": 3}), 3),
        (json!({"maxDepth": 4, "agent": "shallow"}), json!({}), 2),
    ];
    for (outer, inner, depth) in table {
        let deeper = |call: &Call| if call.turn == 0 { Act::Delegate(parent(inner.clone())) } else { say("back") };
        let mut sim = Sim::new(setting.admit(&parent(outer)).unwrap(), 0, deeper);
        assert_eq!((sim.finish().success, sim.launches.len(), sim.denials.len()), (true, depth, 1));
        let (_, deepest) = sim.launches.last().unwrap();
        assert!(deepest.setup.subagent.is_none() && deepest.powers.exclude_tools.contains(&"subagent".into()));
    }
}

#[test]
fn spawns_and_tools_only_narrow() {
    let narrow = parent(
        json!({"spawns": "delegate", "tools": "read, bash, edit", "permissions": {"edit": "ask"}, "maxDepth": 3}),
    );
    let (_, sim) =
        play(&narrow, delegating(json!({"task": "t", "spawns": "*", "tools": "bash, edit, write"}), |_| say("ok")));
    let (_, child) = &sim.launches[1];
    assert_eq!(child.setup.subagent.as_deref(), Some("delegate"));
    assert_eq!(
        (child.powers.tools.as_ref().unwrap().join(" "), child.powers.exclude_tools.join(" ")),
        ("bash edit subagent".into(), "edit".into())
    );
    let (run, sim) = play(&narrow, delegating(json!({"task": "t", "agent": "critic"}), |_| say("ok")));
    assert!(run.success && sim.denials[0].contains("it allows: delegate"));
}

#[test]
fn a_child_cannot_have_its_plan_do_what_it_may_not() {
    let list = json!({"task": "t", "as": "list", "outputSchema": {"type": "array"}});
    let fan_out = json!({"expand": {"from": {"output": "list"}, "maxItems": 1}, "parallel": {"task": "{item}"}, "acceptance": {"verify": "true"}});
    let plans = [
        json!({"task": "t", "acceptance": {"verify": "true"}}),
        json!({"task": "t", "worktree": {"setup": "true"}}),
        json!({"task": "t", "extensions": "x.ts"}),
        json!({"task": "t", "output": "notes.md"}),
        json!({"chain": [list, fan_out]}),
    ];
    let parents = [
        json!({"tools": "read"}),
        json!({"excludeTools": "bash, write"}),
        json!({"permissions": {"bash": "ask", "write": "ask"}}),
    ];
    for plan in plans {
        for fields in parents.clone() {
            let (_, sim) = play(&parent(fields), delegating(plan.clone(), |_| say("[]")));
            assert!(sim.launches.len() == 1 && sim.denials[0].contains("only a child that has"), "{plan}");
        }
        assert!(play(&parent(json!({})), delegating(plan, |_| say("[]"))).1.denials.is_empty());
    }
}

#[test]
fn the_tree_has_one_budget_and_one_count_of_children() {
    let greedy = json!({"task": "t", "usageBudget": {"costUsd": 100}});
    let (run, _) = play(&parent(json!({"usageBudget": {"costUsd": 0.5}})), delegating(greedy.clone(), tireless));
    assert_eq!(
        (ending(&run).as_str(), tree(&run).as_str(), run.usage.cost),
        ("partial usage_budget", "partial partial", 0.5)
    );
    let (run, _) = play(&parent(json!({"maxCost": 0.5})), delegating(greedy, tireless));
    assert_eq!(
        (ending(&run).as_str(), tree(&run).as_str(), run.usage.cost),
        ("complete max_cost", "complete partial", 0.6)
    );
    let (_, sim) =
        play(&parent(json!({"maxChildren": 2})), delegating(json!({"tasks": [{"task": "t", "count": 2}]}), tireless));
    assert!(sim.launches.len() == 1 && sim.denials[0].contains("maxChildren of 2"));
}

#[test]
fn a_halt_goes_down_one_subtree_and_not_up() {
    let plan = json!({"tasks": [parent(json!({"count": 2}))]});
    let table = [
        ("stop", "step-1-agent-1", "stopped stopped complete complete"),
        ("pause", "step-1-agent-1", "paused paused complete complete"),
        ("stop", "step-1-agent-2-run1-1", "complete complete complete stopped"),
    ];
    for (order, step, expected) in table {
        let mut sim = start(&plan, delegating(json!({"task": "t"}), echo));
        assert_eq!(tree(&sim.until_time(2000).order(json!({"order": order, "step": step})).finish()), expected);
    }
    let (run, _) = play(&parent(json!({})), delegating(json!({"task": "t", "timeoutMs": 1000}), echo));
    assert_eq!(tree(&run), "complete failed");
}

#[test]
fn after_a_crash_a_nested_run_goes_on_once_its_parent_has_and_reports_to_it() {
    let script = || delegating(json!({"chain": [{"task": "first"}, {"task": "second"}]}), echo);
    let mut lost = start(&parent(json!({"worktree": true})), script());
    lost.until_time(15_000);
    let mut sim = lost.resume(json!({}), script());
    assert_eq!(tree(&sim.run.document()), "running complete pending");
    assert_eq!(tree(&sim.finish()), "complete complete complete");
    assert_eq!(sim.calls.iter().map(Call::task).collect::<Vec<_>>(), ["second", "PARENT"]);
    assert!(sim.calls[1].last_heard().contains("do not repeat it") && sim.calls[1].last_heard().contains("first"));
    assert_eq!(sim.facts().filter(|fact| matches!(fact, Fact::NestedStarted { .. })).count(), 1);
}
