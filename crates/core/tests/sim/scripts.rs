//! Scripts, on the real interpreter.

use muster_core::child::ReplyEnd;
use muster_core::control::Resume;
use muster_core::journal::Fact;
use muster_core::view::Document;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::cases::for_all;
use crate::plans::with;
use crate::pretend::{Act, after, say, tool};
use crate::scenarios::{ending, statuses};
use crate::setting::Setting;
use crate::simulator::{Call, Sim, fold, play, start};

/// A task `SLOW…` takes long, `BAD…` fails, and any is answered in lower case.
fn model(call: &Call) -> Act {
    let task = call.task();
    let act = if task.starts_with("BAD") { Act::End(ReplyEnd::Error("400".into())) } else { mended(call) };
    after(if task.starts_with("SLOW") { 9000 } else { 100 }, act)
}

fn mended(call: &Call) -> Act {
    say(&call.task().to_lowercase())
}

fn run(source: &str) -> (Document, Sim<'static>) {
    play(&json!({"script": source}), model)
}

fn tasks<'a>(sim: &'a Sim) -> Vec<&'a str> {
    sim.calls.iter().map(Call::task).collect()
}

fn most_at_once(sim: &Sim) -> i32 {
    let changes = sim.facts().map(|fact| match fact {
        Fact::StepStarted { .. } => 1,
        Fact::StepCompleted(_) => -1,
        _ => 0,
    });
    changes.fold((0, 0), |(now, most), change| (now + change, most.max(now + change))).1
}

#[test]
fn calls_are_steps_and_the_result_is_the_output() {
    let source = "phase('One'); log('going'); emit({a: 1})
        return pipeline(args, (item) => agent(item, {label: item}), (text, item) => agent(`${text} {previous} ${item}`))";
    let (run, sim) = play(&json!({"script": source, "args": ["A", "B", "C"], "concurrency": 2}), model);
    assert_eq!(run.output, r#"["a {previous} a","b {previous} b","c {previous} c"]"#);
    assert_eq!((run.success, run.steps.len(), most_at_once(&sim)), (true, 6, 2));
    assert_eq!(
        json!([run.log, run.emitted, run.steps[1].label, run.steps[1].phase]),
        json!([["going"], [{"a": 1}], "B", "One"])
    );
    assert_eq!(sim.facts().filter(|fact| matches!(fact, Fact::ScriptAdmitted { .. })).count(), 1);
    assert_eq!(sim.replay().document(), run);
}

#[test]
fn a_swallowed_failure_is_partial_and_a_resume_tries_only_that_again() {
    let (run, sim) = run("return [await agent('A'), await agent('BAD'), await agent('BAD 2', {allowFailure: true})]");
    assert_eq!((ending(&run).as_str(), run.output.as_str()), ("partial failed_children", r#"["a",null,null]"#));
    assert!(run.error.unwrap().contains("1 of its 3 calls"));
    let mut resumed = sim.resume(json!({}), mended);
    let run = resumed.finish();
    assert_eq!((run.success, run.output.as_str(), tasks(&resumed)), (true, r#"["a","bad",null]"#, vec!["BAD"]));
}

#[test]
fn a_refusal_fails_one_call_and_an_unknown_option_warns() {
    let (run, sim) = run(
        "await agent('A', {agentType: 'nobody'}); await agent('B', {deniedPaths: ['/']})\nreturn agent('C', {modle: 1})",
    );
    assert_eq!((statuses(&run).as_str(), run.output.as_str()), ("failed failed complete", "c"));
    assert!(run.steps[0].error.as_ref().unwrap().starts_with("script:1: agent: unknown agent `nobody`"));
    assert_eq!(run.warnings, ["script:2: unknown option `modle` has no effect; did you mean `model`?"]);
    let again = sim.resume(json!({}), model).finish();
    assert_eq!((ending(&again).as_str(), again.usage), ("partial failed_children", run.usage));
}

#[test]
fn no_catch_outlasts_a_limit_of_the_run() {
    let source = "for (let i = 0; ; i++) try { await agent('MORE ' + i, args) } catch {}";
    for (fields, end, rows) in [
        (json!({"usageBudget": {"costUsd": 0.45}}), "partial usage_budget", 6),
        (json!({"maxChildren": 3}), "failed max_children", 3),
        (json!({"maxChildren": 9, "args": {"agent": "nobody"}}), "failed max_children", 9),
        (json!({"timeoutMs": 50}), "failed timeout", 1),
    ] {
        let (run, _) = play(&with(json!({"script": source}), fields), model);
        assert_eq!((ending(&run).as_str(), run.steps.len()), (end, rows));
    }
    let mut sim = start(&json!({"script": source}), model);
    assert_eq!(ending(&sim.until_time(1000).order(json!({"order": "stop"})).finish()), "stopped");

    let mut sim =
        start(&json!({"script": "try { await agent('?', {approve: 'Go?'}) } catch {}; await agent('A')"}), model);
    let run = sim.until_time(1000).order(json!({"order": "reply", "text": "no"})).finish();
    assert_eq!((ending(&run).as_str(), sim.calls.len()), ("stopped declined", 0));
}

#[test]
fn a_larger_limit_lets_it_go_on() {
    let plan = json!({"script": "return parallel(['A', 'B', 'C'].map((task) => () => agent(task)))", "maxChildren": 2});
    let (run, sim) = play(&plan, model);
    assert_eq!((statuses(&run).as_str(), run.resume_needs.unwrap().max_children), ("complete complete", Some(4)));
    let mut resumed = sim.resume(json!({"maxChildren": 4}), model);
    assert_eq!((resumed.finish().output.as_str(), tasks(&resumed)), (r#"["a","b","c"]"#, vec!["C"]));
}

#[test]
fn a_mistake_is_an_error_and_never_a_hang_or_a_success() {
    for (source, words) in [
        ("await agent('A'); await new Promise(() => {})", "can never settle"),
        ("['A', 'B'].forEach(async (task) => await agent(task))", "without waiting for 2 calls"),
        (
            "await Promise.race([agent('A'), agent('SLOW')])\nagent('B')",
            "script:2: it returned without waiting for a call",
        ),
        ("agent('SLOW'); await agent('A')\nnull.x", "script:2: TypeError"),
        ("\nawait runs.run('k', {task: 'BAD'})", "script:2: Error: \"k\" failed: 400"),
        ("for (;;) emit('x'.repeat(1e5)), await agent('A')", "emitted over 1 MiB"),
        ("await workflow('missing')", "workflow(\"missing\")"),
    ] {
        let (run, _) = run(source);
        assert_eq!(ending(&run), "failed script_error", "{source}");
        assert!(run.error.as_ref().unwrap().contains(words), "{:?}", run.error);
    }
    assert!(run("return pipeline([null], (item) => item.x)").0.warnings[0].contains("has made that item null"));
}

#[test]
fn the_loser_of_a_race_is_stopped_and_is_no_failure() {
    let (run, _) = run("return Promise.race([agent('SLOW'), agent('A')])");
    assert_eq!((run.success, run.output.as_str(), statuses(&run).as_str()), (true, "a", "stopped complete"));
}

#[test]
fn a_paused_step_pauses_the_run_and_a_stopped_one_is_a_failed_call() {
    let plan = json!({"script": "return parallel([() => agent('SLOW'), () => agent('A')])"});
    for (order, end) in [("pause", "paused"), ("stop", "partial failed_children")] {
        let mut sim = start(&plan, model);
        assert_eq!(ending(&sim.until_time(1000).order(json!({"order": order, "step": "step-1"})).finish()), end);
        let mut resumed = sim.resume(json!({"message": "Go on"}), mended);
        assert_eq!((resumed.finish().output.as_str(), resumed.calls.len()), (r#"["slow","a"]"#, 1));
    }
}

#[test]
fn an_edited_script_reuses_each_unchanged_call_wherever_it_stands() {
    let (_, sim) =
        run("log('old'); await agent('A', {worktree: true}); await agent('B'); await agent('C'); await agent('C')");
    let edited = "return [await agent('NEW'), await agent('C', {label: 'moved'}), await agent('B'), await agent('B')]";
    let mut resumed = sim.resume(json!({"script": edited}), model);
    let run = resumed.finish();
    assert_eq!((run.output.as_str(), tasks(&resumed)), (r#"["new","c","b","b"]"#, vec!["NEW", "B"]));
    let unused: Vec<_> = run.steps.iter().filter(|row| row.excused).map(|row| row.id.as_str()).collect();
    assert_eq!((run.success, unused, run.log.len()), (true, vec!["step-1", "step-4"], 0));
    assert!(run.has_lost(&run.steps[0]));
}

#[test]
fn lanes_steers_and_statuses() {
    let source = "const slow = runs.run('slow', {task: 'SLOW'})
        const steered = await runs.steer('slow', 'HURRY')
        let polls = 0
        while ((await runs.status('slow')).state === 'running') polls++
        const stages = (task) => [{key: 'one', task}, {key: 'two', task: 'THEN', resume: 'previous'}]
        const lanes = await runs.lanes([{key: 'a', stages: stages('A')}, {key: 'b', stages: stages('BAD')}])
        return [steered.state, polls, runs.ref(await slow), (await runs.steer('slow', 'LATE')).state,
            lanes.map((lane) => [lane.state, ...lane.stages.map((stage) => stage.state)])]";
    let script =
        |call: &Call| if call.task() == "SLOW" && call.turn == 0 { tool("bash", 4500) } else { after(10, model(call)) };
    let (run, sim) = play(&json!({"script": source}), script);
    let result: Value = serde_json::from_str(&run.output).unwrap();
    let lanes = json!([["complete", "completed", "completed"], ["blocked", "failed", "skipped"]]);
    assert_eq!(result, json!(["queued", result[1], "[run slow; id=step-1]", "missed", lanes]));
    assert!((5..30).contains(&result[1].as_u64().unwrap()) && sim.calls[0].heard.concat().contains("HURRY"));
}

#[test]
fn what_a_script_cannot_be_is_refused() {
    let refusal = |plan: Value| Setting::new().admit(&plan).unwrap_err().to_string();
    assert!(refusal(json!({"script": " "})).contains("it is empty"));
    assert!(refusal(json!({"script": "1", "chain": [{}]})).contains("cannot stand beside a script"));
    assert!(refusal(json!({"script": "1", "model": "nothing"})).contains("unknown model"));
    let nested = |call: &Call| if call.turn == 0 { Act::Delegate(json!({"script": "1"})) } else { say("ok") };
    assert!(play(&json!({"task": "t", "spawns": "*"}), nested).1.denials[0].contains("cannot be a script"));
}

/// An expression that makes calls. It notes in `seen` the order of their results, with the time and a random number.
fn expression() -> impl Strategy<Value = String> {
    let options =
        ["{}", "{worktree: true}", "{allowFailure: true}", "{agent: 'nobody'}", "{acceptance: {verify: 'true'}}"];
    let call = (prop::sample::select(vec!["A", "B", "SLOW", "BAD"]), prop::sample::select(options.to_vec()))
        .prop_map(|(task, options)| format!("note(agent('{task}', {options}))"));
    call.prop_recursive(3, 8, 3, |inner| {
        let list = prop::collection::vec(inner.clone(), 1..4).prop_map(|items| items.join(", "));
        prop_oneof![
            list.clone().prop_map(|list| format!("Promise.all([{list}])")),
            list.prop_map(|list| format!("Promise.race([{list}])")),
            inner.clone().prop_map(|first| format!("{first}.then(() => note(agent(`AFTER ${{seen}}`)))")),
            (inner.clone(), inner).prop_map(|(first, other)| format!("{first}.then((it) => it ?? {other})")),
        ]
    })
}

#[test]
fn after_a_crash_at_any_entry_it_takes_the_same_branches_and_pays_for_no_answer_twice() {
    for_all(25, (expression(), any::<u64>()), |(expression, seed)| {
        let source = format!(
            "const seen = []
            const note = (call) => call.then((it) => (log(it?.slice(0, 5), Date.now(), Math.random()), seen.push(it?.length), it))
            await Promise.race([{expression}]); return seen"
        );
        let mut whole = Sim::new(Setting::new().admit(&json!({"script": source})).unwrap(), seed, model);
        let expected = whole.finish();
        for entries in 1..whole.journal.len() {
            let before = fold(&whole.journal[..entries]).document();
            let mut sim = whole.resume_at(entries, &Resume::default(), model).unwrap().unwrap();
            let after = sim.finish();
            assert!(
                after.log.starts_with(&before.log),
                "after entry {entries}: {:?}, then {:?}",
                before.log,
                after.log
            );
            let was_complete = |call: &Call| {
                before.step(call.step.as_str()).is_ok_and(|row| row.status == muster_core::Status::Complete)
            };
            assert!(!sim.calls.iter().any(was_complete), "after entry {entries}");
            assert_eq!(sim.replay().document(), after);
            // The results that come after the crash may come in another order, which only a race turns into another end.
            if before.log == expected.log {
                assert_eq!(
                    (ending(&after), &after.output),
                    (ending(&expected), &expected.output),
                    "after entry {entries}"
                );
            } else if !expression.contains("race") {
                assert_eq!(
                    (ending(&after), after.log.len()),
                    (ending(&expected), expected.log.len()),
                    "after entry {entries}"
                );
            }
        }
    });
}

#[test]
fn a_call_that_makes_no_sense_fails_and_parallel_does_not_hide_it() {
    for (call, words) in [
        ("'A', {bashCommandClamp: ['ls']}", "bashCommandClamp"),
        ("' '", "not blank"),
        ("'A', {resume: 'x'}", "is named"),
    ] {
        let (run, sim) = run(&format!("return parallel([() => agent({call})])"));
        assert_eq!((ending(&run).as_str(), sim.calls.len()), ("partial failed_children", 0));
        assert!(run.error.unwrap().contains(words), "{call}");
    }
}

#[test]
fn an_approval_is_never_skipped_and_holds_only_for_what_came_before_it() {
    let (refused, sim) = run("await agent('', {approve: 'Go?', model: 'p/a', allowFailure: true}); await agent('A')");
    assert_eq!((ending(&refused).as_str(), sim.calls.len()), ("failed script_error", 0));

    let source = "await agent('A'); await agent('', {approve: 'Ship it?'}); await agent('B')";
    let asked = |sim: &Sim| sim.facts().filter(|fact| matches!(fact, Fact::QuestionAsked { .. })).count();
    let (_, sim) = run(source);
    for (edit, times) in [("'B'", 1), ("'A'", 2)] {
        let mut resumed = sim.resume(json!({"script": source.replace(edit, "'NEW'")}), model);
        assert_eq!((resumed.finish().success, asked(&resumed)), (true, times));
    }
}

#[test]
fn what_is_denied_beside_a_script_stays_denied() {
    let source = "await agent('A', {disallowedTools: ['edit']}); await agent('', {run: 'cat'})";
    let (run, sim) = play(&json!({"script": source, "excludeTools": ["bash"]}), model);
    assert_eq!(statuses(&run), "complete failed");
    assert!(sim.launches[0].1.powers.exclude_tools.starts_with(&["bash".into(), "edit".into()]));
}

#[test]
fn a_retry_keeps_the_winner_of_a_race_and_leaves_its_loser_alone() {
    let source = "const calls = [agent('SLOW'), agent('X', {agent: 'nobody'}), agent('A')]
        const won = await Promise.race([calls[0], calls[2]])
        return [won, await agent('BAD')]";
    for source in [source.to_owned(), source.replace("return", "await calls[0]; return")] {
        let mut resumed = run(&source).1.resume(json!({}), mended);
        assert_eq!((resumed.finish().output.as_str(), tasks(&resumed)), (r#"["a","bad"]"#, vec!["BAD"]));
    }
}

#[test]
fn a_call_that_was_unused_can_be_awaited_and_paused_after_an_edit() {
    let mut resumed = run("await Promise.race([agent('SLOW'), agent('A')])")
        .1
        .resume(json!({"script": "await agent('SLOW')"}), model);
    let soon = resumed.now + 1000;
    assert_eq!(ending(&resumed.until_time(soon).order(json!({"order": "pause", "step": "step-1"})).finish()), "paused");
}

#[test]
fn polling_does_not_keep_a_result_from_the_script() {
    let source = "let done; runs.run('a', {task: 'A'}).then(() => done = true); while (!done) await runs.status('a')";
    let (run, sim) = run(source);
    assert!(run.success && sim.journal.len() < 30);
}

#[test]
fn a_retry_pays_for_nothing_that_the_script_has_made_good_itself() {
    let mut fails = true;
    let flaky =
        |call: &Call| if std::mem::take(&mut fails) { Act::End(ReplyEnd::Error("400".into())) } else { model(call) };
    let source = "let answer; while (!answer) answer = await agent('A'); return agent('THEN ' + answer)";
    let (run, sim) = play(&json!({"script": source}), flaky);
    let mut resumed = sim.resume(json!({}), model);
    assert_eq!(
        (ending(&run).as_str(), resumed.finish().success, resumed.calls.len()),
        ("partial failed_children", true, 0)
    );
}

#[test]
fn neither_the_clock_nor_allow_failure_makes_a_finished_call_new() {
    let mut resumed = run("await agent('BAD'); await agent('AT ' + Date.now())").1.resume(json!({}), mended);
    assert_eq!((resumed.finish().success, tasks(&resumed)), (true, vec!["BAD"]));
    let mut resumed =
        run("await agent('A')").1.resume(json!({"script": "await agent('A', {allowFailure: true})"}), model);
    assert_eq!((resumed.finish().success, resumed.calls.len()), (true, 0));
}
