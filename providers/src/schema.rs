//! Writes a tool's schema without the forms that make a vendor refuse the whole request.

use everturn::model::ToolSpec;
use serde_json::{Map, Value};

use crate::endpoint::Api;
use crate::json::Json;

const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// Deeper schemas are written as they are.
const MAX_DEPTH: usize = 32;

/// Writes the members `name`, `description` and the schema.
pub fn write_tool(json: &mut Json, tool: &ToolSpec, api: Api) {
    json.field("name", tool.name.as_str()).non_empty("description", &tool.description);
    json.key(if api == Api::Anthropic { "input_schema" } else { "parameters" }).raw("{");
    for (keyword, value) in tool.parameters.as_object().into_iter().flatten() {
        match keyword.as_str() {
            "properties" => write_root_properties(json, &tool.parameters),
            // Anthropic and OpenAI refuse these at the root.
            "anyOf" | "oneOf" | "allOf" | "not" | "enum" | "const" => {}
            // Gemini refuses it, while Anthropic needs it to read an older draft.
            "$schema" if api != Api::Anthropic => {}
            _ => write_keyword(json, keyword, value, 0),
        }
    }
    json.close("}");
}

/// Writes the root's properties with those of its alternatives, which the model would otherwise never see.
fn write_root_properties(json: &mut Json, root: &Value) {
    let alternatives = COMBINATORS.iter().filter_map(|keyword| root.get(keyword)?.as_array()).flatten();
    let mut properties: Vec<(&str, Vec<&Value>)> = Vec::new();
    for (name, schema) in [root].into_iter().chain(alternatives).filter_map(properties_of).flatten() {
        match properties.iter_mut().find(|(known, _)| known == name) {
            None => properties.push((name, vec![schema])),
            Some((_, schemas)) if schemas.contains(&schema) => {}
            Some(_) if properties_of(root).is_some_and(|own| own.contains_key(name)) => {}
            Some((_, schemas)) => schemas.push(schema),
        }
    }
    json.raw(r#""properties":{"#);
    for (name, schemas) in properties {
        let (open, close) = if schemas.len() > 1 { (r#"{"anyOf":["#, "]}") } else { ("", "") };
        json.key(name).raw(open);
        schemas.into_iter().for_each(|schema| write_schema(json, schema, 1));
        json.close(close);
    }
    json.close("}");
}

fn properties_of(schema: &Value) -> Option<&Map<String, Value>> {
    schema.get("properties")?.as_object()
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
