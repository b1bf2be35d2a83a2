//! Reading JSON that people wrote, with errors that say where it is wrong.

use everturn::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// An empty text is an empty object.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_end();
    let mut reader = serde_json::Deserializer::from_slice(if bytes.is_empty() { b"{}" } else { bytes });
    let value = serde_path_to_error::deserialize(&mut reader).map_err(explain)?;
    reader.end().map(|()| value).map_err(|error| Error::invalid(format!("not valid JSON: {error}")))
}

pub fn convert<T: DeserializeOwned>(value: Value) -> Result<T> {
    // Through text, so that each type is compiled for one deserializer only.
    parse(&serde_json::to_vec(&value)?).map_err(|error| {
        Error::invalid(error.message.rsplit_once(" at line ").map_or(&*error.message, |(message, _)| message))
    })
}

fn explain(error: serde_path_to_error::Error<serde_json::Error>) -> Error {
    if error.inner().is_data() {
        Error::invalid(error)
    } else {
        Error::invalid(format!("not valid JSON: {}", error.inner()))
    }
}
