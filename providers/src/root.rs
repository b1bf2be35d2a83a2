//! Merges a schema whose root is a reference or a choice into one object, which is all that vendors take there.

use everturn::schema::{branches, resolve};
use serde_json::{Map, Value, json};

pub const COMPOSING: [&str; 4] = ["$ref", "allOf", "anyOf", "oneOf"];
const MOST_STEPS: usize = 1024;
const DEEPEST: usize = 8;

/// The root has the properties of all its branches. Which of them go together is said in its description.
#[inline(never)]
pub fn merge(root: &Value) -> Map<String, Value> {
    let all = branches(root, root);
    let keywords =
        root.as_object().into_iter().flatten().filter(|(key, _)| !COMPOSING.contains(&key.as_str()));
    let mut merged: Map<_, _> = keywords.map(|(keyword, value)| (keyword.clone(), value.clone())).collect();
    merged.insert("properties".into(), properties(root, &all).into());
    let required = required(root, root, 0, &mut { MOST_STEPS });
    if !required.is_empty() {
        merged.insert("required".into(), required.into());
    }
    let choices = all.iter().find_map(|schema| schema.get("anyOf").or(schema.get("oneOf"))?.as_array());
    let forms: Vec<_> = choices.into_iter().flatten().filter_map(|choice| form(root, choice)).collect();
    if forms.len() > 1 {
        let said = root.get("description").and_then(Value::as_str).unwrap_or_default();
        let description = format!("{said}\nUse one of these sets of arguments. A ? marks an optional one.");
        merged.insert(
            "description".into(),
            format!("{}\n{}", description.trim_start(), forms.join("\n")).into(),
        );
    }
    merged
}

fn properties_of(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

fn properties(root: &Value, all: &[&Value]) -> Map<String, Value> {
    let mut variants = Map::new();
    let is_own = |name: &str| root.get("properties").is_some_and(|own| own.get(name).is_some());
    for (name, schema) in all.iter().flat_map(|schema| properties_of(schema)) {
        if let Value::Array(known) = variants.entry(name).or_insert_with(|| json!([]))
            && (known.is_empty() || !(is_own(name) || known.contains(schema)))
        {
            known.push(schema.clone());
        }
    }
    for schemas in variants.values_mut() {
        *schemas = match schemas.as_array_mut().map(Vec::as_mut_slice) {
            Some([only]) => only.take(),
            _ => Map::from_iter([("anyOf".to_owned(), schemas.take())]).into(),
        };
    }
    variants
}

/// The names that every valid value has.
fn required<'a>(root: &'a Value, schema: &'a Value, depth: usize, steps: &mut usize) -> Vec<&'a str> {
    let Some(left) = steps.checked_sub(1).filter(|_| depth < DEEPEST) else { return Vec::new() };
    *steps = left;
    let list = |keyword| schema.get(keyword).and_then(Value::as_array).into_iter().flatten();
    let mut of = |schema| required(root, schema, depth + 1, steps);
    let mut names: Vec<_> = list("required").filter_map(Value::as_str).collect();
    let target = schema.get("$ref").and_then(|reference| resolve(root, reference.as_str()?));
    names.extend(target.into_iter().chain(list("allOf")).flat_map(&mut of));
    for keyword in ["anyOf", "oneOf"] {
        let common = list(keyword).map(&mut of).reduce(|mut common, other| {
            common.retain(|name| other.binary_search(name).is_ok());
            common
        });
        names.extend(common.unwrap_or_default());
    }
    names.sort_unstable();
    names.dedup();
    names
}

/// A line such as `- kind = "cat", lives, name?: A cat.`
fn form(root: &Value, choice: &Value) -> Option<String> {
    let (all, required) = (branches(root, choice), required(root, choice, 0, &mut { MOST_STEPS / 16 }));
    let (mut names, mut arguments) = (Vec::new(), Vec::new());
    let described =
        all.iter().flat_map(|schema| properties_of(schema)).map(|(name, it)| (name.as_str(), Some(it)));
    for (name, schema) in described.chain(required.iter().map(|name| (*name, None))).take(64) {
        if names.contains(&name) {
            continue;
        }
        names.push(name);
        let only =
            schema.and_then(|schema| match schema.get("enum").and_then(Value::as_array).map(Vec::as_slice) {
                Some([only]) => Some(only),
                _ => schema.get("const"),
            });
        let mark = if required.contains(&name) { "" } else { "?" };
        arguments.push(only.map_or_else(|| format!("{name}{mark}"), |only| format!("{name}{mark} = {only}")));
    }
    let about = all.iter().find_map(|schema| schema.get("description")?.as_str());
    let line =
        format!("- {}{}", arguments.join(", "), about.map(|about| format!(": {about}")).unwrap_or_default());
    (!arguments.is_empty()).then(|| everturn::clip(&line, 1000).into_owned())
}
