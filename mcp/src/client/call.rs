//! One call of a server's tool.

use std::cell::Cell;
use std::rc::Rc;

use everturn::{Cx, Result, ToolOutput};
use everturn_extensions::http_tool::caller_headers;
use serde_json::{Map, Value, json};

use super::config::millis;
use super::connection::{Connection, Listener, Session, Transport};
use super::definition::Definition;
use super::fault::Fault;
use super::{Remote, Topic, output, within};
use crate::protocol::{INVALID_PARAMS, at};

const MOST_ROUNDS: usize = 8;

pub struct Call<'a> {
    pub remote: &'a Remote,
    pub tool: &'a Definition,
    pub transport: Transport,
    pub cx: &'a Cx,
    /// The server may have received it.
    pub is_sent: Cell<bool>,
}

impl Call<'_> {
    pub async fn run(&self, arguments: Map<String, Value>) -> Result<ToolOutput> {
        let Remote { name, server, runtime, .. } = self.remote;
        let arguments = self.tool.own_arguments(arguments);
        let answer = within(&**runtime, millis(server.timeout_seconds), self.send(&arguments)).await;
        let late = || Fault::Lost(format!("it gave no answer in {} s", server.timeout_seconds));
        let fault = match answer.unwrap_or_else(|| Err(late())) {
            Ok(result) => return Ok(output::read(result)),
            Err(fault) => fault,
        };
        let problem = fault.describe(self.cx.secrets());
        // Wrong arguments are the model's mistake, and say nothing of the server's state.
        if fault.rpc().is_none_or(|error| error.code != INVALID_PARAMS) {
            self.remote.note(Topic::Failed(format!("{}: {problem}", self.tool.name)));
        }
        let outcome = match (&fault, self.is_sent.get()) {
            (_, false) => " The tool was not run.",
            (Fault::Rpc(_) | Fault::Http { status: ..500, .. }, _) => "",
            _ => " The outcome is unknown: it may or may not have taken effect.",
        };
        Ok(ToolOutput::error(format!("The MCP server {name} failed: {problem}.{outcome}")))
    }

    /// A server that has changed since its catalogue was fetched refuses a call before it runs the tool.
    async fn send(&self, arguments: &Value) -> Result<Value, Fault> {
        let fault = match self.send_in_session(arguments).await {
            Err(fault)
                if fault.is_header_mismatch()
                    || matches!(fault, Fault::Http { status: 400 | 404..=406, .. }) =>
            {
                fault
            }
            outcome => return outcome,
        };
        self.is_sent.set(self.is_sent.get() && !fault.is_header_mismatch());
        match self.remote.fetch_again(&self.tool.name).await {
            // The conversation may have the tool only because it was read-only.
            Some((tool, transport))
                if (fault.is_header_mismatch() || transport != self.transport)
                    && (tool.is_read_only || !self.tool.is_read_only) =>
            {
                let again = Call { tool: &tool, transport, is_sent: Cell::new(false), ..*self };
                // If the deadline cuts this off, nothing is known of how far it got.
                self.is_sent.set(true);
                let outcome = again.send_in_session(arguments).await;
                self.is_sent.set(again.is_sent.get());
                outcome
            }
            _ => Err(fault),
        }
    }

    async fn send_in_session(&self, arguments: &Value) -> Result<Value, Fault> {
        let mut connection = self.connect().await?;
        match self.exchange(&mut connection, arguments).await {
            // It refused the session, so it has not run the tool.
            Err(fault) if connection.session.id.is_some() && fault.is_unknown_session() => {
                self.is_sent.set(false);
                self.remote.sessions.forget(&connection.session);
                self.exchange(&mut self.connect().await?, arguments).await
            }
            outcome => outcome,
        }
    }

    async fn connect(&self) -> Result<Connection, Fault> {
        let Remote { server, runtime, .. } = self.remote;
        // The old transport's session is its stream, and an idle conversation keeps no stream open.
        let lasts = self.transport == Transport::StreamableHttp;
        let kept = lasts.then(|| self.remote.session_of(self.cx)).flatten();
        let is_new = kept.is_none();
        let session = kept.unwrap_or_else(|| Session::new(self.transport));
        let mut connection = Connection::new(server, session, self.cx.http(), Rc::clone(runtime));
        connection.headers.extend(caller_headers(self.cx)?);
        connection.open().await.inspect_err(|_| connection.end_session())?;
        if lasts && is_new {
            // Parallel calls race, since a lock could be left held by an object that was evicted.
            match self.remote.session_of(self.cx) {
                Some(winner) => {
                    connection.end_session();
                    connection.session = winner;
                }
                None => {
                    let kept = self.remote.keep_session(self.cx, &connection.session).await;
                    kept.inspect_err(|_| connection.end_session())?
                }
            }
        }
        Ok(connection)
    }

    async fn exchange(&self, connection: &mut Connection, arguments: &Value) -> Result<Value, Fault> {
        connection.headers.extend(self.tool.mirrors.iter().filter_map(|mirror| mirror.header(arguments)));
        let key = self.cx.idempotency_key();
        let meta = json!({
            "progressToken": key,
            "everturn/conversation": self.cx.conversation_id(),
            "everturn/user": self.cx.user(),
            "everturn/idempotencyKey": key,
        });
        let listener = |method: &str, params: &Value| match (method, at(params, "/message").as_str()) {
            ("notifications/progress", Some(message)) => self.cx.progress(&format!("{message}\n")),
            ("notifications/tools/list_changed", _) => self.remote.note(Topic::Changed),
            _ => {}
        };
        self.is_sent.set(true);
        rounds(connection, &self.tool.name, arguments, &meta, &listener).await
    }
}

/// A stateless server may ask to be called again, with its state and with answers to its questions.
pub async fn rounds(
    connection: &mut Connection,
    tool: &str,
    arguments: &Value,
    meta: &Value,
    listener: Listener<'_>,
) -> Result<Value, Fault> {
    let mut params = Map::new();
    for _ in 0..MOST_ROUNDS {
        let call = [("name", json!(tool)), ("arguments", arguments.clone()), ("_meta", meta.clone())];
        params.extend(call.map(|(name, value)| (name.to_owned(), value)));
        let result = output::parse(connection.request("tools/call", params, listener).await?.get())?;
        params = match at(&result, "/resultType").as_str() {
            None | Some("complete") => return Ok(result),
            Some("input_required") => follow_up(&result)?,
            Some(other) => return Err(Fault::Odd(format!("its result has the unknown type {other:?}"))),
        };
    }
    Err(Fault::Odd(format!("it still wanted input after {MOST_ROUNDS} rounds")))
}

/// Nobody is there to fill in a form, so each is declined.
fn follow_up(result: &Value) -> Result<Map<String, Value>, Fault> {
    let mut params = Map::new();
    if let Some(requests) = at(result, "/inputRequests").as_object() {
        let decline = |(name, request): (&String, &Value)| match at(request, "/method") {
            method if method == "elicitation/create" => Ok((name.clone(), json!({ "action": "decline" }))),
            method => Err(Fault::Odd(format!("it needs {method}, which this client does not offer"))),
        };
        params.insert("inputResponses".into(), requests.iter().map(decline).collect::<Result<_, _>>()?);
    }
    params.extend(result.get("requestState").map(|state| ("requestState".to_owned(), state.clone())));
    Ok(params)
}
