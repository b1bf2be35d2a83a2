//! Everturn storage on the SQLite database of a Durable Object.

mod sql;

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;
use std::rc::Rc;

use everturn::{Error, Result};
use everturn_sqlite::{Driver, Param, SqliteStorage, Value};
use futures::FutureExt;
use futures::future::{self, LocalBoxFuture};
use js_sys::Promise;
use worker::wasm_bindgen_futures::JsFuture;

use sql::{Sql, fault};

/// The storage of one Durable Object.
pub type DurableStorage = SqliteStorage<DurableDriver>;

/// Wraps the storage of a SQLite-backed object, without reading or writing it.
///
/// `erase` is the object's `deleteAll`, so it also removes the alarm and any table of your own.
pub fn open(storage: worker::Storage) -> DurableStorage {
    open_watched(storage, || {})
}

/// Like [`open`], and calls `on_erase` after each `erase`, for a host that keeps track of the alarm.
pub fn open_watched(storage: worker::Storage, on_erase: impl Fn() + 'static) -> DurableStorage {
    SqliteStorage::new(DurableDriver {
        sql: Sql::of(&storage),
        storage,
        changes: Cell::new(0),
        flushed: Rc::default(),
        erasing: RefCell::default(),
        on_erase: Box::new(on_erase),
    })
}

/// The [`Driver`] behind [`open`].
pub struct DurableDriver {
    storage: worker::Storage,
    sql: Sql,
    /// How many changes have been made, and how many of them are known to be durable.
    changes: Cell<u64>,
    flushed: Rc<Cell<u64>>,
    /// `deleteAll` takes effect at once, and reports a failure to make that durable here.
    erasing: RefCell<Option<Promise>>,
    on_erase: Box<dyn Fn()>,
}

impl Driver for DurableDriver {
    fn execute(&self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        self.changes.update(|changes| changes + 1);
        self.sql.execute(sql, params)
    }

    fn query(
        &self,
        sql: &str,
        params: &[Param<'_>],
        row: &mut dyn FnMut(Value, Value) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.sql.query(sql, params, row)
    }

    fn transaction(&self, body: impl FnOnce() -> Result<()>) -> Result<()> {
        // The runtime's error would lose the code of ours.
        let mut failure: Option<Error> = None;
        let result = self.storage.transaction_sync(|| {
            body().map_err(|error| worker::Error::from(failure.insert(error).message.as_str()))
        });
        result.map_err(|error| failure.unwrap_or_else(|| fault(error)))
    }

    fn erase(&self) -> Result<()> {
        self.changes.update(|changes| changes + 1);
        self.erasing.replace(Some(self.storage.as_raw().delete_all().map_err(fault)?));
        (self.on_erase)();
        Ok(())
    }

    fn flush(&self) -> LocalBoxFuture<'static, Result<()>> {
        let changes = self.changes.get();
        if self.flushed.get() == changes {
            return future::ready(Ok(())).boxed_local();
        }
        let (erasing, syncing) = (self.erasing.take(), self.storage.as_raw().sync());
        let flushed = self.flushed.clone();
        Box::pin(async move {
            for promise in erasing.into_iter().chain([syncing.map_err(fault)?]) {
                JsFuture::from(promise).await.map_err(fault)?;
            }
            flushed.update(|flushed| flushed.max(changes));
            Ok(())
        })
    }
}
