//! Refusals and failures say all that is wrong, and what they advise works.

use muster_core::agent::Origin;
use muster_core::view::Document;
use serde_json::{Value, json};

use crate::pretend::{Act, say};
use crate::setting::Setting;
use crate::simulator::{Call, Sim, play};

fn places(plan: &Value) -> Vec<String> {
    let refusal = Setting::new().admit(plan).unwrap_err();
    [&refusal].into_iter().chain(&refusal.others).map(|fault| fault.path.clone()).collect()
}

#[test]
fn every_fault_of_reading_and_of_admission_is_named_at_once() {
    let plan = json!({"timeoutMs": "soon", "cwd": "missing", "chain": [
        {"task": "t", "verify": "true", "agent": "nobody", "model": "p/zzzzzz", "skills": "lnit", "as": "a"},
        {"task": "{outputs.a} {outputs.other}", "maxTurns": -1, "context": "fork"},
        {"repeat": [{"task": "t"}]},
    ]});
    let reading = ["timeoutMs", "chain[0].verify", "chain[1].maxTurns", "chain[2]", "chain[2]"];
    let admission = ["cwd", "chain[0].agent", "chain[0].model", "chain[0].skills", "chain[1].task", "chain[1].context"];
    assert_eq!(places(&plan), [&reading[..], &admission].concat());

    let plan = json!({"chain": [{"task": "{outputs.a}", "concurrency": 2}]});
    assert_eq!(places(&plan), ["chain[0].concurrency", "chain[0].task"]);
}

#[test]
fn a_fault_is_not_reported_again_by_what_follows_from_it() {
    let when = json!({"output": "a", "path": "/ok", "equals": true});
    let table = [
        (json!({"prompt": "t"}), "prompt"),
        (json!({"steps": [{"task": "t"}]}), "steps"),
        (json!({"Task": []}), "Task"),
        (json!({"task": "t", "acceptance": {"verify": {"comand": "true"}}}), "acceptance.verify.comand"),
        (json!({"task": "t", "backend": "codx", "model": "gpt"}), "backend"),
        (json!({"chain": [7, {"task": "{outputs.a}"}]}), "chain[0]"),
        (json!({"chain": [{"task": "t", "name": "a"}, {"task": "{outputs.a}"}]}), "chain[0].name"),
        (json!({"chain": [{"task": "t", "as": "a", "schema": {}}, {"when": when}]}), "chain[0].schema"),
    ];
    for (plan, place) in table {
        assert_eq!(places(&plan), [place], "{plan}");
    }
}

#[test]
fn a_hopeless_plan_gets_a_short_answer() {
    let refusal = Setting::new().admit(&json!({"tasks": vec![json!({"task": "t", "zzz": 1}); 5000]})).unwrap_err();
    assert_eq!(refusal.others.len(), 100);
    assert!(refusal.to_string().len() < 400, "{refusal}");
}

#[test]
fn a_field_in_the_wrong_place_or_by_another_name_is_pointed_to_ours() {
    let step = json!({"task": "t"});
    let table = [
        (json!({"task": "t", "verify": ["true"]}), "belongs in `acceptance`"),
        (json!({"tasks": [step], "Criteria": ["c"]}), "belongs in each step's `acceptance`"),
        (json!({"task": "t", "acceptance": {"commands": ["true"]}}), "write `verify`"),
        (json!({"task": "t", "subagent_type": "critic"}), "write `agent`"),
        (json!({"task": "t", "usageBudget": {"maxCost": 1}}), "write `costUsd`"),
        (json!({"chain": [step], "maxTurns": 3}), "on each step"),
        (json!({"chain": [{"task": "t", "usageBudget": {}}]}), "top of the plan"),
        (json!({"chain": [{"tasks": [step]}]}), "are `parallel`"),
        (json!({"tasks": [{"task": "t", "dependsOn": "a"}]}), "in a `chain`"),
        (json!({"task": "t", "zzzzzz": 1}), "use one of: acceptance, agent, as, chain, label,"),
    ];
    for (plan, hint) in table {
        let refusal = Setting::new().admit(&plan).unwrap_err();
        assert!(refusal.hint.contains(hint) && refusal.hint.len() < 120, "{plan}: {refusal}");
        assert_eq!(refusal.others, [], "{plan}");
    }
}

/// Lists these items, or after a message just one.
fn lister(items: Value) -> impl Fn(&Call) -> Act + Clone {
    move |call| match (call.task(), call.heard.len()) {
        ("LIST", 1) => Act::Submit(items.clone()),
        ("LIST", _) => Act::Submit(json!([{"id": 1}])),
        _ => say("ok"),
    }
}

fn fan_out(max_items: u64) -> Value {
    json!({"expand": {"from": {"output": "list"}, "maxItems": max_items, "key": "/id"}, "parallel": {"task": "t"}})
}

#[test]
fn a_resume_with_what_the_document_asks_for_gets_past_the_node() {
    let list = json!({"task": "LIST", "as": "list", "outputSchema": {"type": "array"}});
    let three = json!([{"id": 1}, {"id": 2}, {"id": 3}]);
    let table = [
        (fan_out(2), 64, three.clone(), json!({"maxItems": 3})),
        (fan_out(2), 3, three.clone(), json!({"maxItems": 3, "maxChildren": 5})),
        (fan_out(9), 3, three.clone(), json!({"maxChildren": 5})),
        (fan_out(9), 64, json!([{"id": 1}, {"id": 1}]), json!({"step": "step-1"})),
    ];
    for (node, max_children, items, mut needs) in table {
        let plan = json!({"chain": [list, node, {"task": "last"}], "maxChildren": max_children});
        let (run, first) = play(&plan, lister(items.clone()));
        assert_eq!(json!(run.resume_needs), needs);
        assert_eq!(first.resume(json!({}), lister(items.clone())).finish().stop_reason, run.stop_reason);

        needs["message"] = needs.get("step").map(|_| "Keys must differ").into();
        let mut second = first.resume(needs, lister(items));
        assert!(second.finish().success && second.replay().document().resume_needs.is_none());
    }

    let first = play(&json!({"chain": [list, fan_out(2), fan_out(2)]}), lister(three.clone())).1;
    let error = first.resume(json!({"maxItems": 3}), lister(three)).finish().error.unwrap();
    assert!(error.starts_with("step-3:"), "a later fan-out keeps its own limit: {error}");
}

#[test]
fn a_label_picks_a_step_if_only_one_has_it() {
    let labelled = ["left", "twin", "twin"].map(|label| json!({"task": "t", "label": label}));
    let (run, sim) = play(&json!({"tasks": labelled}), |_| say("first"));
    let followed_up = |name: &str| {
        let resume = serde_json::from_value(json!({"step": name, "message": "more"})).unwrap();
        let run = sim.resume_at(sim.journal.len(), &resume, |_| say("second"))?.unwrap().finish();
        Ok::<_, muster_core::Refusal>(run.steps.iter().position(|step| step.output == "second").unwrap())
    };
    assert_eq!((followed_up("left"), followed_up(run.steps[1].id.as_str())), (Ok(0), Ok(1)));
    let twins = format!("name one by its ID: {}, {}", run.steps[1].id, run.steps[2].id);
    assert_eq!(followed_up("twin").unwrap_err().hint, twins);
    assert_eq!(followed_up("lfet").unwrap_err().hint, "did you mean `left`?");
    assert_eq!(run.step("left").unwrap().id, run.steps[0].id);
}

#[test]
fn a_chains_acceptance_is_asked_of_the_steps_that_can_edit_or_else_of_the_last() {
    let setting = Setting::new().agent(Origin::User, "looker", json!({"tools": "read, bash"}));
    let checked = |chain: Value| {
        let plan = json!({"task": "t", "chain": chain, "acceptance": {"verify": "true"}});
        let run: Document = Sim::new(setting.admit(&plan).unwrap(), 0, |_| say("ok")).finish();
        run.steps.iter().map(|step| step.acceptance.is_some()).collect::<Vec<_>>()
    };
    let (critic, looker) = (json!({"agent": "critic"}), json!({"agent": "looker"}));
    let group = json!({"parallel": [{"tools": "bash"}, {"acceptance": false}, looker]});
    assert_eq!(checked(json!([critic, {}, group])), [false, true, true, false, false]);
    assert_eq!(checked(json!([critic, looker])), [false, true]);
}

#[test]
fn a_reviewer_sees_the_criteria_and_what_was_found_before() {
    let report = json!({"criteriaSatisfied": [{"id": "criterion-1", "status": "satisfied"}]});
    let script = |call: &Call| match call.task() {
        task if task.contains("<earlier-findings>\n- off by one") => Act::Submit(json!({"verdict": "no-blockers"})),
        task if task.starts_with("Review") => Act::Submit(json!({"verdict": "blockers", "findings": ["off by one"]})),
        _ => say(&format!("ok\n```acceptance-report\n{report}\n```")),
    };
    let (run, sim) = play(&json!({"task": "t", "acceptance": {"criteria": "it is fast", "review": "critic"}}), script);
    assert!(run.success && sim.calls.len() == 4);
    assert!(sim.calls[1].task().contains("<criteria>\n- it is fast"));
    assert!(!sim.calls[0].task().contains("not-applicable"), "only what can pass is offered");
}
