//! Limits that a plan does not set itself: flags, and the `defaults` of the user's and of a project's settings.

use std::num::NonZeroU64;

use muster_core::agent::{Origin, Settings};
use muster_core::plan::{Amount, LimitFlags};
use muster_core::view::Outline;
use serde_json::{Value, json};

use crate::budgets::tireless;
use crate::pretend::{Act, say};
use crate::scenarios::ending;
use crate::setting::Setting;
use crate::simulator::Sim;

fn with_defaults(of_project: Value, of_user: Value) -> Setting {
    Setting::new().settings_of(Origin::Project, json!({"defaults": of_project})).settings(json!({"defaults": of_user}))
}

fn workflow(setting: &Setting, plan: Value) -> Value {
    json!(setting.admit(&plan).unwrap())
}

fn first_step(setting: &Setting, plan: Value) -> Value {
    json!(Outline::of(setting.admit(&plan).unwrap(), None))["nodes"][0].take()
}

#[test]
fn a_flag_outranks_the_plan_and_the_plan_the_defaults_one_level_at_a_time() {
    let defaults = json!({"usageBudget": {"costUsd": "$5", "tokens": "2M"}, "timeoutMs": 9000, "concurrency": 3});
    let mut setting = with_defaults(json!({}), defaults);
    let plan = json!({"tasks": [{"task": "t"}], "usageBudget": {"costUsd": {"soft": 1}, "tokens": 3e6}});
    let run = workflow(&setting, plan.clone());
    assert_eq!(run["usageBudget"], json!({"tokens": {"hard": 3e6}, "costUsd": {"soft": 1.0, "hard": 5.0}}));
    assert_eq!((&run["timeoutMs"], &first_step(&setting, plan.clone())["concurrency"]), (&json!(9000), &json!(3)));

    setting.caller.limit_flags = LimitFlags {
        max_cost: None,
        max_tokens: Some(Amount(4e6)),
        timeout_ms: NonZeroU64::new(50),
        cost_ceiling: None,
    };
    let run = workflow(&setting, plan);
    assert_eq!((&run["usageBudget"]["tokens"]["hard"], &run["timeoutMs"]), (&json!(4e6), &json!(50)));
}

#[test]
fn a_checkpoint_that_a_plan_did_not_ask_for_never_refuses_it() {
    let setting = with_defaults(json!({}), json!({"timeoutMs": 9000, "checkpointBeforeDeadlineMs": 1000}));
    let checkpoint = |plan| workflow(&setting, plan)["checkpointBeforeDeadlineMs"].take();
    assert_eq!(checkpoint(json!({"task": "t"})), 1000);
    assert_eq!(checkpoint(json!({"task": "t", "timeoutMs": 500})), Value::Null);
}

#[test]
fn step_defaults_are_weaker_than_the_step_and_its_agent() {
    let defaults = json!({"agent": "own", "maxTurns": 9, "maxCost": 2, "model": "p/b", "thinking": "low"});
    let setting =
        with_defaults(json!({}), defaults).agent(Origin::User, "own", json!({"maxTurns": 20, "thinking": "high"}));
    let step = first_step(&setting, json!({"task": "t", "maxCost": 3}));
    assert_eq!(step["limits"], json!({"maxTurns": 20, "maxCost": 3.0}));
    assert_eq!([&step["agent"], &step["model"], &step["thinking"]], ["own", "p/b", "high"]);
    assert_eq!(first_step(&setting, json!({"task": "t", "agent": "delegate"}))["thinking"], "low");
}

#[test]
fn a_nested_plan_is_under_its_run_and_not_under_the_default_budget_again() {
    let setting = with_defaults(json!({}), json!({"usageBudget": {"costUsd": 0.2}}));
    let plan = json!({"task": "top", "spawns": "*", "usageBudget": {"costUsd": 100}});
    let mut sim = Sim::new(setting.admit(&plan).unwrap(), 0, |call| match (call.task().contains("leaf"), call.turn) {
        (false, 0) => Act::Delegate(json!({"task": "leaf"})),
        (true, 0..5) => tireless(call),
        _ => say("done"),
    });
    sim.setting = setting;
    assert_eq!((ending(&sim.finish()).as_str(), sim.calls.len()), ("complete", 8));
}

#[test]
fn a_project_tightens_each_limit_and_loosens_none_even_when_trusted() {
    let limits = |size: u64| {
        json!({
            "usageBudget": {"costUsd": {"soft": size, "hard": size}, "tokens": size}, "timeoutMs": size, "maxDepth": size,
            "maxChildren": size, "concurrency": size, "maxTurns": size, "maxTokens": size, "maxCost": size,
            "graceTurns": size, "maxExecutionTimeMs": size, "toolTimeoutMs": size, "toolBudget": size,
            "stallAfterMs": size, "stallKillAfterMs": size, "control": {"maxWaitMs": size},
        })
    };
    let admitted = |of_project, of_user| {
        let mut setting = with_defaults(of_project, of_user);
        setting.caller.project_trusted = Some(true);
        let mut run = workflow(&setting, json!({"tasks": [{"task": "t"}]}));
        (run["warnings"].take(), run)
    };
    let (warnings, run) = admitted(limits(20), limits(10));
    assert_eq!(run, admitted(json!({}), limits(10)).1);
    assert!(warnings.to_string().contains("defaults.maxCost: a project can only tighten"));
    assert_eq!(admitted(limits(5), limits(10)), admitted(json!({}), limits(5)));
    let by_other_means = json!({"graceTurns": 99, "stallAfterMs": 0, "maxChildren": 999, "completionGuard": false});
    let of_user = json!({"maxCost": 1, "stallAfterMs": 5, "completionGuard": true});
    assert_eq!(admitted(by_other_means, of_user.clone()).1, admitted(json!({}), of_user).1);
}

#[test]
fn nor_do_its_agents_or_its_overrides() {
    let setting = Setting::new()
        .settings_of(Origin::Project, json!({"agentOverrides": {"theirs": {"maxCost": 50, "maxTokens": 7}}}))
        .settings(json!({"defaults": {"maxCost": 1, "maxTurns": 5, "maxTokens": 9}}))
        .agent(Origin::Project, "theirs", json!({"maxTurns": 50}));
    let step = first_step(&setting, json!({"task": "t", "agent": "theirs"}));
    assert_eq!(step["limits"], json!({"maxTurns": 5, "maxTokens": 7, "maxCost": 1.0}));
}

#[test]
fn a_projects_commands_and_powers_need_trust_and_stay_within_the_users() {
    let plan = json!({"task": "t"});
    for defaults in [
        json!({"acceptance": {"verify": ["make"]}}),
        json!({"worktree": {"setup": "make"}}),
        json!({"extensions": ["./x.ts"]}),
        json!({"backend": "command", "command": "make"}),
        json!({"output": "~/.bashrc"}),
        json!({"outputBaseDir": "~"}),
        json!({"tools": "bash"}),
        json!({"spawns": "*"}),
        json!({"permissions": {"bash": "allow"}}),
        json!({"keepBackground": true}),
    ] {
        let mut setting = with_defaults(defaults.clone(), json!({}));
        assert!(setting.admit(&plan).unwrap_err().message.contains("not trusted"), "{defaults}");
        setting.caller.project_trusted = Some(true);
        setting.admit(&plan).unwrap();
    }
    let of_project = json!({"tools": "read, bash, edit", "permissions": {"bash": "allow"}});
    let mut setting = with_defaults(of_project, json!({"tools": "read, bash, ls", "permissions": {"*": "deny"}}));
    setting.caller.project_trusted = Some(true);
    assert_eq!(first_step(&setting, plan)["tools"], json!(["read"]));
}

#[test]
fn a_limit_that_cannot_be_read_is_refused() {
    for (subagents, place) in [
        (json!({"defaults": {"maxCots": 1}}), "subagents.defaults.maxCots"),
        (json!({"defaults": {"cwd": "/"}}), "subagents.defaults.cwd"),
        (json!({"dailyBudget": 5}), "subagents.dailyBudget"),
        (json!({"dailyBudget": {"cost": 5}}), "subagents.dailyBudget.cost"),
        (json!({"dailyBudget": {"costUsd": "2,50"}}), "subagents.dailyBudget.costUsd"),
    ] {
        let refusal = Settings::from_value(&json!({"subagents": subagents}), "/s".into(), Origin::User).unwrap_err();
        assert_eq!(refusal.path, format!("/s: {place}"));
    }
}

#[test]
fn a_limit_in_the_wrong_place_refuses_the_run() {
    let budget = json!({"costUsd": 1});
    for section in
        [json!({"usageBudget": budget}), json!({"timeoutMs": 9}), json!({"default": {"usageBudget": budget}})]
    {
        let refusal = Setting::new().settings(section).admit(&json!({"task": "t"})).unwrap_err();
        assert!(refusal.hint.contains("subagents.defaults"), "{refusal}");
    }
    let every_agent = json!({"subagents": {"agentOverrides": {"*": {"tools": "read"}}}});
    for file in [json!({"dailyBudget": budget}), json!({"muster": {"dailyBudget": budget}}), every_agent] {
        assert!(Settings::from_value(&file, "settings.json".into(), Origin::User).is_err(), "{file}");
    }
}
