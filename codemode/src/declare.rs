//! Shows a tool's JSON Schema as a TypeScript type. Whatever part of it makes no sense becomes `unknown`.

use everturn::clip;
use everturn::model::ToolSpec;
use serde_json::Value;

/// References can make a small schema stand for a huge type.
const MOST_PARTS: usize = 400;
const MOST_DEPTH: usize = 12;
const MOST_BYTES: usize = 8 * 1024;
const UNKNOWN: &str = "unknown";

pub fn tool(ToolSpec { name, description, parameters }: &ToolSpec) -> String {
    let arguments = Writer { root: parameters, path: Vec::new(), parts: 0 }.type_of(parameters);
    let access = if is_identifier(name) { format!(".{name}") } else { format!("[{name:?}]") };
    format!("{}tools{access}(args: {})", comment(description), clip(&arguments, MOST_BYTES))
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn comment(text: &str) -> String {
    if text.is_empty() {
        String::new()
    } else {
        format!("/** {} */ ", clip(text, MOST_BYTES / 4).replace("*/", "* /"))
    }
}

struct Writer<'a> {
    root: &'a Value,
    /// The schemas that enclose the one being written.
    path: Vec<&'a Value>,
    parts: usize,
}

impl<'a> Writer<'a> {
    fn type_of(&mut self, schema: &'a Value) -> String {
        let is_recursive = self.path.iter().any(|outer| std::ptr::eq(*outer, schema));
        if is_recursive || self.parts >= MOST_PARTS || self.path.len() >= MOST_DEPTH {
            return UNKNOWN.into();
        }
        self.parts += 1;
        self.path.push(schema);
        let written = self.write(schema).filter(|written| !written.is_empty());
        self.path.pop();
        written.unwrap_or_else(|| UNKNOWN.into())
    }

    fn write(&mut self, schema: &'a Value) -> Option<String> {
        if let Some(reference) = schema.get("$ref") {
            return Some(self.type_of(self.root.pointer(reference.as_str()?.strip_prefix('#')?)?));
        }
        let list = |keyword| schema.get(keyword).and_then(Value::as_array);
        if let Some(values) =
            list("enum").map(Vec::as_slice).or(schema.get("const").map(std::slice::from_ref))
        {
            let literals: Vec<_> = values.iter().map(Value::to_string).collect();
            return Some(clip(&literals.join(" | "), MOST_BYTES).into_owned());
        }
        let has_fields =
            schema.get("properties").and_then(Value::as_object).is_some_and(|fields| !fields.is_empty());
        for (keyword, operator) in [("anyOf", " | "), ("oneOf", " | "), ("allOf", " & ")] {
            if let Some(schemas) = list(keyword).filter(|_| !has_fields) {
                let types: Vec<_> =
                    schemas.iter().take(MOST_PARTS).map(|schema| self.type_of(schema)).collect();
                return Some(types.join(operator));
            }
        }
        let names = list("type").into_iter().flatten().chain(schema.get("type")).filter_map(Value::as_str);
        let types: Vec<_> = names.take(7).map(|name| self.named(name, schema)).collect();
        Some(if types.is_empty() && has_fields { self.object(schema) } else { types.join(" | ") })
    }

    fn named(&mut self, name: &str, schema: &'a Value) -> String {
        match name {
            "string" | "number" | "boolean" | "null" => name.into(),
            "integer" => "number".into(),
            "array" => format!("Array<{}>", self.type_of(schema.get("items").unwrap_or(&Value::Null))),
            "object" => self.object(schema),
            _ => UNKNOWN.into(),
        }
    }

    fn object(&mut self, schema: &'a Value) -> String {
        let Some(fields) = schema.get("properties").and_then(Value::as_object) else {
            return "object".into();
        };
        let required = schema.get("required").and_then(Value::as_array);
        let fields = fields.iter().take(MOST_PARTS.saturating_sub(self.parts)).map(|(name, field)| {
            let about = comment(field.get("description").and_then(Value::as_str).unwrap_or_default());
            let mark =
                if required.is_some_and(|names| names.iter().any(|other| other == name)) { "" } else { "?" };
            let key = if is_identifier(name) { name.clone() } else { format!("{name:?}") };
            format!("{about}{key}{mark}: {}", self.type_of(field))
        });
        clip(&format!("{{{}}}", fields.collect::<Vec<_>>().join("; ")), MOST_BYTES).into_owned()
    }
}
