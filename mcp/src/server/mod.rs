//! An MCP server whose sessions are conversations. It keeps nothing between requests, in either era.
//!
//! A host passes each POST to [`receive`], carries out the [`Call`]s with the functions of [`session`], and
//! sends what each request's [`Responder`] makes of the outcome.

pub mod session;
mod tools;

use serde_json::{Value, json};
pub use tools::{Call, NewSession, Prompt, ToolResult};

use crate::protocol::{
    CAPABILITIES_KEY, HEADER_MISMATCH, INVALID_PARAMS, INVALID_REQUEST, METHOD_HEADER, METHOD_NOT_FOUND,
    NAME_HEADER, PARSE_ERROR, RpcError, STATELESS, UNSUPPORTED_VERSION, VERSION_HEADER, VERSION_KEY,
    WITH_HANDSHAKE, at, decode_header, implementation, response,
};

/// The last revision with batches. A client that names no revision is taken to speak it.
const BATCHING: &str = "2025-03-26";
const LONGEST_BATCH: usize = 16;
const CACHE_MS: u32 = 300_000;
const INSTRUCTIONS: &str = "Hand work to a durable agent: make a session with pi_new_session, then send it \
    pi_prompt. Sessions survive restarts, and work goes on if you disconnect. The agent has a workspace of \
    its own, and sees your files only if `everturn attach` serves its cwd.";

/// Looks up a request header by its lower-case name.
pub type Headers<'a> = &'a dyn Fn(&str) -> Option<String>;

/// One request of a POST.
pub enum Request {
    /// This message is its answer.
    Answered(Value),
    /// It calls a tool.
    Call(Call, Responder),
}

/// A POST that is refused as a whole.
#[derive(Debug)]
pub struct Rejection {
    /// The HTTP status.
    pub status: u16,
    /// A JSON-RPC error.
    pub body: Value,
}

impl Rejection {
    fn new(id: &Value, error: RpcError) -> Self {
        let status = if error.code == METHOD_NOT_FOUND { 404 } else { 400 };
        Self { status, body: response(id, Err(error)) }
    }

    fn malformed(code: i64, message: impl Into<String>) -> Self {
        Self::new(&Value::Null, RpcError::new(code, message))
    }
}

/// Writes the messages that belong to one request.
pub struct Responder {
    id: Value,
    progress_token: Value,
    is_stateless: bool,
}

impl Responder {
    /// The response.
    pub fn finish(&self, result: ToolResult) -> Value {
        self.respond(Ok(result.into_json()))
    }

    /// A progress notification, if the client asked for them.
    pub fn progress(&self, seconds: u64) -> Option<Value> {
        let message = format!("The agent has been working for {seconds} s.");
        let params = json!({ "progressToken": self.progress_token, "progress": seconds, "message": message });
        is_id(&self.progress_token)
            .then(|| json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params }))
    }

    fn respond(&self, mut outcome: Result<Value, RpcError>) -> Value {
        if let (Ok(Value::Object(result)), true) = (&mut outcome, self.is_stateless) {
            result.insert("resultType".into(), "complete".into());
            result.insert("_meta".into(), json!({ "io.modelcontextprotocol/serverInfo": implementation() }));
        }
        response(&self.id, outcome)
    }
}

/// Reads a POST. One that holds no request, such as a notification, is answered with HTTP 202.
pub fn receive(headers: Headers<'_>, body: &[u8]) -> Result<Vec<Request>, Rejection> {
    let body = serde_json::from_slice(body)
        .map_err(|error| Rejection::malformed(PARSE_ERROR, format!("not valid JSON: {error}")))?;
    let takes_batches = || headers(VERSION_HEADER).is_none_or(|version| version == BATCHING);
    let messages = match body {
        Value::Array(batch) if takes_batches() && (1..=LONGEST_BATCH).contains(&batch.len()) => batch,
        Value::Array(_) => {
            let message = format!("only {BATCHING} has batches, here of 1 to {LONGEST_BATCH} messages");
            return Err(Rejection::malformed(INVALID_REQUEST, message));
        }
        message => vec![message],
    };
    messages.iter().filter_map(|message| read(headers, message).transpose()).collect()
}

fn read(headers: Headers<'_>, message: &Value) -> Result<Option<Request>, Rejection> {
    let is_response = message.get("result").or(message.get("error")).is_some();
    let is_sound = at(message, "/jsonrpc") == "2.0"
        && ["params", "result", "error"]
            .iter()
            .all(|field| message.get(field).is_none_or(|it| it.is_object() || it.is_null()));
    let (method, id) = match (is_sound, message.get("method"), message.get("id")) {
        (true, Some(Value::String(method)), Some(id)) if is_id(id) => (method.as_str(), id),
        (true, Some(Value::String(_)), None) => return Ok(None),
        (true, None, id) if is_response && id.is_none_or(|id| id.is_null() || is_id(id)) => return Ok(None),
        _ => return Err(Rejection::malformed(INVALID_REQUEST, "not a JSON-RPC 2.0 message")),
    };
    let (params, meta) = (at(message, "/params"), at(message, "/params/_meta"));
    let names_later = || headers(VERSION_HEADER).is_some_and(|version| !WITH_HANDSHAKE.contains(&&*version));
    let is_stateless = meta.get(VERSION_KEY).is_some() || (method != "initialize" && names_later());
    if is_stateless {
        check_envelope(headers, method, params).map_err(|error| Rejection::new(id, error))?;
    }
    let responder =
        Responder { id: id.clone(), progress_token: at(meta, "/progressToken").clone(), is_stateless };
    let outcome = match (method, is_stateless) {
        ("initialize", false) => {
            let [newest, ..] = WITH_HANDSHAKE;
            let asked = WITH_HANDSHAKE.into_iter().find(|version| at(params, "/protocolVersion") == version);
            Ok(json!({
                "protocolVersion": asked.unwrap_or(newest),
                "capabilities": { "tools": {} },
                "serverInfo": implementation(),
                "instructions": INSTRUCTIONS,
            }))
        }
        ("server/discover", true) => Ok(json!({
            "supportedVersions": [STATELESS],
            "capabilities": { "tools": {} },
            "instructions": INSTRUCTIONS,
            "ttlMs": CACHE_MS,
            "cacheScope": "private",
        })),
        ("ping", false) => Ok(json!({})),
        ("tools/list", false) => Ok(json!({ "tools": tools::definitions() })),
        ("tools/list", true) => {
            Ok(json!({ "tools": tools::definitions(), "ttlMs": CACHE_MS, "cacheScope": "private" }))
        }
        ("tools/call", _) => match Call::parse(at(params, "/name"), at(params, "/arguments")) {
            Some(Ok(call)) => return Ok(Some(Request::Call(call, responder))),
            // As a result, so that the caller's model reads it and can try again.
            Some(Err(problem)) => Ok(ToolResult::error(problem).into_json()),
            None => Err(RpcError::new(INVALID_PARAMS, format!("there is no tool {}", at(params, "/name")))),
        },
        _ => Err(RpcError::new(METHOD_NOT_FOUND, format!("there is no method {method:?}"))),
    };
    match outcome {
        Err(error) if is_stateless && error.code == METHOD_NOT_FOUND => Err(Rejection::new(id, error)),
        outcome => Ok(Some(Request::Answered(responder.respond(outcome)))),
    }
}

/// A stateless request says who speaks what, and repeats its gist in headers for proxies to route by.
fn check_envelope(headers: Headers<'_>, method: &str, params: &Value) -> Result<(), RpcError> {
    let meta = at(params, "/_meta");
    let agrees = |header: &str, found: Option<String>, body: Option<&str>| match found.as_deref() == body {
        true => Ok(()),
        false => {
            Err(RpcError::new(HEADER_MISMATCH, format!("the header {header} must repeat the body's value")))
        }
    };
    let (declared, header) = (meta.get(VERSION_KEY).and_then(Value::as_str), headers(VERSION_HEADER));
    if declared.is_some() {
        agrees(VERSION_HEADER, header.clone(), declared)?;
    }
    if let Some(requested) = header.filter(|version| version != STATELESS) {
        let error =
            RpcError::new(UNSUPPORTED_VERSION, format!("{requested} is not supported without a handshake"));
        return Err(RpcError { data: json!({ "supported": [STATELESS], "requested": requested }), ..error });
    }
    if declared.is_none() || !meta.get(CAPABILITIES_KEY).is_some_and(Value::is_object) {
        return Err(RpcError::new(
            INVALID_PARAMS,
            format!("_meta needs {VERSION_KEY} and {CAPABILITIES_KEY}"),
        ));
    }
    agrees(METHOD_HEADER, headers(METHOD_HEADER), Some(method))?;
    if method == "tools/call" {
        let name = headers(NAME_HEADER).and_then(|name| decode_header(&name));
        agrees(NAME_HEADER, name, at(params, "/name").as_str())?;
    }
    Ok(())
}

fn is_id(value: &Value) -> bool {
    value.is_string() || value.is_i64() || value.is_u64()
}
