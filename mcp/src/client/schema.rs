//! Makes a server's schema valid JSON Schema 2020-12, since one bad tool fails a whole model request.
//!
//! What is dropped only loosens the schema, and the server still checks the arguments.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::protocol::at;

/// Well inside the core's limit on nesting, past which it would drop the whole schema.
const DEEPEST: usize = 16;
const LONGEST_PROPERTY: usize = 64;
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

enum Holds {
    Schema,
    List,
    Map,
}

fn holds(keyword: &str) -> Option<Holds> {
    Some(match keyword {
        "items"
        | "additionalItems"
        | "unevaluatedItems"
        | "contains"
        | "additionalProperties"
        | "unevaluatedProperties"
        | "propertyNames"
        | "not"
        | "if"
        | "then"
        | "else" => Holds::Schema,
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => Holds::List,
        "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => Holds::Map,
        _ => return None,
    })
}

/// The schemas directly inside one, each with its keyword and, in a map, its name.
pub fn subschemas(schema: &Value) -> Vec<(&str, Option<&str>, &Value)> {
    let mut found = Vec::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (holds(keyword), value) {
            (None, _) => {}
            (Some(Holds::Map), Value::Object(named)) => {
                found.extend(named.iter().map(|(name, schema)| (&**keyword, Some(&**name), schema)));
            }
            (_, Value::Array(list)) => found.extend(list.iter().map(|schema| (&**keyword, None, schema))),
            _ => found.push((keyword, None, value)),
        }
    }
    found
}

/// Also returns the server's names for the arguments that had to be renamed, by their new names.
pub fn repair(original: &Value) -> (Value, BTreeMap<String, String>) {
    let mut schema = repaired(original, original, 0);
    let mut renamed = BTreeMap::new();
    let Value::Object(root) = &mut schema else { return (json!({}), renamed) };
    // Anthropic refuses other names for the arguments themselves.
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let mut rename = |name: String| {
        let safe = safe_name(&name, allowed, LONGEST_PROPERTY);
        if safe != name {
            renamed.insert(safe.clone(), name);
        }
        safe
    };
    if let Some(Value::Object(properties)) = root.get_mut("properties") {
        *properties =
            std::mem::take(properties).into_iter().map(|(name, schema)| (rename(name), schema)).collect();
    }
    for name in root.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        *name = rename(name.as_str().unwrap_or_default().to_owned()).into();
    }
    (schema, renamed)
}

fn repaired(schema: &Value, root: &Value, depth: usize) -> Value {
    let keywords = match schema {
        Value::Object(keywords) if depth < DEEPEST => keywords,
        Value::Bool(_) => return schema.clone(),
        _ => return json!({}),
    };
    let inner = |schema| repaired(schema, root, depth + 1);
    let mut kept = Map::new();
    for (keyword, value) in keywords {
        let (keyword, value) = match (keyword.as_str(), holds(keyword), value) {
            // The older drafts' tuple.
            ("items", _, Value::Array(list)) if !list.is_empty() => {
                ("prefixItems", list.iter().map(inner).collect())
            }
            ("additionalItems", ..) => continue,
            (keyword, Some(Holds::Schema), _) => (keyword, inner(value)),
            (keyword, Some(Holds::List), Value::Array(list)) if !list.is_empty() => {
                (keyword, list.iter().map(inner).collect())
            }
            (keyword, Some(Holds::Map), Value::Object(named)) => {
                (keyword, named.iter().map(|(name, schema)| (name.clone(), inner(schema))).collect())
            }
            ("$ref", _, Value::String(target)) if is_definition(target, root) => ("$ref", value.clone()),
            (keyword, None, _) if is_sound(keyword, value) => (keyword, value.clone()),
            _ => continue,
        };
        kept.insert(keyword.to_owned(), value);
    }
    kept.into()
}

/// Only these targets are sure to be there after the repair. Nothing is ever fetched.
fn is_definition(target: &str, root: &Value) -> bool {
    match target.split('/').collect::<Vec<_>>().as_slice() {
        ["#"] => true,
        ["#", "$defs" | "definitions", _] => at(root, target.trim_start_matches('#')).is_object(),
        ["#", "properties", name] => {
            name.len() <= LONGEST_PROPERTY
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                && at(root, target.trim_start_matches('#')).is_object()
        }
        _ => false,
    }
}

/// Unknown keywords go too: they cost tokens, and some hosts refuse them.
fn is_sound(keyword: &str, value: &Value) -> bool {
    let is_type = |value: &Value| TYPES.iter().any(|name| value == name);
    let is_set_of = |is_member: &dyn Fn(&Value) -> bool| {
        let distinct = |list: &[Value]| {
            list.iter().filter_map(Value::as_str).collect::<std::collections::BTreeSet<_>>().len()
        };
        value.as_array().is_some_and(|list| list.iter().all(is_member) && distinct(list) == list.len())
    };
    let is_filled = value.as_array().is_some_and(|list| !list.is_empty());
    match keyword {
        "type" => is_type(value) || (is_filled && is_set_of(&is_type)),
        "required" => is_set_of(&Value::is_string),
        "enum" | "examples" => is_filled,
        "const" | "default" => true,
        "title" | "description" | "format" | "contentEncoding" | "contentMediaType" => value.is_string(),
        // Lookarounds, named groups, flags and Unicode classes differ between languages.
        "pattern" => value.as_str().is_some_and(|pattern| {
            !["(?", "\\p", "\\P", "\\A", "\\Z", "\\z"]
                .iter()
                .any(|odd| pattern.replace("(?:", "(").contains(odd))
        }),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "multipleOf" => value.as_f64().is_some_and(|step| step > 0.0),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            value.is_u64()
        }
        "uniqueItems" | "deprecated" | "readOnly" | "writeOnly" => value.is_boolean(),
        "$schema" => value == "https://json-schema.org/draft/2020-12/schema",
        "$anchor" => value
            .as_str()
            .is_some_and(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic())),
        _ => false,
    }
}

/// A name that has to change ends in a digest of the original, which keeps `a.b` apart from `a_b`.
pub fn safe_name(name: &str, allowed: impl Fn(char) -> bool, longest: usize) -> String {
    if !name.is_empty() && name.len() <= longest && name.chars().all(&allowed) {
        return name.to_owned();
    }
    let digest = format!("_{:08x}", xxh3_64(name.as_bytes()) >> 32);
    let start = name.chars().take(longest - digest.len()).map(|c| if allowed(c) { c } else { '_' });
    start.chain(digest.chars()).collect()
}
