//! From a JSON value to a [`Plan`].

use std::num::NonZeroU64;

use serde_json::{Map, Value};

use super::*;
use crate::config::input::{Advice, Fields, Place, Read, object, same_name, word};

const MAX_ROUNDS: u64 = 1000;
/// Schemas and compared values nest for their own reasons, and get a limit of their own.
const MAX_FREE_FORM_DEPTH: usize = 64;
const FREE_FORM: [&str; 5] = ["outputSchema", "equals", "notEquals", "args", "items"];

/// The plan holds the faults that reading could go on from. Any other is the error.
pub(super) fn plan(value: &Value, advice: Advice) -> Result<Plan, Refusal> {
    if !fits(value, MAX_PLAN_DEPTH) {
        return Err(Plan::too_deep());
    }
    // Reading a step costs far more than its text does, so the count is checked first.
    if nodes_in(value) > MAX_STEPS {
        let message = format!("the plan has more than {MAX_STEPS} steps, which no `maxChildren` allows");
        return Err(Refusal::new("", message, "split it into several runs"));
    }
    let root = Place::gathering(Faults::default()).with_advice(advice);
    let parts = object(value, &root, top_level);
    let faults = root.into_faults();
    match parts {
        Ok((options, shape)) => {
            Ok(Plan { shape, options, awaits_task: false, is_appendix: false, project_file: None, faults })
        }
        Err(last) => faults.conclude(Err(last)),
    }
}

fn top_level(fields: &mut Fields) -> Result<(RunOptions, Shape), Refusal> {
    fields.take::<Value>("$schema")?;
    let (name, description) = (fields.take("name")?, fields.take("description")?);
    if fields.has("script") || fields.has("scriptPath") {
        let mut options = RunOptions { name, description, ..RunOptions::take_from(fields)? };
        options.max_children = options.max_children.or(fields.take("maxSubagentSpawnsPerRun")?);
        return Ok((options, Shape::Script(Box::new(Script::take_from(fields)?))));
    }
    let args = fields.take::<Args>("args")?.map(|args| args.0);
    Ok((RunOptions { name, description, args, ..RunOptions::take_from(fields)? }, shape(fields)?))
}

/// A list that is a field's value shares its object's level.
fn fits(value: &Value, levels: usize) -> bool {
    let field_fits = |key: &str, field: &Value| match field {
        _ if FREE_FORM.iter().any(|name| same_name(key, name)) => depth_fits(field, MAX_FREE_FORM_DEPTH),
        Value::Array(items) => items.iter().all(|item| fits(item, levels - 1)),
        _ => fits(field, levels - 1),
    };
    match value {
        Value::Object(map) => levels > 0 && map.iter().all(|(key, field)| field_fits(key, field)),
        _ => depth_fits(value, levels),
    }
}

fn nodes_in(value: &Value) -> u64 {
    let holds_nodes = |key: &str| ["chain", "tasks", "parallel", "repeat"].iter().any(|name| same_name(name, key));
    let lists = value.as_object().into_iter().flatten().filter(|(key, _)| holds_nodes(key));
    lists.filter_map(|(_, list)| list.as_array()).flatten().map(|node| nodes_in(node).max(1)).sum()
}

fn depth_fits(value: &Value, levels: usize) -> bool {
    match value {
        Value::Object(map) => levels > 0 && map.values().all(|item| depth_fits(item, levels - 1)),
        Value::Array(items) => levels > 0 && items.iter().all(|item| depth_fits(item, levels - 1)),
        _ => true,
    }
}

fn shape(fields: &mut Fields) -> Result<Shape, Refusal> {
    let is_chain = fields.has("chain");
    let has_rival = fields.has("tasks") && is_chain && fields.take::<Value>("tasks")?.is_some();
    if has_rival {
        fields.place.report(more_than_one_shape())?;
    }
    Ok(if is_chain {
        let (chain, task) = (steps(fields, "chain")?, fields.take("task")?);
        Shape::Chain { chain, task, worktree: fields.take("worktree")?, acceptance: fields.take("acceptance")? }
    } else if fields.has("tasks") {
        let (tasks, group) = (steps(fields, "tasks")?, group(fields)?);
        let task: Option<String> = fields.take("task")?;
        if task.is_some()
            && !tasks.iter().any(|member: &Member| member.step.task.as_ref().is_some_and(|it| it.contains("{task}")))
        {
            fields.place.report(more_than_one_shape())?;
        }
        Shape::Tasks { tasks, group, task, allow_failure: fields.take("allowFailure")? }
    } else {
        Shape::Single(Box::new(step(fields)?))
    })
}

fn more_than_one_shape() -> Refusal {
    let hint = "keep one of `task`, `tasks` and `chain`, or write `{task}` in the steps that should get the task";
    Refusal::new("tasks", "the plan has more than one shape", hint)
}

/// An entry that cannot be read gets a stand-in, so that those after it keep their places.
fn steps<T: Read + Default>(fields: &mut Fields, name: &'static str) -> Result<Vec<T>, Refusal> {
    let place = fields.place.key(name);
    let Some(written) = fields.take::<Vec<Value>>(name)? else { return Ok(Vec::new()) };
    if written.is_empty() {
        place.report(Refusal::new(&place, "the list is empty", "add at least one step"))?;
    }
    written.iter().enumerate().map(|(index, step)| Ok(place.index(index).read(step)?.unwrap_or_default())).collect()
}

impl RunOptions {
    pub(crate) fn take_from(fields: &mut Fields) -> Result<Self, Refusal> {
        Ok(Self {
            name: None,
            description: None,
            args: None,
            cwd: fields.take("cwd")?,
            timeout_ms: fields.take("timeoutMs")?,
            checkpoint_before_deadline_ms: fields.take("checkpointBeforeDeadlineMs")?,
            usage_budget: fields.take("usageBudget")?,
            max_depth: fields.take("maxDepth")?,
            control: fields.take("control")?,
            max_children: fields.take("maxChildren")?,
            output_base_dir: fields.take("outputBaseDir")?,
            max_output: fields.take("maxOutput")?,
            from_run: fields.take("fromRun")?,
            redact_tasks: fields.take("redactTasks")?,
        })
    }
}

pub(super) fn step(fields: &mut Fields) -> Result<Step, Refusal> {
    Ok(Step {
        action: Action::take_from(fields)?,
        agent: fields.take("agent")?,
        task: fields.take("task")?,
        system_prompt: fields.take("systemPrompt")?,
        name: fields.take::<Name>("as")?.map(|name| name.0),
        caption: caption(fields)?,
        options: ChildOptions::take_from(fields)?,
    })
}

fn caption(fields: &mut Fields) -> Result<Caption, Refusal> {
    Ok(Caption { label: fields.take("label")?, phase: fields.take("phase")? })
}

fn group(fields: &mut Fields) -> Result<GroupOptions, Refusal> {
    Ok(GroupOptions {
        concurrency: fields.take("concurrency")?,
        fail_fast: fields.take("failFast")?,
        worktree: fields.take("worktree")?,
        pick: fields.take("pick")?,
        name: fields.take::<Name>("as")?.map(|name| name.0),
    })
}

fn source(fields: &mut Fields) -> Result<Source, Refusal> {
    let arg = if fields.has("output") { None } else { fields.take("arg")? };
    let output = if arg.is_some() { String::new() } else { fields.need("output")? };
    Ok(Source { output, arg, path: fields.take::<Pointer>("path")?.unwrap_or_default().0 })
}

fn node_kind(fields: &mut Fields) -> Result<NodeKind, Refusal> {
    Ok(if fields.has("expand") {
        let (expand, mut parallel): (_, Member) = (fields.need("expand")?, fields.need("parallel")?);
        parallel.count = parallel.count.or(fields.take("count")?);
        NodeKind::FanOut(Box::new(FanOut {
            expand,
            parallel,
            collect: fields.take("collect")?,
            acceptance: fields.take("acceptance")?,
            group: group(fields)?,
            caption: caption(fields)?,
        }))
    } else if fields.has("parallel") {
        NodeKind::Group { parallel: steps(fields, "parallel")?, group: group(fields)?, caption: caption(fields)? }
    } else if fields.has("repeat") {
        NodeKind::Repeat(Repeat {
            repeat: steps(fields, "repeat")?,
            until: fields.need("until")?,
            max_rounds: fields.need::<Rounds>("maxRounds")?.0,
            worktree: fields.take("worktree")?,
            caption: caption(fields)?,
        })
    } else {
        NodeKind::Step(Box::new(step(fields)?))
    })
}

impl Read for Node {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |fields| {
            Ok(Self {
                when: fields.take("when")?,
                allow_failure: fields.take("allowFailure")?,
                always: fields.take("always")?,
                kind: node_kind(fields)?,
            })
        })
    }
}

impl Read for Step {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, step)
    }
}

impl Read for Member {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |fields| {
            Ok(Self { step: step(fields)?, count: fields.take("count")?, allow_failure: fields.take("allowFailure")? })
        })
    }
}

impl Read for Source {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, source)
    }
}

impl Read for Condition {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        // Elsewhere null means "not set"; here it is a value to compare with.
        let is_null =
            |name: &str| value.as_object().into_iter().flatten().any(|(key, it)| same_name(key, name) && it.is_null());
        object(value, place, |fields| {
            let source = source(fields)?;
            let other = fields.take("notEquals")?;
            let is_negated = !fields.has("equals") && (other.is_some() || (is_null("notEquals") && !is_null("equals")));
            if is_negated {
                return Ok(Self { source, equals: Value::Null, not_equals: Some(other.unwrap_or_default()) });
            }
            if other.is_some() {
                place.report(Refusal::new(place.key("notEquals"), "it stands beside `equals`", "keep one of them"))?;
            }
            let equals = if is_null("equals") { Value::Null } else { fields.need("equals")? };
            Ok(Self { source, equals, not_equals: None })
        })
    }
}

impl Read for Expand {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |fields| {
            let has_items = fields.has("items") && !fields.has("from");
            let items = if has_items { Some(fields.need("items")?) } else { None };
            let from: Source = if has_items { Source::default() } else { fields.need("from")? };
            let is_known = has_items || from.arg.is_some();
            Ok(Self {
                from,
                items,
                item: fields.take::<Name>("item")?.map(|name| name.0),
                key: fields.take::<Pointer>("key")?.map(|pointer| pointer.0),
                max_items: if is_known {
                    fields.take("maxItems")?.unwrap_or(MAX_STEPS)
                } else {
                    fields.need("maxItems")?
                },
                on_empty: fields.take("onEmpty")?.unwrap_or_default(),
            })
        })
    }
}

impl Read for OnEmpty {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        word(value, place, &[("skip", Self::Skip), ("fail", Self::Fail)])
    }
}

impl Read for Collect {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |fields| {
            Ok(Self { name: fields.need::<Name>("as")?.0, output_schema: fields.take("outputSchema")? })
        })
    }
}

impl Read for MaxOutput {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let default = Self::default();
        if !value.is_object() {
            return Ok(Self { bytes: NonZeroU64::read(value, place)?.get(), ..default });
        }
        object(value, place, |fields| {
            Ok(Self {
                bytes: fields.take("bytes")?.map_or(default.bytes, NonZeroU64::get),
                lines: fields.take("lines")?.map_or(default.lines, NonZeroU64::get),
            })
        })
    }
}

/// A plan's arguments, with their nulls.
struct Args(Map<String, Value>);

impl Read for Args {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let args = value.as_object().ok_or_else(|| place.expected("an object of names and their defaults", value))?;
        args.keys().try_for_each(|name| place.key(name).read::<Name>(&name.as_str().into()).map(drop))?;
        Ok(Self(args.clone()))
    }
}

/// The name of an output, an argument or an item.
#[derive(Default)]
struct Name(String);

impl Read for Name {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let name = String::read(value, place)?;
        let valid = (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
        valid
            .then_some(Self(name))
            .ok_or_else(|| place.expected("a name of up to 64 letters, digits, `_` and `-`", value))
    }
}

#[derive(Default)]
struct Pointer(String);

impl Read for Pointer {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let pointer = String::read(value, place)?;
        let valid = pointer.is_empty() || pointer.starts_with('/');
        valid.then_some(Self(pointer)).ok_or_else(|| place.expected("a JSON Pointer, such as `/files`,", value))
    }
}

#[derive(Default)]
struct Rounds(u64);

impl Read for Rounds {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let rounds = u64::read(value, place).ok().filter(|rounds| (1..=MAX_ROUNDS).contains(rounds));
        rounds.map(Self).ok_or_else(|| place.expected(&format!("a whole number from 1 to {MAX_ROUNDS}"), value))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_schema_and_the_reader_know_the_same_fields() {
        let schema = schemars::schema_for!(Plan).to_value();
        let single = &schema["anyOf"][3];
        let step = single["$ref"].as_str().map_or(single, |target| schema.pointer(&target[1..]).unwrap());
        let fields = [&schema, step].into_iter().flat_map(|part| part["properties"].as_object().unwrap().keys());
        let in_schema: BTreeSet<&str> =
            fields.map(String::as_str).chain(["$schema", "chain", "tasks", "script", "scriptPath"]).collect();
        assert_eq!(BTreeSet::from_iter(Fields::asked_by(top_level)), in_schema);
    }
}
