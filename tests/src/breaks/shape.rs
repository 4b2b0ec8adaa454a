//! A JSON Schema as a flat list of alternatives, so that two schemas compare alike however each is spelled.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// Keywords that rule out no value.
const ANNOTATIONS: [&str; 8] =
    ["title", "description", "examples", "deprecated", "default", "$comment", "$schema", "$defs"];

/// One alternative: a schema without references, unions or lists of types.
#[derive(Clone, Default)]
pub(super) struct Shape<'a> {
    /// `None` allows any type.
    pub kind: Option<&'a str>,
    pub constant: Option<&'a Value>,
    pub properties: BTreeMap<&'a str, &'a Value>,
    pub required: BTreeSet<&'a str>,
    /// The schema of a list's items, or of a map's values.
    pub members: Option<&'a Value>,
    /// Every other keyword, such as `minimum` or `pattern`.
    pub constraints: BTreeMap<&'a str, &'a Value>,
}

impl<'a> Shape<'a> {
    /// The alternatives of `schema`, whose references point into `root`.
    pub fn all_of(schema: &'a Value, root: &'a Value) -> Vec<Self> {
        Self::default().narrowed_by(schema, root)
    }

    fn narrowed_by(self, schema: &'a Value, root: &'a Value) -> Vec<Self> {
        let Some(keywords) = schema.as_object() else {
            return if *schema == false { Vec::new() } else { vec![self] };
        };
        keywords.iter().fold(vec![self], |shapes, (keyword, value)| {
            shapes.into_iter().flat_map(|shape| shape.with_keyword(keyword, value, root)).collect()
        })
    }

    fn with_keyword(mut self, keyword: &'a str, value: &'a Value, root: &'a Value) -> Vec<Self> {
        let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter();
        match keyword {
            "$ref" => {
                let target = value.as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
                return self.narrowed_by(target.unwrap_or_else(|| panic!("{value} refers to nothing")), root);
            }
            "anyOf" | "oneOf" => return list.flat_map(|option| self.clone().narrowed_by(option, root)).collect(),
            "allOf" => {
                return list.fold(vec![self], |shapes, part| {
                    shapes.into_iter().flat_map(|shape| shape.narrowed_by(part, root)).collect()
                });
            }
            "type" => return list.filter_map(|kind| self.clone().with_kind(kind.as_str()?)).collect(),
            "enum" => return list.filter_map(|constant| self.clone().with_constant(constant)).collect(),
            "const" => return self.with_constant(value).into_iter().collect(),
            "properties" => {
                self.properties.extend(value.as_object().into_iter().flatten().map(|(name, it)| (name.as_str(), it)));
            }
            "required" => self.required.extend(list.filter_map(Value::as_str)),
            "items" | "additionalProperties" if *value != false => self.members = Some(value),
            _ if ANNOTATIONS.contains(&keyword) => {}
            _ => drop(self.constraints.insert(keyword, value)),
        }
        vec![self]
    }

    fn with_kind(self, kind: &'a str) -> Option<Self> {
        self.kind.is_none_or(|known| known == kind).then_some(Self { kind: Some(kind), ..self })
    }

    fn with_constant(self, constant: &'a Value) -> Option<Self> {
        let shape = Self { constant: Some(constant), ..self };
        match constant {
            Value::String(_) => shape.with_kind("string"),
            Value::Null => shape.with_kind("null"),
            _ => Some(shape),
        }
    }

    /// Whether a value of the other's type is also of this one's.
    pub fn covers_kind_of(&self, other: &Self) -> bool {
        self.kind.is_none() || self.kind == other.kind || (self.kind, other.kind) == (Some("number"), Some("integer"))
    }

    /// The property that tells this variant of a tagged union from the others, and its value.
    pub fn tag(&self) -> Option<(&'a str, &'a Value)> {
        self.properties.iter().find_map(|(name, schema)| Some((*name, schema.get("const")?)))
    }

    /// What to call it in a message.
    pub fn name(&self) -> String {
        match (self.constant, self.tag()) {
            (Some(constant), _) => format!("the value {constant}"),
            (None, Some((_, tag))) => format!("the variant {tag}"),
            (None, None) => format!("the type {}", self.kind.unwrap_or("any")),
        }
    }
}
