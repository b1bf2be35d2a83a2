//! An extension that gives conversations the tools of MCP servers.
//!
//! Each server has one [`Keeper`], which fetches and stores its catalogue. The [`extension`] caches what the
//! keepers say, so share one among all the conversations of a process. Calls go straight to the server.

mod arguments;
mod call;
mod catalogue;
mod choices;
mod config;
mod connection;
mod definition;
mod fault;
mod inbound;
mod keeper;
mod mirror;
mod output;
mod sessions;
pub mod stdio;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

pub use choices::{Choice, Choices};
pub use config::{Offer, Server, Tools};
use everturn::{ConversationId, Cx, Error, Exposure, Extension, Result, Tool};
use futures::future::{Either, LocalBoxFuture, join_all, select};
pub use keeper::{Inquiry, Keeper, Topic};

use self::call::Call;
use self::catalogue::Catalogue;
use self::config::millis;
use self::connection::Transport;
use self::definition::Definition;
use self::keeper::Lease;
use self::sessions::{Closing, Remotes, Sessions};

/// Past either of these, tools whose exposure is `auto` are deferred.
const MOST_DIRECT_TOOLS: usize = 30;
const MOST_DIRECT_BYTES: usize = 24 * 1024;
/// For a keeper's answer, besides the time that it may wait for a first catalogue.
const KEEPER_MS: u64 = 10_000;

/// Time and background work, as the host provides them.
pub trait Runtime {
    /// Milliseconds since 1970.
    fn now(&self) -> u64;

    /// A timer.
    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()>;

    /// Random bits, for request ids.
    fn random(&self) -> u64;

    /// Runs work that nobody waits for. Losing it does no harm.
    fn spawn(&self, work: LocalBoxFuture<'static, ()>);
}

/// Hands an inquiry to the [`Keeper`] of this [name](Inquiry::keeper), and returns its answer.
pub type Courier = Rc<dyn Fn(String, Inquiry) -> LocalBoxFuture<'static, Result<Vec<u8>>>>;

/// The `mcp` extension, which is always on. `secrets` are masked in what is stored of the servers' words.
pub fn extension(
    servers: BTreeMap<String, Server>,
    secrets: &[String],
    runtime: &Rc<dyn Runtime>,
    courier: &Courier,
) -> Result<Extension> {
    let sources = servers.into_iter().map(|(name, server)| {
        server.check(&name)?;
        let is_sent =
            |secret: &&String| server.headers.values().chain([&server.url]).any(|it| it.contains(*secret));
        let secrets = secrets.iter().filter(is_sent).cloned().collect();
        let (runtime, courier) = (Rc::clone(runtime), Rc::clone(courier));
        let remote = Rc::new(Remote {
            name,
            server,
            secrets,
            runtime,
            courier,
            sessions: Sessions::default(),
            ask_at: Cell::new(0),
        });
        Ok(Source { remote, cached: RefCell::default() })
    });
    let sources: Rc<[Source]> = sources.collect::<Result<_>>()?;
    let remotes = Rc::new(Remotes(sources.iter().map(|source| Rc::clone(&source.remote)).collect()));
    let described = Rc::clone(&sources);
    let tools = async move |cx: Cx| {
        let uses = in_use(&sources, &cx).await?;
        Ok(uses
            .iter()
            .flat_map(|it| it.tools().map(|(_, tool)| tool.clone().exposure(it.exposure)))
            .collect())
    };
    // A model does not search for what it has no reason to expect.
    let hint = async move |cx: Cx| {
        let uses = in_use(&described, &cx).await?;
        let hidden =
            uses.iter().filter(|it| it.exposure == Exposure::Deferred && it.tools().next().is_some());
        Ok(match hidden.map(|it| it.remote.name.as_str()).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => names,
            names => format!("Use tool_search to find the tools of these MCP servers: {names}."),
        })
    };
    Ok(Extension::new("mcp")
        .always_on()
        .tools_from(tools)
        .section("servers", hint)
        .resource(remotes)
        .task::<Closing>()
        .before_delete(sessions::close_all))
}

/// A server, as one conversation uses it.
struct Use<'a> {
    remote: &'a Remote,
    choice: Choice,
    cached: Rc<Cached>,
    exposure: Exposure,
}

impl Use<'_> {
    fn tools(&self) -> impl Iterator<Item = &(Rc<Definition>, Tool)> {
        self.cached.tools.iter().filter(|(tool, _)| self.choice.allows(&tool.name, tool.is_read_only))
    }
}

async fn in_use<'a>(sources: &'a [Source], cx: &Cx) -> Result<Vec<Use<'a>>> {
    // The root's, so that a sub-agent gets no more than the conversation that started it.
    let Choices(mut choices) = cx.commit(|tx| tx.within(ConversationId::ROOT, |tx| tx.document())).await?;
    let chosen =
        sources.iter().map(|source| (source, choices.remove(&source.remote.name).unwrap_or_default()));
    let enabled = chosen.filter(|(source, choice)| choice.enabled.unwrap_or(source.remote.server.enabled));
    let mut uses = join_all(enabled.map(async |(source, choice)| Use {
        remote: &source.remote,
        choice,
        cached: source.current().await,
        exposure: Exposure::Deferred,
    }))
    .await;
    let automatic = uses.iter().filter(|it| it.remote.server.exposure == Offer::Auto).flat_map(Use::tools);
    let (count, bytes) = automatic.fold((0, 0), |(count, bytes), (tool, _)| (count + 1, bytes + tool.size));
    for it in &mut uses {
        it.exposure = match it.remote.server.exposure {
            Offer::Direct => Exposure::Direct,
            Offer::Auto if count <= MOST_DIRECT_TOOLS && bytes <= MOST_DIRECT_BYTES => Exposure::Direct,
            Offer::Auto | Offer::Deferred => Exposure::Deferred,
            Offer::ScriptsOnly => Exposure::ScriptsOnly,
        };
    }
    Ok(uses)
}

/// A configured server.
struct Remote {
    name: String,
    server: Server,
    secrets: Vec<String>,
    runtime: Rc<dyn Runtime>,
    courier: Courier,
    sessions: Sessions,
    /// Until then the cached catalogue is used as it is.
    ask_at: Cell<u64>,
}

impl Remote {
    fn ask(&self, topic: Topic) -> LocalBoxFuture<'static, Result<Vec<u8>>> {
        let inquiry = Inquiry { server: self.server.clone(), secrets: self.secrets.clone(), topic };
        (self.courier)(inquiry.keeper(&self.name), inquiry)
    }

    /// A tool and the transport, as the server has them now.
    async fn fetch_again(&self, tool: &str) -> Option<(Definition, Transport)> {
        self.ask(Topic::Refresh).await.ok()?;
        self.ask_at.set(0);
        let lease: Lease = serde_json::from_slice(&self.ask(Topic::Catalogue(None)).await.ok()?).ok()?;
        let Catalogue { transport, tools, .. } = serde_json::from_str(lease.catalogue?.get()).ok()?;
        Some((tools.into_iter().find(|it| it.name == tool)?, transport))
    }

    /// Tells the keeper something that may make the catalogue due.
    fn note(&self, topic: Topic) {
        let told = self.ask(topic);
        self.runtime.spawn(Box::pin(async move { drop(told.await) }));
        self.ask_at.set(0);
    }
}

struct Source {
    remote: Rc<Remote>,
    cached: RefCell<Rc<Cached>>,
}

#[derive(Default)]
struct Cached {
    digest: Option<String>,
    tools: Vec<(Rc<Definition>, Tool)>,
}

impl Source {
    /// A keeper that cannot be reached costs a conversation the newest tools, and not its answer.
    async fn current(&self) -> Rc<Cached> {
        let Remote { runtime, server, ask_at, .. } = &*self.remote;
        if runtime.now() >= ask_at.get() {
            let renewed = within(&**runtime, millis(server.startup_seconds) + KEEPER_MS, self.renew()).await;
            let lasts_ms = renewed.map_or(millis(server.reconnect_seconds), Result::unwrap_or_default);
            ask_at.set(runtime.now().saturating_add(lasts_ms));
        }
        Rc::clone(&self.cached.borrow())
    }

    async fn renew(&self) -> Result<u64> {
        let known = self.cached.borrow().digest.clone();
        let lease: Lease = serde_json::from_slice(&self.remote.ask(Topic::Catalogue(known)).await?)?;
        if let Some(catalogue) = lease.catalogue.filter(|_| lease.digest != self.cached.borrow().digest) {
            let catalogue: Catalogue = serde_json::from_str(catalogue.get()).map_err(Error::failed)?;
            let server = &self.remote.server;
            let guarded = catalogue.guarded(&server.approval);
            let Catalogue { transport, tools, .. } = catalogue;
            let configured =
                Choice { enabled: None, read_only: server.read_only, tools: server.tools.clone() };
            let tools = tools.into_iter().filter(|tool| configured.allows(&tool.name, tool.is_read_only));
            let tools = tools.map(|tool| self.build(tool, transport, &guarded)).collect();
            self.cached.replace(Rc::new(Cached { digest: lease.digest, tools }));
        }
        Ok(lease.lasts_ms)
    }

    fn build(
        &self,
        mut definition: Definition,
        transport: Transport,
        guarded: &Tools,
    ) -> (Rc<Definition>, Tool) {
        let Remote { name, server, .. } = &*self.remote;
        let (description, parameters) =
            (std::mem::take(&mut definition.description), definition.parameters.take());
        let definition = Rc::new(definition);
        let (remote, own) = (Rc::clone(&self.remote), Rc::clone(&definition));
        let run = async move |cx: Cx, arguments| {
            Call { remote: &remote, tool: &own, transport, cx: &cx, is_sent: Cell::new(false) }
                .run(arguments)
                .await
        };
        // The call keeps its own deadline, so that the keeper hears of it. The core's must come later.
        let timeout = Duration::from_millis(millis(server.timeout_seconds) + KEEPER_MS);
        let mut tool =
            Tool::from_schema(&definition.offered_name(name), description, parameters, run).timeout(timeout);
        let is_harmless = definition.is_read_only || definition.is_idempotent;
        if server.replay_safe.contains(&definition.name) || (server.trust_annotations && is_harmless) {
            tool = tool.replay_safe();
        }
        if server.trust_annotations && definition.is_read_only {
            tool = tool.read_only();
        }
        if guarded.contains(&definition.name) {
            tool = tool.needs_approval();
        }
        (definition, tool)
    }
}

async fn within<T>(runtime: &dyn Runtime, limit_ms: u64, work: impl Future<Output = T>) -> Option<T> {
    match select(pin!(work), runtime.sleep(Duration::from_millis(limit_ms))).await {
        Either::Left((value, _)) => Some(value),
        Either::Right(_) => None,
    }
}
