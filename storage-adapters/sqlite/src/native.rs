//! The driver for native programs.

use std::ops::ControlFlow;
use std::path::Path;

use everturn::{Error, ErrorCode, Result};
use futures::future::{self, LocalBoxFuture};
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql, Transaction, TransactionBehavior, params_from_iter};

use crate::{Driver, Param, SqliteStorage, Value, schema, text};

/// Opens the database at `path`, creating an empty file if there is none. Every write is synced to disk.
pub fn open(path: impl AsRef<Path>) -> Result<SqliteStorage<Rusqlite>> {
    let connection = Connection::open(path).map_err(fault)?;
    connection
        .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
        .map_err(fault)?;
    Ok(SqliteStorage::new(Rusqlite(connection)))
}

/// A [`Driver`] over a connection, whose settings decide how durable a commit is. [`open`] chooses safe ones.
#[derive(Debug)]
pub struct Rusqlite(pub Connection);

impl Driver for Rusqlite {
    fn execute(&self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        let mut statement = self.0.prepare_cached(sql).map_err(fault)?;
        statement.execute(params_from_iter(params)).map(drop).map_err(fault)
    }

    fn query(
        &self,
        sql: &str,
        params: &[Param<'_>],
        row: &mut dyn FnMut(Value, Value) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut statement = self.0.prepare_cached(sql).map_err(fault)?;
        let mut rows = statement.query(params_from_iter(params)).map_err(fault)?;
        while let Some(found) = rows.next().map_err(fault)? {
            let column = |index: usize| found.get_ref(index).map(value).map_err(fault);
            if row(column(0)?, column(1)?)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn transaction(&self, body: impl FnOnce() -> Result<()>) -> Result<()> {
        let transaction =
            Transaction::new_unchecked(&self.0, TransactionBehavior::Immediate).map_err(fault)?;
        body()?;
        transaction.commit().map_err(fault)
    }

    fn erase(&self) -> Result<()> {
        self.transaction(|| {
            let mut tables = Vec::new();
            self.query(schema::TABLES, &[], &mut |name, _| {
                tables.push(text(name)?.replace('"', "\"\""));
                Ok(ControlFlow::Continue(()))
            })?;
            tables.iter().try_for_each(|table| self.execute(&format!("DROP TABLE \"{table}\""), &[]))
        })?;
        // The write-ahead log still holds what was erased.
        self.0.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").map_err(fault)
    }

    fn flush(&self) -> LocalBoxFuture<'static, Result<()>> {
        Box::pin(future::ready(Ok(())))
    }
}

impl ToSql for Param<'_> {
    fn to_sql(&self, assign: Assign<'_>) -> rusqlite::Result<()> {
        match *self {
            Param::Integer(integer) => integer.to_sql(assign),
            Param::Text(text) => text.to_sql(assign),
            Param::Blob(bytes) => bytes.to_sql(assign),
        }
    }
}

fn value(column: ValueRef<'_>) -> Value {
    match column {
        ValueRef::Integer(integer) => Value::Integer(integer),
        ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec()),
        other => other.as_str().map_or(Value::Other, |text| Value::Text(text.to_owned())),
    }
}

fn fault(error: rusqlite::Error) -> Error {
    let full = error.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull);
    Error::new(if full { ErrorCode::StorageFull } else { ErrorCode::Storage }, error)
}
