//! What the harness needs from a database: ordered logs, keyed records and one atomic write.
//!
//! An adapter stores bytes and knows no rule of the harness.

#[cfg(feature = "testing")]
pub mod conformance;
mod memory;
mod rules;

use std::ops::Range;

use futures::future::LocalBoxFuture;

pub use memory::MemoryStorage;

use crate::Result;

/// Every `seq` is below this.
pub const SEQ_END: u64 = 1 << 32;
/// Every log number is below this.
pub const LOG_END: u32 = 1 << 20;

/// The storage of one conversation and its sub-agents.
///
/// Reading storage that was never written must not create anything. A failed read is an error, never an
/// empty result. Values of any size are accepted.
pub trait Storage {
    /// The entries of `log` whose `seq` is in `range`.
    fn entries(&self, log: u32, range: Range<u64>, scan: Scan) -> Result<Vec<(u64, Vec<u8>)>>;

    /// The record stored under `key`.
    fn record(&self, key: &str) -> Result<Option<Vec<u8>>>;

    /// The records whose key is in `range`. Keys are ordered by their UTF-8 bytes.
    fn records(&self, range: Range<&str>, scan: Scan) -> Result<Vec<(String, Vec<u8>)>>;

    /// Applies all of `writes` in order, or none of them. Reads see them at once.
    fn write(&self, writes: Vec<Write>) -> Result<()>;

    /// Removes everything, leaving storage as if it had never been written.
    fn erase(&self) -> Result<()>;

    /// Resolves when everything written or erased before the call would survive a crash. The call itself
    /// starts the work, so the future may be dropped.
    fn flush(&self) -> LocalBoxFuture<'static, Result<()>>;
}

/// Which end of a range to read from, and how much.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scan {
    /// Read from the end of the range, and return the rows in that order.
    pub backward: bool,
    /// The most rows to return.
    pub rows: usize,
    /// Stop after the row that brings the total size of the values to this or more.
    pub bytes: usize,
}

impl Scan {
    /// The whole range, in order.
    pub const ALL: Self = Self { backward: false, rows: usize::MAX, bytes: usize::MAX };
    /// The last row of the range.
    pub const LAST: Self = Self { backward: true, rows: 1, bytes: usize::MAX };
}

/// One change in an atomic write.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants describe their fields")]
pub enum Write {
    /// Adds an entry. The whole write fails if `log` already has this `seq`. Gaps are allowed.
    Append { log: u32, seq: u64, value: Vec<u8> },
    /// Removes the entries of `log` whose `seq` is `from` or more.
    Truncate { log: u32, from: u64 },
    /// Stores a record, replacing any under the same key. A key holds no NUL.
    Put { key: String, value: Vec<u8> },
    /// Removes a record, if there is one.
    Delete { key: String },
    /// Removes every record whose key is in the range.
    DeleteRange(Range<String>),
}
