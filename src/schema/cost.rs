//! Bounds the validator's work beforehand, since it has no bound of its own.
//!
//! A few references that each name the next twice take exponential time, and memory too, as every step may
//! leave an error. This visits each pair of a schema and a value that the validator could.

use serde_json::Value;

use super::walk::{allows_type, list, of_member, target};

/// A step takes a few hundred bytes at most.
const MOST_STEPS: usize = 100_000;
/// Schemas inside one another. The validator recurses for each.
const DEEPEST: usize = 128;

/// `root` must be [repaired](super::repair), so that it has no keyword that this overlooks.
pub fn is_affordable(root: &Value, value: &Value) -> bool {
    Count { root, steps_left: MOST_STEPS }.visit(root, value, 0).is_some()
}

struct Count<'a> {
    root: &'a Value,
    steps_left: usize,
}

impl Count<'_> {
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    fn visit(&mut self, schema: &Value, value: &Value, depth: usize) -> Option<()> {
        let inner = Some(depth + 1).filter(|depth| *depth <= DEEPEST)?;
        // An error holds its path, and the names that are missing.
        self.spend(1 + depth / 16 + list(schema, "required").len() / 16 + list(schema, "enum").len() / 64)?;
        if !allows_type(schema, value) {
            return Some(());
        }
        let named = |keyword| schema.get(keyword).and_then(Value::as_object).into_iter().flatten();
        let single = |keyword| schema.get(keyword);
        self.spend(named("dependentRequired").filter_map(|(_, names)| Some(names.as_array()?.len())).sum())?;
        let in_place = (["allOf", "anyOf", "oneOf"].into_iter().flat_map(|keyword| list(schema, keyword)))
            .chain(["not", "if", "then", "else"].into_iter().filter_map(single))
            .chain(named("dependentSchemas").map(|(_, schema)| schema))
            .chain(target(self.root, schema));
        for schema in in_place {
            self.visit(schema, value, inner)?;
        }
        match value {
            Value::String(text) => self.spend(text.len() / 256)?,
            Value::Array(items) => {
                self.spend(items.len() / 8)?;
                for (index, item) in items.iter().enumerate() {
                    let own = list(schema, "prefixItems").get(index).or(single("items"));
                    for schema in [own, single("contains"), single("unevaluatedItems")].into_iter().flatten()
                    {
                        self.visit(schema, item, inner)?;
                    }
                }
            }
            Value::Object(members) => {
                self.spend(members.len() / 8)?;
                for (name, member) in members {
                    let patterned = named("patternProperties").map(|(_, schema)| schema);
                    let own = [of_member(schema, name), single("unevaluatedProperties")];
                    for schema in patterned.chain(own.into_iter().flatten()) {
                        self.spend(name.len() / 256)?;
                        self.visit(schema, member, inner)?;
                    }
                    if let Some(schema) = single("propertyNames") {
                        self.visit(schema, &name.as_str().into(), inner)?;
                    }
                }
            }
            _ => {}
        }
        Some(())
    }
}
