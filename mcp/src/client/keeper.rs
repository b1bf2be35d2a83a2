//! Keeps one server's catalogue and state for all conversations.
//!
//! It has no timer. Being asked for a catalogue that is due starts a refresh, and the asker gets the old one.

use std::cell::RefCell;
use std::rc::Rc;

use everturn::Result;
use everturn::http::Http;
use everturn::storage::{Storage, Write};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::catalogue::{self, Catalogue};
use super::config::millis;
use super::connection::{Connection, Session, Transport};
use super::fault::Fault;
use super::{Runtime, Server, within};

const STATE: &str = "mcp/state";
const CATALOGUE: &str = "mcp/catalogue";
const RECENT_ERRORS: usize = 10;
const FETCH_MS: u64 = 30_000;
/// Servers often give a `ttlMs` of 0, and following that would mean a fetch for each turn.
const SHORTEST_TTL_MS: u64 = 30_000;
/// How long an asker may go without asking again, and so how late a change can reach it.
const LONGEST_LEASE_MS: u64 = 10_000;
const LEASE_WHILE_FETCHING_MS: u64 = 250;

/// A message to a server's [`Keeper`]. It carries the configuration, so the keeper needs none of its own.
#[derive(Serialize, Deserialize)]
pub struct Inquiry {
    /// The server.
    pub server: Server,
    /// What to mask in all that the server says.
    pub secrets: Vec<String>,
    /// What is wanted.
    pub topic: Topic,
}

/// What a [`Keeper`] can be asked.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// The catalogue, unless it still has this digest.
    Catalogue(Option<String>),
    /// Note that a call failed like this.
    Failed(String),
    /// Note that the server says its tools have changed.
    Changed,
    /// The state, for people.
    Status,
    /// The same, after fetching the catalogue anew.
    Refresh,
}

impl Inquiry {
    /// Names the keeper. Another URL is another server, whose tools must not be offered for this one.
    pub fn keeper(&self, name: &str) -> String {
        format!("mcp/{name}/{}", digest(self.server.url.as_bytes()))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Lease {
    pub digest: Option<String>,
    pub catalogue: Option<Box<RawValue>>,
    pub lasts_ms: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    /// Of the stored catalogue.
    digest: Option<String>,
    /// A digest of the headers last tried, so that a new token is tried at once.
    headers: String,
    tried_at: Option<u64>,
    refreshed_at: Option<u64>,
    ttl_ms: Option<u64>,
    is_failing: bool,
    has_changed: bool,
    errors: Vec<Problem>,
}

#[derive(Serialize, Deserialize)]
struct Problem {
    at: u64,
    message: String,
}

impl State {
    fn due_at(&self, server: &Server) -> u64 {
        let Some(tried_at) = self.tried_at.filter(|_| self.headers == headers_digest(server)) else {
            return 0;
        };
        let lifetime =
            millis(server.refresh_seconds).min(self.ttl_ms.unwrap_or(u64::MAX).max(SHORTEST_TTL_MS));
        let pause = match (self.is_failing, self.has_changed) {
            (true, _) => millis(server.reconnect_seconds),
            (_, true) => 0,
            _ => lifetime,
        };
        tried_at.saturating_add(pause)
    }

    fn fail(&mut self, at: u64, message: String) {
        self.is_failing = true;
        self.errors.insert(0, Problem { at, message });
        self.errors.truncate(RECENT_ERRORS);
    }
}

/// When it began, and its end.
type Fetching = (u64, Shared<LocalBoxFuture<'static, ()>>);

/// The keeper of one server. Clones share it.
#[derive(Clone)]
pub struct Keeper {
    storage: Rc<dyn Storage>,
    http: Rc<dyn Http>,
    runtime: Rc<dyn Runtime>,
    fetching: Rc<RefCell<Option<Fetching>>>,
}

impl Keeper {
    /// Reads nothing yet.
    pub fn new(storage: Rc<dyn Storage>, http: Rc<dyn Http>, runtime: Rc<dyn Runtime>) -> Self {
        Self { storage, http, runtime, fetching: Rc::default() }
    }

    /// Answers in JSON.
    pub async fn answer(&self, inquiry: Inquiry) -> Result<Vec<u8>> {
        let Inquiry { server, secrets, topic } = inquiry;
        let answer = match topic {
            Topic::Catalogue(known) => {
                self.freshen(&server, secrets).await?;
                return Ok(serde_json::to_vec(&self.lease(&server, known)?)?);
            }
            Topic::Failed(message) => {
                json!(self.change(Vec::new(), |state| state.fail(self.runtime.now(), message))?)
            }
            Topic::Changed => json!(self.change(Vec::new(), |state| state.has_changed = true)?),
            Topic::Status => {
                self.freshen(&server, secrets).await?;
                self.status(&server)?
            }
            Topic::Refresh => {
                // One that began earlier may have missed the change that the caller knows of.
                let earlier = self.fetching.borrow().clone();
                if let Some((_, earlier)) = earlier {
                    earlier.await;
                }
                self.refresh(server.clone(), secrets).1.await;
                self.status(&server)?
            }
        };
        Ok(answer.to_string().into())
    }

    /// Starts a refresh if one is due. It waits, briefly, only if the server has never been tried.
    async fn freshen(&self, server: &Server, secrets: Vec<String>) -> Result<()> {
        let state = self.state()?;
        if state.due_at(server) <= self.runtime.now() {
            let (began, ended) = self.refresh(server.clone(), secrets);
            let patience = (began + millis(server.startup_seconds)).saturating_sub(self.runtime.now());
            if state.digest.is_none() && state.headers != headers_digest(server) && patience > 0 {
                within(&*self.runtime, patience, ended).await;
            }
        }
        Ok(())
    }

    fn lease(&self, server: &Server, known: Option<String>) -> Result<Lease> {
        let state = self.state()?;
        let lasts_ms = state.due_at(server).saturating_sub(self.runtime.now());
        let stored = if state.digest == known { None } else { self.storage.record(CATALOGUE)? };
        Ok(Lease {
            catalogue: stored.map(|bytes| serde_json::from_slice(&bytes)).transpose()?,
            digest: state.digest,
            lasts_ms: lasts_ms.clamp(LEASE_WHILE_FETCHING_MS, LONGEST_LEASE_MS),
        })
    }

    /// Starts a fetch unless one is going.
    fn refresh(&self, server: Server, secrets: Vec<String>) -> Fetching {
        if let Some(fetching) = self.fetching.borrow().clone() {
            return fetching;
        }
        let keeper = self.clone();
        let fetch = async move {
            // If storage fails the catalogue stays due, and the next asker starts again.
            let _ = keeper.fetch(&server, &secrets).await;
            keeper.fetching.take();
        };
        let fetching = (self.runtime.now(), fetch.boxed_local().shared());
        self.fetching.replace(Some(fetching.clone()));
        self.runtime.spawn(fetching.1.clone().boxed_local());
        fetching
    }

    async fn fetch(&self, server: &Server, secrets: &[String]) -> Result<()> {
        let session = Session::new(Transport::Stateless);
        let mut connection =
            Connection::new(server, session, Rc::clone(&self.http), Rc::clone(&self.runtime));
        let limit = FETCH_MS.min(millis(server.timeout_seconds));
        let fetched = within(&*self.runtime, limit, catalogue::fetch(&mut connection, secrets)).await;
        connection.end_session();
        let fetched =
            fetched.unwrap_or_else(|| Err(Fault::Lost(format!("it listed no tools in {} s", limit / 1000))));
        let (now, mut writes) = (self.runtime.now(), Vec::new());
        let outcome = match fetched {
            Ok((catalogue, ttl_ms)) => {
                let value = serde_json::to_vec(&catalogue)?;
                let digest = Some(digest(&value));
                if digest != self.state()?.digest {
                    writes.push(Write::Put { key: CATALOGUE.into(), value });
                }
                Ok((digest, ttl_ms))
            }
            Err(fault) => Err(fault.describe(&everturn::Secrets::new(secrets))),
        };
        self.change(writes, |state| {
            (state.tried_at, state.headers, state.has_changed) = (Some(now), headers_digest(server), false);
            match outcome {
                Ok(fresh) => {
                    ((state.digest, state.ttl_ms), state.refreshed_at, state.is_failing) =
                        (fresh, Some(now), false)
                }
                Err(message) => state.fail(now, message),
            }
        })
    }

    fn status(&self, server: &Server) -> Result<Value> {
        let (state, stored) = (self.state()?, self.storage.record(CATALOGUE)?);
        let catalogue = stored.map(|bytes| serde_json::from_slice::<Catalogue>(&bytes)).transpose()?;
        let tools: Vec<&String> = catalogue.iter().flat_map(|it| &it.tools).map(|tool| &tool.name).collect();
        let named = server
            .approval
            .names()
            .iter()
            .chain(server.replay_safe.names())
            .chain(server.tools.iter().flatten());
        let warnings = catalogue.as_ref().map(|it| it.warnings(named)).unwrap_or_default();
        let condition = match (state.is_failing, &catalogue) {
            (true, _) => "failing",
            (_, Some(_)) => "ready",
            (_, None) => "connecting",
        };
        Ok(json!({
            "state": condition,
            "transport": catalogue.as_ref().map(|it| it.transport),
            "protocol_version": catalogue.as_ref().map(|it| &it.protocol_version),
            "refreshed_at": state.refreshed_at,
            "tools": tools,
            "warnings": warnings,
            "errors": state.errors,
        }))
    }

    fn state(&self) -> Result<State> {
        Ok(self
            .storage
            .record(STATE)?
            .map(|bytes| serde_json::from_slice(&bytes))
            .transpose()?
            .unwrap_or_default())
    }

    fn change(&self, mut writes: Vec<Write>, change: impl FnOnce(&mut State)) -> Result<()> {
        let mut state = self.state()?;
        change(&mut state);
        writes.push(Write::Put { key: STATE.into(), value: serde_json::to_vec(&state)? });
        self.storage.write(writes)
    }
}

pub(super) fn digest(bytes: &[u8]) -> String {
    format!("{:016x}", xxh3_64(bytes))
}

fn headers_digest(server: &Server) -> String {
    digest(json!(server.headers).to_string().as_bytes())
}
