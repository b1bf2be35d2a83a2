//! The attached machines, in the object that lists the owner's MCP sessions. End users' sessions are listed
//! elsewhere, so none of them can reach a machine by naming its directory.

use std::collections::BTreeMap;
use std::ops::Range;

use everturn::storage::{Scan, Storage, Write};
use everturn::{Error, resolve_path};
use everturn_attach::protocol::{FromRegistry, ToRegistry};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use wasm_bindgen::JsValue;
use worker::{ResponseBuilder, State, WebSocket};

use super::RegistryMessage;
use crate::input::{frame_bytes, hold_frame};
use crate::reply::{self, Refusal, Reply};
use crate::{json, mcp, platform};

const REPORTS: Range<&str> = "m/".."m0";

/// Stored with a socket once it has said hello.
#[derive(Serialize, Deserialize)]
struct Member {
    process: String,
    host: String,
    directories: Vec<String>,
}

impl Member {
    fn serves(&self, cwd: &str) -> bool {
        let cwd = resolve_path("/", cwd).unwrap_or_default();
        self.directories.iter().any(|directory| {
            let rest = cwd.strip_prefix(directory.trim_end_matches('/'));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    }

    fn overlaps(&self, other: &Self) -> bool {
        let reaches = |a: &Self, b: &Self| b.directories.iter().any(|directory| a.serves(directory));
        reaches(self, other) || reaches(other, self)
    }
}

/// It outlasts its machine, since a server's last words are what people look for.
#[derive(Serialize, Deserialize)]
struct Report {
    process: String,
    host: String,
    servers: BTreeMap<String, Value>,
}

pub struct Registry(State);

impl Registry {
    pub fn new(state: State) -> Self {
        Self(state)
    }

    pub fn answer(&self, storage: &dyn Storage, message: RegistryMessage) -> Reply {
        match message {
            RegistryMessage::Connect => {
                let (client, _) = platform::accept_socket(&self.0)?;
                platform::answer_pings(&self.0)?;
                Ok(ResponseBuilder::new().with_status(101).with_websocket(client).empty())
            }
            RegistryMessage::Servers => reply::json(200, &self.servers(storage)?),
        }
    }

    /// Returns whether a machine serves it.
    pub fn opened(&self, session: &str, cwd: &str) -> bool {
        let opened = FromRegistry::Opened { session: session.to_owned(), cwd: cwd.to_owned() };
        self.members().any(|(socket, member)| member.serves(cwd) && socket.send(&opened).is_ok())
    }

    pub fn closed(&self, session: &str) {
        for (socket, _) in self.members().filter(|(_, member)| !member.directories.is_empty()) {
            let _ = socket.send(&FromRegistry::Closed { session: session.to_owned() });
        }
    }

    pub fn receive(&self, storage: &dyn Storage, socket: &WebSocket, frame: &JsValue) {
        let applied = frame_bytes(frame)
            .and_then(hold_frame)
            .map_err(Refusal::into_error)
            .and_then(|frame| self.apply(storage, socket, json::parse(&frame.bytes)?));
        if let Err(error) = applied {
            dismiss(socket, (!error.is_transient()).then_some(error.message));
        }
    }

    fn apply(&self, storage: &dyn Storage, socket: &WebSocket, message: ToRegistry) -> everturn::Result<()> {
        match message {
            ToRegistry::Hello { process, host, directories, take_over } => {
                let new = Member { process, host, directories };
                for (socket, other) in self.members() {
                    if other.process == new.process {
                        dismiss(&socket, None);
                    } else if other.overlaps(&new) && take_over {
                        dismiss(&socket, Some(format!("{} has taken over", new.host)));
                    } else if other.overlaps(&new) {
                        let directory = other.directories.first().map_or("", String::as_str);
                        return Err(Error::invalid(format!(
                            "{} serves the MCP sessions under {directory} already; --take-over replaces it",
                            other.host
                        )));
                    }
                }
                socket.serialize_attachment(serde_json::to_string(&new)?).map_err(Error::invalid)?;
                let sessions = mcp::open_sessions(storage)?.into_iter().filter(|(_, cwd)| new.serves(cwd));
                let _ = socket.send(&FromRegistry::Welcome { sessions: sessions.collect() });
                Ok(())
            }
            ToRegistry::Report { servers } => {
                let Member { process, host, .. } =
                    member(socket).ok_or_else(|| Error::invalid("say hello first"))?;
                let key = format!("{}{process}", REPORTS.start);
                let mut writes = Vec::new();
                if storage.record(&key)?.is_none() {
                    let gone = self.reports(storage)?.into_iter().filter(|(_, is_connected)| !is_connected);
                    writes.extend(
                        gone.map(|(old, _)| Write::Delete {
                            key: format!("{}{}", REPORTS.start, old.process),
                        }),
                    );
                }
                writes
                    .push(Write::Put { key, value: serde_json::to_vec(&Report { process, host, servers })? });
                storage.write(writes)
            }
        }
    }

    fn members(&self) -> impl Iterator<Item = (WebSocket, Member)> {
        self.0
            .get_websockets()
            .into_iter()
            .filter_map(|socket| member(&socket).map(|member| (socket, member)))
    }

    /// Each with whether its machine is connected.
    fn reports(&self, storage: &dyn Storage) -> everturn::Result<Vec<(Report, bool)>> {
        let connected: Vec<String> = self.members().map(|(_, member)| member.process).collect();
        let read = |(_, bytes): (String, Vec<u8>)| {
            let report: Report = serde_json::from_slice(&bytes)?;
            let is_connected = connected.contains(&report.process);
            Ok((report, is_connected))
        };
        storage.records(REPORTS, Scan::ALL)?.into_iter().map(read).collect()
    }

    fn servers(&self, storage: &dyn Storage) -> everturn::Result<Vec<Map<String, Value>>> {
        let mut all = Vec::new();
        for (Report { host, servers, .. }, is_connected) in self.reports(storage)? {
            for (name, status) in servers {
                let mut server =
                    Map::from_iter([("name".into(), name.into()), ("host".into(), host.clone().into())]);
                server.extend(status.as_object().cloned().unwrap_or_default());
                if !is_connected {
                    server.insert("state".into(), "offline".into());
                }
                all.push(server);
            }
        }
        Ok(all)
    }
}

fn member(socket: &WebSocket) -> Option<Member> {
    serde_json::from_str(&socket.deserialize_attachment::<String>().ok()??).ok()
}

/// With a reason the machine stays away, and without one it connects again.
fn dismiss(socket: &WebSocket, reason: Option<String>) {
    reason.map(|message| socket.send(&FromRegistry::Refused { message }));
    platform::close_socket(socket);
}
