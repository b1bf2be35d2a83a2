//! A quick yes for the usual call, so that it does not pay for starting the validator.

use serde_json::Value;

use super::repair::is_annotation;
use super::walk::{allows_type, of_member};

/// True only if the value is valid. False means that it is not, or that the schema needs the validator.
pub fn is_plainly_valid(schema: &Value, value: &Value) -> bool {
    let Value::Object(keywords) = schema else { return *schema == true };
    let is_within = |low: &Value, high: &Value| !value.is_number() || low.as_f64() <= high.as_f64();
    let holds = |(keyword, rule): (&String, &Value)| match (keyword.as_str(), rule) {
        ("type", _) => allows_type(schema, value),
        ("enum", Value::Array(allowed)) => allowed.contains(value),
        ("minimum", _) => is_within(rule, value),
        ("maximum", _) => is_within(value, rule),
        ("required", Value::Array(names)) => value.as_object().is_none_or(|members| {
            names.iter().filter_map(Value::as_str).all(|name| members.contains_key(name))
        }),
        ("items", _) => value.as_array().into_iter().flatten().all(|item| is_plainly_valid(rule, item)),
        ("properties" | "additionalProperties" | "$schema", _) => true,
        (other, _) => is_annotation(other),
    };
    let member_holds = |(name, member): (&String, &Value)| {
        of_member(schema, name).is_none_or(|schema| is_plainly_valid(schema, member))
    };
    keywords.iter().all(holds) && value.as_object().into_iter().flatten().all(member_holds)
}
