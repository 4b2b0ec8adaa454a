//! What is refused, and what a child's settings add up to.

use muster_core::agent::Origin;
use muster_core::child::{Ambient, Launch};
use muster_core::plan::{Host, Thinking};
use muster_core::view::Outline;
use serde_json::{Value, json};

use crate::plans::with;
use crate::pretend::Act;
use crate::setting::Setting;
use crate::simulator::Sim;

pub fn launch(setting: &Setting, mut step: Value) -> Launch {
    step["task"] = "t".into();
    let mut sim = Sim::new(setting.admit(&step).unwrap(), 0, |_| Act::Overflow);
    sim.finish();
    sim.launches.remove(0).1
}

#[test]
fn refusals_name_the_place_and_the_fix() {
    let setting = Setting::new()
        .agent(Origin::User, "reviewer", json!({}))
        .agent(Origin::User, "broken", json!({"tools": 7}))
        .agent(Origin::User, "off", json!({"enabled": false}))
        .agent(Origin::Project, "sly", json!({"extensions": "./x.ts"}))
        .agent(Origin::Project, "grabby", json!({"output": "~/.bashrc"}));
    let deep = (0..16).fold(json!({"task": "t"}), |node, _| json!({"repeat": [node]}));
    let plans = [
        json!([]),
        json!({}),
        json!({"taks": "t"}),
        json!({"task": "t", "tasks": [{"task": "t"}]}),
        json!({"tasks": []}),
        json!({"tasks": [{"task": "t"}], "concurency": 2}),
        json!({"tasks": [{"task": "t"}], "concurrency": 0}),
        json!({"task": "t", "timeoutMs": "30m"}),
        json!({"task": "t", "usageBudget": 5}),
        json!({"tasks": [{"task": "t"}], "failFast": true, "fail_fast": false}),
        json!({"tasks": [{"task": "t", "timeoutMs": 5}]}),
        json!({"tasks": [{"task": "t", "count": 65}]}),
        json!({"tasks": [{"task": "t", "count": 1e18}], "maxChildren": 1e18}),
        json!({"tasks": [{"task": "t", "count": 2, "as": "x"}]}),
        json!({"tasks": [{"task": "t", "as": "x"}, {"task": "{outputs.x}"}]}),
        json!({"chain": [{"task": "t", "as": "notes"}, {"task": "{outputs.ntoes}"}]}),
        json!({"chain": [{"task": "t", "as": "x"}, {"as": "x"}]}),
        json!({"chain": [{"task": "t", "as": "x"}, {"when": {"output": "x", "path": "/a", "equals": 1}}]}),
        json!({"chain": [{"task": "t", "as": "x"}, {"expand": {"from": {"output": "x"}}, "parallel": {}}]}),
        json!({"chain": [deep]}),
        json!({"task": "t", "cwd": "missing"}),
        json!({"task": "t", "agent": "reviwer"}),
        json!({"task": "t", "agent": "broken"}),
        json!({"task": "t", "agent": "off"}),
        json!({"task": "t", "agent": "sly"}),
        json!({"task": "t", "agent": "grabby"}),
        json!({"task": "t", "model": "p/aa"}),
        json!({"task": "t", "model": "sonnet"}),
        json!({"task": "t", "fallbackModels": ["d"]}),
        json!({"task": "t", "thinking": "hihg"}),
        json!({"task": "t", "skills": ["lnit"]}),
        json!({"task": "t", "extensions": ["missing.ts"]}),
        json!({"task": "t", "context": "fork"}),
        json!({"task": "t", "outputMode": "file-only"}),
        json!({"task": "t", "outputSchema": {"required": "x"}}),
    ];
    let report = plans.map(|plan| format!("{:.100}\n  {}\n", plan.to_string(), setting.admit(&plan).unwrap_err()));
    insta::assert_snapshot!(report.concat());
}

#[test]
fn every_spelling_gives_the_same_workflow() {
    let clean = json!({"tasks": [{"task": "7", "tools": ["read", "find"], "thinking": "off"}], "failFast": true, "timeoutMs": 1000});
    let loose = json!({"Tasks": [{"TASK": 7, "tools": "Read, Glob", "thinking": false, "agent": null}], "fail_fast": "Yes", "timeout-ms": " 1e3"});
    assert_eq!(Setting::new().admit(&loose).unwrap(), Setting::new().admit(&clean).unwrap());
}

#[test]
fn the_call_beats_the_override_beats_the_file_beats_the_parent() {
    let mut setting = Setting::new()
        .agent(Origin::User, "plain", json!({"model": "inherit", "effort": "low"}))
        .agent(Origin::User, "filed", json!({"model": "b:high", "thinking": "low"}))
        .agent(Origin::User, "family", json!({"model": "Sonnet"}))
        .agent(Origin::User, "absent", json!({"model": "opus"}))
        .agent(Origin::User, "overridden", json!({"model": "p/b:high"}))
        .settings(json!({"agentOverrides": {"overridden": {"model": "p/c:max", "thinking": "minimal"}}}));
    setting.caller.model = Some("q/d".into());
    setting.caller.thinking = Some(Thinking::Medium);
    let table = [
        (json!({}), "q/d medium"),
        (json!({"agent": "plain"}), "q/d low"),
        (json!({"agent": "filed"}), "p/b high"),
        (json!({"agent": "family"}), "q/sonnet-4-5 medium"),
        (json!({"agent": "absent"}), "q/d medium"),
        (json!({"agent": "overridden"}), "p/c minimal"),
        (json!({"agent": "overridden", "model": "a:xhigh"}), "q/a xhigh"),
        (json!({"model": "p/a:low", "thinking": "off"}), "p/a off"),
        (json!({"model": "x:max"}), "q/x:max medium"),
    ];
    for (step, expected) in table {
        let model = launch(&setting, step).model;
        assert_eq!(format!("{} {}", model.id.unwrap(), model.thinking.unwrap()), expected);
    }
}

#[test]
fn a_restriction_in_any_dialect_holds() {
    let read_only = [json!({"readonly": true}), json!({"permissionMode": "plan"}), json!({"profile": "review"})];
    for fields in read_only {
        let powers = launch(&Setting::new().agent(Origin::User, "a", fields), json!({"agent": "a"})).powers;
        assert_eq!((powers.tools.unwrap().join(" "), powers.mcp), ("read grep find ls".into(), Ambient::Off));
    }
    let denying = [
        json!({"disallowed_tools": "Bash"}),
        json!({"disallowedTools": ["Bash(rm:*)"]}),
        json!({"excludeTools": "bash"}),
        json!({"tools": {"bash": false}}),
        json!({"permission": {"bash": {"*": "allow", "rm *": "deny"}}}),
    ];
    for fields in denying {
        let step = json!({"agent": "a", "tools": "bash", "excludeTools": [], "permissions": {"bash": "allow"}});
        assert_eq!(
            launch(&Setting::new().agent(Origin::User, "a", fields), step).powers.exclude_tools,
            ["bash", "subagent"]
        );
    }
}

#[test]
fn ceilings_only_narrow() {
    let ceiling = json!({"allowedTools": "read, bash, write", "allowedAgents": ["delegate"], "denyExtensions": true});
    let mut setting = Setting::new()
        .agent(Origin::User, "other", json!({}))
        .settings(json!({"ceiling": ceiling, "maxThinking": "low"}));
    setting.caller.ceiling =
        serde_json::from_value(json!({"allowedTools": ["read", "bash", "edit"], "maxThinking": "high"})).unwrap();
    let child = launch(&setting, json!({"tools": "bash, edit, write"}));
    assert_eq!((child.powers.tools.unwrap(), child.model.thinking), (vec!["bash".to_owned()], Some(Thinking::Low)));
    assert_eq!(child.powers.ambient_extensions, Ambient::Off);
    assert_eq!(child.powers.ceiling.unwrap().allowed_tools.unwrap(), ["read", "bash"]);
    for (field, value) in [("agent", "other"), ("thinking", "medium"), ("extensions", "x.ts")] {
        assert!(setting.admit(&json!({"task": "t", field: value})).unwrap_err().message.contains("ceiling"), "{field}");
    }
}

#[test]
fn required_extensions_survive_a_list_of_ones_own_and_need_a_process() {
    let setting = Setting::new().settings(json!({"requiredExtensions": ["guard.ts"]}));
    let child = launch(&setting, json!({"extensions": [], "host": "pooled"}));
    assert_eq!((child.powers.extensions, child.host), (vec!["/guard.ts".to_owned()], Host::Process));
}

#[test]
fn each_dialects_limits_mean_what_ours_do() {
    let table = [
        (json!({"max_turns": "7", "grace_turns": 1}), json!({"maxTurns": 7, "graceTurns": 1})),
        (json!({"max_turns": 0}), json!({})),
        (json!({"timeout_ms": 5000, "max_cost": 0.5}), json!({"maxExecutionTimeMs": 5000, "maxCost": 0.5})),
        (json!({"timeoutMs": 5000, "toolTimeoutMs": 9}), json!({"maxExecutionTimeMs": 5000, "toolTimeoutMs": 9})),
        (json!({"toolBudget": 3}), json!({"toolBudget": {"hard": 3, "block": "read, grep, find, ls"}})),
        (json!({"isolation": "worktree"}), json!({"worktree": true})),
        (json!({"allowNestedSubagents": true}), json!({"spawns": "*"})),
        (json!({"allowNestedSubagents": true, "allowedAgents": "critic"}), json!({"spawns": ["critic"]})),
        (json!({"allowNestedSubagents": false, "allowedAgents": "critic"}), json!({})),
        (json!({"allowed_subagents": "all"}), json!({"spawns": "*"})),
        (json!({"allowed_subagents": "none"}), json!({})),
        (json!({"spawns": true}), json!({"spawns": "*"})),
        (json!({"spawns": false}), json!({})),
        (json!({"tools": "Read, Agent(critic, Scout)"}), json!({"tools": "read", "spawns": "critic, scout"})),
        (json!({"acceptance": {"verify": "true"}}), json!({"acceptance": {"verify": [{"command": "true"}]}})),
    ];
    for (theirs, ours) in table {
        let admit = |fields, step| {
            Setting::new()
                .agent(Origin::User, "a", fields)
                .admit(&with(json!({"agent": "a", "task": "t"}), step))
                .unwrap()
        };
        assert_eq!(admit(theirs.clone(), json!({})), admit(json!({}), ours), "{theirs}");
    }
}

#[test]
fn an_untrusted_projects_agent_runs_no_command() {
    for fields in [json!({"acceptance": {"verify": "true"}}), json!({"worktree": {"setup": "true"}})] {
        let refusal = Setting::new().agent(Origin::Project, "a", fields).admit(&json!({"agent": "a", "task": "t"}));
        assert!(refusal.unwrap_err().message.contains("not trusted"));
    }
}

#[test]
fn writers_side_by_side_in_one_checkout_get_a_warning() {
    let table = [
        (json!({"tasks": [{"task": "t", "count": 2}]}), 1),
        (json!({"tasks": [{"task": "t"}, {"task": "t", "cwd": "sub"}]}), 1),
        (json!({"tasks": [{"task": "t", "cwd": "a"}, {"task": "t", "cwd": "b"}]}), 0),
        (json!({"tasks": [{"task": "t", "count": 2}], "worktree": true}), 0),
        (json!({"tasks": [{"task": "t", "count": 2}], "concurrency": 1}), 0),
        (json!({"tasks": [{"task": "t"}, {"task": "t", "agent": "critic"}]}), 0),
    ];
    for (plan, warnings) in table {
        assert_eq!(Outline::of(Setting::new().admit(&plan).unwrap(), None).warnings.len(), warnings, "{plan}");
    }
}
