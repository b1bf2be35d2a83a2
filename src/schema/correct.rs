//! Mends the slips that models make in arguments, where the schema leaves no doubt about what was meant.

use serde_json::Value;

use super::walk::{allows_type, branches, list, of_member, target};
use crate::limits;

const MOST_STEPS: usize = 100_000;
const DEEPEST: usize = 16;
/// Of JSON inside strings. A value takes two bytes at least, which bounds the trees that are built.
const MOST_PARSED_BYTES: usize = 100_000;
/// A double holds this many decimal digits exactly.
const EXACT_DIGITS: usize = 15;

/// A value is changed only if no part of the schema takes it as it is. The result may still be invalid.
#[inline(never)]
pub fn correct(schema: &Value, arguments: &mut Value) {
    Corrector { root: schema, steps: 0, parsed_bytes: 0 }.visit(&[schema], arguments, 0);
}

struct Corrector<'a> {
    root: &'a Value,
    steps: usize,
    parsed_bytes: usize,
}

impl<'a> Corrector<'a> {
    /// `schemas` are alternatives.
    fn visit(&mut self, schemas: &[&'a Value], value: &mut Value, depth: usize) {
        if schemas.is_empty() || depth > limits::NESTING || self.steps > MOST_STEPS {
            return;
        }
        let mut all: Vec<&Value> = Vec::new();
        for schema in schemas.iter().take(MOST_STEPS / 256) {
            all.extend(branches(self.root, schema));
        }
        self.steps += all.len();
        if !self.any_takes(schemas, value) {
            let readings = [self.other_type(value), other_case(&all, value)];
            let mut readings = readings.into_iter().flatten();
            if let Some(meant) = readings.find(|it| self.any_takes(schemas, it) && self.steps <= MOST_STEPS) {
                *value = meant;
            }
        }
        // To JSON Schema 5.0 is an integer, but not to most programs.
        if let Some(whole) = whole_number(value).filter(|_| !self.any_takes(schemas, &0.5.into())) {
            *value = whole.into();
        }
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let inner: Vec<_> = all.iter().filter_map(|schema| of_item(schema, index)).collect();
                    self.steps += all.len();
                    if self.steps > MOST_STEPS {
                        return;
                    }
                    self.visit(&inner, item, depth + 1);
                }
            }
            Value::Object(members) => members.retain(|name, member| {
                self.steps += all.len();
                if self.steps > MOST_STEPS {
                    return true;
                }
                let inner: Vec<_> = all.iter().filter_map(|schema| of_member(schema, name)).collect();
                // Models that were trained on strict schemas write null for what they leave out.
                let is_required = || all.iter().any(|it| list(it, "required").iter().any(|it| it == name));
                if member.is_null() && !inner.is_empty() && !self.any_takes(&inner, member) && !is_required()
                {
                    return false;
                }
                self.visit(&inner, member, depth + 1);
                true
            }),
            _ => {}
        }
    }

    fn any_takes(&mut self, schemas: &[&'a Value], value: &Value) -> bool {
        schemas.iter().any(|schema| self.takes(schema, value, 0))
    }

    /// Looks at types and listed values, and not inside the value. When in doubt, it says yes.
    fn takes(&mut self, schema: &'a Value, value: &Value, depth: usize) -> bool {
        let listed = list(schema, "enum");
        self.steps += 1 + listed.len() / 64;
        if depth > DEEPEST || self.steps > MOST_STEPS {
            return true;
        }
        let is_value = |it: &Value| it == value || (it.is_number() && it.as_f64() == value.as_f64());
        if value.is_null() && schema.get("nullable") == Some(&Value::Bool(true)) {
            return true;
        }
        let referred = target(self.root, schema);
        let mut takes = |schema: &'a Value| self.takes(schema, value, depth + 1);
        *schema != false
            && allows_type(schema, value)
            && (listed.is_empty() || listed.iter().any(is_value))
            && schema.get("const").is_none_or(is_value)
            && referred.into_iter().chain(list(schema, "allOf")).all(&mut takes)
            && [list(schema, "anyOf"), list(schema, "oneOf")]
                .into_iter()
                .all(|alternatives| alternatives.is_empty() || alternatives.iter().any(&mut takes))
    }

    /// A string as the JSON in it, or an integer or a boolean as a string.
    fn other_type(&mut self, value: &Value) -> Option<Value> {
        let text = match value {
            Value::String(text) => text.trim(),
            Value::Bool(flag) => return Some(flag.to_string().into()),
            // The text of a fraction is lost: 1.10 is not the version "1.1".
            Value::Number(number) if !number.is_f64() => return Some(number.to_string().into()),
            _ => return None,
        };
        self.parsed_bytes =
            Some(self.parsed_bytes + text.len()).filter(|total| *total <= MOST_PARSED_BYTES)?;
        match serde_json::from_str(text) {
            Ok(Value::Number(number))
                if number.is_f64() && text.bytes().filter(u8::is_ascii_digit).count() > EXACT_DIGITS =>
            {
                None
            }
            Ok(parsed) => Some(parsed),
            // As Python writes them.
            Err(_) => text.to_ascii_lowercase().parse::<bool>().ok().map(Value::Bool),
        }
    }
}

/// The one listed string that differs from the value only in case.
fn other_case(schemas: &[&Value], value: &Value) -> Option<Value> {
    let text = value.as_str()?;
    let listed = schemas.iter().flat_map(|schema| list(schema, "enum").iter().chain(schema.get("const")));
    let mut alike = listed.filter(|it| it.as_str().is_some_and(|it| it.eq_ignore_ascii_case(text)));
    let first = alike.next()?;
    alike.all(|other| other == first).then(|| first.clone())
}

fn whole_number(value: &Value) -> Option<i64> {
    let number =
        value.as_f64().filter(|number| value.is_f64() && number.fract() == 0.0 && number.abs() < 1e15)?;
    Some(number as i64)
}

fn of_item(schema: &Value, index: usize) -> Option<&Value> {
    match schema.get("items") {
        Some(Value::Array(tuple)) => tuple.get(index).or(schema.get("additionalItems")),
        rest => list(schema, "prefixItems").get(index).or(rest),
    }
}
