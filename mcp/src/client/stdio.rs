//! Servers that run as programs on an attached machine. The caller owns the process and passes its lines.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use everturn::http::{Http, Request, Response};
use everturn::{Error, Exposure, Result, Tool, ToolOutput};
use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::connection::{Connection, Session, Transport, answer_server};
use super::definition::Definition;
use super::fault::Fault;
use super::inbound::Message;
use super::{Choice, MOST_DIRECT_BYTES, MOST_DIRECT_TOOLS, Runtime, Server, Tools};
use super::{call, catalogue, config, output};
use crate::protocol::at;

/// One of a server's tools.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    definition: Definition,
    /// Whether a person must approve its calls.
    pub needs_approval: bool,
}

impl Listed {
    /// The server's name for it.
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// Whether a conversation that made this choice has it.
    pub fn fits(&self, choice: &Choice) -> bool {
        choice.enabled != Some(false) && choice.allows(self.name(), self.definition.is_read_only)
    }

    /// The tool that the model is offered.
    pub fn into_tool(self, server: &str, run: impl Fn(Map<String, Value>) -> ToolOutput + 'static) -> Tool {
        let name = self.definition.offered_name(server);
        let Definition { description, parameters, .. } = self.definition;
        Tool::from_schema(&name, description, parameters, async move |_, arguments| Ok(run(arguments)))
    }
}

/// Direct while these are few and small, and otherwise deferred.
pub fn exposure<'a>(tools: impl Iterator<Item = &'a Listed>) -> Exposure {
    let (count, bytes) = tools.fold((0, 0), |(count, bytes), tool| (count + 1, bytes + tool.definition.size));
    if count <= MOST_DIRECT_TOOLS && bytes <= MOST_DIRECT_BYTES {
        Exposure::Direct
    } else {
        Exposure::Deferred
    }
}

/// Refuses a name that could not begin a tool's.
pub fn check_name(name: &str) -> Result<()> {
    config::check_name(name)
}

/// What a server has.
pub struct Offered {
    /// The revision that it speaks.
    pub protocol_version: Option<String>,
    /// Sorted by name.
    pub tools: Vec<Listed>,
    /// Tools that are left out, and names in `approval` that it does not have.
    pub warnings: Vec<String>,
}

/// The client of one process.
pub struct Client {
    pipe: Pipe,
    runtime: Rc<dyn Runtime>,
    session: RefCell<Session>,
}

impl Client {
    /// `write` sends the server one line.
    pub fn new(write: impl Fn(String) + 'static, runtime: Rc<dyn Runtime>) -> Self {
        let lines = Lines { write: Box::new(write), awaited: RefCell::default() };
        let session = RefCell::new(Session::new(Transport::StreamableHttp));
        Self { pipe: Pipe(Rc::new(lines)), runtime, session }
    }

    /// Takes a line from the server, and returns whether that says its tools have changed.
    pub fn receive(&self, line: &[u8]) -> Result<bool> {
        let message = Message::read(line)?;
        let Pipe(lines) = &self.pipe;
        match (message.method.as_deref(), &message.id) {
            (Some(method), Value::Null) => return Ok(method == "notifications/tools/list_changed"),
            (Some(method), asked) => (lines.write)(answer_server(method, asked).to_string()),
            (None, id) => {
                let asker = lines.awaited.borrow_mut().remove(&id.to_string());
                asker.map(|asker| asker.send(line.to_vec()));
            }
        }
        Ok(false)
    }

    /// Makes the handshake if it has not been made, and lists the tools.
    pub async fn list(&self, approval: &Tools, secrets: &[String]) -> Result<Offered> {
        let mut connection = self.connection();
        let fetched = async {
            // The handshake is tried first, since some older servers exit on anything else.
            match connection.open().await {
                Err(Fault::Rpc(_)) => connection.session = Session::new(Transport::Stateless),
                opened => opened?,
            }
            catalogue::list(&mut connection, secrets).await
        };
        let (catalogue, _) =
            fetched.await.map_err(|fault| Error::failed(fault.describe(&everturn::Secrets::new(secrets))))?;
        self.session.replace(connection.session);
        let warnings = catalogue.warnings(approval.names().iter());
        let guarded = catalogue.guarded(approval);
        let listed = |definition: Definition| Listed {
            needs_approval: guarded.contains(&definition.name),
            definition,
        };
        let tools = catalogue.tools.into_iter().map(listed).collect();
        Ok(Offered { protocol_version: catalogue.protocol_version, tools, warnings })
    }

    /// Calls a tool with the model's arguments. Dropping the future cancels the call.
    pub async fn call(
        &self,
        tool: &Listed,
        arguments: Map<String, Value>,
        meta: &Value,
    ) -> Result<ToolOutput> {
        let arguments = tool.definition.own_arguments(arguments);
        let result = call::rounds(&mut self.connection(), tool.name(), &arguments, meta, &|_, _| {}).await;
        result.map(output::read).map_err(|fault| match fault {
            Fault::Rpc(_) => Error::invalid(fault),
            _ => Error::failed(fault),
        })
    }

    fn connection(&self) -> Connection {
        let (session, pipe) = (self.session.borrow().clone(), Rc::new(self.pipe.clone()));
        Connection::new(&Server::default(), session, pipe, Rc::clone(&self.runtime))
    }
}

/// Makes the lines look like a server that answers each POST with JSON.
#[derive(Clone)]
struct Pipe(Rc<Lines>);

struct Lines {
    write: Box<dyn Fn(String)>,
    /// By the request's id.
    awaited: RefCell<BTreeMap<String, oneshot::Sender<Vec<u8>>>>,
}

/// Cancels its request if it is dropped before the answer comes.
struct Asked(Rc<Lines>, Value);

impl Drop for Asked {
    fn drop(&mut self) {
        let Self(lines, id) = self;
        if lines.awaited.borrow_mut().remove(&id.to_string()).is_some() {
            let params = json!({ "requestId": id });
            (lines.write)(json!({ "jsonrpc": "2.0", "method": CANCELLED, "params": params }).to_string());
        }
    }
}

const CANCELLED: &str = "notifications/cancelled";

impl Http for Pipe {
    fn send(&self, request: Request) -> LocalBoxFuture<'static, Result<Response>> {
        let lines = Rc::clone(&self.0);
        async move {
            let message: Value = serde_json::from_slice(&request.body)?;
            // `Asked` sends that, in every revision.
            if at(&message, "/method") != CANCELLED {
                (lines.write)(message.to_string());
            }
            let mut body = Vec::new();
            if let Some(id) = message.get("id") {
                let (asker, answer) = oneshot::channel();
                lines.awaited.borrow_mut().insert(id.to_string(), asker);
                let _asked = Asked(lines, id.clone());
                body = answer.await.map_err(Error::failed)?;
            }
            Ok(Response {
                status: 200,
                headers: Box::new(|_| None),
                body: stream::iter([Ok(body)]).boxed_local(),
            })
        }
        .boxed_local()
    }
}
