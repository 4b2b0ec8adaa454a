//! The items of a fan-out. Whatever is wrong with them is found before any child starts.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use crate::config::template::{Placeholder, Template, part_text};
use crate::journal::Item;
use crate::ledger::Outputs;
use crate::plan::{MAX_STEPS, OnEmpty};
use crate::workflow::FanOut;
use crate::{StopReason, Verdict};

const MAX_KEY_CHARS: usize = 200;

pub(super) fn items(outputs: Outputs, fan_out: &FanOut, max_items: u64) -> Result<Vec<Item>, Verdict> {
    let expand = &fan_out.expand;
    let from = expand.list_name();
    let invalid = |problem: String| Verdict::failed(StopReason::InvalidItems, problem);
    let Some(values) = outputs.list(expand) else {
        return Err(invalid(format!("there is no list at `{from}`; check `expand.from`, and that its step ran")));
    };
    if values.len() as u64 > max_items {
        let error = format!("`{from}` has {} items, more than the maxItems of {max_items}", values.len());
        return Err(Verdict::failed(StopReason::MaxItems, error));
    }
    if values.is_empty() && expand.on_empty == OnEmpty::Fail {
        return Err(invalid(format!("`{from}` is empty, and onEmpty is `fail`")));
    }
    let mut keys = HashSet::new();
    let item = |(index, value): (usize, Value)| {
        let problem = |problem: String| invalid(format!("item {index} of `{from}` {problem}"));
        let key = expand.key.as_ref().map_or(Ok(index.to_string()), |pointer| key(&value, pointer)).map_err(problem)?;
        if !keys.insert(key.clone()) {
            return Err(problem(format!("has the duplicate key `{key}`; keys must be unique")));
        }
        match missing_field(fan_out, &value) {
            Some(path) => Err(problem(format!("has no `{path}`, which the task needs"))),
            None => Ok(Item { key, value: Arc::new(value) }),
        }
    };
    let items: Vec<Item> = values.into_iter().enumerate().map(item).collect::<Result<_, _>>()?;
    let Some(count) = fan_out.count else { return Ok(items) };
    if count.saturating_mul(items.len() as u64) > MAX_STEPS {
        let error = format!("{} items, {count} times each, are over {MAX_STEPS} steps", items.len());
        return Err(Verdict::failed(StopReason::MaxChildren, error));
    }
    let copies = |item: Item| (1..=count).map(move |copy| Item { key: format!("{}#{copy}", item.key), ..item.clone() });
    Ok(items.into_iter().flat_map(copies).collect())
}

/// A key goes in a heading of `{previous}`, so it is one short line.
fn key(item: &Value, pointer: &str) -> Result<String, String> {
    let key = match item.pointer(pointer) {
        Some(Value::String(text)) => text.clone(),
        Some(scalar @ (Value::Number(_) | Value::Bool(_))) => scalar.to_string(),
        _ => return Err(format!("has no string, number or boolean at its key `{pointer}`")),
    };
    if key.trim().is_empty() || key.chars().count() > MAX_KEY_CHARS || key.contains(char::is_control) {
        return Err(format!("needs a key of 1 to {MAX_KEY_CHARS} characters on one line"));
    }
    Ok(key)
}

fn missing_field<'a>(fan_out: &'a FanOut, item: &Value) -> Option<&'a str> {
    let template = Template { text: &fan_out.spec.task, item: Some(fan_out.expand.item.as_deref().unwrap_or("item")) };
    template.placeholders().find_map(|placeholder| match placeholder {
        Placeholder::Item(path) if part_text(item, path).is_none() => Some(path),
        _ => None,
    })
}
