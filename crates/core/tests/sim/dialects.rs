//! Other runners' agents and settings: each restriction holds or refuses the step, and nothing is dropped in silence.

use muster_core::agent::{Agent, AgentFile, Origin};
use muster_core::view::Outline;
use muster_core::workflow::Workflow;
use serde_json::{Value, json};

use crate::admission::launch;
use crate::plans::with;
use crate::setting::Setting;

fn agent(fields: Value) -> Setting {
    Setting::new().agent(Origin::User, "a", fields)
}

fn step() -> Value {
    json!({"agent": "a", "task": "t"})
}

fn warnings(setting: &Setting, plan: Value) -> String {
    setting.admit(&plan).unwrap().warnings().join("\n")
}

fn nodes(workflow: Workflow) -> Value {
    serde_json::to_value(workflow).unwrap()["nodes"].take()
}

#[test]
fn their_fields_mean_what_ours_do() {
    let (reading, all) = ("read grep find ls", "read bash edit write grep find ls");
    let adapter = |name: &str| json!({"runner": {"type": "external-cli", "adapter": name}, "promptMode": "replace"});
    let table = [
        (json!({"turnBudget": {"maxTurns": 7, "graceTurns": 1}}), json!({"maxTurns": 7, "graceTurns": 1})),
        (json!({"steps": 7, "mode": "subagent"}), json!({"maxTurns": 7})),
        (json!({"maxRuntimeSeconds": 90}), json!({"maxExecutionTimeMs": 90000})),
        (json!({"system-prompt": "append"}), json!({"systemPromptMode": "append"})),
        (json!({"model": "p/b, p/c"}), json!({"model": "p/b", "fallbackModels": "p/c"})),
        (
            json!({"model_reasoning_effort": "high", "sandbox_mode": "read-only"}),
            json!({"thinking": "high", "tools": reading}),
        ),
        (json!({"deny-tools": "bash", "disallowedTools": "edit"}), json!({"excludeTools": "bash edit"})),
        (json!({"builtin_tools": reading}), json!({"tools": reading, "excludeTools": "bash edit write"})),
        (json!({"allowNestedSubagents": true, "allowedAgents": null}), json!({})),
        (json!({"spawning": false, "tools": "subagent"}), json!({"spawns": [], "tools": "subagent"})),
        (json!({"extensions": null}), json!({"extensions": []})),
        (json!({"extensions": ["*", "x.ts"]}), json!({"subagentOnlyExtensions": "x.ts"})),
        (adapter("claude-code"), json!({"backend": "claude", "tools": reading})),
        (adapter("claude-code-writer"), json!({"backend": "claude", "tools": "read edit write grep find ls"})),
        (adapter("codex-exec"), json!({"backend": "codex", "tools": reading})),
        (adapter("cursor-agent-writer"), json!({"backend": "cursor", "tools": all})),
        (
            json!({"sandbox_mode": "workspace-write"}),
            json!({"sandbox": "workspace", "tools": "read bash edit write grep find ls"}),
        ),
        (
            json!({"runner": {"type": "external-cli", "command": "score", "args": ["a b"]}}),
            json!({"backend": "command", "command": ["score", "a b"]}),
        ),
        (json!({"permission": {"edit": "ask"}}), json!({"permissions": {"edit": "ask", "write": "ask"}})),
        (json!({"permissions": {"deny": ["Bash(rm:*)"]}}), json!({"permissions": {"bash": "deny"}})),
        (
            json!({"permissions": [{"action": "shell", "resource": "git push *", "effect": "ask"}]}),
            json!({"permissions": {"bash": "ask"}}),
        ),
        (
            json!({"permission": {"defaultPolicy": {"tools": "deny"}, "tools": {"grep": "allow"}, "bash": {"git *": "allow"}}}),
            json!({"tools": "grep", "permissions": {"*": "deny", "grep": "allow", "bash": "deny"}}),
        ),
        (json!({"mode": "subagent", "tools": {"bash": true, "edit": false}}), json!({"excludeTools": "edit write"})),
        (json!({"mode": "subagent", "tools": {"*": false, "glob": true}}), json!({"tools": "find"})),
        (
            json!({"mode": "subagent", "tools": {"bash": false}}),
            json!({"tools": format!("{all} contact_supervisor"), "excludeTools": "bash"}),
        ),
    ];
    for (theirs, ours) in table {
        let admitted = |fields| nodes(agent(fields).admit(&step()).unwrap());
        assert_eq!(admitted(theirs.clone()), admitted(ours), "{theirs}");
    }
}

#[test]
fn a_restriction_that_cannot_be_held_is_refused_until_the_user_waives_it() {
    let wrapped = json!({"type": "external-cli", "adapter": "claude-code", "command": "jail"});
    let table = [
        ("launcher", json!({"launcher": "net"})),
        ("hooks", json!({"hooks": {"PreToolUse": [{"matcher": "Bash"}]}})),
        ("runner", json!({"runner": {"type": "external-job", "provider": "x"}})),
        ("runner.command", json!({"runner": wrapped})),
        ("sandbox", json!({"sandbox": "docker"})),
        ("isolation", json!({"isolation": "container"})),
        ("permissionMode", json!({"permissionMode": "dontAsk"})),
        ("permission.external_directory", json!({"permission": {"external_directory": "deny"}})),
        ("permission.*.env", json!({"permission": {"tools": {"*.env": "deny"}}})),
        ("max_iterations", json!({"max_iterations": 5})),
        ("mode", json!({"mode": "read-only"})),
        ("capabilities", json!({"capabilities": {"bash": false}})),
        ("mcp_servers", json!({"mcp_servers": {"docs": {"command": "x", "sandbox_mode": "read-only"}}})),
        ("shell_environment_policy", json!({"shell_environment_policy": {"inherit": "none"}})),
        ("tols", json!({"tols": "read"})),
        ("blocked_paths", json!({"blocked_paths": ["secrets"]})),
        ("write", json!({"permission": null, "write": "deny"})),
    ];
    for (field, fields) in table {
        let refusal = agent(fields.clone()).admit(&step()).unwrap_err();
        let waiver = json!({"a": [field]});
        assert!(refusal.path.ends_with(field) && refusal.hint.contains(&waiver.to_string()), "{refusal}");
        agent(fields.clone()).settings(json!({"waive": waiver})).admit(&step()).unwrap();

        let mut others = agent(with(fields, json!({"waive": waiver})))
            .settings_of(Origin::Project, json!({"waive": waiver}))
            .settings(json!({"waive": {"critic": [field]}}));
        others.caller.project_trusted = Some(true);
        assert!(others.admit(&step()).is_err(), "{field}");
    }
}

#[test]
fn a_field_with_no_effect_is_a_warning_where_it_applies() {
    let setting =
        agent(json!({"modle": "p/b", "background": true, "color": "red", "version": 1, "hooks": {"Stop": []}}))
            .settings(json!({"defaultModle": "p/b", "agentOverrides": {"a": {"fast": true}, "critic": {"other": 1}}}))
            .other_runner(json!({"fleetView": false, "asyncWidget": true, "maxSubagentSpawnsPerSession": 0}));
    insta::assert_snapshot!(warnings(&setting, step()));
}

#[test]
fn neither_a_step_nor_an_untrusted_project_loosens_an_agent() {
    let setting = agent(json!({"readonly": true}));
    assert_eq!(launch(&setting, json!({"agent": "a", "tools": "read, write"})).powers.tools.unwrap(), ["read"]);
    let widening = json!({"agentOverrides": {"a": {"tools": "bash"}}});
    let tools = |origin| launch(&setting.clone().settings_of(origin, widening.clone()), step()).powers.tools.unwrap();
    assert_eq!((tools(Origin::Project), tools(Origin::User)), (vec![], vec!["bash".to_owned()]));

    let allowing = json!({"permissions": {"write": "allow"}});
    let denied = |setting, step| launch(&setting, step).powers.exclude_tools.contains(&"write".to_owned());
    assert!(denied(agent(json!({"permissions": {"*": "deny"}})), with(step(), allowing.clone())));
    let of_project = Setting::new().agent(Origin::Project, "a", allowing);
    assert!(denied(of_project.other_runner(json!({"permissions": {"rules": {"*": "deny"}}})), step()));
}

#[test]
fn another_runners_limits_hold() {
    let theirs = json!({"timeoutMs": 9000, "usageBudget": {"costUsd": {"hard": 2}}, "toolTimeoutMs": 5, "maxSubagentSpawnsPerRun": 3});
    let ours =
        json!({"task": "t", "timeoutMs": 9000, "usageBudget": {"costUsd": 2}, "toolTimeoutMs": 5, "maxChildren": 3});
    assert_eq!(Setting::new().other_runner(theirs).admit(&json!({"task": "t"})), Setting::new().admit(&ours));

    let capped = Setting::new().other_runner(json!({"globalConcurrencyLimit": 2, "parallel": {"maxTasks": 4}}));
    let group = |count, concurrency| json!({"tasks": [{"task": "t", "count": count}], "concurrency": concurrency});
    assert_eq!(capped.admit(&group(4, 9)), Setting::new().admit(&group(4, 2)));
    assert!(capped.admit(&group(5, 1)).unwrap_err().hint.contains("maxTasks"));

    let unmet = Setting::new().other_runner(json!({"maxSubagentSpawnsPerSession": 9}));
    assert!(unmet.admit(&json!({"task": "t"})).is_err());
    unmet.settings(json!({"waive": {"*": "maxSubagentSpawnsPerSession"}})).admit(&json!({"task": "t"})).unwrap();
}

#[test]
fn default_extensions_reach_pi_children() {
    let setting = agent(json!({"extensions": "own.ts", "subagentOnlyExtensions": "more.ts"}))
        .settings_of(Origin::Project, json!({"defaultExtensions": []}))
        .settings(json!({"defaultExtensions": ["default.ts"], "defaultSubagentOnlyExtensions": ["guard.ts"]}));
    assert_eq!(launch(&setting, json!({})).powers.extensions, ["/default.ts", "/guard.ts"]);
    assert_eq!(launch(&setting, step()).powers.extensions, ["/agents/own.ts", "/agents/more.ts", "/guard.ts"]);
    setting.admit(&json!({"task": "t", "backend": "codex"})).unwrap();
}

#[test]
fn a_model_scope_covers_every_way_to_a_model() {
    let scoped = |strict| {
        let scope =
            json!({"enforce": true, "strict": strict, "allow": ["inherit", "Q/*"], "agents": {"a": {"allow": "q/a"}}});
        let wider = json!({"modelScope": {"enforce": true, "allow": "*"}});
        agent(json!({})).settings_of(Origin::Project, wider).settings(json!({"modelScope": scope}))
    };
    let table = [
        (json!({}), [true, true]),
        (json!({"model": "q/d:high"}), [true, true]),
        (json!({"model": "b"}), [false, false]),
        (json!({"fallbackModels": "p/b"}), [false, false]),
        (json!({"agent": "a", "model": "q/d"}), [false, false]),
        (json!({"agent": "critic"}), [true, false]),
        (json!({"backend": "claude"}), [false, false]),
        (json!({"backend": "command", "command": "true"}), [true, true]),
    ];
    for (step, admitted) in table {
        let plan = with(json!({"task": "t"}), step);
        assert_eq!([false, true].map(|strict| scoped(strict).admit(&plan).is_ok()), admitted, "{plan}");
    }
    assert!(warnings(&scoped(false), json!({"task": "t", "agent": "critic"})).contains("modelScope"));
}

#[test]
fn a_loose_model_name_resolves_only_to_a_single_model() {
    for (name, model) in [("Sonnet-4.5", "q/sonnet-4-5"), ("q/sonnet4", "q/sonnet-4-20250514"), ("p:b", "p/b")] {
        let step = json!({"task": "t", "model": name});
        assert_eq!(launch(&Setting::new(), step.clone()).model.id.unwrap(), model);
        assert!(warnings(&Setting::new(), step).contains(model), "{name}");
    }
    for name in ["sonnet", "p/sonnet-4-5", "son", "-"] {
        assert!(Setting::new().admit(&json!({"task": "t", "model": name})).is_err(), "{name}");
    }
}

#[test]
fn providers_decide_bare_names_and_overrides() {
    let model = |settings, step| launch(&agent(json!({})).settings(settings), step).model.id.unwrap();
    assert_eq!(model(json!({"defaultProvider": "r"}), json!({"model": "d"})), "r/d");
    let by_provider = json!({"p": {"a": {"model": "p/c"}}, "q": {"a": {"model": "q/d"}}});
    let overrides = json!({"agentOverrides": {"a": {"model": "p/b"}}, "agentOverridesByProvider": by_provider});
    assert_eq!(model(overrides, step()), "p/c");
}

#[test]
fn an_agent_answers_to_its_packages_name_and_to_claude_codes() {
    let setting = Setting::new()
        .agent(Origin::User, "coder", json!({"package": "shop", "model": "p/b"}))
        .agent(Origin::User, "coder", json!({"package": "bank", "model": "p/c"}))
        .settings(json!({"agentOverrides": {"general-purpose": {"model": "q/d"}}}));
    for (name, model) in [("coder", "p/b"), ("shop.coder", "p/b"), ("bank.coder", "p/c"), ("General-Purpose", "q/d")] {
        let outline = Outline::of(setting.admit(&json!({"agent": name, "task": "t"})).unwrap(), None);
        assert_eq!(outline.nodes[0].child.as_ref().unwrap().model.as_deref(), Some(model), "{name}");
    }
}

#[test]
fn a_step_can_write_to_the_runs_folder_as_an_agents_default_does() {
    let chain = |first| json!({"chain": [with(step(), first), {"reads": "notes.md"}]});
    let by_default = agent(json!({"output": "notes.md"})).admit(&chain(json!({})));
    assert_eq!(agent(json!({})).admit(&chain(json!({"output": "{chain_dir}/notes.md"}))).unwrap(), by_default.unwrap());
}

#[test]
fn a_step_does_not_lift_an_ask() {
    let setting = Setting::new().settings(json!({"permissions": {"write": "ask"}}));
    let admitted = nodes(setting.admit(&json!({"task": "t", "permissions": {"write": "allow"}})).unwrap());
    assert_eq!(admitted[0]["kind"]["step"]["permissions"], json!({"write": "ask"}));
}

#[test]
fn all_of_an_agents_unmet_restrictions_are_named_at_once() {
    let refusal = agent(json!({"launcher": "net", "timeout": 5})).admit(&step()).unwrap_err();
    assert_eq!(refusal.faults().len(), 2);
}

#[test]
fn codex_and_opencode_switch_tools_off_in_their_own_ways() {
    let powers = |path: &str, fields: Value| {
        let mut setting = Setting::new();
        let file = AgentFile::new(path.into(), Origin::User, fields.as_object().unwrap().clone(), String::new());
        setting.catalog.add(Agent::from_file(file));
        launch(&setting, step()).powers
    };
    let servers = json!({"my-docs": {"enabled": false}, "db": {"disabled_tools": ["drop"]}});
    let codex = powers(
        "/a.toml",
        json!({"features": {"shell_tool": false}, "tools": {"view_image": true}, "mcp_servers": servers}),
    );
    assert_eq!(codex.tools, None);
    assert_eq!(codex.exclude_tools, ["bash", "mcp__db__drop", "mcp__my_docs__*", "subagent"]);
    let opencode = powers("/.opencode/agent/a.md", json!({"tools": {"my-docs_*": false}}));
    assert!(opencode.exclude_tools.iter().any(|tool| tool.starts_with("mcp__my_docs*")));
}
