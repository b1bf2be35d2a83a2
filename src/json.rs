//! JSON as it is stored.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Error, ErrorCode, Result, limits};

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

/// Refuses JSON that nests over [`limits::NESTING`] levels.
///
/// Deeper JSON could be written but not read back, since the parser bounds its recursion.
pub fn check_nesting<'a>(what: &str, values: impl IntoIterator<Item = &'a Value>) -> Result<()> {
    if values.into_iter().all(|value| fits(value, limits::NESTING)) {
        return Ok(());
    }
    Err(Error::new(ErrorCode::TooLarge, format!("{what} must not nest over {} levels", limits::NESTING)))
}

fn fits(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|field| fits(field, levels - 1)),
        _ => true,
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
