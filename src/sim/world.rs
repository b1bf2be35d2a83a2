use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;

use super::clock::{Bell, Clock};
use super::faults::Faults;
use super::model::{Models, Scripted};
use super::network::Server;
use super::object::Object;
use super::process::Process;
use super::{Asked, Client, Plan, Report, Response};
use crate::host::millis;
use crate::http::Request;
use crate::model::ModelInfo;
use crate::storage::MemoryStorage;
use crate::{Config, Extension, Peer, Result, Wake};

/// Long enough for every retry and lease to end.
const AFTERMATH: Duration = Duration::from_secs(20 * 60);

/// Conversations and budgets, with a model, a web server and a clock. Clones share it.
///
/// Each conversation behaves as in a Durable Object. Its wake-up is stored with its commits, nothing leaves
/// it until they are flushed, and after a crash only that wake-up or a call starts it again.
#[derive(Clone)]
pub struct World(pub(super) Rc<Parts>);

pub(super) struct Parts {
    pub clock: Clock,
    pub faults: Faults,
    pub models: Models,
    /// The process whose code is running.
    pub current: RefCell<Option<Rc<Process>>>,
    /// Rings when something that a scenario can see has changed.
    pub changed: Bell,
    pub is_storage_down: Cell<bool>,
    pub server: RefCell<Option<Server>>,
    pub requests: RefCell<Vec<Request>>,
    numbers: Cell<u64>,
    config: RefCell<Config>,
    objects: RefCell<BTreeMap<(bool, String), Rc<Object>>>,
    notes: RefCell<Vec<String>>,
}

impl World {
    /// The client of the conversation with this id.
    pub fn client(&self, id: &str) -> Client {
        Client(self.object(Peer::Conversation(id)))
    }

    /// What is flushed of the ledger of the daily budget with this name, for reading.
    pub fn ledger(&self, name: &str) -> MemoryStorage {
        self.object(Peer::Budget(name)).flushed.clone()
    }

    /// Replaces the configuration and ends every process, as a redeploy does.
    ///
    /// The provider `sim` is added to it, and the model is `sim:model` unless it names another.
    pub fn deploy(&self, config: Config) {
        let mut config = config.provider("sim", Scripted(self.clone()));
        config.defaults.model.get_or_insert_with(|| "sim:model".into());
        config.extensions.iter_mut().for_each(|extension| self.watch_tools(extension));
        config.deployment = self.0.config.borrow().deployment + 1;
        self.0.config.replace(config);
        self.objects().iter().for_each(|object| object.crash());
    }

    /// Installs an extension everywhere, with no restart.
    pub fn install(&self, mut extension: Extension) {
        self.watch_tools(&mut extension);
        self.0.config.borrow_mut().extensions.push(extension.clone());
        for conversation in self.objects().iter().filter_map(|object| object.running()?.conversation()) {
            conversation.install(extension.clone());
        }
    }

    /// Decides how models respond. A crash repeats requests, so go by the request rather than by a count.
    pub fn script(&self, respond: impl Fn(&Asked) -> Response + 'static) {
        self.0.models.script.replace(Some(Rc::new(respond)));
    }

    /// Changes the model `sim:{id}`. Each starts with a window of 200,000 tokens, answers of up to 4,000,
    /// and a price of $1 per million in and $5 out. A token is four bytes.
    pub fn model(&self, id: &str, change: impl FnOnce(&mut ModelInfo)) {
        let mut info = self.0.models.info(id);
        change(&mut info);
        self.0.models.known.borrow_mut().insert(id.to_owned(), info);
    }

    /// Every request that a model has received, with what was billed for it.
    pub fn asked(&self) -> Vec<Asked> {
        self.0.models.asked.borrow().clone()
    }

    /// Answers all HTTP requests, with a status and a body.
    pub fn serve(&self, server: impl AsyncFn(Request) -> Result<(u16, String)> + 'static) {
        let server = Rc::new(server);
        self.0.server.replace(Some(Rc::new(move |request| {
            let server = Rc::clone(&server);
            async move { server(request).await }.boxed_local()
        })));
    }

    /// Every HTTP request that has left a conversation.
    pub fn requests(&self) -> Vec<Request> {
        self.0.requests.borrow().clone()
    }

    /// Stands for an effect on the outside world, which no crash takes back.
    pub fn note(&self, what: impl Into<String>) {
        self.0.notes.borrow_mut().push(what.into());
        self.0.changed.ring();
    }

    /// All that has been [noted](Self::note), in order.
    pub fn notes(&self) -> Vec<String> {
        self.0.notes.borrow().clone()
    }

    /// How often this has been [noted](Self::note).
    pub fn count(&self, what: &str) -> usize {
        self.0.notes.borrow().iter().filter(|note| *note == what).count()
    }

    /// Milliseconds since 1970. It starts on Monday 4 January 2027, at 09:00 UTC.
    pub fn now(&self) -> u64 {
        self.0.clock.now()
    }

    /// Waits in virtual time. Tools and servers can use it too.
    pub async fn sleep(&self, duration: Duration) {
        self.0.clock.sleep(millis(duration)).await;
    }

    /// Waits until `condition` holds. It is tried after each flush, event, note and request.
    pub async fn until(&self, mut condition: impl FnMut() -> bool) {
        while !condition() {
            self.0.changed.next().await;
        }
    }

    /// Whether the plan has injected no fault so far, evictions aside.
    pub fn is_calm(&self) -> bool {
        self.0.faults.log.borrow().is_empty()
    }

    /// While this is set, every use of storage fails.
    pub fn set_storage_down(&self, is_down: bool) {
        self.0.is_storage_down.set(is_down);
    }

    pub(super) fn new(plan: Plan) -> Self {
        let clock = Clock::new(if let Plan::Seed(seed) = plan { seed } else { 0 });
        let faults = Faults::new(plan, &mut clock.random.borrow_mut());
        let world = Self(Rc::new(Parts {
            clock,
            faults,
            models: Models::default(),
            current: RefCell::default(),
            changed: Bell::default(),
            is_storage_down: Cell::new(false),
            server: RefCell::default(),
            requests: RefCell::default(),
            numbers: Cell::new(0),
            config: RefCell::default(),
            objects: RefCell::default(),
            notes: RefCell::default(),
        }));
        world.deploy(Config::default());
        world
    }

    pub(super) fn play(&self, scenario: &impl AsyncFn(World)) -> Report {
        let faults = &self.0.faults;
        self.0.clock.run(async {
            scenario(self.clone()).await;
            faults.is_over.set(true);
            self.sleep(AFTERMATH).await;
            let is_resting = |object: &Rc<Object>| match object.wake.get() {
                Wake::Now => false,
                Wake::At(at) => at > self.now(),
                Wake::Never => true,
            };
            self.until(|| self.objects().iter().all(is_resting)).await;
            self.objects().iter().filter(|object| !object.is_ledger).for_each(|object| object.check_end());
        });
        Report { runs: 1, commits: faults.commits.get(), faults: faults.log.borrow().len() as u64 }
    }

    /// Breaks the cycles of references, or thousands of runs would keep their memory.
    pub(super) fn dismantle(&self) {
        self.objects().iter().filter_map(|object| object.running()).for_each(|process| process.end());
        drop((
            self.0.objects.take(),
            self.0.config.take(),
            self.0.server.take(),
            self.0.models.script.take(),
        ));
        self.0.clock.dismantle();
    }

    pub(super) fn config(&self) -> Config {
        self.0.config.borrow().clone()
    }

    pub(super) fn objects(&self) -> Vec<Rc<Object>> {
        self.0.objects.borrow().values().cloned().collect()
    }

    pub(super) fn object(&self, peer: Peer<'_>) -> Rc<Object> {
        let (is_ledger, name) = match peer {
            Peer::Conversation(id) => (false, id),
            Peer::Budget(name) => (true, name),
        };
        let new = || Rc::new(Object::new(self.clone(), name, is_ledger));
        Rc::clone(self.0.objects.borrow_mut().entry((is_ledger, name.to_owned())).or_insert_with(new))
    }

    pub(super) fn next_number(&self) -> u64 {
        self.0.numbers.update(|number| number + 1);
        self.0.numbers.get()
    }
}
