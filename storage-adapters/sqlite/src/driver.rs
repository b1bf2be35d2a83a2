//! The little that differs between one way of reaching SQLite and another.

use std::ops::ControlFlow;

use everturn::Result;
use futures::future::LocalBoxFuture;

/// A statement's parameter.
#[derive(Debug, Clone, Copy)]
pub enum Param<'a> {
    /// Never above 2^53, so a driver may bind it as a float.
    Integer(i64),
    /// Text.
    Text(&'a str),
    /// Bytes.
    Blob(&'a [u8]),
}

/// A column of a result.
#[derive(Debug)]
pub enum Value {
    /// An integer.
    Integer(i64),
    /// Text.
    Text(String),
    /// Bytes.
    Blob(Vec<u8>),
    /// Anything else, which the adapter never stores.
    Other,
}

/// A connection to one SQLite database.
///
/// A full database is reported as [`StorageFull`](everturn::ErrorCode::StorageFull), and every other fault as
/// [`Storage`](everturn::ErrorCode::Storage).
pub trait Driver {
    /// Runs a statement that returns no rows.
    fn execute(&self, sql: &str, params: &[Param<'_>]) -> Result<()>;

    /// Hands each row of a two-column query to `row` until it breaks or fails, then closes the cursor.
    /// `row` may run other queries.
    fn query(
        &self,
        sql: &str,
        params: &[Param<'_>],
        row: &mut dyn FnMut(Value, Value) -> Result<ControlFlow<()>>,
    ) -> Result<()>;

    /// Runs `body` in a transaction, which is rolled back if it fails.
    fn transaction(&self, body: impl FnOnce() -> Result<()>) -> Result<()>;

    /// Removes the adapter's tables, whatever their version. Their names start with `everturn_`.
    fn erase(&self) -> Result<()>;

    /// Resolves when every finished transaction and erase would survive a crash.
    fn flush(&self) -> LocalBoxFuture<'static, Result<()>>;
}
