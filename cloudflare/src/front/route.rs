//! The HTTP API's routes, as operations.

use std::borrow::Cow;
use std::cell::RefCell;
use std::str::FromStr;

use everturn::{ConversationId, limits};
use everturn_extensions::memory::Request as Memory;
use percent_encoding::percent_decode_str;
use worker::Request;

use super::listing::ListRequest;
use crate::access::check_user;
use crate::chat::ChatRoute;
use crate::input::check_id;
use crate::mcp::McpRoute;
use crate::operation::{McpOperation, Operation, SUBPROTOCOL, Upkeep, Watcher};
use crate::reply::{Refusal, Reply};

const METHODS: [&str; 4] = ["GET", "PUT", "POST", "DELETE"];

pub enum Route {
    Conversation { id: String, operation: Operation, wait: bool },
    List(ListRequest),
    Chat(ChatRoute),
    Mcp(McpRoute),
    Machines,
    Me,
    Doctor,
    Gc,
    MintToken,
    Project(String, Memory),
    User(String),
    DeleteUser(String),
}

struct Parts<'a> {
    request: &'a Request,
    query: &'a str,
    /// The parameters that the route has asked for.
    known: RefCell<Vec<&'static str>>,
}

impl Route {
    pub fn of(request: &Request, target: &str) -> Reply<Self> {
        let method = request.inner().method();
        let (address, query) = target.split_once('?').unwrap_or((target, ""));
        let segments =
            address.trim_end_matches('/').split('/').map(|segment| percent_decode_str(segment).decode_utf8());
        let segments: Vec<Cow<'_, str>> =
            segments.collect::<Result<_, _>>().map_err(|_| Refusal::invalid("the path is not UTF-8"))?;
        let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        let parts = Parts { request, query, known: RefCell::default() };
        let route = parts.route(&method, &segments)?.ok_or_else(|| {
            let allowed =
                METHODS.into_iter().filter(|other| !matches!(parts.route(other, &segments), Ok(None)));
            match allowed.collect::<Vec<_>>().join(", ") {
                none if none.is_empty() => Refusal::new(404, "not_found", "there is no such route"),
                allowed => Refusal::wrong_method(allowed),
            }
        })?;
        parts.check_query().map(|()| route)
    }
}

impl Parts<'_> {
    fn route(&self, method: &str, path: &[&str]) -> Reply<Option<Route>> {
        let user = |name: &str| check_user(name).map(|()| name.to_owned());
        let project = |name: &str, request| Route::Project(name.to_owned(), request);
        Ok(Some(match (method, path) {
            (_, ["v1", "conversations", id, rest @ ..]) => {
                let Some(operation) = self.operation(method, id, rest)? else { return Ok(None) };
                let can_wait = matches!(operation, Operation::Submit | Operation::Submission(_));
                let wait = can_wait && self.parameter("wait")?.unwrap_or(false);
                Route::Conversation { id: check_id((*id).to_owned())?, operation, wait }
            }
            ("GET", ["v1", "conversations"]) => Route::List(ListRequest {
                limit: self.parameter("limit")?,
                cursor: self.parameter("cursor")?,
                // An empty name is refused, since leaving the filter out would list everyone's.
                user: self.text("user").map(Cow::into_owned),
            }),
            ("POST", ["v1", "chat"]) => Route::Chat(ChatRoute::Send),
            ("GET", ["v1", "chat", id, "stream"]) => Route::Chat(ChatRoute::Resume((*id).to_owned())),
            ("GET", ["v1", "chat", id, "messages"]) => Route::Chat(ChatRoute::Messages {
                id: (*id).to_owned(),
                before: self.parameter("before")?,
                limit: self.parameter("limit")?,
            }),
            ("POST", ["v1", "chat", id, "stop"]) => Route::Chat(ChatRoute::Stop((*id).to_owned())),
            ("POST", ["mcp"]) => Route::Mcp(McpRoute::Endpoint),
            ("GET", ["v1", "mcp"]) => Route::Mcp(McpRoute::Servers),
            ("POST", ["v1", "mcp", name, "refresh"]) => Route::Mcp(McpRoute::Refresh((*name).to_owned())),
            ("GET", ["v1", "attach"]) => self.require_socket().map(|()| Route::Machines)?,
            ("GET", ["v1", "projects", name]) => project(name, Memory::Contents),
            ("DELETE", ["v1", "projects", name]) => project(name, Memory::Clear),
            ("DELETE", ["v1", "projects", name, "notes", id]) => {
                project(name, Memory::RemoveNote((*id).to_owned()))
            }
            ("DELETE", ["v1", "projects", name, "summaries", id]) => {
                project(name, Memory::RemoveSummary((*id).to_owned()))
            }
            ("GET", ["v1", "doctor"]) => Route::Doctor,
            ("POST", ["v1", "gc"]) => Route::Gc,
            ("GET", ["v1", "me"]) => Route::Me,
            ("POST", ["v1", "tokens"]) => Route::MintToken,
            ("GET", ["v1", "users", name]) => Route::User(user(name)?),
            ("DELETE", ["v1", "users", name]) => Route::DeleteUser(user(name)?),
            _ => return Ok(None),
        }))
    }

    fn operation(&self, method: &str, id: &str, path: &[&str]) -> Reply<Option<Operation>> {
        let child = |number: &str| {
            number.parse().map(ConversationId).map_err(|_| Refusal::invalid("a sub-agent's id is a number"))
        };
        Ok(Some(match (method, path) {
            ("GET", []) => Operation::View(ConversationId::ROOT),
            ("PUT", []) => Operation::Configure,
            ("DELETE", []) => Operation::Delete,
            ("POST", ["messages"]) => Operation::Submit,
            ("GET", ["submissions", id]) => Operation::Submission((*id).to_owned()),
            ("GET", ["entries"]) => self.entries(ConversationId::ROOT)?,
            ("GET", ["events"]) => self.watch()?,
            ("GET", ["attach"]) => self.attach()?,
            ("POST", ["abort"]) => Operation::Abort,
            ("POST", ["pause"]) => Operation::SetPaused(true),
            ("POST", ["resume"]) => Operation::SetPaused(false),
            ("POST", ["reset"]) => Operation::Reset,
            ("POST", ["rewind"]) => Operation::Rewind,
            ("POST", ["compact"]) => Operation::Compact,
            ("POST", ["fork"]) => Operation::ForkFrom(id.to_owned()),
            ("POST", ["approvals", id]) => Operation::Decide(id.parse()?),
            ("GET", ["mcp"]) => Operation::Mcp(McpOperation::Choices),
            ("PUT", ["mcp", name]) => Operation::Mcp(McpOperation::Choose((*name).to_owned())),
            ("GET", ["export"]) => Operation::Upkeep(Upkeep::Export),
            ("POST", ["import"]) => Operation::Upkeep(Upkeep::Import {
                cursor: self.parameter("cursor")?,
                more: self.parameter("more")?.unwrap_or(false),
            }),
            ("POST", ["doctor"]) => Operation::Upkeep(Upkeep::Check),
            ("GET", ["tasks"]) => Operation::Tasks,
            ("POST", ["tasks", id, "abort"]) => Operation::AbortTask(id.parse()?),
            ("POST", ["tasks", id, "signals", name]) => Operation::Signal {
                task: id.parse()?,
                name: (*name).to_owned(),
                idempotency_key: self.header("idempotency-key"),
            },
            ("GET", ["children", number]) => Operation::View(child(number)?),
            ("GET", ["children", number, "entries"]) => self.entries(child(number)?)?,
            ("GET", ["files"]) => Operation::ListFiles(self.parameter("directory")?.unwrap_or_default()),
            ("GET", ["files", path @ ..]) => Operation::Download(path.join("/")),
            ("PUT", ["files", path @ ..]) if !path.is_empty() => Operation::Upload(path.join("/")),
            ("DELETE", ["files", path @ ..]) if !path.is_empty() => Operation::RemoveFile(path.join("/")),
            ("PUT", ["schedules", name]) => Operation::SetSchedule((*name).to_owned()),
            ("DELETE", ["schedules", name]) => Operation::CancelSchedule((*name).to_owned()),
            _ => return Ok(None),
        }))
    }

    fn entries(&self, of: ConversationId) -> Reply<Operation> {
        let (after, before, limit) =
            (self.parameter("after")?, self.parameter("before")?, self.parameter("limit")?);
        Ok(Operation::Entries { of, after, before, limit })
    }

    fn is_socket(&self) -> bool {
        self.header("upgrade").is_some_and(|upgrade| upgrade.eq_ignore_ascii_case("websocket"))
    }

    fn require_socket(&self) -> Reply<()> {
        self.is_socket().then_some(()).ok_or_else(|| Refusal::invalid("this route takes only a WebSocket"))
    }

    fn attach(&self) -> Reply<Operation> {
        self.require_socket()?;
        let process: Option<String> = self.parameter("process")?;
        let process = process
            .filter(|id| id.len() <= limits::NAME)
            .ok_or_else(|| Refusal::invalid("`process` must name the machine's process"))?;
        Ok(Operation::Watch { watcher: Watcher::Machine(process), after: None, subprotocol: false })
    }

    fn watch(&self) -> Reply<Operation> {
        let is_socket = self.is_socket();
        let offered = self.header("sec-websocket-protocol").unwrap_or_default();
        // An EventSource reconnects to its first URL, so its header is the newer of the two.
        let resumed = self.header("last-event-id").and_then(|seq| seq.parse().ok());
        Ok(Operation::Watch {
            watcher: if is_socket { Watcher::Client } else { Watcher::EventStream },
            after: resumed.or(self.parameter("after")?),
            subprotocol: is_socket && offered.split(',').any(|protocol| protocol.trim() == SUBPROTOCOL),
        })
    }

    fn header(&self, name: &str) -> Option<String> {
        self.request.headers().get(name).ok().flatten()
    }

    /// A mistyped filter that was ignored would give more than was asked for.
    fn check_query(&self) -> Reply<()> {
        let (known, mut seen) = (self.known.borrow(), Vec::new());
        for (name, _) in form_urlencoded::parse(self.query.as_bytes()) {
            if seen.contains(&name) {
                return Err(Refusal::invalid(format!("the query parameter `{name}` is given twice")));
            }
            if !known.contains(&&*name) {
                let takes = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                return Err(Refusal::invalid(format!(
                    "unknown query parameter `{name}`; this route takes {takes}"
                )));
            }
            seen.push(name);
        }
        Ok(())
    }

    fn text(&self, name: &'static str) -> Option<Cow<'_, str>> {
        self.known.borrow_mut().push(name);
        form_urlencoded::parse(self.query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// An empty value is no value.
    fn parameter<T: FromStr<Err: std::fmt::Display>>(&self, name: &'static str) -> Reply<Option<T>> {
        let value = self.text(name).filter(|value| !value.is_empty());
        let parsed = value
            .map(|value| value.parse().map_err(|error| Refusal::invalid(format!("{name}={value}: {error}"))));
        parsed.transpose()
    }
}
