//! Writes a tool's schema without the forms that make a vendor refuse the whole request.

use everturn::model::ToolSpec;
use serde_json::Value;

use crate::endpoint::Api;
use crate::json::Json;
use crate::root::{self, COMPOSING};

/// Deeper schemas are written as they are.
const MAX_DEPTH: usize = 32;

/// Writes the members `name`, `description` and the schema.
pub fn write_tool(json: &mut Json, tool: &ToolSpec, api: Api) {
    json.field("name", tool.name.as_str()).non_empty("description", &tool.description);
    json.key(if api == Api::Anthropic { "input_schema" } else { "parameters" }).raw("{");
    let is_composed = COMPOSING.iter().any(|keyword| tool.parameters.get(keyword).is_some());
    let merged = is_composed.then(|| root::merge(&tool.parameters));
    for (keyword, value) in merged.as_ref().or(tool.parameters.as_object()).into_iter().flatten() {
        match keyword.as_str() {
            // Anthropic and OpenAI refuse these at the root.
            "not" | "enum" | "const" => {}
            // Gemini refuses it, while Anthropic needs it to read an older draft.
            "$schema" if api != Api::Anthropic => {}
            _ => write_keyword(json, keyword, value, 0),
        }
    }
    json.close("}");
}

fn write_keyword(json: &mut Json, keyword: &str, value: &Value, depth: usize) {
    json.key(keyword);
    match (keyword, value) {
        ("properties" | "$defs" | "definitions", Value::Object(schemas)) => {
            json.raw("{");
            schemas.iter().for_each(|(name, schema)| write_schema(json.key(name), schema, depth + 1));
            json.close("}");
        }
        ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(schemas)) => {
            json.raw("[");
            schemas.iter().for_each(|schema| write_schema(json, schema, depth + 1));
            json.close("]");
        }
        ("items", _) | ("additionalProperties", Value::Object(_)) => write_schema(json, value, depth + 1),
        _ => _ = json.value(value),
    }
}

fn write_schema(json: &mut Json, schema: &Value, depth: usize) {
    match schema {
        Value::Object(keywords) if depth < MAX_DEPTH => {
            json.raw("{");
            keywords.iter().for_each(|(keyword, value)| write_keyword(json, keyword, value, depth));
            let is_array = match keywords.get("type") {
                Some(Value::Array(types)) => types.iter().any(|name| name == "array"),
                name => name.is_some_and(|name| name == "array"),
            };
            // OpenAI and Gemini refuse an array without `items`.
            if is_array && !keywords.contains_key("items") {
                json.raw(r#""items":{}"#);
            }
            json.close("}");
        }
        // It means the same, and Gemini and chat templates expect an object.
        Value::Bool(true) => _ = json.raw("{}"),
        _ => _ = json.value(schema),
    }
}
