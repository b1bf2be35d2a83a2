//! Renames the arguments whose names Anthropic refuses.

use std::collections::BTreeMap;

use everturn::schema::{branches, resolve};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

const LONGEST_PROPERTY: usize = 64;
const MOST_INLINED: usize = 64;
const DEEPEST: usize = 8;

/// Returns the server's names by their new names. All of `schema`'s references must point into its `$defs`.
pub fn rename(schema: &mut Value) -> BTreeMap<String, String> {
    let properties = branches(schema, schema).into_iter().filter_map(|it| it.get("properties")?.as_object());
    let names = properties.flatten().map(|(name, _)| (safe_argument(name), name.clone()));
    let renamed: BTreeMap<_, _> = names.filter(|(safe, name)| safe != name).collect();
    if !renamed.is_empty() {
        rename_in(schema, &schema.clone(), 0, &mut 0);
    }
    renamed
}

fn rename_in(schema: &mut Value, root: &Value, depth: usize, inlined: &mut usize) {
    let Some(keywords) = schema.as_object_mut().filter(|_| depth < DEEPEST) else { return };
    // A definition may also describe an inner value, whose names stay. So a copy of it is renamed.
    let target = keywords.get("$ref").and_then(|reference| resolve(root, reference.as_str()?));
    if let Some(target) = target.filter(|target| *inlined < MOST_INLINED && !std::ptr::eq(*target, root)) {
        *inlined += 1;
        keywords.shift_remove("$ref");
        keywords
            .entry("allOf")
            .or_insert(json!([]))
            .as_array_mut()
            .into_iter()
            .for_each(|all| all.push(target.clone()));
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(named)) => {
                *named =
                    std::mem::take(named).into_iter().map(|(name, it)| (safe_argument(&name), it)).collect()
            }
            ("required", Value::Array(names)) => names
                .iter_mut()
                .for_each(|name| *name = safe_argument(name.as_str().unwrap_or_default()).into()),
            ("allOf" | "anyOf" | "oneOf", Value::Array(list)) => {
                list.iter_mut().for_each(|branch| rename_in(branch, root, depth + 1, inlined))
            }
            _ => {}
        }
    }
}

fn safe_argument(name: &str) -> String {
    safe_name(name, |c| c.is_ascii_alphanumeric() || "_.-".contains(c), LONGEST_PROPERTY)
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
