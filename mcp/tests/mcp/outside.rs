//! A stateless MCP server, and a clock that moves only when it is told to.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use everturn::http::{Http, Request, Response};
use everturn::storage::MemoryStorage;
use everturn_mcp::client::{Keeper, Runtime, Server};
use futures::future::{LocalBoxFuture, pending, ready};
use futures::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};

type Intercept = Box<dyn Fn(&Value) -> Option<(u16, Value)>>;

#[derive(Default)]
pub struct Outside {
    pub now: Cell<u64>,
    pub tools: RefCell<Vec<&'static str>>,
    pub ttl_ms: Cell<Option<u64>>,
    pub is_down: Cell<bool>,
    /// How often a client has begun to connect.
    pub attempts: Cell<u32>,
    pub storage: MemoryStorage,
    /// Answers a request in the server's place, unless it gives nothing.
    pub intercept: RefCell<Option<Intercept>>,
    ids: Cell<u64>,
}

pub fn server() -> Server {
    Server { url: "https://mcp.example/mcp".into(), ..Server::default() }
}

pub fn success(request: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

pub fn failure(request: &Value, code: i64) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": code, "message": "no" } })
}

impl Outside {
    pub fn with(tools: &[&'static str]) -> Rc<Self> {
        Rc::new(Self { tools: tools.to_vec().into(), ..Self::default() })
    }

    /// A server that answers one method in its own way.
    pub fn answering(method: &'static str, answer: impl Fn(&Value) -> (u16, Value) + 'static) -> Rc<Self> {
        let outside = Self::with(&["go"]);
        let intercept = move |message: &Value| (message["method"] == method).then(|| answer(message));
        outside.intercept.replace(Some(Box::new(intercept)));
        outside
    }

    /// A keeper that has just started, on the same storage as the last.
    pub fn keeper(self: &Rc<Self>) -> Keeper {
        Keeper::new(Rc::new(self.storage.clone()), self.clone(), self.clone())
    }

    pub fn answer(&self, request: &Request) -> (u16, String) {
        let message: Value = serde_json::from_slice(&request.body).unwrap();
        if let Some((status, body)) = self.intercept.borrow().as_ref().and_then(|answer| answer(&message)) {
            return (status, body.to_string());
        }
        let result = match message["method"].as_str().unwrap() {
            "server/discover" => {
                self.attempts.set(self.attempts.get() + 1);
                json!({ "supportedVersions": ["2026-07-28"] })
            }
            "tools/list" => {
                let tools: Vec<_> = self.tools.borrow().iter().map(|name| json!({ "name": name })).collect();
                json!({ "tools": tools, "ttlMs": self.ttl_ms.get() })
            }
            _ => json!({ "content": [], "structuredContent": { "ran": message["params"]["name"] } }),
        };
        let body = success(&message, result);
        if self.is_down.get() { (503, "down".into()) } else { (200, body.to_string()) }
    }
}

impl Http for Outside {
    fn send(&self, request: Request) -> LocalBoxFuture<'static, everturn::Result<Response>> {
        let (status, body) = self.answer(&request);
        let body = stream::iter([Ok(body.into_bytes())]).boxed_local();
        ready(Ok(Response { status, headers: Box::new(|_| None), body })).boxed_local()
    }
}

impl Runtime for Outside {
    fn now(&self) -> u64 {
        self.now.get()
    }

    fn sleep(&self, _: Duration) -> LocalBoxFuture<'static, ()> {
        pending().boxed_local()
    }

    fn random(&self) -> u64 {
        self.ids.replace(self.ids.get() + (1 << 32))
    }

    fn spawn(&self, work: LocalBoxFuture<'static, ()>) {
        work.now_or_never().unwrap();
    }
}
