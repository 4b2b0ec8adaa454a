//! Breaks between two JSON Schemas.

use std::collections::HashMap;

use serde_json::Value;

use super::shape::Shape;

/// Who writes the values that a schema describes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    /// The user. Whatever was accepted must still be accepted.
    Input,
    /// muster. Whatever was guaranteed must still hold, though there may be new fields, words and tagged variants.
    Output,
}

/// The breaks from `old` to `new`, each as `PATH: what happened`.
pub fn in_schema(old: &Value, new: &Value, direction: Direction) -> Vec<String> {
    Comparison::new(old, new, direction).schemas(old, new)
}

/// Compares parts of two documents.
pub(super) struct Comparison<'a> {
    old_root: &'a Value,
    new_root: &'a Value,
    direction: Direction,
    /// The result for each pair of schemas. It is empty while the pair is being compared, which ends recursion.
    compared: HashMap<(*const Value, *const Value), Vec<String>>,
}

impl<'a> Comparison<'a> {
    pub fn new(old_root: &'a Value, new_root: &'a Value, direction: Direction) -> Self {
        Self { old_root, new_root, direction, compared: HashMap::new() }
    }

    pub fn schemas(&mut self, old: &'a Value, new: &'a Value) -> Vec<String> {
        let pair = (std::ptr::from_ref(old), std::ptr::from_ref(new));
        if let Some(breaks) = self.compared.get(&pair) {
            return breaks.clone();
        }
        self.compared.insert(pair, Vec::new());

        let old_shapes = Shape::all_of(old, self.old_root);
        let new_shapes = Shape::all_of(new, self.new_root);
        let mut breaks: Vec<String> = old_shapes.iter().flat_map(|old| self.best_match(old, &new_shapes)).collect();
        match self.direction {
            Direction::Input => breaks.extend(changed_default(old, new)),
            Direction::Output if breaks.is_empty() => {
                let surprises = new_shapes.iter().filter(|new| !old_shapes.iter().any(|old| prepares_for(old, new)));
                breaks.extend(surprises.map(|new| format!(": may now be {} in a new form", new.name())));
            }
            Direction::Output => {}
        }
        breaks.sort();
        breaks.dedup();
        self.compared.insert(pair, breaks.clone());
        breaks
    }

    /// The breaks from an old alternative to the new one that is most like it.
    fn best_match(&mut self, old: &Shape<'a>, new_shapes: &[Shape<'a>]) -> Vec<String> {
        let direction = self.direction;
        let successors = new_shapes.iter().filter(|new| succeeds(old, new, direction));
        match successors.map(|new| self.shapes(old, new)).min_by_key(Vec::len) {
            Some(breaks) => breaks,
            None if direction == Direction::Output && old.kind == Some("null") => Vec::new(),
            None => vec![format!(": {} is gone", old.name())],
        }
    }

    fn shapes(&mut self, old: &Shape<'a>, new: &Shape<'a>) -> Vec<String> {
        let mut breaks = Vec::new();
        for (name, old_schema) in &old.properties {
            match new.properties.get(name) {
                Some(new_schema) => breaks.extend(under(name, self.schemas(old_schema, new_schema))),
                None => breaks.push(format!("/{name}: removed")),
            }
        }
        if old.members.is_some() || new.members.is_some() {
            const ANYTHING: &Value = &Value::Bool(true);
            breaks.extend(under("*", self.schemas(old.members.unwrap_or(ANYTHING), new.members.unwrap_or(ANYTHING))));
        }
        // An input may only become more lenient, and an output only more strict.
        let (strict, lenient, requirement, constraint) = match self.direction {
            Direction::Input => (old, new, "newly required", "is stricter"),
            Direction::Output => (new, old, "no longer guaranteed", "no longer holds"),
        };
        breaks.extend(lenient.required.difference(&strict.required).map(|name| format!("/{name}: {requirement}")));
        let unmet = lenient.constraints.iter().filter(|(keyword, value)| !implies(strict, keyword, value));
        breaks.extend(unmet.map(|(keyword, _)| format!(": `{keyword}` {constraint}")));
        breaks
    }
}

/// Puts a step in front of each break's path.
pub(super) fn under(step: &str, breaks: Vec<String>) -> impl Iterator<Item = String> {
    breaks.into_iter().map(move |rest| format!("/{step}{rest}"))
}

/// Whether `new` can stand for the same alternative as `old`.
fn succeeds(old: &Shape, new: &Shape, direction: Direction) -> bool {
    let has_same_tag = old.tag().is_none() || old.tag() == new.tag();
    let allows_the_value = new.constant.is_none() || new.constant == old.constant;
    match direction {
        Direction::Input => has_same_tag && allows_the_value && new.covers_kind_of(old),
        Direction::Output => has_same_tag && (allows_the_value || old.constant.is_none()) && old.covers_kind_of(new),
    }
}

/// Whether a reader that knows the output `old` can read `new`, or can tell by its tag to pass it over.
fn prepares_for(old: &Shape, new: &Shape) -> bool {
    let is_other_variant = old.tag().zip(new.tag()).is_some_and(|(old, new)| old.0 == new.0 && old.1 != new.1);
    old.covers_kind_of(new) && (is_other_variant || old.required.is_subset(&new.required))
}

/// Whether every value of `shape` meets a constraint. One that is not a bound must be there unchanged.
fn implies(shape: &Shape, keyword: &str, wanted: &Value) -> bool {
    // A union's constraints are copied to each alternative, though none of them says anything about null.
    if shape.kind == Some("null") {
        return true;
    }
    let Some(&own) = shape.constraints.get(keyword) else { return false };
    match own.as_f64().zip(wanted.as_f64()) {
        Some((own, wanted)) if keyword.to_lowercase().contains("min") => own >= wanted,
        Some((own, wanted)) if keyword.to_lowercase().contains("max") => own <= wanted,
        _ => own == wanted,
    }
}

fn changed_default(old: &Value, new: &Value) -> Option<String> {
    let default = old.get("default").filter(|default| !default.is_null())?;
    (new.get("default") != Some(default)).then(|| format!(": the default is no longer {default}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Direction::{Input, Output};
    use super::*;

    #[track_caller]
    fn assert_breaks(old: Value, new: Value, as_input: &[&str], as_output: &[&str]) {
        assert_eq!(in_schema(&old, &new, Input), as_input, "as an input");
        assert_eq!(in_schema(&old, &new, Output), as_output, "as an output");
    }

    fn object(properties: Value, required: &[&str]) -> Value {
        json!({"type": "object", "properties": properties, "required": required})
    }

    fn of(kind: &str) -> Value {
        json!({"type": kind})
    }

    #[test]
    fn a_field_may_be_added_but_not_removed() {
        let [one, two] = [json!({"a": true}), json!({"a": true, "b": true})].map(|fields| object(fields, &[]));
        assert_breaks(one.clone(), two.clone(), &[], &[]);
        assert_breaks(two, one, &["/b: removed"], &["/b: removed"]);
    }

    #[test]
    fn a_type_may_only_widen_in_inputs_and_narrow_in_outputs() {
        let gone = ["/a/*: the type string is gone"];
        let list = |kind| object(json!({"a": {"type": "array", "items": of(kind)}}), &[]);
        assert_breaks(list("string"), list("integer"), &gone, &gone);
        assert_breaks(of("integer"), of("number"), &[], &[": the type integer is gone"]);
        assert_breaks(of("number"), of("integer"), &[": the type number is gone"], &[]);
        assert_breaks(json!(true), of("string"), &[": the type any is gone"], &[]);

        let nullable = json!({"type": ["string", "null"]});
        assert_breaks(of("string"), nullable.clone(), &[], &[": may now be the type null in a new form"]);
        assert_breaks(nullable, of("string"), &[": the type null is gone"], &[]);
    }

    #[test]
    fn an_input_may_not_become_required_nor_an_output_optional() {
        let (optional, required) = (object(json!({"a": true}), &[]), object(json!({"a": true}), &["a"]));
        assert_breaks(optional.clone(), required.clone(), &["/a: newly required"], &[]);
        assert_breaks(required.clone(), optional, &[], &["/a: no longer guaranteed"]);

        let either = json!({"anyOf": [required, object(json!({"b": true}), &["b"])]});
        assert_breaks(required, either, &[], &[": may now be the type object in a new form"]);
    }

    #[test]
    fn a_word_may_be_added_but_not_removed_however_the_enum_is_spelled() {
        let two = json!({"type": "string", "enum": ["x", "y"]});
        let three = json!({"oneOf": [{"const": "x"}, {"const": "y"}, {"type": "string", "const": "z"}]});
        assert_breaks(two.clone(), three.clone(), &[], &[]);
        assert_breaks(three, two.clone(), &[r#": the value "z" is gone"#], &[r#": the value "z" is gone"#]);
        assert_breaks(of("string"), two, &[": the type string is gone"], &[]);
    }

    #[test]
    fn variants_are_matched_by_their_tag() {
        let variant = |tag, field: &str| object(json!({"type": {"const": tag}, field: true}), &["type", field]);
        let old = json!({"oneOf": [variant("x", "a")]});
        assert_breaks(old.clone(), json!({"oneOf": [variant("y", "b"), variant("x", "a")]}), &[], &[]);
        let gone = [r#": the variant "x" is gone"#];
        assert_breaks(old, json!({"oneOf": [variant("y", "a")]}), &gone, &gone);
    }

    #[test]
    fn constraints_and_defaults_count() {
        let from = |minimum| json!({"type": "integer", "minimum": minimum});
        assert_breaks(from(0), from(1), &[": `minimum` is stricter"], &[]);
        assert_breaks(from(1), from(0), &[], &[": `minimum` no longer holds"]);
        let closed = json!({"type": "object", "additionalProperties": false});
        assert_breaks(of("object"), closed, &[": `additionalProperties` is stricter"], &[]);
        assert_breaks(json!({"default": 1}), json!({"default": 2}), &[": the default is no longer 1"], &[]);
    }

    #[test]
    fn references_are_followed_through_renames_and_recursion() {
        let tree = |name: &str, kind| {
            let reference = format!("#/$defs/{name}");
            let node = object(json!({"next": {"$ref": reference}, "value": of(kind)}), &[]);
            json!({"$ref": reference, "$defs": {name: node}})
        };
        assert_breaks(tree("Old", "string"), tree("New", "string"), &[], &[]);
        let breaks = in_schema(&tree("Old", "string"), &tree("New", "boolean"), Input);
        assert!(breaks.contains(&"/value: the type string is gone".to_owned()), "{breaks:?}");
    }
}
