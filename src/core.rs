//! What the parts of one open conversation share, and the one way its state changes.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{Either, select};

use crate::extension::Registry;
use crate::spend::{Leases, Reservations};
use crate::state::State;
use crate::state::draft::{self, Drafts};
use crate::storage::Storage;
use crate::task::driver::Driver;
use crate::task::http::Connections;
use crate::task::kind::Kind;
use crate::tx::{Change, Committed, Tx};
use crate::{Config, ConversationId, Document, Error, Event, Host, Id, Result, Secrets, Settings, Status};

pub struct Core {
    /// The id that callers chose.
    pub id: String,
    pub host: Rc<dyn Host>,
    pub config: Config,
    pub secrets: Secrets,
    pub registry: Registry,
    pub driver: Driver,
    pub drafts: RefCell<Drafts>,
    pub reservations: Reservations,
    pub leases: Leases,
    pub connections: Connections,
    /// An idle conversation's deletion hooks are running.
    pub is_deleting: Cell<bool>,
    /// Names this opening in the shared context cache.
    pub instance: u64,
    storage: Box<dyn Storage>,
    /// `None` before the first use, and after a failed commit left memory ahead of storage.
    state: RefCell<Option<State>>,
    drafts_loaded: Cell<bool>,
    announced: RefCell<Option<(Status, Vec<Id>, bool)>>,
    waiters: RefCell<Vec<oneshot::Sender<()>>>,
}

impl Core {
    pub fn new(
        id: String,
        storage: Box<dyn Storage>,
        host: Rc<dyn Host>,
        mut config: Config,
        built_in: &'static [Kind],
    ) -> Self {
        Self {
            id,
            host,
            registry: Registry::new(built_in, std::mem::take(&mut config.extensions)),
            secrets: Secrets::shared(std::mem::take(&mut config.secrets)),
            instance: config.cache.new_instance(),
            config,
            driver: Driver::default(),
            drafts: RefCell::default(),
            reservations: Reservations::default(),
            leases: Leases::default(),
            connections: Connections::default(),
            is_deleting: Cell::new(false),
            storage,
            state: RefCell::new(None),
            drafts_loaded: Cell::new(false),
            announced: RefCell::new(None),
            waiters: RefCell::default(),
        }
    }

    pub fn storage(&self) -> &dyn Storage {
        &*self.storage
    }

    /// Never hold this across an await.
    pub fn state(&self) -> Result<RefMut<'_, State>> {
        let nested = |_| Error::failed("inside a commit, use its `Tx`: the conversation is being changed");
        let mut slot = self.state.try_borrow_mut().map_err(nested)?;
        if slot.is_none() {
            let state = State::load(self.storage())?;
            if !self.drafts_loaded.get() && state.tasks.len() > 0 {
                *self.drafts.borrow_mut() = draft::load(self.storage())?;
            }
            self.drafts_loaded.set(true);
            *slot = Some(state);
        }
        Ok(RefMut::map(slot, Option::get_or_insert_default))
    }

    pub fn settings(&self, of: ConversationId) -> Result<Rc<Settings>> {
        self.state()?.settings(self.storage(), of, &self.config.defaults)
    }

    /// Stores all that `build` does and all that follows from it, or nothing. Then tells the host.
    pub fn commit<T>(&self, build: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        let mut state = self.state()?;
        let mut tx = Tx::new(self, &mut state);
        let result = build(&mut tx).and_then(|value| Ok((value, tx.write()?)));
        let is_ahead_of_storage = tx.is_dirty;
        drop(state);
        match result {
            Ok((value, committed)) => {
                self.publish(committed);
                Ok(value)
            }
            Err(error) => {
                if is_ahead_of_storage {
                    self.state.take();
                }
                Err(error)
            }
        }
    }

    /// Drops all work and all that is held in memory, after storage changed wholesale.
    pub fn forget(&self) {
        self.driver.cancel_all();
        self.drafts.borrow_mut().clear();
        self.drafts_loaded.set(false);
        self.leases.clear();
        self.config.cache.forget(self.instance);
        self.announced.take();
        self.state.take();
        self.host.wake(self.wake());
        self.notify();
    }

    fn publish(&self, committed: Option<Committed>) {
        let Some(Committed { changes, cancelled, started, ended_drafts }) = committed else { return };
        for task in ended_drafts {
            self.drafts.borrow_mut().remove(&task);
        }
        self.driver.update(cancelled, started);
        self.host.wake(self.wake());
        for (of, change) in changes {
            match &change {
                Change::Entry(entry) => {
                    self.config.cache.append((self.instance, of), entry);
                    self.emit(of, &Event::Entry { entry });
                }
                Change::ApprovalRequested(approval) => self.host.emit(&Event::ApprovalRequested { approval }),
                Change::ApprovalClosed(id) => self.host.emit(&Event::ApprovalClosed { id: *id }),
                Change::Log(level, line) => self.host.log(*level, line),
                Change::Queued(submission) => self.emit(of, &Event::Queued { submission }),
                Change::Settled(submission) => self.emit(of, &Event::Settled { submission }),
                Change::Document { name, .. } if name == Settings::NAME => {
                    if let Ok(settings) = self.settings(of) {
                        self.emit(of, &Event::Settings { settings: &settings });
                    }
                }
                Change::Document { name, patch } => self.emit(of, &Event::Document { name, patch }),
            }
        }
        self.announce_status();
        self.notify();
    }

    fn announce_status(&self) {
        let Ok(mut state) = self.state() else { return };
        let (approvals, more_approvals) = state.oldest_approvals();
        let ids = approvals.iter().map(|approval| approval.id).collect();
        let current = (state.status(ConversationId::ROOT), ids, more_approvals);
        if state.live_root().is_err() || self.announced.borrow().as_ref() == Some(&current) {
            return;
        }
        let usage = state.head(self.storage(), ConversationId::ROOT).map(|head| head.total());
        drop(state);
        self.host.emit(&Event::Status {
            status: current.0,
            approvals: &approvals,
            more_approvals,
            usage: usage.unwrap_or_default(),
        });
        self.announced.replace(Some(current));
    }

    pub fn emit(&self, conversation: ConversationId, event: &Event<'_>) {
        if conversation == ConversationId::ROOT {
            self.host.emit(event);
        } else {
            self.host.emit(&Event::Child { conversation, event });
        }
    }

    pub fn notify(&self) {
        self.waiters.take();
    }

    /// Resolves after the next commit, or when a reservation or the driver is let go.
    pub async fn changed(&self) {
        let (sender, receiver) = oneshot::channel();
        self.waiters.borrow_mut().push(sender);
        let _ = receiver.await;
    }

    /// `None` if the time ran out. Work that is ready at once sets no timer.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let timer = async { self.host.sleep(limit).await };
        match select(std::pin::pin!(work), std::pin::pin!(timer)).await {
            Either::Left((value, _)) => Some(value),
            Either::Right(_) => None,
        }
    }

    /// Doubles from half a second with each failure, up to `longest`, plus up to half as much again.
    pub fn backoff(&self, failures: u32, longest: Duration) -> Duration {
        let base = Duration::from_millis(250 << failures.clamp(1, 20)).min(longest);
        base + base * (self.host.random() % 500) as u32 / 1000
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        self.config.cache.forget(self.instance);
    }
}
