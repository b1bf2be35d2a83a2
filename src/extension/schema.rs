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
