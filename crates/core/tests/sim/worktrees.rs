//! What admission says of shared worktrees, and of those that start from another step's.

use serde_json::{Value, json};

use crate::setting::Setting;

fn setting() -> Setting {
    let mut setting = Setting::new().settings(json!({"machines": {"box": {"ssh": "box"}}}));
    setting.one_repository = true;
    setting
}

fn step(worktree: Value) -> Value {
    json!({"task": "WORK", "worktree": worktree})
}

#[test]
fn a_step_that_cannot_see_the_work_before_it_is_a_warning() {
    let (plain, named) = (json!({"task": "WORK"}), json!({"task": "WORK", "as": "a", "worktree": true}));
    let looped = json!({"repeat": [named], "until": {"output": "a", "equals": "x"}, "maxRounds": 2, "worktree": true});
    let table = [
        (json!({"chain": [named, plain]}), true),
        (json!({"chain": [named, step(json!(true))]}), true),
        (json!({"chain": [looped, plain]}), true),
        (json!({"chain": [plain, step(json!(false))], "worktree": true}), true),
        (json!({"chain": [plain, named]}), false),
        (json!({"chain": [named, step(json!({"from": "a"}))]}), false),
        (json!({"chain": [looped, plain], "worktree": true}), false),
    ];
    for (plan, warns) in table {
        let workflow = setting().admit(&plan).unwrap();
        assert_eq!(
            workflow.warnings().concat().contains("chain[1] cannot see the changes of chain[0]"),
            warns,
            "{plan}"
        );
    }
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    let (from, named) = (step(json!({"from": "a"})), json!({"task": "WORK", "as": "a", "worktree": true}));
    let table = [
        (json!({"chain": [from]}), "unknown output"),
        (json!({"chain": [from, named]}), "has not ended"),
        (json!({"chain": [{"task": "WORK", "as": "a"}, from]}), "has no worktree"),
        (json!({"chain": [named, from], "worktree": true}), "one worktree for all"),
        (json!({"chain": [{"parallel": [named]}], "worktree": true}), "one worktree for all"),
        (json!({"chain": [{"task": "WORK", "machine": "box"}], "worktree": true}), "neither share a worktree"),
        (step(json!({"from": "a", "baseRef": "main"})), "one start"),
    ];
    for (plan, expected) in table {
        let refusal = setting().admit(&plan).unwrap_err().to_string();
        assert!(refusal.contains(expected), "{plan}: {refusal}");
    }
}
