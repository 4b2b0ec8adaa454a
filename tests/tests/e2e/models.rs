//! Which model answers, and what happens when it cannot.

use muster_testkit::{Lab, bash, fail, say};
use serde_json::json;

use crate::support::{cents, column, complete, each, ending};

on_both_hosts!(
    a_fallback_continues_the_conversation,
    no_model_is_used_that_nobody_named,
    an_overflow_is_named_as_such,
    an_overflow_that_compaction_cures_is_a_success,
);

fn a_fallback_continues_the_conversation(lab: Lab) {
    lab.model.on_request("", |request| match (request.turn(), request.model()) {
        (0, _) => bash("echo once >> log; echo '429 rate limit'"),
        (_, "a") => fail(429, "slow down"),
        (_, "b") => say(""),
        _ => say("finished"),
    });
    let settings = lab.read(lab.agent_dir.join("settings.json"));
    let run = complete(lab.run(json!({"task": "work", "model": "lab/a", "fallbackModels": ["lab/b", "c:high"]})));

    let step = &run["steps"][0];
    assert_eq!([&step["output"], &step["requestedModel"], &step["model"]], ["finished", "lab/a", "lab/c"]);
    assert_eq!(each(&step["modelAttempts"], "success"), [false, false, true]);
    assert_has!(step["modelAttempts"][0]["error"], "slow down");
    assert_eq!(lab.model.last("").thinking(), Some("high"));
    assert_eq!(lab.read("log"), "once\n");
    assert_eq!(cents(&run["usage"]["cost"]), 33);
    assert_eq!(lab.read(lab.agent_dir.join("settings.json")), settings);
}

fn no_model_is_used_that_nobody_named(lab: Lab) {
    lab.model
        .on_request("", |request| if request.model() == "a" { say("from the default") } else { fail(503, "down") });
    let run = lab.run(json!({"task": "work", "model": "lab/b", "fallbackModels": ["lab/c"]}));
    assert_eq!(ending(&run), "failed/provider_error");
    assert_eq!(lab.model.requests().iter().map(|request| request.model()).collect::<Vec<_>>(), ["b", "c"]);
}

const OVERFLOW: &str = "This model's maximum context length is 1000 tokens";

fn an_overflow_is_named_as_such(lab: Lab) {
    lab.model.on("", [fail(400, OVERFLOW)]);
    assert_eq!(ending(&lab.run(json!({"task": "work"}))), "failed/context_overflow");
}

fn an_overflow_that_compaction_cures_is_a_success(lab: Lab) {
    lab.settings(json!({"compaction": {"keepRecentTokens": 10}}));
    lab.model.rule(|request| request.tools().is_empty().then(|| say("THE SUMMARY")));
    lab.model.on("THE SUMMARY", [say("finished")]);
    lab.model.on("", [bash("seq 500"), bash("seq 500"), fail(400, OVERFLOW)]);
    let run = complete(lab.run(json!({"task": "work"})));

    assert_eq!(run["output"], "finished");
    let paid_for = lab.model.requests().len() as u64 - 1;
    assert_eq!(cents(&run["usage"]["cost"]), 11 * paid_for, "the summary costs too");
}

#[test]
fn the_step_beats_the_agent_which_beats_the_parent() {
    let lab = Lab::new();
    let providers = json!({"lab": lab.model.provider(&["a", "b", "c"]), "other": lab.model.provider(&["a", "b"])});
    lab.write(lab.agent_dir.join("models.json"), json!({"providers": providers}).to_string());
    lab.agent("fussy", "---\nmodel: lab/c:low\n---\nWork.\n");
    lab.model.on("", [say("ok")]);
    let mut server = lab.serve();
    server.call("initialize", json!({"model": "other/a", "thinking": "minimal"}));
    let run = complete(server.run(json!({"tasks": [
        {"task": "PARENT"},
        {"task": "AGENT", "agent": "fussy"},
        {"task": "STEP", "agent": "fussy", "model": "b:high"},
    ]})));

    assert_eq!(column(&run, "model"), ["other/a", "lab/c", "other/b"]);
    let levels = ["PARENT", "AGENT", "STEP"].map(|cue| lab.model.last(cue).thinking().unwrap().to_owned());
    assert_eq!(levels, ["minimal", "low", "high"]);
}

#[test]
fn a_loose_model_name_needs_exactly_one_match() {
    let lab = Lab::new();
    let providers = json!({"providers": {"lab": lab.model.provider(&["a", "giant-2", "giant-3"])}});
    lab.write(lab.agent_dir.join("models.json"), providers.to_string());
    assert_has!(lab.refusal(json!({"task": "work", "model": "lab/giant"})), "lab/giant-2, lab/giant-3");
    assert_has!(lab.refusal(json!({"task": "work", "fallbackModels": ["gaint"]})), "fallbackModels", "`gaint`");
    let outline = lab.muster(&["check", "-t", "work", "--model", "Giant.3", "--json"]).exited(0).json();
    assert_eq!(outline["nodes"][0]["model"], "lab/giant-3");
    assert_has!(outline["warnings"].to_string(), "Giant.3");
    lab.wait_until_quiet();
}
