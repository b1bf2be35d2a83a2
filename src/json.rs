//! JSON as it is stored.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{Error, ErrorCode, Result};

/// JSON that the harness keeps for someone else and never looks into.
pub(crate) type Raw = Box<RawValue>;

pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(value)?)
}

pub(crate) fn raw<T: Serialize + ?Sized>(value: &T) -> Result<Raw> {
    Ok(serde_json::value::to_raw_value(value)?)
}

pub(crate) fn decode<T: DeserializeOwned>(what: &str, json: impl AsRef<[u8]>) -> Result<T> {
    serde_json::from_slice(json.as_ref()).map_err(|error| unreadable(what, &error))
}

fn unreadable(what: &str, error: &serde_json::Error) -> Error {
    Error::new(ErrorCode::Unreadable, format!("{what} cannot be read: {error}"))
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
