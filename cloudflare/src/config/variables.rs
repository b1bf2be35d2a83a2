//! The Worker's variables and secrets, and `${NAME}`.

use everturn::{Error, Result};
use js_sys::{JSON, Reflect};
use serde_json::Value;
use worker::Env;

use crate::json;

const CONFIGURATION: &str = "EVERTURN";
/// What is put into these keys is masked wherever it turns up. The runtime does not tell a secret from a variable.
const SENSITIVE_KEYS: [&str; 6] = ["api_key", "headers", "url", "base_url", "signing_secret", "bot_token"];
/// Masking something shorter would mangle ordinary text.
const SHORTEST_SECRET: usize = 8;

/// A variable or secret that is set and not blank. Pasted secrets often end in a newline.
pub fn variable(env: &Env, name: &str) -> Option<String> {
    let value = Reflect::get(env, &name.into()).ok()?;
    let text = value.as_string().or_else(|| value.as_f64().map(|number| number.to_string()))?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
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

    /// From a table or from JSON text.
    fn unfilled(&self) -> Result<Value> {
        let value = Reflect::get(self.env, &CONFIGURATION.into()).unwrap_or_default();
        let text = value.as_string().or_else(|| JSON::stringify(&value).ok()?.as_string());
        json::parse(text.unwrap_or_default().as_bytes())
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
        self.secrets.iter().fold(text, |text, secret| text.replace(secret, "[secret]"))
    }

    /// Longest first, since one may contain another.
    pub fn into_secrets(mut self) -> Vec<String> {
        self.secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        self.secrets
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

    /// `$${` stands for a literal `${`.
    pub fn expand(&mut self, text: &str, is_sensitive: bool) -> Result<String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let is_name =
                |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            match (before.strip_suffix('$'), after.split_once('}').filter(|(name, _)| is_name(name))) {
                (None, Some((name, tail))) => {
                    let value = if is_sensitive { self.secret(name) } else { variable(self.env, name) };
                    expanded.extend([before, &value.ok_or_else(|| missing(name))?]);
                    rest = tail;
                }
                (escaped, _) => {
                    expanded.extend([escaped.unwrap_or(before), "${"]);
                    rest = after;
                }
            }
        }
        Ok(expanded + rest)
    }
}

pub fn missing(name: &str) -> Error {
    Error::invalid(format!(
        "the secret {name} is not set: run `npx wrangler secret put {name}`, or locally add it to .dev.vars"
    ))
}
