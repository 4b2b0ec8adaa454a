//! What real providers do: refuse requests for a while, go quiet, cache prompts, and leave usage out.

use std::time::{Duration, Instant};

use muster_testkit::{Api, Gate, Lab, bash, call, fail, rate_limited, say, wait_until};
use serde_json::{Value, json};

use crate::support::{column, complete, ending, endings};

on_both_hosts!(a_quiet_model_is_left_for_the_next_only_if_it_sends_no_bytes);

fn retrying() -> Lab {
    let lab = Lab::new();
    lab.settings(json!({"retry": {"enabled": true, "baseDelayMs": 1, "maxRetries": 1}}));
    lab
}

fn group(children: u64) -> Value {
    json!({"tasks": [{"task": "WORK", "count": children}], "concurrency": children})
}

#[test]
fn a_fan_out_wider_than_its_provider_completes() {
    let (lab, first) = (retrying(), Gate::new());
    lab.model.limit_to(2, rate_limited().header("Retry-After", "0.2"));
    lab.model.on("WORK", [call("ls", json!({})).held_by(&first), say("ok")]);
    let muster = lab.start(group(8));
    wait_until("a refusal", || lab.model.refusals() > 0);
    first.open();
    complete(muster.finish().json());
    assert_eq!(lab.model.requests().len() - lab.model.refusals(), 16);
}

#[test]
fn a_child_outlasts_pis_own_retries() {
    let lab = retrying();
    lab.model.spend_quota_until(Instant::now() + Duration::from_secs(3600), rate_limited().header("retry-after-ms", 1));
    lab.model.on("WORK", [say("ok")]);
    let muster = lab.start(json!({"task": "WORK"}));
    wait_until("more refusals than pi would bear", || lab.model.refusals() > 3);
    lab.model.spend_quota_until(Instant::now(), rate_limited());
    assert_eq!(complete(muster.finish().json())["output"], "ok");
}

#[test]
fn a_spent_quota_pauses_an_attached_run_and_is_waited_for_by_a_detached_one() {
    let lab = retrying();
    let quota = fail(429, "You exceeded your quota; see billing. Please try again in 1h30m.");
    lab.model.spend_quota_until(Instant::now() + Duration::from_secs(3600), quota);
    lab.model.on("WORK", [say("ok")]);
    let run = lab.run(json!({"task": "WORK"}));
    assert_eq!((ending(&run).as_str(), lab.model.requests().len()), ("paused/rate_limited", 1));
    assert_has!(run["error"], "lab/a is rate-limited for another 1h29m", "maxWaitMs", "exceeded your quota");

    let id = run["runId"].as_str().unwrap();
    lab.muster(&["resume", id, "--detach"]).exited(0);
    let status = || lab.muster(&["status", id, "--json"]).json();
    wait_until("the wait to show", || status()["waitingUntil"].is_u64());
    assert_has!(lab.muster(&["status", id]).stdout, "running", "rate-limited until");
    lab.muster(&["stop", id]);
    assert_eq!(lab.model.requests().len(), 2);
}

#[test]
fn only_a_limit_that_will_pass_is_waited_for() {
    let lab = retrying();
    let in_an_hour = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 3600;
    let refusals = [
        (rate_limited().header("Retry-After", "Fri, 31 Dec 2100 23:59:59 GMT"), true),
        (rate_limited().header("X-RateLimit-Reset", in_an_hour * 1000), true),
        (rate_limited().body(json!({"error": {"type": "usage_limit_reached", "resets_at": in_an_hour}})), true),
        (fail(429, "Quota exceeded. Your quota will reset after 2 hours, 5 minutes."), true),
        (fail(503, "overloaded").header("Retry-After", 3600), true),
        (fail(429, "insufficient_quota"), false),
        (fail(429, "Request too large for a on tokens per min"), false),
        (fail(400, "bad request; try again in 2h"), false),
    ];
    let mut server = lab.serve();
    for (case, (refusal, waits)) in refusals.into_iter().enumerate() {
        let task = format!("CASE {case}.");
        lab.model.on(&task, [refusal]);
        let expected = if waits { "paused/rate_limited" } else { "failed/provider_error" };
        assert_eq!(ending(&server.run(json!({"task": task}))), expected, "{task}");
    }

    lab.settings(json!({"retry": {"enabled": false}}));
    assert_eq!(ending(&server.run(json!({"task": "CASE 0."}))), "failed/provider_error");
}

#[test]
fn a_fallback_on_the_same_provider_takes_over_from_a_spent_model() {
    let lab = retrying();
    lab.model.rule(|request| {
        Some(if request.model() == "a" { rate_limited().header("Retry-After", 3600) } else { say("ok") })
    });
    let run =
        complete(lab.run(json!({"chain": [{"task": "WORK", "fallbackModels": "lab/b"}, {"fallbackModels": "lab/b"}]})));
    assert_eq!(column(&run, "model"), ["lab/b"; 2]);
    assert_eq!(lab.model.requests().len(), 3);
}

fn a_quiet_model_is_left_for_the_next_only_if_it_sends_no_bytes(lab: Lab) {
    let (thinking, never) = (Gate::new(), Gate::new());
    lab.model.on("THINKER", [say("thought").pinging_until(&thinking)]);
    let (asked, hangs) = (thinking.clone(), never.clone());
    lab.model.on_request("MUTE", move |request| {
        // The thinker's request is the older, so it has been quiet for longer than the one that has stalled.
        asked.wait_for(1);
        if request.model() == "a" {
            return say("never").held_by(&hangs);
        }
        asked.open();
        say("rescued")
    });
    let step = |task| json!({"task": task, "stallAfterMs": 1500, "stallKillAfterMs": 1500, "fallbackModels": "lab/b"});
    let run = complete(lab.run(json!({"tasks": [step("THINKER"), step("MUTE")]})));
    assert_eq!(column(&run, "output"), ["thought", "rescued"]);
    assert_eq!(column(&run, "model"), ["lab/a", "lab/b"]);
}

#[test]
fn a_wide_first_wave_is_held_to_its_budget() {
    let lab = Lab::new();
    lab.model.on("WORK", [say("ok").usage(2000, 0)]);
    let mut plan = group(8);
    plan["usageBudget"] = json!({"costUsd": 1});
    let run = lab.run(plan);
    assert_eq!((ending(&run).as_str(), lab.model.requests().len()), ("partial/usage_budget", 1));
    assert_has!(run["warnings"][0], "over its budget", "$2.00");
}

#[test]
fn a_provider_that_reports_no_usage_is_estimated() {
    let lab = Lab::new();
    lab.model.on("WORK", [call("ls", json!({})).without_usage()]);
    let run = lab.run(json!({"task": "WORK", "usageBudget": {"tokens": 500}}));
    assert_eq!((endings(&run), lab.model.requests().len()), (vec!["partial/usage_budget".to_owned()], 1));
    assert!(run["usage"]["cost"].as_f64().unwrap() > 0.5);
    assert_has!(run["warnings"][0], "lab/a reports no usage");
}

#[test]
fn a_note_joins_the_conversation_once_and_keeps_the_cache() {
    let lab = Lab::new();
    let providers = json!({"providers": {"lab": lab.model.metered_provider(Api::Messages, &["a"])}});
    lab.write(lab.agent_dir.join("models.json"), providers.to_string());
    lab.model.on("WORK", std::iter::repeat_n(bash("seq 1000"), 14).chain([say("ok")]));
    let mut server = lab.serve();
    complete(server.run(json!({"task": "WORK plain"})));
    complete(server.run(json!({"task": "WORK nudged", "toolBudget": {"soft": 2}})));
    assert_eq!(lab.model.last("nudged").user_text().matches("tool budget").count(), 1);
    assert!(lab.model.dollars("nudged") < 1.05 * lab.model.dollars("plain"));

    let run = server.run(json!({"task": "WORK limited", "maxTokens": 3000, "graceTurns": 0}));
    assert_eq!(ending(&run), "partial/max_tokens");
    assert!(lab.model.asked("limited").len() < 6);
}

#[test]
fn a_child_that_has_answered_is_not_compacted() {
    let lab = Lab::new();
    lab.settings(json!({"compaction": {"keepRecentTokens": 10, "reserveTokens": 10_000_000 - 5000}}));
    lab.model.on("", [bash("seq 500"), say("a long answer ".repeat(20)).usage(5990, 10)]);
    complete(lab.run(json!({"task": "WORK"})));
    assert_eq!(lab.model.requests().len(), 2);
}
