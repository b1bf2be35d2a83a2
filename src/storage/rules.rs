//! The refusals that every adapter shares.

use super::{LOG_END, SEQ_END, Write};
use crate::{Error, ErrorCode, Result};

impl Write {
    /// Refuses an entry or a key that no adapter may store.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Append { log, seq, .. } if *log >= LOG_END || *seq >= SEQ_END => {
                Err(Error::invalid(format!("entry {seq} of log {log} is out of range")))
            }
            Self::Put { key, .. } if key.contains('\0') => Err(Error::invalid("a record's key holds a NUL")),
            _ => Ok(()),
        }
    }

    /// The error for an [`Append`](Self::Append) whose place is taken.
    pub fn duplicate(log: u32, seq: u64) -> Error {
        Error::new(ErrorCode::Storage, format!("log {log} already has entry {seq}"))
    }
}
