//! The lines of the file: a header, then one array of changes for each write.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use everturn::storage::Write;
use everturn::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const VERSION: u64 = 1;
pub const HEADER: &[u8] = b"{\"everturn\":1}\n";

#[derive(Deserialize)]
struct Header {
    everturn: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Change<'a> {
    Append {
        log: u32,
        seq: u64,
        #[serde(borrow)]
        value: Bytes<'a>,
    },
    Truncate {
        log: u32,
        from: u64,
    },
    Put {
        key: Cow<'a, str>,
        #[serde(borrow)]
        value: Bytes<'a>,
    },
    Delete {
        key: Cow<'a, str>,
    },
    DeleteRange {
        start: Cow<'a, str>,
        end: Cow<'a, str>,
    },
}

/// A value, in the most readable form that gives back exactly its bytes.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Bytes<'a> {
    Json(#[serde(borrow)] &'a RawValue),
    Text(Cow<'a, str>),
    Base64(String),
}

impl<'a> Bytes<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let Ok(text) = str::from_utf8(bytes) else { return Self::Base64(BASE64_STANDARD.encode(bytes)) };
        match serde_json::from_str::<&RawValue>(text) {
            Ok(json) if json.get().len() == text.len() && !text.contains('\n') && !text.contains('\r') => {
                Self::Json(json)
            }
            _ => Self::Text(text.into()),
        }
    }

    fn decode(self) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Json(json) => json.get().into(),
            Self::Text(text) => text.into_owned().into(),
            Self::Base64(text) => BASE64_STANDARD.decode(text)?,
        })
    }
}

/// Adds the line of one atomic write to `out`.
pub fn encode(writes: &[Write], out: &mut Vec<u8>) -> Result<()> {
    let changes = writes.iter().map(|write| match *write {
        Write::Append { log, seq, ref value } => Change::Append { log, seq, value: Bytes::new(value) },
        Write::Truncate { log, from } => Change::Truncate { log, from },
        Write::Put { ref key, ref value } => Change::Put { key: key.into(), value: Bytes::new(value) },
        Write::Delete { ref key } => Change::Delete { key: key.into() },
        Write::DeleteRange(ref keys) => {
            Change::DeleteRange { start: keys.start.as_str().into(), end: keys.end.as_str().into() }
        }
    });
    serde_json::to_writer(&mut *out, &Vec::from_iter(changes))?;
    out.push(b'\n');
    Ok(())
}

pub fn decode(line: &[u8]) -> Result<Vec<Write>> {
    let changes: Vec<Change<'_>> = serde_json::from_slice(line).map_err(|error| {
        let place = format!(" at line {} column {}", error.line(), error.column());
        Error::failed(error.to_string().trim_end_matches(&place))
    })?;
    let write = |change| {
        Ok(match change {
            Change::Append { log, seq, value } => Write::Append { log, seq, value: value.decode()? },
            Change::Truncate { log, from } => Write::Truncate { log, from },
            Change::Put { key, value } => Write::Put { key: key.into(), value: value.decode()? },
            Change::Delete { key } => Write::Delete { key: key.into() },
            Change::DeleteRange { start, end } => Write::DeleteRange(start.into()..end.into()),
        })
    };
    changes.into_iter().map(write).collect()
}

pub fn check_header(line: &[u8]) -> Result<()> {
    match serde_json::from_slice(line) {
        Ok(Header { everturn: VERSION }) => Ok(()),
        Ok(Header { everturn }) => {
            Err(Error::failed(format!("format {everturn} needs a newer release of Everturn")))
        }
        Err(_) => Err(Error::failed("this is not an Everturn file")),
    }
}

/// Whether `line` is what a crash can leave of a write: no newline, and not the whole of its JSON.
pub fn is_torn(line: &[u8]) -> bool {
    !line.ends_with(b"\n") && serde_json::from_slice::<&RawValue>(line).is_err()
}
