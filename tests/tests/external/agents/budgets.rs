//! Limits hold on Codex and Claude Code as they do on pi.

use muster_testkit::{bash, manual, paths, say};
use serde_json::json;

use super::{Agent, with_agent};
use crate::support::{Text, column, complete, ending, endings};

on_both_agents!(no_request_leaves_past_a_hard_budget, a_child_at_its_limit_is_told_to_wrap_up);

fn no_request_leaves_past_a_hard_budget(agent: Agent) {
    let lab = &agent.lab;
    lab.model.on("THE TASK", [bash("true")]);
    let plan = |budget| agent.writer(json!({"model": agent.priced_model(), "usageBudget": budget}));
    let run = lab.run(plan(json!({"tokens": 220})));
    assert_eq!((ending(&run).as_str(), lab.model.requests().len()), ("partial/usage_budget", 2));

    let two_replies = run["usage"]["cost"].as_f64().unwrap();
    let run = lab.run(plan(json!({"costUsd": two_replies * 1.25})));
    assert_eq!((ending(&run).as_str(), lab.model.requests().len()), ("partial/usage_budget", 2 + 3));
    assert!((run["usage"]["cost"].as_f64().unwrap() / two_replies - 1.5).abs() < 1e-6, "{}", run["usage"]);
}

fn a_child_at_its_limit_is_told_to_wrap_up(agent: Agent) {
    let lab = &agent.lab;
    lab.model.on_request("THE TASK", |request| {
        if request.body.to_string().contains("Wrap up now") { say("wrapped") } else { bash("true") }
    });
    let run = complete(lab.run(agent.writer(json!({"maxTurns": 2, "graceTurns": 1}))));

    assert_eq!((ending(&run["steps"][0]).as_str(), run["output"].text()), ("complete/max_turns", "wrapped"));
    assert_eq!(lab.model.requests().len(), 3);
}

#[test]
fn one_budget_covers_pi_codex_and_claude_code() {
    with_agent("pi", |Agent { lab, .. }| {
        let example = paths::root().join("examples/three-agents.yaml");
        let run = |task| lab.muster(&["run", example.to_str().unwrap(), "-t", task, "--json"]).json();
        lab.model.on("Mend what", [say("mended")]);
        lab.model.on("purpose: COSTLY", [bash("true").usage(300_000, 10)]);
        lab.model.on("for correctness", [say("a bug")]);
        lab.model.on("for missing tests", [say("a gap")]);
        lab.model.on("JOB", [bash("echo more >> work"), say("made")]);

        let cheap = complete(run("CHEAP JOB"));
        assert_eq!(column(&cheap, "backend"), ["pi", "codex", "claude", "pi"]);
        assert_has!(lab.model.last("Mend what").user_text(), "a bug", "a gap");
        assert_eq!(cheap["usage"]["input"], 500);

        let costly = run("COSTLY JOB");
        assert_eq!(endings(&costly), ["complete", "partial/usage_budget", "partial/usage_budget", "skipped"]);
        assert!(lab.model.asked("purpose: COSTLY").len() <= 3, "more than the requests in flight left");
    });
}

#[test]
fn the_manuals_plans_for_other_agents_run() {
    with_agent("pi", |Agent { lab, .. }| {
        let (lab, mut plans) = (manual::furnish(lab), manual::blocks("yaml"));
        plans.retain(|plan| manual::needs_other_agents(plan));
        assert!(!plans.is_empty());
        for plan in plans {
            complete(lab.muster_with_stdin(&["run", "-", "--json"], plan).json());
        }
    });
}
