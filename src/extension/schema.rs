//! Tools' parameter schemas.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::limits::check_nesting;

/// A type's schema, and apart from it the type's doc comment.
pub fn of<A: JsonSchema>() -> (String, Value) {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
    });
    let mut schema = settings.into_generator().into_root_schema_for::<A>();
    schema.remove("title");
    let description = schema.remove("description");
    (description.as_ref().and_then(Value::as_str).unwrap_or_default().to_owned(), schema.to_value())
}

/// Gives a schema the root that every provider demands.
pub fn normalize(schema: Value) -> Value {
    let is_storable = check_nesting("a schema", [&schema]).is_ok();
    let mut root = match schema {
        Value::Object(root) if is_storable => root,
        _ => Map::new(),
    };
    root.insert("type".into(), json!("object"));
    if !root.get("properties").is_some_and(Value::is_object) {
        root.insert("properties".into(), json!({}));
    }
    Value::Object(root)
}

/// Catches the mistakes that models make: a missing argument, a wrong type, a value outside an enum.
///
/// A full validator would add half again to the Worker's size. The tool itself has the last word.
pub fn check(schema: &Value, value: &Value, path: &str) -> Result<(), String> {
    let keyword = |name| schema.get(name).unwrap_or(&Value::Null);
    let list = |name| keyword(name).as_array().into_iter().flatten();
    let types: Vec<&str> = list("type").chain([keyword("type")]).filter_map(Value::as_str).collect();
    if !types.is_empty() && !types.iter().any(|name| has_type(value, name)) {
        return Err(format!("{path} must be of type {}", types.join(" or ")));
    }
    let is_value =
        |allowed: &Value| allowed == value || (value.is_number() && allowed.as_f64() == value.as_f64());
    if keyword("enum").is_array() && !list("enum").any(is_value) {
        return Err(format!("{path} must be one of {}", keyword("enum")));
    }
    match value {
        Value::Array(items) if keyword("prefixItems").is_null() => items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| check(keyword("items"), item, &format!("{path}[{index}]"))),
        Value::Object(fields) => {
            if let Some(missing) =
                list("required").filter_map(Value::as_str).find(|name| !fields.contains_key(*name))
            {
                return Err(format!("{path}.{missing} is required"));
            }
            let is_closed =
                keyword("additionalProperties") == false && keyword("patternProperties").is_null();
            fields.iter().try_for_each(|(name, field)| match keyword("properties").get(name) {
                Some(schema) => check(schema, field, &format!("{path}.{name}")),
                None if is_closed => Err(format!("{path}.{name} is not allowed")),
                None => Ok(()),
            })
        }
        _ => Ok(()),
    }
}

fn has_type(value: &Value, name: &str) -> bool {
    match name {
        "string" => value.is_string(),
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        "null" => value.is_null(),
        _ => true,
    }
}
