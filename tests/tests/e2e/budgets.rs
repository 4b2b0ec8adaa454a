//! Limits, as the model's endpoint sees them: what counts is which requests arrive.

use muster_testkit::{Gate, Lab, bash, call, fail, say, wait_until};
use serde_json::json;

use crate::support::{cents, column, complete, ending, endings};

on_both_hosts!(
    no_request_follows_a_hard_budget_not_even_a_retry,
    compaction_is_gated_and_every_source_of_usage_counts,
    a_reply_that_is_aborted_after_compaction_is_asked_for_again,
    each_limit_of_a_child_has_its_own_ending,
);

fn no_request_follows_a_hard_budget_not_even_a_retry(lab: Lab) {
    lab.settings(json!({"retry": {"enabled": true, "baseDelayMs": 1, "provider": {"maxRetries": 2}}}));
    let (spender, unlucky) = (Gate::new(), Gate::new());
    let work = json!({"command": "echo whole >> log"});
    lab.model.on("SPENDER", [say("so far").and_call("bash", work).usage(19_990, 10).held_by(&spender)]);
    lab.model.on("UNLUCKY", [fail(503, "overloaded").held_by(&unlucky)]);
    let group = json!({"parallel": [{"task": "SPENDER"}, {"task": "UNLUCKY"}, {"task": "QUEUED"}], "concurrency": 2});
    let muster = lab.start(json!({"chain": [group, {"task": "LATER"}], "usageBudget": {"costUsd": {"hard": 20}}}));
    spender.wait_for(1);
    unlucky.wait_for(1);
    spender.open();
    wait_until("the tool call to finish", || lab.has("log"));
    unlucky.open();

    let run = muster.finish().exited(1).json();
    assert_eq!(lab.model.requests().len(), 2);
    assert_eq!(endings(&run)[..2], ["partial/usage_budget"; 2]);
    assert_eq!(column(&run, "status")[2..], ["skipped"; 2]);
    assert_eq!((cents(&run["usage"]["cost"]), &run["steps"][0]["output"]), (2000, &json!("so far")));
    assert_has!(run["error"], "usageBudget", "$20");
}

/// A tool that reports a cost, and a cost that no message carries.
const SPENDER: &str = r#"
    const usage = (total) => ({ input: 1, output: 1, cacheRead: 0, cacheWrite: 0, totalTokens: 2,
        cost: { input: total, output: 0, cacheRead: 0, cacheWrite: 0, total } });
    export default (pi) => pi.registerTool({
        name: "spend", label: "Spend", description: "Spends", parameters: { type: "object", properties: {} },
        async execute() {
            pi.appendUsage({ kind: "aside", provider: "lab", model: "a", usage: usage(10) });
            return { content: [{ type: "text", text: "spent" }], details: undefined, usage: usage(20) };
        },
    });"#;

fn compact_past_5000_tokens(lab: &Lab) {
    lab.settings(json!({"compaction": {"keepRecentTokens": 10, "reserveTokens": 10_000_000 - 5000}}));
    lab.model.rule(|request| request.tools().is_empty().then(|| say("THE SUMMARY").usage(990, 10)));
    lab.model.on("THE SUMMARY", [say("finished")]);
}

fn compaction_is_gated_and_every_source_of_usage_counts(lab: Lab) {
    lab.extension("spender.js", SPENDER);
    compact_past_5000_tokens(&lab);
    lab.model.on("", [call("spend", json!({})), bash("seq 500").usage(5990, 10), say("not compacted")]);
    let summaries = || lab.model.requests().iter().filter(|request| request.tools().is_empty()).count() as u64;
    let mut server = lab.serve();

    let run = server.run(json!({"task": "work", "usageBudget": {"costUsd": 36}}));
    assert_eq!((ending(&run).as_str(), cents(&run["usage"]["cost"])), ("partial/usage_budget", 11 + 3000 + 600));
    assert_eq!((lab.model.requests().len(), summaries()), (2, 0));

    let run = complete(server.run(json!({"task": "work", "usageBudget": {"costUsd": 100}})));
    assert_eq!(run["output"], "finished");
    assert_eq!(cents(&run["usage"]["cost"]), 11 + 3000 + 600 + 100 * summaries() + 11);
}

/// pi does this by itself only in a race, so an extension does it here.
fn a_reply_that_is_aborted_after_compaction_is_asked_for_again(lab: Lab) {
    let source = r#"export default (pi) => {
        let due = false;
        pi.on("session_compact", () => { due = true; });
        pi.on("context", (_, ctx) => { if (due) ctx.abort(); due = false; });
    };"#;
    lab.extension("aborts.js", source);
    compact_past_5000_tokens(&lab);
    lab.model.on("", [bash("true"), bash("seq 500").usage(5990, 10), say("not compacted")]);
    assert_eq!(complete(lab.run(json!({"task": "work"})))["output"], "finished");
    assert_has!(lab.model.last("THE SUMMARY").user_text(), "You were interrupted");
}

fn each_limit_of_a_child_has_its_own_ending(lab: Lab) {
    let read = || call("read", json!({"path": "notes.txt"}));
    lab.model.on_request("OBEDIENT", |request| if request.mentions("Wrap up") { say("summary") } else { bash("true") });
    lab.model.on("STUBBORN", [say("so far").and_call("bash", json!({"command": "echo whole >> log"}))]);
    lab.model.on("CURIOUS", [read(), read(), read(), bash("touch still-allowed"), say("ok")]);
    lab.model.on("SLOW TOOL", [say("waiting").and_call("bash", json!({"command": "sleep 901"}))]);
    lab.model.on("SILENT", [say("half").interrupted_by(&Gate::new())]);
    let run = lab.run(json!({"tasks": [
        {"task": "OBEDIENT", "maxTokens": 200},
        {"task": "STUBBORN", "maxCost": 0.11, "graceTurns": 1},
        {"task": "CURIOUS", "toolBudget": {"soft": 1, "hard": 2}},
        {"task": "SLOW TOOL", "toolTimeoutMs": 200},
        {"task": "SILENT", "stallAfterMs": 200, "stallKillAfterMs": 200},
    ]}));

    assert_eq!(
        endings(&run),
        ["complete/max_tokens", "partial/max_cost", "complete", "failed/tool_timeout", "failed/stalled"]
    );
    assert_eq!(column(&run, "output")[..4], ["summary", "so far", "ok", "waiting"]);
    assert_eq!((lab.model.asked("OBEDIENT").len(), &run["steps"][0]["wrappedUp"]), (3, &json!(true)));
    assert_eq!((lab.model.asked("STUBBORN").len(), lab.read("log").as_str()), (2, "whole\nwhole\n"));
    let curious = lab.model.asked("CURIOUS");
    assert_eq!([0, 1].map(|turn| curious[turn].mentions("tool budget")), [false, true]);
    assert_has!(curious[4].tool_results()[1], "first line");
    assert_has!(curious[4].tool_results()[2], "toolBudget of 2");
    assert!(lab.has("still-allowed"));
    assert_eq!(lab.running("sleep"), []);
}

#[test]
fn a_spent_run_goes_on_only_with_a_larger_budget() {
    let lab = Lab::new();
    lab.model.on("FIRST", [bash("echo paid >> log"), bash("true"), say("one")]).on("SECOND", [say("two")]);
    let budget = json!({"costUsd": {"soft": 0.1, "hard": 0.2}});
    let run = lab.run(json!({"chain": [{"task": "FIRST"}, {"task": "SECOND"}], "usageBudget": budget}));
    assert_eq!(endings(&run)[0], "partial/usage_budget");
    assert_has!(lab.model.last("FIRST").user_text(), "budget is nearly spent");

    let id = run["runId"].as_str().unwrap();
    assert_has!(lab.muster(&["resume", id]).exited(2).stderr, "--max-cost");
    let run = complete(lab.muster(&["resume", id, "--max-cost", "5", "--message", "CARRY ON", "--json"]).json());
    assert_eq!(column(&run, "output"), ["one", "two"]);
    assert_has!(lab.model.last("FIRST").user_text(), "CARRY ON");
    assert_lacks!(lab.model.last("FIRST").user_text(), "Wrap up");
    assert_eq!((cents(&run["usage"]["cost"]), lab.read("log").as_str()), (44, "paid\n"));
}

#[test]
fn a_limit_in_dollars_warns_of_a_model_with_no_price() {
    let lab = Lab::new();
    let mut provider = lab.model.provider(&["a"]);
    provider["models"][0].as_object_mut().unwrap().remove("cost");
    lab.write(lab.agent_dir.join("models.json"), json!({"providers": {"lab": provider}}).to_string());
    lab.model.on("", [say("ok")]);
    assert_has!(complete(lab.run(json!({"task": "work", "maxCost": 1})))["warnings"][0], "lab/a has no price");
}
