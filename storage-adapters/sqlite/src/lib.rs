//! Everturn storage on SQLite: the schema and the SQL, over any [`Driver`].
//!
//! The feature `rusqlite` adds a driver for native programs.

mod driver;
#[cfg(feature = "rusqlite")]
mod native;
mod schema;

use std::cell::Cell;
use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;

use everturn::storage::{LOG_END, SEQ_END, Scan, Storage, Write};
use everturn::{Error, ErrorCode, Result};
use futures::future::LocalBoxFuture;

pub use driver::{Driver, Param, Value};
#[cfg(feature = "rusqlite")]
pub use native::{Rusqlite, open};
use schema::{CHUNK_BYTES, CHUNK_STRIDE, ENTRIES, FIRST_CHUNK, RECORD_BYTES, RECORDS, Ranged};

const NO_LIMIT: Param<'_> = Param::Integer(-1);

/// [`Storage`] in the SQLite database that `D` reaches.
#[derive(Debug)]
pub struct SqliteStorage<D> {
    driver: D,
    /// Whether the tables were there, in our version, when last used.
    ready: Cell<bool>,
    /// Whether any value may be split. Few are, and knowing that spares each write a query.
    has_chunks: Cell<Option<bool>>,
}

impl<D: Driver> SqliteStorage<D> {
    /// Touches nothing: the first write creates the tables.
    pub fn new(driver: D) -> Self {
        Self { driver, ready: Cell::new(false), has_chunks: Cell::new(None) }
    }

    fn has_tables(&self) -> Result<bool> {
        if !self.ready.get() {
            let mut found = false;
            self.driver.query(schema::TABLES, &[], &mut |name, _| {
                let name = text(name)?;
                // A host may keep tables of its own beside these.
                found |= name.starts_with("everturn_entries_");
                if name.rsplit('_').next() == Some(schema::VERSION) {
                    return Ok(Continue(()));
                }
                let message = format!("the table {name} was written by a newer release of Everturn");
                Err(Error::new(ErrorCode::Unreadable, message))
            })?;
            self.ready.set(found);
        }
        Ok(self.ready.get())
    }

    /// After a fault the tables may be gone: rolled back, or erased through another connection.
    fn recheck_on_error<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|_| self.ready.set(false))
    }

    fn scan<K>(
        &self,
        table: &Ranged,
        [start, end]: [Param<'_>; 2],
        scan: Scan,
        key: impl Fn(Value) -> Result<K>,
    ) -> Result<Vec<(K, Vec<u8>)>> {
        let mut rows = Vec::new();
        if self.has_tables()? {
            let sql = if scan.backward { table.backward } else { table.forward };
            let limit = i32::try_from(scan.rows).map_or(NO_LIMIT, |rows| Param::Integer(rows.into()));
            let mut bytes_left = scan.bytes;
            self.recheck_on_error(self.driver.query(sql, &[start, end, limit], &mut |id, stored| {
                let value = self.load(stored)?;
                bytes_left = bytes_left.saturating_sub(value.len());
                rows.push((key(id)?, value));
                Ok(if bytes_left == 0 { Break(()) } else { Continue(()) })
            }))?;
        }
        Ok(rows)
    }

    fn load(&self, stored: Value) -> Result<Vec<u8>> {
        let [start, end] = match stored {
            Value::Blob(bytes) => return Ok(bytes),
            // As someone who edits a row with SQL leaves it.
            Value::Text(text) => return Ok(text.into_bytes()),
            place => chunks(place)?,
        };
        let mut bytes = Vec::new();
        self.driver.query(schema::CHUNKS_LENGTH, &[start, end], &mut |_, length| {
            bytes.reserve_exact(usize::try_from(integer(length)?).map_err(|_| damaged())?);
            Ok(Break(()))
        })?;
        self.driver.query(ENTRIES.forward, &[start, end, NO_LIMIT], &mut |_, chunk| {
            let Value::Blob(chunk) = chunk else { return Err(damaged()) };
            bytes.extend_from_slice(&chunk);
            Ok(Continue(()))
        })?;
        if bytes.is_empty() { Err(damaged()) } else { Ok(bytes) }
    }

    /// What goes in the row of `value`: itself, or the place of the chunks that this writes.
    fn store<'a>(&self, value: &'a [u8], inline_bytes: usize) -> Result<Param<'a>> {
        if value.len() <= inline_bytes {
            return Ok(Param::Blob(value));
        }
        let first = self.last_chunk()?.map_or(FIRST_CHUNK, |last| (last / CHUNK_STRIDE + 1) * CHUNK_STRIDE);
        self.has_chunks.set(Some(true));
        for (id, chunk) in (first..).zip(value.chunks(CHUNK_BYTES)) {
            self.driver.execute(schema::APPEND, &[Param::Integer(id), Param::Blob(chunk)])?;
        }
        Ok(Param::Integer(first))
    }

    fn last_chunk(&self) -> Result<Option<i64>> {
        let mut last = None;
        self.driver.query(schema::LAST_CHUNK, &[Param::Integer(FIRST_CHUNK)], &mut |id, _| {
            last = Some(integer(id)?);
            Ok(Continue(()))
        })?;
        Ok(last)
    }

    /// Deletes the chunks of the values that the query `split` finds.
    fn release(&self, split: &str, params: &[Param<'_>]) -> Result<()> {
        if self.has_chunks.get().is_none() {
            self.has_chunks.set(Some(self.last_chunk()?.is_some()));
        }
        if self.has_chunks.get() == Some(false) {
            return Ok(());
        }
        let mut ranges = Vec::new();
        self.driver.query(split, params, &mut |_, stored| {
            ranges.push(chunks(stored)?);
            Ok(Continue(()))
        })?;
        ranges.iter().try_for_each(|range| self.driver.execute(ENTRIES.delete, range))
    }

    fn delete(&self, split: &str, delete: &str, params: &[Param<'_>]) -> Result<()> {
        self.release(split, params)?;
        self.driver.execute(delete, params)
    }

    fn apply(&self, write: &Write) -> Result<()> {
        match write {
            Write::Append { log, seq, value } => {
                self.driver.execute(schema::APPEND, &[id(*log, *seq), self.store(value, CHUNK_BYTES)?])
            }
            Write::Truncate { log, from } => {
                self.delete(ENTRIES.split, ENTRIES.delete, &[id(*log, *from), id(*log, SEQ_END)])
            }
            Write::Put { key, value } => {
                self.release(schema::SPLIT_RECORD, &[Param::Text(key)])?;
                self.driver.execute(schema::PUT, &[Param::Text(key), self.store(value, RECORD_BYTES)?])
            }
            Write::Delete { key } => self.delete(schema::SPLIT_RECORD, schema::DELETE, &[Param::Text(key)]),
            Write::DeleteRange(Range { start, end }) => {
                self.delete(RECORDS.split, RECORDS.delete, &[Param::Text(start), Param::Text(end)])
            }
        }
    }
}

impl<D: Driver> Storage for SqliteStorage<D> {
    fn entries(&self, log: u32, range: Range<u64>, scan: Scan) -> Result<Vec<(u64, Vec<u8>)>> {
        let seq = |id| Ok(integer(id)?.cast_unsigned() % SEQ_END);
        self.scan(&ENTRIES, [id(log, range.start), id(log, range.end)], scan, seq)
    }

    fn record(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let mut value = None;
        if self.has_tables()? {
            self.recheck_on_error(self.driver.query(
                schema::RECORD,
                &[Param::Text(key)],
                &mut |_, stored| {
                    value = Some(self.load(stored)?);
                    Ok(Break(()))
                },
            ))?;
        }
        Ok(value)
    }

    fn records(&self, range: Range<&str>, scan: Scan) -> Result<Vec<(String, Vec<u8>)>> {
        self.scan(&RECORDS, [Param::Text(range.start), Param::Text(range.end)], scan, text)
    }

    fn write(&self, writes: Vec<Write>) -> Result<()> {
        writes.iter().try_for_each(Write::check)?;
        self.recheck_on_error(self.driver.transaction(|| {
            if !self.has_tables()? {
                if !writes.iter().any(|write| matches!(write, Write::Append { .. } | Write::Put { .. })) {
                    return Ok(());
                }
                schema::CREATE.iter().try_for_each(|sql| self.driver.execute(sql, &[]))?;
                self.ready.set(true);
            }
            writes.iter().try_for_each(|write| self.apply(write))
        }))
    }

    fn erase(&self) -> Result<()> {
        self.ready.set(false);
        self.driver.erase()
    }

    fn flush(&self) -> LocalBoxFuture<'static, Result<()>> {
        self.driver.flush()
    }
}

/// The id of an entry, or a bound of a range. Clamping keeps a range out of the next log and the chunks.
fn id(log: u32, seq: u64) -> Param<'static> {
    let id = u64::from(log.min(LOG_END)) * SEQ_END + seq.min(SEQ_END);
    Param::Integer(id.cast_signed().min(FIRST_CHUNK))
}

/// The range of ids that a split value owns.
fn chunks(stored: Value) -> Result<[Param<'static>; 2]> {
    match integer(stored)? {
        first @ FIRST_CHUNK.. => Ok([first, first.saturating_add(CHUNK_STRIDE)].map(Param::Integer)),
        _ => Err(damaged()),
    }
}

fn integer(value: Value) -> Result<i64> {
    if let Value::Integer(integer) = value { Ok(integer) } else { Err(damaged()) }
}

fn text(value: Value) -> Result<String> {
    if let Value::Text(text) = value { Ok(text) } else { Err(damaged()) }
}

fn damaged() -> Error {
    Error::new(ErrorCode::Unreadable, "a stored value is damaged")
}
