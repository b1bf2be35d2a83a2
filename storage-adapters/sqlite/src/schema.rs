//! The stored format, and every statement that touches it.
//!
//! There are two tables and no index, so that changing a value writes one row. The format's version is the
//! end of their names, so it costs no row either.
//!
//! - An entry's id is `log << 32 | seq`, which is below 2^52.
//! - A `value` is the bytes themselves or, if they are too many, the id of the first of their chunks.
//! - Chunks are rows of the entries table with ids from 2^52. Each split value owns [`CHUNK_STRIDE`] ids.

use everturn::storage::{LOG_END, SEQ_END};

pub const VERSION: &str = "v1";

/// A Durable Object allows 2 MB in a row.
pub const CHUNK_BYTES: usize = 1 << 20;
/// SQLite loads a whole record to compare its key, so a larger one would slow its neighbours down.
pub const RECORD_BYTES: usize = 32 << 10;

pub const FIRST_CHUNK: i64 = LOG_END as i64 * SEQ_END as i64;
pub const CHUNK_STRIDE: i64 = 1 << 16;

pub const TABLES: &str =
    "SELECT name, type FROM sqlite_master WHERE type = 'table' AND name GLOB 'everturn_*'";
pub const CREATE: [&str; 2] = [
    "CREATE TABLE everturn_entries_v1 (id INTEGER PRIMARY KEY, value ANY) STRICT",
    "CREATE TABLE everturn_records_v1 (key TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID",
];

// The casts keep the place of a split value an integer under a driver that binds numbers as floats.
// With VALUES in place of SELECT, a full database would roll back the runtime's own transaction rather than
// this statement, and that resets the Durable Object.
pub const APPEND: &str =
    "INSERT INTO everturn_entries_v1 SELECT ?1, iif(typeof(?2) = 'real', CAST(?2 AS INTEGER), ?2)";
pub const PUT: &str =
    "REPLACE INTO everturn_records_v1 SELECT ?1, iif(typeof(?2) = 'real', CAST(?2 AS INTEGER), ?2)";

pub const LAST_CHUNK: &str = "SELECT id, 0 FROM everturn_entries_v1 WHERE id >= ? ORDER BY id DESC LIMIT 1";
pub const CHUNKS_LENGTH: &str =
    "SELECT 0, coalesce(sum(length(value)), 0) FROM everturn_entries_v1 WHERE id >= ? AND id < ?";
pub const RECORD: &str = "SELECT 0, value FROM everturn_records_v1 WHERE key = ?";
pub const DELETE: &str = "DELETE FROM everturn_records_v1 WHERE key = ?";
pub const SPLIT_RECORD: &str =
    "SELECT 0, value FROM everturn_records_v1 WHERE key = ? AND typeof(value) != 'blob'";

/// The statements on a range of a table. Each takes the range's start and end; the scans also take a limit.
pub struct Ranged {
    pub forward: &'static str,
    pub backward: &'static str,
    /// Finds the values that are split.
    pub split: &'static str,
    pub delete: &'static str,
}

macro_rules! ranged {
    ($table:literal, $key:literal) => {
        ranged!(@ $key, concat!(" FROM ", $table, " WHERE ", $key, " >= ? AND ", $key, " < ?"))
    };
    (@ $key:literal, $from:expr) => {
        Ranged {
            forward: concat!("SELECT ", $key, ", value", $from, " ORDER BY ", $key, " LIMIT ?"),
            backward: concat!("SELECT ", $key, ", value", $from, " ORDER BY ", $key, " DESC LIMIT ?"),
            split: concat!("SELECT 0, value", $from, " AND typeof(value) != 'blob'"),
            delete: concat!("DELETE", $from),
        }
    };
}

pub const ENTRIES: Ranged = ranged!("everturn_entries_v1", "id");
pub const RECORDS: Ranged = ranged!("everturn_records_v1", "key");
