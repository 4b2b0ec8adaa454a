//! Steps on other machines: who may define one, what is refused, queues, and losses.

use muster_core::agent::{Origin, Settings};
use muster_core::run::{Event, MachineEvent};
use muster_core::{Status, StopReason, TimeoutPhase};
use serde_json::{Value, json};

use crate::plans::with;
use crate::pretend::{Act, say};
use crate::setting::Setting;
use crate::simulator::{Call, Sim};

fn setting() -> Setting {
    let mut setting = Setting::new().settings(json!({"machines": {"box": {"ssh": "box"}, "cluster": {"slurm": {}}}}));
    setting.one_repository = true;
    setting
}

fn start<'a>(plan: &Value, script: impl FnMut(&Call) -> Act + 'a) -> Sim<'a> {
    let mut sim = Sim::new(setting().admit(plan).unwrap(), 0, script);
    sim.setting = setting();
    sim
}

/// Runs a step that waits a minute for its machine.
fn after_queue<'a>(fields: Value) -> Sim<'a> {
    let far = json!({"task": "far", "machine": "cluster", "maxExecutionTimeMs": 1000});
    let mut sim = start(&with(json!({"chain": [{"task": "first"}, far]}), fields), |_| say("done"));
    sim.travel_ms = 60_000;
    sim
}

#[test]
fn an_entry_is_read_strictly() {
    let table = [
        (json!({}), "one way to be reached"),
        (json!({"ssh": "a", "slurm": {}}), "one way to be reached"),
        (json!({"ssh": "-v"}), "m.ssh"),
        (json!({"ssh": "a -v"}), "m.ssh"),
        (json!({"ssh": "a", "muster": "--help"}), "m.muster"),
        (json!({"ssh": "a", "slots": 0}), "m.slots"),
        (json!({"ssh": "a", "lostAfterMs": 5}), "m.lostAfterMs"),
        (json!({"ssh": "a", "forwardEnv": "A=b"}), "m.forwardEnv"),
        (json!({"slurm": {"partiton": "p"}}), "`partition`"),
    ];
    for (entry, part) in table {
        let file = json!({"subagents": {"machines": {"m": entry}}});
        let refusal = Settings::from_value(&file, "/settings.json".into(), Origin::User).unwrap_err().to_string();
        assert!(refusal.contains(part), "{refusal}");
    }
}

#[test]
fn what_cannot_work_there_is_refused() {
    let setting = setting()
        .settings_of(Origin::Project, json!({"machines": {"theirs": {"ssh": "theirs"}}}))
        .agent(Origin::Project, "planted", json!({"machine": "box"}))
        .agent(Origin::User, "extended", json!({"extensions": ["/home/mine.ts"]}));
    let job = json!({"start": "a", "status": "b", "result": "c", "cancel": "d"});
    let table = [
        (json!({"machine": "bx"}), Some("`box`")),
        (json!({"machine": "theirs"}), Some("a project's settings cannot define one")),
        (json!({"agent": "planted"}), Some("not trusted")),
        (json!({"agent": "planted", "machine": "local"}), None),
        (json!({"machine": "cluster", "keepBackground": true}), Some("keepBackground")),
        (json!({"machine": "box", "backend": "job", "job": job}), Some("submitted twice")),
        (json!({"machine": "box", "cwd": "/plain"}), Some("in no repository")),
        (json!({"machine": "box", "reads": ["/home/notes"]}), Some("nothing of /home/notes")),
        (json!({"machine": "box", "acceptance": {"review": {"agent": "extended"}}}), Some("nothing of /home/mine.ts")),
        (json!({"machine": "box", "cwd": "src", "reads": ["../notes"]}), None),
        (json!({"machine": "cluster", "cwd": "/plain", "reads": ["/home/notes"]}), None),
    ];
    for (fields, part) in table {
        let refusal = setting.admit(&with(json!({"task": "x"}), fields.clone())).err().map(|it| it.to_string());
        assert_eq!(refusal.is_some(), part.is_some(), "{fields}: {refusal:?}");
        assert!(refusal.iter().zip(part).all(|(refusal, part)| refusal.contains(part)), "{refusal:?}");
    }
}

#[test]
fn a_queue_costs_the_run_its_time_and_the_child_none() {
    assert!(after_queue(json!({})).finish().success);
    let mut sim = after_queue(json!({"timeoutMs": 30_000}));
    let run = sim.finish();
    assert_eq!((run.steps[1].timeout_phase, sim.now < 30_100), (Some(TimeoutPhase::Queued), true));
    // Its machine is reached at once, and takes 100 ms to prepare it.
    let run = start(&json!({"task": "x", "machine": "box", "timeoutMs": 50}), |_| say("done")).finish();
    assert_eq!(run.steps[0].timeout_phase, Some(TimeoutPhase::Starting));
}

#[test]
fn a_pause_does_not_wait_for_the_queue() {
    let mut sim = after_queue(json!({}));
    let run = sim.until_time(5000).order(json!({"order": "pause"})).finish();
    assert_eq!((run.state, sim.now < 5100, sim.launches.len()), (Status::Paused, true, 1));
    assert!(sim.resume(json!({}), |_| say("done")).finish().success);
}

#[test]
fn a_loss_at_any_moment_fails_only_that_step_and_a_resume_pays_for_no_answer_twice() {
    let far = json!({"task": "far", "machine": "box", "acceptance": {"verify": ["a"]}});
    let plan = json!({"tasks": [far, {"task": "near"}]});
    let script = || |call: &Call| if call.tools.is_empty() { Act::Edit("a") } else { say("done") };
    let end = start(&plan, script()).finish().steps[0].ended_at.unwrap().0;
    let mut losses_after_the_answer = 0;
    for time in 101..=end {
        let mut sim = start(&plan, script());
        let row = sim.until_time(time).run.document().steps.remove(0);
        if row.status != Status::Running {
            continue;
        }
        sim.hear(Event::Machine(row.id.clone(), MachineEvent::Lost("it is gone".into())));
        let run = sim.finish();
        assert_eq!((run.steps[0].stop_reason, run.steps[1].status), (Some(StopReason::Crashed), Status::Complete));
        let mut resumed = sim.resume(json!({}), script());
        assert!(resumed.finish().success, "at {time}");
        if row.output == "done" {
            losses_after_the_answer += 1;
            assert!(resumed.calls.is_empty(), "at {time}");
        }
    }
    assert!(losses_after_the_answer > 50);
}

#[test]
fn a_copy_stands_in_for_the_checkout_and_edits_that_miss_it_are_no_success() {
    let run = |fields: Value, conflict: Option<&str>| {
        let mut sim = start(&with(json!({"task": "x"}), fields), |_| say("done"));
        sim.conflict = conflict.map(Into::into);
        let row = sim.finish().steps.remove(0);
        (sim.launches[0].1.cwd.starts_with("/trees"), row.worktree.is_some(), row.stop_reason)
    };
    assert_eq!(run(json!({"machine": "box"}), None), (true, false, None));
    assert_eq!(run(json!({"machine": "box"}), Some("conflict")).2, Some(StopReason::StorageError));
    assert_eq!(run(json!({"machine": "box", "worktree": true}), Some("conflict")), (true, true, None));
    assert_eq!(run(json!({"machine": "cluster"}), Some("conflict")), (false, false, None));
}

#[test]
fn a_childs_own_plan_stays_on_its_machine() {
    let table = [
        ("box", json!({}), None),
        ("box", json!({"machine": "box"}), None),
        ("box", json!({"machine": "cluster"}), Some("with you on machine `box`")),
        ("box", json!({"worktree": true}), Some("in your copy")),
        ("box", json!({"keepBackground": true}), Some("every process ends")),
        ("cluster", json!({"worktree": true}), None),
    ];
    for (machine, fields, refusal) in table {
        let script = |call: &Call| match (call.task(), call.turn) {
            ("PARENT", 0) => Act::Delegate(with(json!({"task": "x"}), fields.clone())),
            _ => say("done"),
        };
        let mut sim = start(&json!({"task": "PARENT", "spawns": "*", "machine": machine}), script);
        let parent = sim.finish().steps.remove(0);
        match refusal {
            Some(part) => assert!(sim.denials[0].contains(part), "{:?}", sim.denials),
            None => assert_eq!(parent.children[0].machine.as_deref(), Some(machine), "{:?}", sim.denials),
        }
    }
}
