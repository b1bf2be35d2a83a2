//! What a script can ask for.

use std::collections::BTreeMap;

use everturn::model::Query;
use everturn::{Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value};

const MOST_BYTES: usize = 1024 * 1024;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Tool {
        name: String,
        arguments: Map<String, Value>,
    },
    Search {
        query: String,
        limit: Option<usize>,
    },
    Get(String),
    Set {
        key: String,
        value: Option<Value>,
    },
    Text {
        model: Option<String>,
        prompt: String,
        instructions: Option<String>,
        max_output_tokens: Option<u64>,
    },
    Classify {
        model: Option<String>,
        state: Map<String, Value>,
        questions: BTreeMap<String, Query>,
    },
    Image {
        model: Option<String>,
        prompt: String,
    },
}

impl Request {
    pub fn parse(json: &str) -> Result<Self> {
        if json.len() > MOST_BYTES {
            return Err(Error::invalid(format!("the arguments are longer than {MOST_BYTES} bytes")));
        }
        serde_json::from_str(json)
            .map_err(|error| Error::invalid(format!("the arguments are wrong: {error}")))
    }

    pub fn is_for_model(&self) -> bool {
        matches!(self, Self::Text { .. } | Self::Classify { .. } | Self::Image { .. })
    }
}

/// The tool that `tools[key]` means. A tool's own name always means that tool. `_` can stand for `-`, so
/// that the name is an identifier, if only one tool then fits.
pub fn resolve<'a>(key: &'a str, tools: &'a [String]) -> Result<&'a str> {
    if key == crate::NAME {
        return Err(Error::invalid("a script cannot start another script"));
    }
    if tools.iter().any(|name| name == key) {
        return Ok(key);
    }
    let alike: Vec<_> = tools.iter().filter(|name| name.replace('-', "_") == key).collect();
    match alike.as_slice() {
        [only] => Ok(only),
        [] => Err(Error::invalid(format!("there is no tool named {key:?}"))),
        several => Err(Error::invalid(format!("{key} could mean any of {several:?}: write tools[\"NAME\"]"))),
    }
}
