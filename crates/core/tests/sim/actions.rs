//! Steps that have no model: shell commands and approvals.

use muster_core::Status;
use muster_core::backend::Recipe;
use muster_core::control::Resume;
use muster_core::journal::Fact;
use muster_core::run::Event;
use serde_json::{Value, json};

use crate::pretend::{Act, say};
use crate::scenarios::ending;
use crate::setting::Setting;
use crate::simulator::{Call, Sim, in_turn, play, start};

const DAY: u64 = 86_400_000;

fn repeat_task(call: &Call) -> Act {
    say(call.last_heard())
}

fn refusal(setting: &Setting, plan: Value) -> String {
    setting.admit(&plan).unwrap_err().to_string()
}

#[test]
fn a_command_is_judged_by_its_exit_status_and_may_be_silent_for_long() {
    let (run, _) = play(&json!({"run": "sleep 3600000"}), repeat_task);
    assert!(run.success && run.output.is_empty());

    let (run, _) = play(&json!({"run": "exit 3", "task": "out\n"}), repeat_task);
    assert_eq!((ending(&run).as_str(), run.output.as_str()), ("failed command_failed", "out\noops"));
    let value = json!({"exitCode": 3, "stdout": "out\n", "stderr": "oops\n"});
    assert_eq!(run.steps[0].structured_output.as_deref(), Some(&value));

    let (run, _) = play(&json!({"run": "sleep 9000", "task": "so far", "maxExecutionTimeMs": 500}), repeat_task);
    assert_eq!((ending(&run).as_str(), run.output.as_str()), ("failed timeout", "so far"));
}

#[test]
fn a_command_gets_only_what_its_step_gives_it_and_passes_on_its_stdout() {
    let shell = json!({"run": "cat", "task": "<{previous}>\n", "env": {"A": "{previous}"}, "output": "out.md"});
    let (run, sim) = play(&json!({"chain": [{"task": "$(x)"}, shell, {}, {"run": "cat"}]}), repeat_task);
    let outputs: Vec<_> = run.steps.iter().map(|step| step.output.as_str()).collect();
    assert_eq!(outputs, ["$(x)", "<$(x)>", "<$(x)>", ""]);
    assert!(matches!(&sim.launches[1].1.recipe, Recipe::Shell(script) if script.env["A"] == "$(x)"));
}

#[test]
fn with_a_schema_the_whole_of_stdout_is_the_value() {
    let value_of = |stdout: &str, kind: &str| {
        let (run, _) = play(&json!({"run": "cat", "task": stdout, "outputSchema": {"type": kind}}), repeat_task);
        run.steps[0].structured_output.as_deref().cloned().ok_or(ending(&run))
    };
    assert_eq!(value_of("[1]\n", "array"), Ok(json!([1])));
    assert_eq!(value_of("12\n", "string"), Ok(json!("12")));
    assert_eq!(value_of("log\n[1]", "array"), Err("partial schema_mismatch".into()));
}

#[test]
fn a_value_that_no_variable_can_hold_starts_nothing() {
    for answer in ["a\0b".to_owned(), "x".repeat(200_000)] {
        let plan = json!({"chain": [{"task": "t"}, {"run": "cat", "env": {"A": "{previous}"}}]});
        let (run, sim) = play(&plan, in_turn(vec![say(&answer)]));
        assert!(sim.launches.len() == 1 && run.error.unwrap().contains("pass it in `task`"));
    }
}

#[test]
fn a_spent_budget_holds_back_no_command_and_no_approval() {
    let chain = json!([{"task": "t"}, {"approve": "?"}, {"run": "exit 1"}]);
    let (run, sim) = play(&json!({"chain": chain, "usageBudget": {"costUsd": 0.1}}), repeat_task);
    assert_eq!(ending(&run), "failed command_failed");
    let mut resumed = sim.resume(json!({}), repeat_task);
    assert_eq!((ending(&resumed.finish()).as_str(), resumed.launches.len()), ("failed command_failed", 1));
}

#[test]
fn a_resume_runs_a_command_again_unless_it_had_succeeded() {
    let (_, sim) = play(&json!({"run": "cat", "task": "out"}), repeat_task);
    let exited = sim.facts().position(|fact| matches!(fact, Fact::StepExited { .. })).unwrap();
    for (entries, launches) in [(exited, 1), (exited + 1, 0)] {
        let mut resumed = sim.resume_at(entries, &Resume::default(), repeat_task).unwrap().unwrap();
        assert_eq!((resumed.finish().output.as_str(), resumed.launches.len()), ("out", launches));
    }
}

#[test]
fn what_a_step_without_a_model_cannot_do_is_refused_by_name() {
    let plain = Setting::new();
    for (plan, words) in [
        (json!({"run": " "}), "run: found"),
        (json!({"run": "cat", "model": "p/a"}), "model: a step with `run` does not use this"),
        (json!({"run": "cat", "env": {"A B": "x"}}), "env.A B: a shell cannot read"),
        (json!({"run": "cat", "env": {"A": "{outputs.x}"}}), "env.A: unknown output"),
        (json!({"run": "cat", "acceptance": {"criteria": "good"}}), "acceptance: a command writes no report"),
        (json!({"task": "t", "env": {}}), "env: an agent does not take this"),
        (json!({"approve": true}), "approve: found `true`"),
        (json!({"approve": "?", "machine": "far"}), "machine: a step with `approve` does not use this"),
        (json!({"tasks": [{"approve": "?"}]}), "tasks[0].approve: an approval cannot run beside"),
    ] {
        let refusal = refusal(&plain, plan);
        assert!(refusal.starts_with(words) && !refusal.contains('\n'), "{refusal}");
    }
    for settings in [json!({"ceiling": {"allowedTools": ["read"]}}), json!({"permissions": {"bash": "deny"}})] {
        assert!(refusal(&Setting::new().settings(settings), json!({"run": "cat"})).contains("needs `bash`"));
    }
    let warnings = |run: &str| plain.admit(&json!({"run": run})).unwrap().warnings().concat();
    assert!(warnings("echo {previous}").contains(r#"env: {VALUE: "{previous}"}"#));
    assert_eq!(warnings("echo ${task} {a,b}"), "");
}

#[test]
fn a_nested_plan_needs_bash_for_a_command_and_cannot_ask_for_approval() {
    let denials = |tools: &str, plan: Value| {
        let script = in_turn(vec![Act::Delegate(plan), say("done")]);
        play(&json!({"task": "t", "spawns": "*", "tools": tools}), script).1.denials.concat()
    };
    assert_eq!(denials("bash", json!({"run": "cat"})), "");
    assert!(denials("read", json!({"run": "cat"})).contains("only a child that has `bash`"));
    assert!(denials("bash", json!({"approve": "?"})).contains("cannot wait for a person"));
}

fn gated_plan() -> Value {
    json!({"chain": [{"task": "the plan"}, {"approve": "Build {previous}?"}, {"task": "BUILD {previous}"}]})
}

fn question(sim: &mut Sim) -> Option<String> {
    Some(sim.until_time(sim.now + DAY).run.document().steps[1].question.clone()?.text)
}

#[test]
fn an_approval_waits_for_ever_and_only_a_yes_passes_it() {
    for (reply, end, output) in [(" Yes.", "complete", "BUILD the plan"), ("yes, but", "stopped declined", "the plan")]
    {
        let mut sim = start(&gated_plan(), repeat_task);
        assert_eq!(question(&mut sim).unwrap(), "Build the plan?");
        assert!(sim.run.document().check_model_may_reply().unwrap_err().message.contains("only a person"));
        let run = sim.order(json!({"order": "reply", "text": reply})).finish();
        assert_eq!((ending(&run).as_str(), run.output.as_str()), (end, output));
    }
}

#[test]
fn allow_failure_gets_no_run_past_an_approval() {
    let plan = json!({"chain": [{"task": "t"}, {"approve": "?", "allowFailure": true}, {"task": "t", "always": true}]});
    for order in [json!({"order": "reply", "text": "no"}), json!({"order": "stop", "step": "step-2"})] {
        let mut sim = start(&plan, repeat_task);
        question(&mut sim).unwrap();
        assert_eq!((sim.order(order).finish().state, sim.calls.len()), (Status::Stopped, 1));
    }
}

#[test]
fn with_nobody_to_ask_an_attached_run_pauses_and_a_resume_asks_again() {
    let mut setting = Setting::new();
    setting.caller.unattended = true;
    let begin = || Sim::new(setting.admit(&gated_plan()).unwrap(), 0, repeat_task);
    let mut detached = begin();
    detached.hear(Event::Detached);
    assert!(question(&mut detached).is_some());

    let mut sim = begin();
    assert_eq!(sim.finish().state, Status::Paused);
    let mut unattended = Resume::default();
    unattended.unattended = true;
    let again = sim.resume_at(sim.journal.len(), &unattended, repeat_task).unwrap().unwrap().finish();
    assert_eq!(again.state, Status::Paused);
    assert_eq!(question(&mut sim.resume(json!({}), repeat_task)).unwrap(), "Build the plan?");
    assert_eq!(question(&mut sim.resume(json!({"message": "less"}), repeat_task)).unwrap(), "Build less?");
}

#[test]
fn what_has_been_approved_cannot_be_revised_before_it_is_built() {
    let chain = json!([{"task": "the plan"}, {"approve": "{previous}"}, {"run": "exit 1"}]);
    let (_, sim) = play(&json!({"chain": chain}), repeat_task);
    let revise = serde_json::from_value(json!({"step": "step-1", "message": "revise"})).unwrap();
    let refusal = sim.resume_at(sim.journal.len(), &revise, repeat_task).err().unwrap();
    assert!(refusal.message.contains("approved its answer at step-2"), "{refusal}");
}
