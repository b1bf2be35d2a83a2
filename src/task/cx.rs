use std::any::Any;
use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{Either, select};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::http::{TaskHttp, Waits};
use super::kind::Phase;
use super::{Handle, Signal, Task};
use crate::core::Core;
use crate::http::Http;
use crate::json::{self, Raw};
use crate::secrets::MaskedStream;
use crate::state::record::{Origin, TaskRecord};
use crate::{
    ConversationId, Document, Error, ErrorCode, Extension, Id, Page, PageRequest, Result, Settings, Tx,
};

type Staged = Box<dyn FnOnce(&mut Tx<'_>) -> Result<()>>;

/// What a task's phase, a tool, a hook or a prompt section can see and do. Clones share one phase, and
/// can commit nothing once it has ended.
#[derive(Clone)]
pub struct Cx(Rc<Inner>);

struct Inner {
    core: Rc<Core>,
    task: Id,
    start: u64,
    conversation: ConversationId,
    key_origin: Id,
    origin: Origin,
    phase: u64,
    was_cut_off: bool,
    staged: RefCell<Vec<Staged>>,
    progress: RefCell<MaskedStream>,
    waits: Rc<Waits>,
}

impl Cx {
    /// The id of the conversation, as its caller chose it. A sub-agent has its owner's.
    pub fn conversation_id(&self) -> &str {
        &self.0.core.id
    }

    /// The verified user on whose behalf this runs. Neither the model nor a client can set it.
    pub fn user(&self) -> Option<&str> {
        self.0.origin.user.as_deref()
    }

    /// The running task. Signals are addressed to it.
    pub fn task_id(&self) -> Id {
        self.0.task
    }

    /// The tool call that this runs for, if any.
    pub fn call_id(&self) -> Option<String> {
        self.0.core.state().ok()?.tasks.call_id(self.0.task)
    }

    /// The same for every attempt at this task or tool call, and for nothing else.
    pub fn idempotency_key(&self) -> String {
        format!("{}-{}", self.0.key_origin, self.0.task)
    }

    /// Whether this phase was begun before, and so may have had effects that no step remembers.
    pub fn is_rerun(&self) -> bool {
        self.0.was_cut_off
    }

    /// Whether this runs in a sub-agent's conversation.
    pub fn is_subagent(&self) -> bool {
        self.conversation() != ConversationId::ROOT
    }

    /// Milliseconds since 1970.
    pub fn now(&self) -> u64 {
        self.0.core.host.now()
    }

    /// The host's HTTP client, within the [limit on connections](crate::Config::max_connections) and the memory
    /// budget.
    pub fn http(&self) -> Rc<dyn Http> {
        Rc::new(TaskHttp { core: Rc::clone(self.core()), waits: Rc::clone(&self.0.waits) })
    }

    /// The [resource](Extension::resource) of this type that an installed extension has, or else the
    /// [configuration](crate::Config::resource).
    pub fn resource<T: 'static>(&self) -> Result<Rc<T>> {
        let installed = self.core().registry.installed();
        let resources = installed.iter().rev().flat_map(|extension| &extension.resources);
        resources
            .chain(self.core().config.resources.iter().rev())
            .find_map(|resource| Rc::<dyn Any>::clone(resource).downcast().ok())
            .ok_or_else(|| Error::failed(format!("no extension has a {}", std::any::type_name::<T>())))
    }

    /// What `work` gives, or `None` if it takes longer than `limit`. Time in the queue for a connection is not counted.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), pin!(self.0.waits.deadline(self.core(), limit))).await {
            Either::Left((value, _)) => Some(value),
            Either::Right(_) => None,
        }
    }

    /// The conversation's settings, with the defaults filled in.
    pub fn settings(&self) -> Result<Rc<Settings>> {
        self.0.core.settings(self.0.conversation)
    }

    /// A document, as last committed.
    pub fn document<D: Document>(&self) -> Result<D> {
        self.0.core.document(self.0.conversation)
    }

    /// A page of everything ever stored in the conversation, inherited entries included.
    pub async fn entries(&self, request: PageRequest) -> Result<Page> {
        self.0.core.page(self.0.conversation, request).await
    }

    /// Installs an extension, as [`Conversation::install`](crate::Conversation::install) does.
    pub fn install(&self, extension: Extension) {
        self.0.core.install(extension);
    }

    /// Runs `effect` unless this phase has already finished a step of this name, and remembers its result.
    ///
    /// A crash inside the effect runs it again, so it is handed a key that stays the same: pass that to the
    /// service it calls. In a loop, make the item part of the name.
    pub async fn step<T>(&self, name: &str, effect: impl AsyncFnOnce(String) -> Result<T>) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        if let Some(result) = self.read(|task| task.steps.get(name).cloned())? {
            return json::decode("a step's result", result.get());
        }
        let digest = xxhash_rust::xxh3::xxh3_64(name.as_bytes());
        let result = effect(format!("{}-{}-{digest:016x}", self.idempotency_key(), self.0.phase)).await?;
        let stored = json::raw(&result)?;
        self.change_record(|task| {
            task.steps.insert(name.to_owned(), stored);
            task.note_progress();
        })
        .await?;
        Ok(result)
    }

    /// Stores `value` under `name` unless this task already has, and returns what is stored. Memos last
    /// for the task's life: in a hook, that is the tool call or the run.
    pub async fn memo<T: Serialize + DeserializeOwned>(&self, name: &str, value: T) -> Result<T> {
        if let Some(first) = self.read(|task| task.memos.get(name).cloned())? {
            return json::decode("a memo", first.get());
        }
        let stored = json::raw(&value)?;
        self.change_record(|task| drop(task.memos.insert(name.to_owned(), stored))).await?;
        Ok(value)
    }

    /// The value of the signal that began this phase, or `None` if the wait timed out.
    pub fn signal<V: DeserializeOwned>(&self, signal: &Signal<V>) -> Result<Option<V>> {
        let received = self.read(|task| task.received.clone())?.filter(|(name, _)| name == signal.name());
        received.map(|(_, value)| json::decode("a signal", value.get())).transpose()
    }

    /// How a task ended, or `None` if it has not.
    pub fn outcome<T: Task>(&self, task: Handle<T>) -> Result<Option<Result<T::Output>>> {
        self.0.core.outcome(task.id())
    }

    /// Makes `change` part of the commit that ends this phase, or that stores this tool's result. If the
    /// phase or the tool fails or is cut off, it is not made. So it happens exactly once.
    pub fn on_commit(&self, change: impl FnOnce(&mut Tx<'_>) -> Result<()> + 'static) {
        self.0.staged.borrow_mut().push(Box::new(change));
    }

    /// Commits now. A phase that is cut off afterwards will make the same commit again.
    pub async fn commit<T>(&self, change: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        let value = self.commit_unflushed(change)?;
        self.0.core.storage().flush().await?;
        Ok(value)
    }

    pub(crate) fn begin(core: &Rc<Core>, id: Id, start: u64) -> Result<(Self, Phase)> {
        let state = core.state()?;
        let (task, root) = state.tasks.get(id).zip(state.root.as_ref()).ok_or_else(ended)?;
        let cx = Self(Rc::new(Inner {
            core: Rc::clone(core),
            task: id,
            start,
            conversation: task.conversation,

            key_origin: root.origin(),
            origin: task.origin.clone(),
            phase: task.phase,
            was_cut_off: task.was_cut_off,
            staged: RefCell::default(),
            progress: RefCell::default(),
            waits: Rc::default(),
        }));
        let phase = (core.registry.kind(&task.kind)?.start)(task, cx.clone())?;
        Ok((cx, phase))
    }

    pub(crate) fn core(&self) -> &Rc<Core> {
        &self.0.core
    }

    pub(crate) fn conversation(&self) -> ConversationId {
        self.0.conversation
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.0.origin
    }

    pub(crate) fn commit_unflushed<T>(&self, change: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        if !self.is_current() {
            return Err(ended());
        }
        self.0.core.commit(|tx| {
            (tx.task, tx.conversation) = (Some(self.0.task), self.0.conversation);
            tx.origin.clone_from(&self.0.origin);
            change(tx)
        })
    }

    pub(crate) fn take_staged(&self) -> Vec<Staged> {
        self.0.staged.take()
    }

    /// What can be shown of a tool's running output, given this much more of it.
    pub(crate) fn mask_progress(&self, piece: &str) -> String {
        self.0.progress.borrow_mut().push(self.secrets(), piece)
    }

    /// Adds to the text that this task is streaming. `false` if its phase has ended.
    pub(crate) fn stream(&self, thinking: bool, text: &str) -> bool {
        let core = &self.0.core;
        if self.is_current()
            && core.drafts.borrow_mut().entry(self.0.task).or_default().push(thinking, text, self.now())
        {
            core.driver.reset_timer();
        }
        self.is_current()
    }

    pub(crate) fn raw_outcome(&self, task: Id) -> Result<Option<Result<Raw>>> {
        self.0.core.commit(|tx| tx.outcome(task))
    }

    fn is_current(&self) -> bool {
        self.0.core.driver.is_current(self.0.task, self.0.start)
    }

    fn read<T>(&self, field: impl FnOnce(&TaskRecord) -> T) -> Result<T> {
        self.0.core.state()?.tasks.get(self.0.task).map(field).ok_or_else(ended)
    }

    async fn change_record(&self, change: impl FnOnce(&mut TaskRecord)) -> Result<()> {
        self.commit(|tx| {
            tx.change_task(self.0.task, change);
            Ok(())
        })
        .await
    }
}

fn ended() -> Error {
    Error::new(ErrorCode::Aborted, "this phase of the task has ended")
}
