//! Limits that hold without a plan's saying so: flags, settings, and the budget of the run above a child's shell.

use muster_testkit::{Gate, Lab, Signal, bash, say};
use serde_json::{Value, json};

use crate::support::{Text, cents, complete, each, ending};

on_both_hosts!(a_run_from_a_childs_shell_borrows_its_slot_and_spends_its_budget);

fn a_run_from_a_childs_shell_borrows_its_slot_and_spends_its_budget(lab: Lab) {
    let lab = at_noon(lab).with_env("MUSTER_MAX_LIVE", "1");
    let script = format!("'{}' run -t INNER --json > inner.json; echo $? > status", lab.binary().display());
    lab.model.on("INNER", [bash("true")]).on("OUTER", [bash(&script), say("done")]);
    let run = lab.run(json!({"task": "OUTER", "usageBudget": {"costUsd": 0.3}}));

    let inner: Value = serde_json::from_str(&lab.read("inner.json")).unwrap();
    assert_eq!([&run, &inner].map(ending), ["partial/usage_budget"; 2]);
    assert_eq!([&run, &run["steps"][0], &inner].map(|row| cents(&row["usage"]["cost"])), [33, 33, 22]);
    assert_eq!((lab.read("status").trim(), lab.model.requests().len()), ("1", 3));
    assert_has!(inner["error"], run["runId"].text(), "usageBudget");

    lab.settings(json!({"subagents": {"dailyBudget": {"costUsd": 9}}}));
    let today = lab.muster(&["check", "-t", "work", "--json"]).json();
    assert_eq!(cents(&today["budget"][0]["spent"]), 33);
}

/// Keeps local midnight hours away, whenever the test runs.
fn at_noon(lab: Lab) -> Lab {
    let utc_hour = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 % 24;
    lab.with_env("TZ", format!("NOON{:+}", utc_hour as i64 - 12))
}

#[test]
fn the_daily_budget_outlasts_a_kill_and_gc_and_a_resume_reads_it_anew() {
    let (lab, never) = (at_noon(Lab::new()), Gate::new());
    let allow = |dollars: f64| lab.settings(json!({"subagents": {"dailyBudget": {"costUsd": dollars}}}));
    allow(0.2);
    lab.model.on("KILLED", [bash("true"), say("late").held_by(&never)]).on("WORK", [bash("true"), say("done")]);
    let killed = lab.detach(json!({"task": "KILLED"}));
    never.wait_for(1);
    lab.supervisor(&killed).signal(Signal::KILL);
    lab.wait_until_quiet();
    lab.muster(&["stop", &killed]).exited(0);
    lab.muster(&["gc", "--older-than", "0"]).exited(0);

    let run = lab.run(json!({"task": "WORK"}));
    assert_eq!((ending(&run).as_str(), lab.model.asked("WORK").len()), ("partial/usage_budget", 1));
    assert_has!(run["error"], "dailyBudget.costUsd is $0.20, and $0.22 is spent", "settings.json");
    assert_has!(lab.muster(&["resume", run["runId"].text()]).exited(2).stderr, "dailyBudget", "raise it");
    allow(1.0);
    complete(lab.muster(&["resume", run["runId"].text(), "--json"]).json());
}

#[test]
fn a_damaged_tally_stops_only_runs_that_have_a_daily_budget() {
    let lab = Lab::with_fake_pi();
    lab.write(lab.state.join("daily.json"), r#"{"spent": {"17"#);
    assert_has!(complete(lab.run(json!({"task": "work"})))["warnings"][0], "daily.json");
    lab.settings(json!({"subagents": {"dailyBudget": {"tokens": "1M"}}}));
    let run = lab.run(json!({"task": "work"}));
    assert_eq!((ending(&run).as_str(), &run["usage"]["turns"]), ("failed/usage_budget", &json!(0)));
    assert_has!(run["error"], "daily.json", "delete it");
}

#[test]
fn a_tally_that_cannot_be_written_warns_once() {
    let lab = Lab::with_fake_pi();
    lab.write(lab.state.join("daily.lock/in-the-way"), "");
    let run = complete(lab.run(json!({"chain": [{"task": "one"}, {"task": "two"}, {"task": "three"}]})));
    let [warning] = run["warnings"].as_array().unwrap().as_slice() else { panic!("{}", run["warnings"]) };
    assert_has!(*warning, "daily.lock");
}

#[test]
fn settings_that_are_a_link_to_nothing_refuse_a_run() {
    let lab = Lab::with_fake_pi();
    let settings = lab.agent_dir.join("settings.json");
    std::fs::remove_file(&settings).unwrap();
    std::os::unix::fs::symlink(lab.home.join("dotfiles/settings.json"), settings).unwrap();
    assert_has!(lab.refusal(json!({"task": "work"})), "settings.json", "cannot be read");
}

#[test]
fn flags_limit_a_run_and_check_says_where_each_limit_comes_from() {
    let lab = Lab::with_fake_pi();
    assert_eq!(
        ending(&lab.muster(&["run", "-t", "fake:hold", "--timeout", "0.2s", "--json"]).json()),
        "failed/timeout"
    );

    lab.settings(json!({"subagents": {"defaults": {"timeoutMs": 60000}, "dailyBudget": {"costUsd": 20}}}));
    let project = lab.write(".pi/settings.json", json!({"subagents": {"dailyBudget": {"costUsd": "$5"}}}).to_string());
    let plan = lab.write("plan.json", json!({"task": "t", "usageBudget": {"costUsd": 9, "tokens": 500}}).to_string());
    let check = ["check", plan.to_str().unwrap(), "--max-cost", "$2"];
    let budget = lab.muster(&[&check[..], &["--json"]].concat()).exited(0).json()["budget"].take();
    let user = lab.agent_dir.join("settings.json");
    assert_eq!(each(&budget, "source"), ["command line", "plan", user.to_str().unwrap(), project.to_str().unwrap()]);
    assert_has!(lab.muster(&check).stdout, "costUsd.hard $2.00 (command line)", "costUsd $5.00, with $");
}

#[test]
fn a_running_chain_takes_more_nodes_under_a_default_budget() {
    let lab = Lab::with_fake_pi();
    lab.settings(json!({"subagents": {"defaults": {"timeoutMs": 600000, "usageBudget": {"costUsd": 9}}}}));
    let id = lab.detach(json!({"chain": [{"task": "fake:hold"}]}));
    lab.muster_with_stdin(&["append", &id, "-"], json!({"task": "more"}).to_string()).exited(0);
    lab.muster(&["stop", &id]).exited(0);
}
