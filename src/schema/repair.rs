//! Rewrites a schema of any draft as valid JSON Schema 2020-12, whose references all point into `$defs`.
//!
//! A rule that is malformed or cannot be used is dropped alone. That must only ever loosen the schema, so
//! whatever depends on a rule failing, such as a `not` around it, goes with it.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::pattern::{self, Patterns};
use super::walk::{Holds, holds, locate, text};

/// Well inside the limit on nesting, past which the whole schema would be dropped.
const DEEPEST: usize = 24;
/// References can name overlapping parts, and each is copied.
const MOST_BYTES: usize = 8 * 1024 * 1024;
const BYTES_PER_VALUE: usize = 64;
const DRAFT: &str = "https://json-schema.org/draft/2020-12/schema";
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

/// The schema in a form that every model API accepts. A pattern that some refuse moves into the description.
pub fn for_model(schema: &Value) -> Value {
    repair(schema, None)
}

/// The schema's rules alone, with the patterns that are safe to run.
pub fn for_validator(schema: &Value) -> Value {
    repair(schema, Some(&mut Patterns::default()))
}

fn repair(root: &Value, mut patterns: Option<&mut Patterns>) -> Value {
    let mut pass = |has_losses| {
        let mut repair = Repair {
            root,
            patterns: patterns.as_deref_mut(),
            definitions: Vec::new(),
            losses: 0,
            has_losses,
            bytes: 0,
            pattern_bytes: 0,
        };
        (repair.document(), repair.losses)
    };
    match pass(false) {
        (whole, 0) => whole,
        _ => pass(true).0,
    }
}

struct Repair<'a, 'p> {
    root: &'a Value,
    /// Absent when the schema is for a model.
    patterns: Option<&'p mut Patterns>,
    /// The name, the resource and the schema of each member of the new `$defs`.
    definitions: Vec<(String, &'a Value, &'a Value)>,
    /// How many rules have been dropped so far.
    losses: usize,
    /// A rule is dropped somewhere, so any reference may lead to a loosened schema.
    has_losses: bool,
    bytes: usize,
    pattern_bytes: usize,
}

impl<'a> Repair<'a, '_> {
    fn document(&mut self) -> Value {
        let root = self.root;
        if self.patterns.is_none() {
            let named = ["$defs", "definitions"].into_iter().filter_map(|key| root.get(key)?.as_object());
            named.flatten().for_each(|(name, schema)| drop(self.define(name, root, schema)));
        }
        let (mut document, mut definitions) = (self.schema(root, root, 0), Map::new());
        while let Some((name, resource, schema)) = self.definitions.get(definitions.len()).cloned() {
            definitions.insert(name, self.schema(resource, schema, 1));
        }
        if let Value::Object(keywords) = &mut document
            && !definitions.is_empty()
        {
            keywords.insert("$defs".into(), definitions.into());
        }
        document
    }

    /// The new reference to a schema.
    fn define(&mut self, wanted: &str, resource: &'a Value, schema: &'a Value) -> String {
        if std::ptr::eq(schema, self.root) {
            return "#".into();
        }
        if let Some((name, ..)) = self.definitions.iter().find(|(.., known)| std::ptr::eq(*known, schema)) {
            return format!("#/$defs/{name}");
        }
        let mut name = crate::text::identifier(wanted, 64).into_owned();
        while self.definitions.iter().any(|(taken, ..)| *taken == name) {
            name = format!("{name}_{}", self.definitions.len());
        }
        self.definitions.push((name.clone(), resource, schema));
        format!("#/$defs/{name}")
    }

    fn lose<T>(&mut self) -> Option<T> {
        self.losses += 1;
        None
    }

    fn schema(&mut self, resource: &'a Value, schema: &'a Value, depth: usize) -> Value {
        self.bytes += BYTES_PER_VALUE;
        let keywords = match schema {
            Value::Object(keywords) if depth < DEEPEST && self.bytes < MOST_BYTES => keywords,
            Value::Bool(_) => return schema.clone(),
            _ => return self.lose().unwrap_or_else(|| json!({})),
        };
        let resource =
            if text(schema, "$id").is_some_and(|id| !id.starts_with('#')) { schema } else { resource };
        let (mut kept, mut loosened) = (Map::new(), Vec::new());
        for (keyword, value) in keywords {
            let losses = self.losses;
            if keyword == "dependencies" {
                self.dependencies(resource, value, depth, &mut kept);
            } else if let Some(modern) = modern_name(keyword, schema)
                && let Some(value) = self.keyword(resource, modern, value, depth)
            {
                kept.insert(modern.to_owned(), value);
            }
            if self.losses > losses {
                loosened.push(keyword.as_str());
            }
        }
        for keyword in loosened {
            self.loosen(keyword, schema, &mut kept);
        }
        if self.patterns.is_some() {
            number_items_from_start(&mut kept);
        }
        if keywords.get("nullable") == Some(&Value::Bool(true)) && depth > 0 {
            return or_null(kept);
        }
        kept.into()
    }

    fn keyword(
        &mut self,
        resource: &'a Value,
        keyword: &str,
        value: &'a Value,
        depth: usize,
    ) -> Option<Value> {
        let depth = depth + 1;
        match (keyword, holds(keyword), value) {
            ("$defs" | "definitions", ..) => None,
            ("unevaluatedItems" | "unevaluatedProperties", ..) if self.has_losses => self.lose(),
            (_, Some(Holds::Schema), _) => Some(self.schema(resource, value, depth)),
            (_, Some(Holds::List), Value::Array(list)) if !list.is_empty() => {
                Some(list.iter().map(|schema| self.schema(resource, schema, depth)).collect())
            }
            (_, Some(Holds::Map), Value::Object(named)) => {
                if keyword == "patternProperties" && !named.keys().all(|pattern| self.keeps(pattern)) {
                    return self.lose();
                }
                self.bytes += named.keys().map(String::len).sum::<usize>();
                Some(
                    named.iter().map(|(name, it)| (name.clone(), self.schema(resource, it, depth))).collect(),
                )
            }
            ("$ref", _, Value::String(reference)) => {
                let found = locate(resource, reference).or_else(|| locate(self.root, reference));
                let Some((resource, schema)) = found else { return self.lose() };
                self.losses += usize::from(self.has_losses);
                let name = reference.rsplit(['/', '#']).next().unwrap_or_default();
                Some(self.define(name, resource, schema).into())
            }
            ("pattern", _, Value::String(pattern)) if self.keeps(pattern) => Some(self.copy(value)),
            ("$ref" | "pattern", ..) | (_, Some(_), _) => self.lose(),
            _ => match is_sound_rule(keyword, value) {
                Some(true) => Some(self.copy(value)),
                Some(false) => self.lose(),
                // Unknown keywords cost tokens, and some hosts refuse them.
                None => (self.patterns.is_none() && is_sound_annotation(keyword, value, depth))
                    .then(|| self.copy(value)),
            },
        }
    }

    /// Drafts before 2019-09 have one keyword for two things.
    fn dependencies(
        &mut self,
        resource: &'a Value,
        value: &'a Value,
        depth: usize,
        kept: &mut Map<String, Value>,
    ) {
        for (name, needed) in value.as_object().into_iter().flatten() {
            let (keyword, needed) = match is_names(needed) {
                true => ("dependentRequired", self.copy(needed)),
                false => ("dependentSchemas", self.schema(resource, needed, depth + 1)),
            };
            if let Value::Object(named) = kept.entry(keyword).or_insert_with(|| json!({})) {
                named.insert(name.clone(), needed);
            }
        }
    }

    /// Removes what would become stricter now that a keyword lets more through.
    fn loosen(&self, keyword: &str, original: &Value, kept: &mut Map<String, Value>) {
        let dependants: &[&str] = match keyword {
            "not" => &["not"],
            "if" => &["if", "then", "else"],
            "contains" => &["maxContains"],
            "properties" | "patternProperties" if !kept.contains_key(keyword) => &["additionalProperties"],
            "prefixItems" if !kept.contains_key(keyword) => &["items"],
            _ => &[],
        };
        kept.retain(|keyword, _| !dependants.contains(&keyword.as_str()));
        if keyword == "oneOf"
            && let Some(alternatives) = kept.shift_remove("oneOf")
        {
            kept.entry("anyOf").or_insert(alternatives);
        }
        if let Some(pattern) =
            text(original, "pattern").filter(|_| keyword == "pattern" && self.patterns.is_none())
        {
            let said = text(original, "description").unwrap_or_default();
            let description = format!("{said} Must match the regular expression {pattern}");
            kept.insert("description".into(), description.trim_start().into());
        }
    }

    fn keeps(&mut self, pattern: &str) -> bool {
        let Some(patterns) = &mut self.patterns else {
            self.bytes += pattern.len();
            // Lookarounds, named groups, flags and Unicode classes differ between languages.
            let pattern = pattern.replace("(?:", "(");
            return !["(?", "\\p", "\\P", "\\A", "\\Z", "\\z"].iter().any(|odd| pattern.contains(odd));
        };
        let total = patterns.size(pattern).map(|size| self.pattern_bytes + size);
        total.filter(|total| *total <= pattern::MOST_BYTES).map(|total| self.pattern_bytes = total).is_some()
    }

    fn copy(&mut self, value: &Value) -> Value {
        self.bytes += size(value);
        value.clone()
    }
}

fn size(value: &Value) -> usize {
    BYTES_PER_VALUE
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(size).sum(),
            Value::Object(members) => members.iter().map(|(name, member)| name.len() + size(member)).sum(),
            _ => 0,
        }
}

/// What 2020-12 calls a keyword of this schema, if it still has it.
fn modern_name<'k>(keyword: &'k str, schema: &Value) -> Option<&'k str> {
    let is_tuple = || schema.get("items").is_some_and(Value::is_array);
    let is_set = |flag| schema.get(flag) == Some(&Value::Bool(true));
    Some(match keyword {
        "items" if is_tuple() => "prefixItems",
        "additionalItems" => is_tuple().then_some("items")?,
        "minimum" if is_set("exclusiveMinimum") => "exclusiveMinimum",
        "maximum" if is_set("exclusiveMaximum") => "exclusiveMaximum",
        "exclusiveMinimum" | "exclusiveMaximum" if schema.get(keyword)?.is_boolean() => return None,
        // Within one document, a dynamic reference has one place to go.
        "$dynamicRef" | "$recursiveRef" => "$ref",
        other => other,
    })
}

/// The validator's errors count the `items` after `prefixItems` from zero. Those of `unevaluatedItems` do not, and
/// it means the same unless another keyword looks at the items.
fn number_items_from_start(schema: &mut Map<String, Value>) {
    let applicators = schema.keys().filter(|keyword| holds(keyword).is_some() || *keyword == "$ref");
    if schema.contains_key("prefixItems")
        && applicators.count() == 2
        && let Some(rest) = schema.shift_remove("items")
    {
        schema.insert("unevaluatedItems".into(), rest);
    }
}

/// OpenAPI 3.0's `nullable`.
fn or_null(mut schema: Map<String, Value>) -> Value {
    match schema.get("type").and_then(Value::as_str) {
        Some(name) if name != "null" && !schema.contains_key("enum") && !schema.contains_key("allOf") => {
            schema.insert("type".into(), json!([name, "null"]));
            schema.into()
        }
        _ => Map::from_iter([("anyOf".to_owned(), vec![schema.into(), json!({ "type": "null" })].into())])
            .into(),
    }
}

fn is_names(value: &Value) -> bool {
    let distinct = |list: &[Value]| list.iter().filter_map(Value::as_str).collect::<BTreeSet<_>>().len();
    value.as_array().is_some_and(|list| distinct(list) == list.len())
}

/// `None` if the keyword is not a rule.
fn is_sound_rule(keyword: &str, value: &Value) -> Option<bool> {
    let is_type = |value: &Value| TYPES.iter().any(|name| value == name);
    let filled = value.as_array().filter(|list| !list.is_empty());
    Some(match keyword {
        "type" => is_type(value) || (is_names(value) && filled.is_some_and(|list| list.iter().all(is_type))),
        "required" => is_names(value),
        "dependentRequired" => value.as_object().is_some_and(|named| named.values().all(is_names)),
        "enum" => filled.is_some(),
        "const" => true,
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "multipleOf" => value.as_f64().is_some_and(|step| step > 0.0),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties"
        | "minContains" | "maxContains" => value.is_u64(),
        "uniqueItems" => value.is_boolean(),
        _ => return None,
    })
}

/// Whether a keyword only describes a value. `format` does, as in 2020-12.
pub fn is_annotation(keyword: &str) -> bool {
    matches!(keyword, "title" | "description" | "default" | "examples" | "format" | "deprecated")
}

fn is_sound_annotation(keyword: &str, value: &Value, depth: usize) -> bool {
    match keyword {
        "default" => true,
        "examples" => value.as_array().is_some_and(|list| !list.is_empty()),
        "title" | "description" | "format" | "contentEncoding" | "contentMediaType" => value.is_string(),
        "deprecated" | "readOnly" | "writeOnly" => value.is_boolean(),
        "$schema" => depth == 1 && value == DRAFT,
        "$anchor" => value
            .as_str()
            .is_some_and(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic())),
        _ => false,
    }
}
