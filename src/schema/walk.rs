//! Finding one schema from another.

use percent_encoding::percent_decode_str;
use serde_json::Value;

const MOST_BRANCHES: usize = 256;

/// How a keyword holds other schemas.
pub enum Holds {
    Schema,
    List,
    Map,
}

pub fn holds(keyword: &str) -> Option<Holds> {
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

/// A schema, and then those that describe the same value through `$ref`, `allOf`, `anyOf` and `oneOf`.
/// Each comes once, and there are at most 256.
pub fn branches<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    let (mut found, mut next) = (vec![schema], 0);
    while let Some(&schema) = found.get(next) {
        let listed = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| list(schema, keyword));
        for branch in target(root, schema).into_iter().chain(listed) {
            if found.len() < MOST_BRANCHES && !found.iter().any(|known| std::ptr::eq(*known, branch)) {
                found.push(branch);
            }
        }
        next += 1;
    }
    found
}

/// What a `$ref` names within `root`, by a JSON Pointer, an anchor or an `$id`.
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    locate(root, reference).map(|(_, schema)| schema)
}

/// The same, after the resource that holds it, from which its own references start.
pub fn locate<'a>(root: &'a Value, reference: &str) -> Option<(&'a Value, &'a Value)> {
    let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    let has_address = |schema: &Value| {
        let rest = text(schema, "$id").and_then(|id| id.trim_end_matches('#').strip_suffix(address));
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('/') || address.starts_with('/'))
    };
    let resource = if address.is_empty() { root } else { find(root, &has_address)? };
    let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
    let has_anchor = |schema: &Value| {
        let old_style = text(schema, "$id").and_then(|id| id.strip_prefix('#'));
        [text(schema, "$anchor"), text(schema, "$dynamicAnchor"), old_style].contains(&Some(&*fragment))
    };
    let schema = match fragment.chars().next() {
        None | Some('/') => resource.pointer(&fragment),
        Some(_) => find(resource, &has_anchor),
    };
    Some((resource, schema.filter(|schema| schema.is_object() || schema.is_boolean())?))
}

fn find<'a>(root: &'a Value, is_it: &dyn Fn(&Value) -> bool) -> Option<&'a Value> {
    let mut pending = vec![root];
    while let Some(schema) = pending.pop() {
        if is_it(schema) {
            return Some(schema);
        }
        pending.extend(subschemas(schema).into_iter().rev().map(|(_, _, inner)| inner));
    }
    None
}

pub fn target<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    resolve(root, text(schema, "$ref")?)
}

pub fn text<'a>(schema: &'a Value, keyword: &str) -> Option<&'a str> {
    schema.get(keyword)?.as_str()
}

pub fn list<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The schema of an object's member, leaving patterns aside.
pub fn of_member<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    schema.get("properties").and_then(|named| named.get(name)).or(schema.get("additionalProperties"))
}

/// Whether `type`, if the schema has it, lets the value through.
pub fn allows_type(schema: &Value, value: &Value) -> bool {
    let is = |name: &Value| match name.as_str() {
        Some("string") => value.is_string(),
        Some("number") => value.is_number(),
        Some("integer") => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        Some("boolean") => value.is_boolean(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        Some("null") => value.is_null(),
        _ => true,
    };
    match schema.get("type") {
        Some(Value::Array(names)) => names.iter().any(is),
        name => name.is_none_or(is),
    }
}
