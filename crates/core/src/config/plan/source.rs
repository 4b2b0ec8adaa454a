//! What may stand where a plan is expected: the plan, the name of a saved one, or nodes to append to a run.

use std::mem::discriminant;

use serde_json::{Map, Value, json};

use super::{Plan, Script, advice, read};
use crate::Refusal;
use crate::config::input::same_name;

/// A plan as JSON, with any saved plan that it names filled in.
#[derive(Debug)]
pub struct Written {
    plan: Value,
    /// Whether it is a file's, and has been given no task.
    awaits_task: bool,
}

impl Written {
    /// Takes a plan, a name, or an object with `workflow: NAME`, whose other fields replace the saved plan's.
    /// `load` returns the saved plan of a name. A script's file is named in the same way, by a path that has a `/`.
    pub fn resolve(value: Value, load: impl FnOnce(&str) -> Result<Value, Refusal>) -> Result<Self, Refusal> {
        let (name, overrides) = match value {
            Value::String(name) => (name, Map::new()),
            Value::Object(mut fields) => match fields.shift_remove("workflow").filter(|name| !name.is_null()) {
                Some(Value::String(name)) => (name, fields),
                Some(_) => return Err(Refusal::new("workflow", "it is not a name", "write the name of a saved plan")),
                None => match take_script_path(&mut fields) {
                    Some(path) => (path, fields),
                    None => return Ok(Self { plan: fields.into(), awaits_task: false }),
                },
            },
            other => return Ok(Self { plan: other, awaits_task: false }),
        };
        let mut saved = load(&name)?;
        let awaits_task = !overrides.contains_key("task");
        Self::give(&mut saved, overrides)?;
        Ok(Self { plan: saved, awaits_task })
    }

    /// Puts a caller's fields in place of a plan's own. `args` go in one by one, and a lone step keeps its words
    /// around `{task}`.
    pub fn give(plan: &mut Value, given: Map<String, Value>) -> Result<(), Refusal> {
        let Some(fields) = plan.as_object_mut() else { return Ok(()) };
        let is_script = Script::is_shape_of(fields);
        let is_one_step = !fields.keys().any(|key| ["chain", "tasks", "workflow"].iter().any(|it| same_name(key, it)));
        for (name, mut value) in given {
            let own =
                fields.keys().find(|key| same_name(key, &name)).cloned().and_then(|key| fields.shift_remove(&key));
            match (name.as_str(), own, &mut value) {
                _ if is_script => {}
                ("args", own, Value::Object(args)) => {
                    let mut all = if let Some(Value::Object(own)) = own { own } else { Map::new() };
                    // A saved plan that this one only names has its own say later.
                    if !fields.contains_key("workflow") {
                        args.keys().try_for_each(|arg| check_declared(arg, &all))?;
                    }
                    for (name, value) in std::mem::take(args).into_iter().filter(|(_, value)| !value.is_null()) {
                        let value = like_default(value, all.get(&name));
                        all.insert(name, value);
                    }
                    *args = all;
                }
                ("task", Some(Value::String(own)), Value::String(task)) if is_one_step && own.contains("{task}") => {
                    *task = own.replace("{task}", task);
                }
                _ => {}
            }
            fields.insert(name, value);
        }
        Ok(())
    }

    /// Reads it as a whole run. Most faults are left in the plan, for admission to report with its own.
    pub fn into_plan(self) -> Result<Plan, Refusal> {
        Ok(Plan { awaits_task: self.awaits_task, ..read::plan(&self.plan, advice::in_plan)? })
    }

    /// Reads it as what follows the last node of a running chain: a list of nodes, one node, or a plan's nodes.
    pub fn into_appendix(self) -> Result<Plan, Refusal> {
        let chain = match self.plan {
            Value::Array(nodes) => json!({"chain": nodes}),
            Value::Object(fields) if fields.len() == 1 && fields.contains_key("chain") => fields.into(),
            // A running chain cannot take the fields of a whole run. Inside a node, they are refused by name.
            Value::Object(mut node) => {
                if let Some(steps) = node.shift_remove("tasks") {
                    node.insert("parallel".into(), steps);
                }
                json!({"chain": [node]})
            }
            other => other,
        };
        Ok(Plan { is_appendix: true, ..read::plan(&chain, advice::in_appendix)? })
    }
}

/// A command line gives text. It stands for a number, a boolean or a list where the default is one.
fn like_default(given: Value, default: Option<&Value>) -> Value {
    let parsed = given.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let is_like = |parsed: &Value| {
        !parsed.is_string() && !parsed.is_null() && default.map(discriminant) == Some(discriminant(parsed))
    };
    parsed.filter(is_like).unwrap_or(given)
}

/// A `scriptPath` that has no `script` beside it, as a name for `load`.
fn take_script_path(fields: &mut Map<String, Value>) -> Option<String> {
    let is_set = |name| fields.iter().find(|(key, value)| same_name(key, name) && !value.is_null());
    let (key, path) = is_set("scriptPath").filter(|_| is_set("script").is_none())?;
    let (key, path) = (key.clone(), path.as_str()?.to_owned());
    fields.shift_remove(&key);
    Some(if path.contains('/') { path } else { format!("./{path}") })
}

fn check_declared(arg: &str, declared: &Map<String, Value>) -> Result<(), Refusal> {
    if declared.contains_key(arg) {
        return Ok(());
    }
    let mut refusal = Refusal::unknown("args", "argument", arg, declared.keys().map(String::as_str));
    if declared.is_empty() {
        refusal.hint = "leave it out, or declare it in the plan, as `args: {NAME: default}`".into();
    }
    Err(refusal)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(value: Value) -> Written {
        Written::resolve(value, |name| Ok(json!({"agent": name, "task": "saved"}))).unwrap()
    }

    #[test]
    fn fields_beside_a_name_replace_the_saved_ones() {
        assert_eq!(resolve(json!("a")).plan, json!({"agent": "a", "task": "saved"}));
        assert_eq!(resolve(json!({"workflow": "a", "task": "mine"})).plan, json!({"agent": "a", "task": "mine"}));
        assert_eq!(resolve(json!({"workflow": null, "task": "mine"})).plan, json!({"task": "mine"}));
    }

    #[test]
    fn an_appendix_has_any_shape_but_no_field_of_a_run() {
        let step = json!({"task": "t"});
        for nodes in [json!([step]), json!({"chain": [step]}), json!({"tasks": [step]}), step] {
            resolve(nodes).into_appendix().unwrap().if_faultless().unwrap();
        }
        let refusal =
            resolve(json!({"task": "t", "maxChildren": 3})).into_appendix().unwrap().if_faultless().unwrap_err();
        assert_eq!((&*refusal.path, &*refusal.hint), ("chain[0].maxChildren", "leave it out: the run keeps its own"));
    }
}
