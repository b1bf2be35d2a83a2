//! The Worker's variables and secrets, and `${NAME}`.

use everturn::{Error, Result, Secrets};
use js_sys::{JSON, Reflect};
use serde_json::Value;
use wasm_bindgen::JsValue;
use worker::Env;

use super::template;
use crate::json;

const CONFIGURATION: &str = "EVERTURN";
const VERSION: &str = "CF_VERSION_METADATA";
/// The global that `everturn build` sets.
const BUILD: &str = "everturnBuild";
/// What is put into these keys is masked wherever it turns up. The runtime does not tell a secret from a variable.
const SENSITIVE_KEYS: [&str; 7] =
    ["secrets", "api_key", "headers", "url", "base_url", "signing_secret", "bot_token"];
/// Masking something shorter would mangle ordinary text.
pub const SHORTEST_SECRET: usize = 8;

/// A variable or secret that is set and not blank. A pasted secret often ends in a newline, and one that
/// PowerShell piped begins with a byte order mark.
pub fn variable(env: &Env, name: &str) -> Option<String> {
    let value = Reflect::get(env, &name.into()).ok()?;
    let text = value.as_string().or_else(|| value.as_f64().map(|number| number.to_string()))?;
    Some(text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').to_owned())
        .filter(|text| !text.is_empty())
}

pub struct Variables<'a> {
    env: &'a Env,
    secrets: Vec<String>,
}

impl<'a> Variables<'a> {
    pub fn new(env: &'a Env) -> Self {
        Self { env, secrets: Vec::new() }
    }

    /// The configuration, with every `${NAME}` filled in.
    pub fn configuration(&mut self) -> Result<Value> {
        let mut configuration = self.unfilled()?;
        self.fill(&mut configuration, false).map(|()| configuration)
    }

    /// One key of it, or `null`.
    pub fn section(&mut self, key: &str) -> Result<Value> {
        let mut section = self.unfilled()?.get_mut(key).map(Value::take).unwrap_or_default();
        self.fill(&mut section, false).map(|()| section)
    }

    /// From a table or from JSON text. Cloudflare's variables hold 5 KB, so a longer text comes in pieces.
    fn unfilled(&self) -> Result<Value> {
        let text_of = |name: &str| text_of(self.env, name);
        let whole: Value =
            json::parse(text_of(CONFIGURATION).unwrap_or_default().as_bytes()).map_err(|error| {
                Error::invalid(format!("{CONFIGURATION} is {error}. In .dev.vars, put it between backticks"))
            })?;
        let is_alone = whole.as_object().is_some_and(|keys| keys.len() == 1);
        let Some(count) = whole.get("pieces").and_then(Value::as_u64).filter(|_| is_alone) else {
            return Ok(whole);
        };
        let pieces = (1..=count).map(|number| {
            let name = format!("{CONFIGURATION}_{number}");
            text_of(&name).ok_or_else(|| Error::invalid(format!("the piece {name} is not set")))
        });
        json::parse(pieces.collect::<Result<String>>()?.as_bytes())
    }

    /// A digest of the build, the configuration and, where it is bound, Cloudflare's own version.
    pub fn deployment(&self) -> u32 {
        let parts =
            [text_of(&js_sys::global(), BUILD), text_of(self.env, CONFIGURATION), text_of(self.env, VERSION)];
        xxhash_rust::xxh3::xxh3_64(parts.map(Option::unwrap_or_default).concat().as_bytes()) as u32
    }

    pub fn secret(&mut self, name: &str) -> Option<String> {
        variable(self.env, name).inspect(|value| self.keep_secret(value))
    }

    pub fn keep_secret(&mut self, value: &str) {
        if value.len() >= SHORTEST_SECRET && !self.secrets.iter().any(|known| known == value) {
            self.secrets.push(value.to_owned());
        }
    }

    pub fn mask(&self, text: String) -> String {
        Secrets::new(&self.secrets).mask(&text).into_owned()
    }

    pub fn into_secrets(self) -> Vec<String> {
        self.secrets
    }

    /// Finds the secrets of a configuration that is wrong. If it is not even JSON, any variable may be one.
    pub fn salvage(&mut self) {
        match self.unfilled() {
            Ok(configuration) => self.salvage_from(&configuration, false),
            Err(_) => self.salvage_from(&variable(self.env, CONFIGURATION).into(), true),
        }
    }

    fn salvage_from(&mut self, value: &Value, is_sensitive: bool) {
        match value {
            Value::String(text) if is_sensitive => {
                let _ = template::expand(text, |name| Ok(self.secret(name).unwrap_or_default()));
            }
            Value::Array(items) => items.iter().for_each(|item| self.salvage_from(item, is_sensitive)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.salvage_from(field, is_sensitive || SENSITIVE_KEYS.contains(&key.as_str()));
                }
            }
            _ => {}
        }
    }

    fn fill(&mut self, value: &mut Value, is_sensitive: bool) -> Result<()> {
        match value {
            Value::String(text) => *text = self.expand(text, is_sensitive)?,
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.fill(item, is_sensitive))?,
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.fill(field, is_sensitive || SENSITIVE_KEYS.contains(&key.as_str()))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn expand(&mut self, text: &str, is_sensitive: bool) -> Result<String> {
        if is_sensitive
            && let Some(name) = template::miswritten(text, |name| variable(self.env, name).is_some())
        {
            return Err(Error::invalid(format!(
                "{name} reads no secret: write ${{NAME}}, with only letters, digits and `_` in the name"
            )));
        }
        template::expand(text, |name| {
            if is_sensitive { self.secret(name) } else { variable(self.env, name) }
                .ok_or_else(|| missing(name))
        })
    }
}

fn text_of(object: &JsValue, name: &str) -> Option<String> {
    let value = Reflect::get(object, &name.into()).ok()?;
    value.as_string().or_else(|| JSON::stringify(&value).ok()?.as_string())
}

pub fn missing(name: &str) -> Error {
    Error::invalid(format!(
        "the secret {name} is not set: run `npx wrangler secret put {name}`, or locally add it to .dev.vars"
    ))
}
