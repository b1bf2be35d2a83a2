//! One call of a server's tool.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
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
const MOST_SESSIONS: usize = 1024;

/// A conversation, and the user in it.
type Owner = (String, Option<String>);

/// Open sessions, the least recently used first. A server may keep state in one, so none is shared.
#[derive(Default)]
pub struct Sessions(RefCell<VecDeque<(Owner, Session)>>);

impl Sessions {
    fn find(&self, owner: &Owner) -> Option<Session> {
        let mut sessions = self.0.borrow_mut();
        let index = sessions.iter().rposition(|(other, _)| other == owner)?;
        let used = sessions.remove(index)?;
        sessions.push_back(used.clone());
        Some(used.1)
    }

    fn keep(&self, owner: Owner, session: Session) {
        let mut sessions = self.0.borrow_mut();
        sessions.push_back((owner, session));
        if sessions.len() > MOST_SESSIONS {
            sessions.pop_front();
        }
    }

    fn forget(&self, lost: &Session) {
        self.0.borrow_mut().retain(|(_, session)| session != lost);
    }
}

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
            Ok(result) => return Ok(output::read(&result)),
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

    async fn send(&self, arguments: &Value) -> Result<Value, Fault> {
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
        let Remote { server, runtime, sessions, .. } = self.remote;
        let owner = (self.cx.conversation_id().to_owned(), self.cx.user().map(str::to_owned));
        // The old transport's session is its stream, and an idle conversation keeps no stream open.
        let lasts = self.transport == Transport::StreamableHttp;
        let kept = sessions.find(&owner).filter(|_| lasts);
        let is_new = kept.is_none();
        let session = kept.unwrap_or_else(|| Session::new(self.transport));
        let mut connection = Connection::new(server, session, self.cx.http(), Rc::clone(runtime));
        connection.headers.extend(caller_headers(self.cx)?);
        connection.open().await?;
        if lasts && is_new {
            // Parallel calls race, since a lock could be left held by an object that was evicted.
            match sessions.find(&owner) {
                Some(winner) => {
                    connection.end_session();
                    connection.session = winner;
                }
                None => sessions.keep(owner, connection.session.clone()),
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
        let listener =
            |note: &Value| match (at(note, "/method").as_str(), at(note, "/params/message").as_str()) {
                (Some("notifications/progress"), Some(message)) => self.cx.progress(&format!("{message}\n")),
                (Some("notifications/tools/list_changed"), _) => self.remote.note(Topic::Changed),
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
        let result = connection.request("tools/call", params, listener).await?;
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
