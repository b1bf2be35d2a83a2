//! Bindings to `storage.sql`.
//!
//! The `worker` crate's cannot close a cursor, and some of them abort the instance on an SQL error.

use std::ops::ControlFlow;

use everturn::{Error, ErrorCode, Result};
use everturn_sqlite::{Param, Value};
use js_sys::{Array, ArrayBuffer, Uint8Array};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[derive(Debug)]
    pub type Sql;
    #[wasm_bindgen(method, catch, variadic)]
    fn exec(this: &Sql, sql: &str, params: &Array) -> Result<Cursor, JsValue>;

    type Cursor;
    #[wasm_bindgen(method, catch)]
    fn raw(this: &Cursor) -> Result<js_sys::Iterator, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn close(this: &Cursor) -> Result<(), JsValue>;
}

impl Sql {
    pub fn of(storage: &worker::Storage) -> Self {
        storage.as_raw().sql().unchecked_into()
    }

    fn start(&self, sql: &str, params: &[Param<'_>]) -> Result<Cursor> {
        self.exec(sql, &params.iter().map(param).collect()).map_err(fault)
    }

    pub fn execute(&self, sql: &str, params: &[Param<'_>]) -> Result<()> {
        self.start(sql, params).map(drop)
    }

    pub fn query(
        &self,
        sql: &str,
        params: &[Param<'_>],
        row: &mut dyn FnMut(Value, Value) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let cursor = self.start(sql, params)?;
        let read = cursor.raw().map_err(fault).and_then(|rows| {
            for columns in rows {
                let columns: Array = columns.map_err(fault)?.unchecked_into();
                if row(value(columns.get(0)), value(columns.get(1)))?.is_break() {
                    break;
                }
            }
            Ok(())
        });
        read.and(cursor.close().map_err(fault))
    }
}

fn param(param: &Param<'_>) -> JsValue {
    match *param {
        Param::Integer(integer) => (integer as f64).into(),
        Param::Text(text) => text.into(),
        Param::Blob(bytes) => Uint8Array::from(bytes).into(),
    }
}

fn value(column: JsValue) -> Value {
    if column.is_instance_of::<ArrayBuffer>() {
        Value::Blob(Uint8Array::new(&column).to_vec())
    } else if let Some(number) = column.as_f64() {
        Value::Integer(number as i64)
    } else {
        column.as_string().map_or(Value::Other, Value::Text)
    }
}

pub fn fault(error: impl Into<worker::Error>) -> Error {
    let message = error.into().to_string();
    if message.contains("SQLITE_FULL") {
        let message = "the object's storage is full: it can still be read and deleted";
        return Error::new(ErrorCode::StorageFull, message);
    }
    Error::new(ErrorCode::Storage, message)
}
