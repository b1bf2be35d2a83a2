//! Requests to one server, over any of the three transports.

use std::rc::Rc;
use std::time::Duration;

use everturn::http::{Http, Request, Response};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::fault::Fault;
use super::inbound::{Inbound, tree};
use super::{Runtime, Server};
use crate::protocol::{
    CAPABILITIES_KEY, METHOD_HEADER, METHOD_NOT_FOUND, NAME_HEADER, RpcError, STATELESS, UNSUPPORTED_VERSION,
    VERSION_HEADER, VERSION_KEY, WITH_HANDSHAKE, at, encode_header, implementation, response,
};

const OLDEST: &str = "2024-11-05";
const SESSION_HEADER: &str = "mcp-session-id";
const DEFAULT_RETRY_MS: u64 = 1000;
/// Keeps a server that asks for no pause from using up the subrequests.
const SHORTEST_RETRY_MS: u64 = 100;
/// For a request whose answer does not matter.
const PATIENCE_MS: u64 = 5000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    /// Streamable HTTP with no handshake.
    Stateless,
    /// Streamable HTTP after `initialize`.
    StreamableHttp,
    /// Requests are POSTed, and all answers come on one event stream.
    Sse,
}

/// What was agreed with a server. It is plain data, so it can outlast a connection.
#[derive(Debug, Clone, PartialEq)]
pub struct Session {
    pub transport: Transport,
    /// Unset until the handshake is done.
    pub version: Option<String>,
    pub id: Option<String>,
}

impl Session {
    pub fn new(transport: Transport) -> Self {
        Self {
            transport,
            version: (transport == Transport::Stateless).then(|| STATELESS.to_owned()),
            id: None,
        }
    }
}

pub struct Connection {
    pub session: Session,
    /// For every request. The configured ones come first.
    pub headers: Vec<(String, String)>,
    http: Rc<dyn Http>,
    runtime: Rc<dyn Runtime>,
    url: String,
    /// The old transport's stream.
    events: Option<Inbound>,
}

/// Is given the method and the parameters of each notification that comes before a response.
pub type Listener<'a> = &'a dyn Fn(&str, &Value);

impl Connection {
    pub fn new(server: &Server, session: Session, http: Rc<dyn Http>, runtime: Rc<dyn Runtime>) -> Self {
        let headers = server.headers.clone().into_iter().collect();
        Self { session, headers, http, runtime, url: server.url.clone(), events: None }
    }

    /// Finds out which transport the server has, newest first, and opens it.
    pub async fn detect(&mut self) -> Result<(), Fault> {
        self.session = Session::new(Transport::Stateless);
        let lists_ours =
            |versions: &Value| versions.as_array().is_some_and(|all| all.contains(&json!(STATELESS)));
        let mut discovered = self.request("server/discover", Map::new(), &|_, _| {}).await;
        // Some instance of it has our revision, as happens during a deploy.
        let error = discovered.as_ref().err().and_then(Fault::rpc);
        if error.is_some_and(|error| {
            error.code == UNSUPPORTED_VERSION && lists_ours(at(&error.data, "/supported"))
        }) {
            discovered = self.request("server/discover", Map::new(), &|_, _| {}).await;
        }
        match discovered.and_then(|result| tree(result.get())) {
            Ok(result) if lists_ours(at(&result, "/supportedVersions")) => return Ok(()),
            Err(fault) if fault.is_header_mismatch() => {
                return Err(fault);
            }
            // Some older servers crash on a method that they do not know.
            Err(Fault::Http { status: 500, .. }) | Ok(_) => {}
            Err(fault) if fault.suggests_another_era() => {}
            Err(fault) => return Err(fault),
        }
        self.session = Session::new(Transport::StreamableHttp);
        match self.open().await {
            Err(refusal @ Fault::Http { .. }) if refusal.suggests_another_era() => {
                self.session = Session::new(Transport::Sse);
                self.open()
                    .await
                    .map_err(|fault| if matches!(fault, Fault::Http { .. }) { refusal } else { fault })
            }
            opened => opened,
        }
    }

    /// Makes the handshake, if the session still needs one.
    pub async fn open(&mut self) -> Result<(), Fault> {
        if self.session.version.is_some() {
            return Ok(());
        }
        if self.session.transport == Transport::Sse {
            let mut events = Inbound::new(self.listen(None).await?);
            let endpoint = events.data().await?.unwrap_or_default();
            self.url = resolve(&self.url, &String::from_utf8_lossy(&endpoint))
                .ok_or_else(|| Fault::Odd("its event stream names no endpoint on its own origin".into()))?;
            self.events = Some(events);
        }
        let [newest, ..] = WITH_HANDSHAKE;
        let hello = json!({ "protocolVersion": newest, "capabilities": {}, "clientInfo": implementation() });
        let result = tree(self.exchange(&self.message("initialize", hello), &|_, _| {}).await?.get())?;
        let offered = at(&result, "/protocolVersion");
        let version = WITH_HANDSHAKE.into_iter().chain([OLDEST]).find(|version| offered == version);
        let version =
            version.ok_or_else(|| Fault::Odd(format!("it speaks the unknown revision {offered}")))?;
        self.session.version = Some(version.to_owned());
        self.tell(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await
    }

    pub async fn request(
        &mut self,
        method: &str,
        mut params: Map<String, Value>,
        listener: Listener<'_>,
    ) -> Result<Box<RawValue>, Fault> {
        if self.session.transport == Transport::Stateless
            && let Value::Object(meta) = params.entry("_meta").or_insert(json!({}))
        {
            meta.insert(VERSION_KEY.into(), STATELESS.into());
            meta.insert(CAPABILITIES_KEY.into(), json!({}));
            meta.insert("io.modelcontextprotocol/clientInfo".into(), implementation());
        }
        let message = self.message(method, params.into());
        // Before 2026, hanging up does not cancel a request.
        let params = json!({ "requestId": at(&message, "/id") });
        let cancel = (self.session.transport != Transport::Stateless).then(|| {
            self.post(&json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params }))
        });
        let mut unanswered =
            Farewell { request: cancel, http: Rc::clone(&self.http), runtime: Rc::clone(&self.runtime) };
        let outcome = self.exchange(&message, listener).await;
        unanswered.request = None;
        outcome
    }

    /// Lets the server forget the session, without waiting for it to.
    pub fn end_session(&self) {
        let request = self.session.id.as_ref().map(|_| self.bare("DELETE"));
        drop(Farewell { request, http: Rc::clone(&self.http), runtime: Rc::clone(&self.runtime) });
    }

    /// The same, but waits for the server's answer.
    pub async fn close_session(&self) {
        super::within(&*self.runtime, PATIENCE_MS, self.http.send(self.bare("DELETE"))).await;
    }

    fn message(&self, method: &str, params: Value) -> Value {
        // Calls share a session, so a counter of this connection's would repeat an id. It must fit a double.
        json!({ "jsonrpc": "2.0", "id": self.runtime.random() >> 12, "method": method, "params": params })
    }

    async fn exchange(&mut self, message: &Value, listener: Listener<'_>) -> Result<Box<RawValue>, Fault> {
        let posted = self.send(self.post(message)).await?;
        if at(message, "/method") == "initialize" {
            self.session.id = posted.header(SESSION_HEADER);
        }
        let mut inbound = self.events.take().unwrap_or_else(|| Inbound::new(posted));
        let outcome = self.await_response(at(message, "/id"), &mut inbound, listener).await;
        self.events = (self.session.transport == Transport::Sse).then_some(inbound);
        outcome
    }

    async fn await_response(
        &self,
        id: &Value,
        inbound: &mut Inbound,
        listener: Listener<'_>,
    ) -> Result<Box<RawValue>, Fault> {
        let (mut last_id, mut retry_ms) = (None, DEFAULT_RETRY_MS);
        loop {
            let message = match inbound.message().await {
                Ok(Some(message)) => message,
                Err(error) if !error.is_transient() => return Err(Fault::Odd(error.message)),
                ended => {
                    last_id = inbound.frames.last_id().or(last_id);
                    retry_ms = inbound.frames.retry_ms().unwrap_or(retry_ms);
                    let Some(last_id) =
                        last_id.as_ref().filter(|_| self.session.transport == Transport::StreamableHttp)
                    else {
                        return Err(ended.map_or_else(Fault::from, |_| {
                            Fault::Odd("its response ended with no answer".into())
                        }));
                    };
                    self.runtime.sleep(Duration::from_millis(retry_ms.max(SHORTEST_RETRY_MS))).await;
                    // The request was delivered, so this must not look like a refusal of it.
                    let resumed = self.listen(Some(last_id)).await;
                    *inbound = Inbound::new(
                        resumed.map_err(|fault| Fault::Lost(format!("resuming failed: {fault}")))?,
                    );
                    continue;
                }
            };
            match (message.method, message.id) {
                (Some(method), Value::Null) => listener(&method, &message.params),
                (Some(method), asked) => {
                    // If the server needed this, its own answer will say so.
                    let _ = self.tell(&answer_server(&method, &asked)).await;
                }
                (None, answered) if answered == *id || answered.is_null() => {
                    if let Some(error) = message.error {
                        return Err(Fault::Rpc(error));
                    }
                    if let Some(result) = message.result {
                        return Ok(result);
                    }
                }
                (None, _) => {}
            }
        }
    }

    async fn tell(&self, message: &Value) -> Result<(), Fault> {
        self.send(self.post(message)).await.map(drop)
    }

    async fn listen(&self, last_id: Option<&String>) -> Result<Response, Fault> {
        let request = self.bare("GET").header("accept", "text/event-stream");
        self.send(last_id.into_iter().fold(request, |request, id| request.header("last-event-id", id))).await
    }

    async fn send(&self, request: Request) -> Result<Response, Fault> {
        Fault::unless_refused(self.http.send(request).await?).await
    }

    fn post(&self, message: &Value) -> Request {
        let mut request = Request { body: message.to_string().into(), ..self.bare("POST") }
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream");
        for (header, pointer) in [(METHOD_HEADER, "/method"), (NAME_HEADER, "/params/name")] {
            if let Some(value) = at(message, pointer).as_str() {
                request = request.header(header, encode_header(value));
            }
        }
        request
    }

    fn bare(&self, method: &'static str) -> Request {
        let own = [(VERSION_HEADER, &self.session.version), (SESSION_HEADER, &self.session.id)];
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let request = Request { method, url: self.url.clone(), headers: Vec::new(), body: Vec::new() };
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value)).chain(own);
        headers.fold(request, |request, (name, value)| request.header(name, value))
    }
}

/// The response to a request from the server.
pub fn answer_server(method: &str, id: &Value) -> Value {
    let unknown = RpcError::new(METHOD_NOT_FOUND, "this client declares no capabilities");
    response(id, if method == "ping" { Ok(json!({})) } else { Err(unknown) })
}

/// A request that is sent when this is dropped, and whose answer nobody waits for.
struct Farewell {
    request: Option<Request>,
    http: Rc<dyn Http>,
    runtime: Rc<dyn Runtime>,
}

impl Drop for Farewell {
    fn drop(&mut self) {
        if let Some(request) = self.request.take() {
            let (sent, runtime) = (self.http.send(request), Rc::clone(&self.runtime));
            self.runtime
                .spawn(Box::pin(async move { drop(super::within(&*runtime, PATIENCE_MS, sent).await) }));
        }
    }
}

/// Where the old transport's `endpoint` event points. Another origin is refused, as it would get the headers.
fn resolve(base: &str, endpoint: &str) -> Option<String> {
    let address = base.split(['?', '#']).next()?;
    let origin = address.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
    let path = address.strip_prefix(&origin)?;
    let is_absolute = endpoint.starts_with("//") || endpoint.split(['/', '?']).next()?.contains(':');
    match endpoint.chars().next()? {
        _ if is_absolute => endpoint.strip_prefix(&origin)?.starts_with('/').then(|| endpoint.to_owned()),
        '/' => Some(format!("{origin}{endpoint}")),
        '?' => Some(format!("{address}{endpoint}")),
        _ => Some(format!("{origin}{}/{endpoint}", path.rsplit_once('/').unwrap_or_default().0)),
    }
}

#[cfg(test)]
mod tests {
    use super::resolve;

    #[test]
    fn an_endpoint_stays_on_its_origin() {
        let from = |endpoint| resolve("https://a.test/x/sse?key=1", endpoint);
        assert_eq!(from("/post?s=1").unwrap(), "https://a.test/post?s=1");
        assert_eq!(from("post").unwrap(), "https://a.test/x/post");
        assert_eq!(from("?s=a:b").unwrap(), "https://a.test/x/sse?s=a:b");
        assert_eq!(from("https://a.test/post").unwrap(), "https://a.test/post");
        assert_eq!(resolve("https://a.test", "post").unwrap(), "https://a.test/post");
        for elsewhere in
            ["", "//b.test/", "https://a.test.b.test/", "https://a.test@b.test/", "http://a.test/"]
        {
            assert_eq!(from(elsewhere), None, "{elsewhere}");
        }
    }
}
