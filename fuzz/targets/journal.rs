//! The journal. Damaged bytes are nearly always bad JSON, so the input is a list of edits to a real journal: entries
//! go, move, repeat, or take a value from another entry. What still replays must be safe to show and to resume.

use std::collections::VecDeque;
use std::sync::LazyLock;

use muster_core::control::Resume;
use muster_core::journal::Entry;
use muster_core::run::{Effect, Run};
use muster_core::{Damage, Ledger, Timestamp};
use serde_json::{Value, json};

const RECORDED: &str = include_str!("../../tests/fixtures/format-1/59eeab9ac09b/events.jsonl");
/// A damaged loop may have any number of rounds.
const MAX_EFFECTS: usize = 2000;

static ENTRIES: LazyLock<Vec<Entry>> =
    LazyLock::new(|| RECORDED.lines().map(|line| serde_json::from_str(line).unwrap()).collect());

pub fn check(bytes: &[u8]) {
    let entries = edited(bytes);
    // What comes before the first damage is a journal too.
    let whole = replay(&entries).or_else(|damage| replay(&entries[..(damage.seq as usize - 1).max(1)]));
    let Ok(mut ledger) = whole else { return };
    ledger.lost_document().to_markdown();
    ledger.scope_for_appending();
    ledger.seed();

    // What a resumed run records must replay, to the document that the run itself shows.
    let Ok(Some((mut run, effects))) = Run::resume(Timestamp(0), 1, ledger.clone(), &Resume::default()) else { return };
    let (mut effects, mut recorded) = (VecDeque::from(effects), Vec::new());
    for _ in 0..MAX_EFFECTS {
        match effects.pop_front() {
            Some(Effect::Record(entry)) => recorded.push(entry),
            Some(effect) => {
                let events = crate::report::perform(effect, r#"{"verdict": "no-blockers", "findings": []}"#);
                events.into_iter().for_each(|event| effects.extend(run.handle(Timestamp(0), event)));
            }
            None => break,
        }
    }
    for entry in recorded {
        ledger.apply(&serde_json::from_str(&serde_json::to_string(&entry).unwrap()).unwrap()).unwrap();
    }
    if effects.is_empty() {
        assert_eq!(ledger.document(), run.document());
        assert!(run.is_over(), "the resumed run waits for nothing, for ever");
    }
}

fn replay(entries: &[Entry]) -> Result<Ledger, Damage> {
    let mut ledger = Ledger::open(&entries[0])?;
    entries[1..].iter().try_for_each(|entry| ledger.apply(entry)).map(|()| ledger)
}

fn edited(bytes: &[u8]) -> Vec<Entry> {
    let mut entries = ENTRIES.clone();
    for edit in bytes.chunks_exact(5).take(6) {
        let [kind, one, other, high, low] = [0, 1, 2, 3, 4].map(|at| usize::from(edit[at]));
        let (one, other) = (one % entries.len(), other % entries.len());
        let odd = [json!(null), json!(0), json!(1), json!(u64::MAX), json!(""), json!([]), json!(true)];
        match kind % 6 {
            0 => entries.truncate(one + 1),
            1 if one > 0 => drop(entries.remove(one)),
            2 => entries.swap(one, other),
            3 => entries.insert(other.max(1), entries[one].clone()),
            4 => {
                let value = nth_part(&mut json!(entries[other]), high).take();
                set_part(&mut entries[one], low, value);
            }
            _ => set_part(&mut entries[one], high << 8 | low, odd[other % odd.len()].clone()),
        }
    }
    entries.iter_mut().zip(1..).for_each(|(entry, seq)| entry.seq = seq);
    entries
}

/// Leaves the entry as it is if it would no longer parse.
fn set_part(entry: &mut Entry, n: usize, value: Value) {
    let mut json = json!(entry);
    *nth_part(&mut json, n) = value;
    if let Ok(changed) = serde_json::from_value(json) {
        *entry = changed;
    }
}

/// A value inside `value`, counting them all round and round.
fn nth_part(value: &mut Value, n: usize) -> &mut Value {
    fn pointers(value: &Value, here: &str, all: &mut Vec<String>) {
        let items = value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
        let fields = value.as_object().into_iter().flatten().map(|(key, field)| (key.clone(), field));
        for (key, inner) in items.chain(fields) {
            let pointer = format!("{here}/{}", key.replace('~', "~0").replace('/', "~1"));
            pointers(inner, &pointer, all);
            all.push(pointer);
        }
    }
    let mut all = vec![String::new()];
    pointers(value, "", &mut all);
    value.pointer_mut(&all[n % all.len()]).unwrap()
}
