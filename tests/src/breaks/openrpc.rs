//! Breaks between two OpenRPC documents.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::schema::{Comparison, Direction, under};

/// The breaks from `old` to `new`: methods that are gone, and breaks in the parameters and results of the others.
pub fn in_openrpc(old: &Value, new: &Value) -> Vec<String> {
    let old_methods = methods(old);
    let new_methods = methods(new);
    let mut inputs = Comparison::new(old, new, Direction::Input);
    let mut outputs = Comparison::new(old, new, Direction::Output);
    let mut breaks = Vec::new();
    for (name, old_method) in &old_methods {
        let Some(new_method) = new_methods.get(name) else {
            breaks.push(format!("/{name}: removed"));
            continue;
        };
        breaks.extend(under(&format!("{name}/params"), inputs.schemas(&old_method.params, &new_method.params)));
        breaks.extend(under(&format!("{name}/result"), outputs.schemas(old_method.result, new_method.result)));
    }
    breaks
}

struct Method<'a> {
    /// The schema of the object that holds the parameters.
    params: Value,
    result: &'a Value,
}

fn methods(document: &Value) -> BTreeMap<&str, Method<'_>> {
    let methods = items(&document["methods"]).map(|method| {
        let params = || items(&method["params"]);
        let properties: Map<_, _> = params().map(|param| (name(param).to_owned(), param["schema"].clone())).collect();
        let required: Vec<_> = params().filter(|param| param["required"] == true).map(name).collect();
        let params = json!({"type": "object", "properties": properties, "required": required});
        (name(method), Method { params, result: &method["result"]["schema"] })
    });
    methods.collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().expect("a list").iter()
}

fn name(item: &Value) -> &str {
    item["name"].as_str().expect("a name")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn methods_parameters_and_results_are_compared() {
        let old = json!({
            "methods": [{
                "name": "get",
                "params": [{"name": "id", "required": false, "schema": {"type": "string"}}],
                "result": {"schema": {"$ref": "#/components/schemas/Run"}},
            }],
            "components": {"schemas": {"Run": {"type": "object", "required": ["state"]}}},
        });
        assert_eq!(in_openrpc(&old, &old), [""; 0]);
        for (pointer, value, expected) in [
            ("/methods/0/name", json!("fetch"), "/get: removed"),
            ("/methods/0/params", json!([]), "/get/params/id: removed"),
            ("/methods/0/params/0/required", json!(true), "/get/params/id: newly required"),
            ("/components/schemas/Run/required", json!([]), "/get/result/state: no longer guaranteed"),
        ] {
            let mut new = old.clone();
            *new.pointer_mut(pointer).unwrap() = value;
            assert_eq!(in_openrpc(&old, &new), [expected]);
        }
    }
}
