//! What may stand where a plan is expected: the plan, the name of a saved one, or nodes to append to a run.

use serde_json::{Map, Value, json};

use super::{Plan, advice, read};
use crate::Refusal;

/// A plan as JSON, with any saved plan that it names filled in.
#[derive(Debug)]
pub struct Written(Value);

impl Written {
    /// Takes a plan, a name, or an object with `workflow: NAME`, whose other fields replace the saved plan's.
    /// `load` returns the saved plan of a name.
    pub fn resolve(value: Value, load: impl FnOnce(&str) -> Result<Value, Refusal>) -> Result<Self, Refusal> {
        let (name, overrides) = match value {
            Value::String(name) => (name, Map::new()),
            Value::Object(mut fields) => match fields.shift_remove("workflow") {
                Some(Value::String(name)) => (name, fields),
                Some(Value::Null) | None => return Ok(Self(fields.into())),
                Some(_) => return Err(Refusal::new("workflow", "it is not a name", "write the name of a saved plan")),
            },
            other => return Ok(Self(other)),
        };
        let mut saved = load(&name)?;
        if let Some(fields) = saved.as_object_mut() {
            fields.extend(overrides);
        }
        Ok(Self(saved))
    }

    /// Reads it as a whole run. Most faults are left in the plan, for admission to report with its own.
    pub fn into_plan(self) -> Result<Plan, Refusal> {
        read::plan(&self.0, advice::in_plan)
    }

    /// Reads it as what follows the last node of a running chain: a list of nodes, one node, or a plan's nodes.
    pub fn into_appendix(self) -> Result<Plan, Refusal> {
        let chain = match self.0 {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(value: Value) -> Written {
        Written::resolve(value, |name| Ok(json!({"agent": name, "task": "saved"}))).unwrap()
    }

    #[test]
    fn fields_beside_a_name_replace_the_saved_ones() {
        assert_eq!(resolve(json!("a")).0, json!({"agent": "a", "task": "saved"}));
        assert_eq!(resolve(json!({"workflow": "a", "task": "mine"})).0, json!({"agent": "a", "task": "mine"}));
        assert_eq!(resolve(json!({"workflow": null, "task": "mine"})).0, json!({"task": "mine"}));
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
