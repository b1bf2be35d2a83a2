//! Arguments that a tool's schema marks with `x-mcp-header`, which are repeated in HTTP headers.

use everturn::schema::subschemas;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::{at, encode_header};

const MARK: &str = "x-mcp-header";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mirror {
    name: String,
    /// A JSON Pointer into the arguments.
    pointer: String,
}

impl Mirror {
    /// The error says why the tool must not be used.
    pub fn all_in(schema: &Value) -> Result<Vec<Self>, String> {
        let (mut mirrors, mut pending) = (Vec::<Self>::new(), vec![(schema, Some(String::new()))]);
        while let Some((schema, pointer)) = pending.pop() {
            for (keyword, property, child) in subschemas(schema) {
                let step = property
                    .filter(|_| keyword == "properties")
                    .map(|name| name.replace('~', "~0").replace('/', "~1"));
                pending.push((
                    child,
                    pointer.as_ref().zip(step).map(|(pointer, step)| format!("{pointer}/{step}")),
                ));
            }
            let Some(mark) = schema.get(MARK) else { continue };
            let is_token = |name: &&str| {
                !name.is_empty()
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
            };
            let is_new = |name: &&str| mirrors.iter().all(|other| !other.name.eq_ignore_ascii_case(name));
            let kind = at(schema, "/type");
            let mut kinds = kind
                .as_array()
                .map_or(std::slice::from_ref(kind), Vec::as_slice)
                .iter()
                .filter(|kind| *kind != "null")
                .peekable();
            let is_primitive = kinds.peek().is_some()
                && kinds.all(|kind| matches!(kind.as_str(), Some("string" | "integer" | "boolean")));
            match (
                mark.as_str().filter(is_token).filter(is_new),
                pointer.filter(|pointer| !pointer.is_empty()),
            ) {
                (Some(name), Some(pointer)) if is_primitive => {
                    mirrors.push(Self { name: name.to_owned(), pointer })
                }
                _ => return Err(format!("its {MARK} {mark} is not valid")),
            }
        }
        Ok(mirrors)
    }

    pub fn header(&self, arguments: &Value) -> Option<(String, String)> {
        let value = match at(arguments, &self.pointer) {
            Value::String(text) => encode_header(text),
            Value::Bool(flag) => flag.to_string(),
            // Through a float, so that 42.0 is written as 42.
            Value::Number(number) => number.as_f64()?.to_string(),
            _ => return None,
        };
        Some((format!("mcp-param-{}", self.name), value))
    }
}
