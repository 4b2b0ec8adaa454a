//! A crash after any entry, a pause at any time, and journals that have been damaged.

use std::collections::BTreeSet;

use muster_core::control::Resume;
use muster_core::journal::{Entry, Fact};
use muster_core::run::Run;
use muster_core::view::Document;
use muster_core::{Ledger, Status, Timestamp, Usage};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::cases::{for_all, for_runs};
use crate::plans::{self, Room, steady};
use crate::setting::Setting;
use crate::simulator::{Sim, fold, start};

/// Resumes with a steady model, and checks what holds for every recovery.
fn recover<'a>(lost: &Sim, entries: usize) -> Option<(Document, Sim<'a>)> {
    let before = fold(&lost.journal[..entries]).lost_document();
    let budget = serde_json::from_value(json!({"usageBudget": {"costUsd": 1e6, "tokens": 1e9}})).unwrap();
    let mut sim = lost.resume_at(entries, &budget, steady).unwrap()?;
    let after = sim.finish();
    let finished: BTreeSet<_> =
        before.all_steps().into_iter().filter(|row| row.status == Status::Complete).map(|row| &row.id).collect();
    for entry in &sim.journal[entries..] {
        assert!(!matches!(&entry.fact, Fact::StepStarted { step, .. } if finished.contains(step)), "{entry:?}");
    }
    assert_eq!(after.usage, [before.usage, sim.served].into_iter().sum::<Usage>());
    assert!(after.all_steps().iter().all(|row| row.status.is_over()));
    assert_eq!(fold(&sim.journal).document(), after);
    Some((after, sim))
}

/// All that a steady model's run comes to, however it got there. A watchdog looks as often as time allows.
fn outcome(run: &Document) -> Value {
    let rows = run.all_steps().into_iter().filter(|row| !row.id.as_str().contains("-watch"));
    let rows = rows.map(|row| {
        let rounds = row.acceptance.as_ref().map(|checks| (checks.status, checks.rounds.len()));
        json!([row.agent, row.status, row.output, row.structured_output, rounds])
    });
    json!([run.state, run.output, run.outputs, rows.collect::<Vec<_>>()])
}

/// The answers that were paid for: replies in prose, and values.
fn answers(sim: &Sim) -> usize {
    let is_answer = |fact: &&Fact| match fact {
        Fact::StepSpent { step, answer: true, .. } | Fact::StepSubmitted { step, .. } => {
            !step.as_str().contains("-watch")
        }
        _ => false,
    };
    sim.facts().filter(is_answer).count()
}

/// Side by side in one checkout, what a reviewer is shown depends on who was quicker, so each child has a worktree.
fn small_plans() -> impl Strategy<Value = Value> {
    fn isolate(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(isolate),
            Value::Object(shared) if shared.get("worktree") == Some(&true.into()) && !shared.contains_key("task") => {}
            Value::Object(step) if step.contains_key("task") => drop(step.insert("worktree".into(), true.into())),
            Value::Object(fields) => fields.values_mut().for_each(isolate),
            _ => {}
        }
    }
    let isolated = plans::plan(Room::Ample).prop_map(|mut plan| {
        isolate(&mut plan);
        plan
    });
    let isolated = isolated.prop_filter("who is first depends on time", |plan| !plan.to_string().contains("first"));
    isolated.prop_filter("too long to crash at every entry", |plan| {
        start(plan, steady).until(|sim| sim.journal.len() > 90).run.is_over()
    })
}

#[test]
fn after_a_crash_at_any_entry_the_run_comes_to_the_same_and_pays_for_no_answer_twice() {
    for_all(30, (small_plans(), any::<u64>()), |(plan, seed)| {
        let mut whole = Sim::new(Setting::new().admit(&plan).unwrap(), seed, steady);
        let expected = whole.finish();
        assert!(expected.success, "{:?}", expected.error);
        for entries in 1..whole.journal.len() {
            let (run, sim) = recover(&whole, entries).unwrap();
            assert_eq!(outcome(&run), outcome(&expected), "after entry {entries}");
            assert_eq!(answers(&sim), answers(&whole), "after entry {entries}");
        }
        assert!(whole.resume_at(whole.journal.len(), &Resume::default(), steady).unwrap().is_none());
    });
}

#[test]
fn a_run_can_be_paused_and_crash_again_and_again() {
    let breaks = prop::collection::vec((0..500_u64, any::<bool>()), 1..6);
    for_all(100, (small_plans(), breaks), |(plan, breaks)| {
        let (mut whole, mut sim) = (start(&plan, steady), start(&plan, steady));
        for (ms, pauses) in breaks {
            if sim.until_time(sim.now + ms).run.is_over() {
                break;
            }
            if pauses {
                let state = sim.order(json!({"order": "pause"})).finish().state;
                assert!(matches!(state, Status::Paused | Status::Complete));
            }
            sim = sim.resume_at(sim.journal.len(), &Resume::default(), steady).unwrap().unwrap_or(sim);
        }
        assert_eq!(outcome(&sim.finish()), outcome(&whole.finish()));
        assert_eq!(sim.replay().document(), sim.run.document());
    });
}

#[test]
fn any_run_can_be_resumed_from_anywhere_and_once_more() {
    for_runs(100, |case| {
        let mut random = fastrand::Rng::with_seed(case.sim.now);
        let length = case.sim.journal.len();
        for entries in [random.usize(1..=length), random.usize(1..=length), length] {
            let Some((_, again)) = recover(&case.sim, entries) else { continue };
            recover(&again, random.usize(entries..=again.journal.len()));
        }
    });
}

#[test]
fn a_resumed_run_that_is_stopped_at_once_leaves_no_child() {
    for_runs(150, |case| {
        let entries = fastrand::Rng::with_seed(case.sim.now).usize(1..=case.sim.journal.len());
        let Ok(Some(mut sim)) = case.sim.resume_at(entries, &Resume::default(), steady) else { return };
        let run = sim.order(json!({"order": "stop"})).finish();
        assert!(sim.launches.is_empty() && run.all_steps().iter().all(|row| row.status.is_over()));
    });
}

/// Puts one value of an entry in the place of another, or an extreme in its place.
fn garble(value: &mut Value, random: &mut fastrand::Rng, words: &[Value]) {
    match value {
        Value::Object(fields) => {
            random.choice(fields.values_mut()).into_iter().for_each(|inner| garble(inner, random, words));
        }
        Value::Array(items) => random.choice(items).into_iter().for_each(|inner| garble(inner, random, words)),
        Value::Number(_) => *value = random.choice([0, 1, 2, u64::MAX]).into(),
        Value::Bool(flag) => *flag = !*flag,
        _ => *value = random.choice(words).unwrap().clone(),
    }
}

fn damage(journal: &[Entry], random: &mut fastrand::Rng, words: &[Value]) -> Vec<Entry> {
    let mut entries = journal.to_vec();
    for _ in 0..random.usize(1..4) {
        let (a, b) = (random.usize(..entries.len()), random.usize(..entries.len()));
        match random.u8(..5) {
            0 => entries.swap(a, b),
            1 if a > 0 => drop(entries.remove(a)),
            2 => entries.insert(a, entries[b].clone()),
            _ => {
                let mut value = serde_json::to_value(&entries[a]).unwrap();
                garble(&mut value, random, words);
                entries[a] = serde_json::from_value(value).unwrap_or_else(|_| entries[a].clone());
            }
        }
    }
    // Numbers out of order would give every one of these away at once.
    entries.iter_mut().zip(1..).for_each(|(entry, seq)| entry.seq = seq);
    entries
}

#[test]
fn a_damaged_journal_is_named_and_never_panics() {
    let named = std::cell::Cell::new(0);
    for_runs(100, |case| {
        let mut random = fastrand::Rng::with_seed(case.sim.now);
        let entries = random.usize(1..=case.sim.journal.len());
        let resumed = recover(&case.sim, entries).map(|(_, sim)| sim.journal);
        let journal = resumed.as_ref().unwrap_or(&case.sim.journal);
        let statuses = ["pending", "running", "complete", "paused", "stopped", "skipped", "lost"].map(Value::from);
        let words: Vec<Value> = case.document.all_steps().iter().map(|row| json!(row.id)).chain(statuses).collect();
        for _ in 0..12 {
            let damaged = damage(journal, &mut random, &words);
            let Ok(mut ledger) = Ledger::open(&damaged[0]) else { continue };
            if let Some((entry, damage)) =
                damaged[1..].iter().find_map(|entry| Some((entry, ledger.apply(entry).err()?)))
            {
                assert_eq!(damage.seq, entry.seq);
                named.set(named.get() + 1);
            }
            let run = ledger.lost_document();
            assert!(
                !run.success
                    || run
                        .steps
                        .iter()
                        .all(|row| row.excused || matches!(row.status, Status::Complete | Status::Skipped))
            );
            drop(Run::resume(Timestamp(0), 8, ledger, &Resume::default()));
        }
    });
    assert!(named.get() > 100);
}
