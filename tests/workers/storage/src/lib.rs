//! A Worker that runs a list of steps on the storage of the Durable Object named by the path.

use everturn::storage::{Scan, Storage, Write, conformance};
use everturn_durable_object::{DurableStorage, open};
use serde::Deserialize;
use serde_json::{Value, json};
use wasm_bindgen::prelude::*;
use worker::js_sys::Date;
use worker::{Context, DurableObject, Env, Request, Response, State, durable_object, event};

#[wasm_bindgen]
extern "C" {
    type Sql;
    /// Needs the compatibility flag `experimental`.
    #[wasm_bindgen(method, js_name = setMaxPageCountForTest)]
    fn limit(this: &Sql, pages: u32);
}

#[event(fetch)]
async fn fetch(request: Request, env: Env, _: Context) -> worker::Result<Response> {
    let name = request.path().replace('/', "");
    env.durable_object("STORES")?.get_by_name(&name)?.fetch_with_request(request).await
}

/// One thing to do. A value is `size` bytes long.
#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Step {
    Conformance,
    Bench,
    Append { seq: u64, size: usize },
    Truncate { from: u64 },
    Put { key: String, size: usize },
    Delete { key: String },
    DeleteRange { start: String, end: String },
    Entries { rows: Option<usize>, bytes: Option<usize> },
    Record { key: String },
    Erase,
    Flush,
    Sql { sql: String },
    LimitPages { pages: u32 },
    Panic,
}

#[durable_object(fetch)]
struct Store {
    state: State,
    storage: DurableStorage,
}

impl DurableObject for Store {
    fn new(state: State, _: Env) -> Self {
        Self { storage: open(state.storage()), state }
    }

    async fn fetch(&self, mut request: Request) -> worker::Result<Response> {
        let mut results = Vec::new();
        for step in serde_json::from_str::<Vec<Step>>(&request.text().await?)? {
            results.push(self.run(step).await.unwrap_or_else(|error| json!(error)));
        }
        Response::from_json(&results)
    }
}

impl Store {
    async fn run(&self, step: Step) -> everturn::Result<Value> {
        let write = |write| self.storage.write(vec![write]);
        match step {
            Step::Conformance => conformance::run(|| Ok(open(self.state.storage()))).await?,
            Step::Bench => return Ok(json!(everturn_bench_storage::run(&self.storage, Date::now).await?)),
            Step::Append { seq, size } => write(Write::Append { log: 0, seq, value: vec![b'e'; size] })?,
            Step::Truncate { from } => write(Write::Truncate { log: 0, from })?,
            Step::Put { key, size } => write(Write::Put { key, value: vec![b'r'; size] })?,
            Step::Delete { key } => write(Write::Delete { key })?,
            Step::DeleteRange { start, end } => write(Write::DeleteRange(start..end))?,
            Step::Entries { rows, bytes } => {
                let (rows, bytes) = (rows.unwrap_or(usize::MAX), bytes.unwrap_or(usize::MAX));
                let entries = self.storage.entries(0, 0..u64::MAX, Scan { backward: false, rows, bytes })?;
                return Ok(entries.iter().map(|(_, value)| value.len()).collect());
            }
            Step::Record { key } => return Ok(json!(self.storage.record(&key)?.map(|value| value.len()))),
            Step::Erase => self.storage.erase()?,
            Step::Flush => self.storage.flush().await?,
            Step::Sql { sql } => {
                return Ok(self.state.storage().sql().exec(&sql, None)?.to_array::<Value>()?.into());
            }
            Step::LimitPages { pages } => {
                self.state.storage().as_raw().sql().unchecked_into::<Sql>().limit(pages)
            }
            Step::Panic => panic!("asked to"),
        }
        Ok("ok".into())
    }
}
