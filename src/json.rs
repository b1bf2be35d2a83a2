//! JSON as it is stored.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{Error, ErrorCode, Result};

/// JSON that the harness keeps for someone else and never looks into.
pub(crate) type Raw = Box<RawValue>;

/// JSON that is longer is measured first.
const MOST_GROWN: usize = 512 * 1024;

/// A value as JSON. A large one is allocated once, since a buffer that doubles can take three times its size.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    let mut output = Output { bytes: Vec::with_capacity(128), length: 0, most: MOST_GROWN };
    serde_json::to_writer(&mut output, value)?;
    if output.length > output.most {
        output = Output { bytes: Vec::with_capacity(output.length), length: 0, most: usize::MAX };
        serde_json::to_writer(&mut output, value)?;
    }
    Ok(output.bytes)
}

pub(crate) fn length<T: Serialize + ?Sized>(value: &T) -> Result<usize> {
    let mut output = Output { bytes: Vec::new(), length: 0, most: 0 };
    serde_json::to_writer(&mut output, value)?;
    Ok(output.length)
}

/// Keeps up to `most` bytes, and counts them all.
struct Output {
    bytes: Vec<u8>,
    length: usize,
    most: usize,
}

impl io::Write for Output {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        self.write_all(more).map(|()| more.len())
    }

    fn write_all(&mut self, more: &[u8]) -> io::Result<()> {
        self.length += more.len();
        if self.length <= self.most {
            self.bytes.extend_from_slice(more);
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn raw<T: Serialize + ?Sized>(value: &T) -> Result<Raw> {
    Ok(RawValue::from_string(String::from_utf8(encode(value)?)?)?)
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
