//! How a value differs from its schema, in muster's words.

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind};
use serde_json::Value;

use crate::text::excerpt;

/// What is wrong with the part of a value that `fault` is about.
pub(super) fn describe(fault: &ValidationError) -> String {
    use ValidationErrorKind::*;
    let wanted = match fault.kind() {
        Required { property } => return format!("{} is missing", shown(property)),
        AdditionalProperties { unexpected } | UnevaluatedProperties { unexpected } => {
            return format!("there is no field `{}`", unexpected.join("` or `"));
        }
        Type { kind: TypeKind::Single(kind) } => format!("a value of type {kind}"),
        Type { kind: TypeKind::Multiple(kinds) } => {
            format!("a value of type {}", kinds.iter().map(|kind| kind.to_string()).collect::<Vec<_>>().join(" or "))
        }
        Enum { options } => format!("one of {options}"),
        Constant { expected_value } => expected_value.to_string(),
        Minimum { limit } => format!("{limit} or more"),
        Maximum { limit } => format!("{limit} or less"),
        ExclusiveMinimum { limit } => format!("more than {limit}"),
        ExclusiveMaximum { limit } => format!("less than {limit}"),
        MultipleOf { multiple_of } => format!("a multiple of {multiple_of}"),
        MinLength { limit } => format!("at least {limit} characters"),
        MaxLength { limit } => format!("at most {limit} characters"),
        MinItems { limit } => format!("at least {limit} items"),
        MaxItems { limit } => format!("at most {limit} items"),
        MinProperties { limit } => format!("at least {limit} fields"),
        MaxProperties { limit } => format!("at most {limit} fields"),
        UniqueItems => "no item twice".into(),
        Pattern { pattern } => format!("text that matches `{pattern}`"),
        Format { format } => format!("text in the format `{format}`"),
        AnyOf { .. } | OneOfNotValid { .. } => "one of the forms that the schema lists".into(),
        OneOfMultipleValid { .. } => "a value that fits only one of the forms that the schema lists".into(),
        FalseSchema => "nothing here".into(),
        other => format!("what the schema's `{}` allows", other.keyword()),
    };
    format!("found {}; write {wanted}", shown(fault.instance()))
}

fn shown(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("a list of {}", items.len()),
        Value::Object(_) => "an object".into(),
        scalar => excerpt(&scalar.to_string(), 100),
    }
}
