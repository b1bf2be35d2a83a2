//! What hosts call.

mod checks;
mod idle;
mod observe;
mod snapshot;
mod tasks;
mod view;

use std::rc::Rc;
use std::time::Duration;

pub use idle::InUse;
use serde_json::value::RawValue;
pub use snapshot::{InFlight, Snapshot};
pub use tasks::{TaskStatus, TaskView};
pub use view::{Parent, Status, View};

use crate::agent::call::ToolCall;
use crate::agent::compaction::Compaction;
use crate::agent::routing::model_name;
use crate::agent::run::Run;
use crate::agent::warming::Warming;
use crate::core::Core;
use crate::fork::Release;
use crate::spend::Settlement;
use crate::state::document;
use crate::storage::{SEQ_END, Storage};
use crate::task::kind::{Kind, read};
use crate::{
    Answer, Config, ConversationId, Document, Error, ErrorCode, Extension, FileInfo, Handle, Host, Id, Input,
    Page, PageRequest, Progress, Result, Settings, Submission, Task, Tx, Wake, json, limits,
};

const BUILT_IN_TASKS: &[Kind] = &[
    Kind {
        on_failure: |run, tx, cause| read::<Run>(run)?.fail(tx, cause),
        is_paid: true,
        ..Kind::of::<Run>()
    },
    Kind { on_failure: |call, tx, cause| read::<ToolCall>(call)?.fail(tx, &cause), ..Kind::of::<ToolCall>() },
    Kind { is_paid: true, ..Kind::of::<Compaction>() },
    Kind::of::<Warming>(),
    Kind::of::<Settlement>(),
    Kind::of::<Release>(),
];

/// One conversation, with its tasks and sub-agents, over one storage. Clones share it.
///
/// It runs nothing by itself. A host owes it one thing: to call [`drive`](Self::drive) when
/// [`Host::wake`] says so, and once after opening it, in case the last process died.
///
/// A method that changes something returns once the change would survive a crash.
#[derive(Clone)]
pub struct Conversation(pub(crate) Rc<Core>, Role);

type Addition = Rc<dyn Fn(&mut Tx<'_>) -> Result<()>>;

/// What differs between two handles of one conversation.
#[derive(Clone, Default)]
struct Role {
    additions: Vec<Addition>,
    /// It was given to a deletion hook, so its changes do not wait for the deletion.
    is_deleting: bool,
}

impl Conversation {
    /// Reads nothing yet. The conversation is created by the first change.
    pub fn open(
        id: impl Into<String>,
        storage: impl Storage + 'static,
        host: Rc<dyn Host>,
        config: Config,
    ) -> Self {
        Self(Rc::new(Core::new(id.into(), Box::new(storage), host, config, BUILT_IN_TASKS)), Role::default())
    }

    /// A handle whose every change also makes `addition`, in the same commit. If that fails, nothing is changed.
    /// It is for what a host must store with a change, such as who made it.
    #[must_use]
    pub fn with_each_change(&self, addition: impl Fn(&mut Tx<'_>) -> Result<()> + 'static) -> Self {
        let mut handle = self.clone();
        handle.1.additions.push(Rc::new(addition));
        handle
    }

    /// Call this from a panic hook. If one of the conversation's tasks is panicking, it stores which, and returns
    /// `true`. Once that is flushed, the crash counts against that task and not against its neighbours.
    pub fn note_panic(&self) -> bool {
        self.0.driver.crash_note().is_some_and(|note| self.0.storage().write(vec![note]).is_ok())
    }

    /// The id that it was opened with.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Checks that the default settings name a model and extensions that exist.
    pub fn check_config(&self) -> Result<()> {
        self.check_settings(&self.0.config.defaults)
    }

    /// Checks settings that are kept for later, such as a sub-agent's, in the same way.
    pub fn check_settings(&self, settings: &Settings) -> Result<()> {
        self.0.check_settings(&Settings::default(), settings)
    }

    /// Recovers what was cut off and runs what is due, until no task is running. Sleeping and waiting tasks
    /// do not keep it going. A second caller waits for the first. Dropping it cuts the work off.
    pub async fn drive(&self) {
        self.0.drive().await;
    }

    /// When [`drive`](Self::drive) must next be called.
    pub fn wake(&self) -> Wake {
        self.0.wake()
    }

    /// Installs an extension, replacing any of the same name. Work that has begun keeps what it began with.
    pub fn install(&self, extension: Extension) {
        self.0.install(extension);
    }

    /// Makes any changes in one commit, creating the conversation if need be.
    pub async fn commit<T>(&self, change: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        self.durably(|tx| {
            tx.ensure_root()?;
            change(tx)
        })
        .await
    }

    /// Stores an input, and starts or queues its run.
    pub async fn submit(&self, input: Input) -> Result<Submission> {
        self.durably(|tx| tx.submit(input)).await
    }

    /// A submission as it stands.
    pub fn submission(&self, id: &str) -> Result<Submission> {
        let unknown = || Error::new(ErrorCode::NotFound, format!("there is no submission {id:?}"));
        limits::check_name("the id", id).map_err(|_| unknown())?;
        self.0.commit(|tx| {
            tx.state.live_root()?;
            tx.submission(id)?.map(|(submission, _)| submission).ok_or_else(unknown)
        })
    }

    /// Waits until a submission has settled or needs an approval. Something else must be driving.
    pub async fn wait(&self, id: &str) -> Result<Submission> {
        loop {
            let submission = self.submission(id)?;
            if submission.is_settled() || submission.status == Progress::Waiting {
                return self.0.storage().flush().await.map(|()| submission);
            }
            self.0.changed().await;
        }
    }

    /// Stop. Aborts the run and all other foreground work, and withdraws what is queued.
    pub async fn abort(&self) -> Result<()> {
        self.durably(|tx| tx.abort_foreground()).await
    }

    /// Waits, for at most `limit`, until aborted tasks have cleaned up. Something else must be driving.
    pub async fn cleaned_up(&self, limit: Duration) {
        let is_cleaning =
            || self.0.state().is_ok_and(|state| state.tasks.iter().any(|(_, task)| task.cause.is_some()));
        let done = async {
            while is_cleaning() {
                self.0.changed().await;
            }
        };
        self.0.within(limit, done).await;
    }

    /// Aborts one task, background or not, and all that it owns.
    pub async fn abort_task(&self, task: impl Into<Id>) -> Result<()> {
        let id = task.into();
        self.durably(|tx| {
            tx.state.live_root()?;
            if tx.state.unreadable.contains_key(&id) {
                return tx.abort_unreadable(id);
            }
            if tx.state.tasks.get(id).is_none_or(|task| task.housekeeping) {
                return Err(Error::new(ErrorCode::NotFound, format!("no live task has the id {id}")));
            }
            tx.abort(id);
            Ok(())
        })
        .await
    }

    /// Holds everything back, or lets it go again. Phases that are running finish, and input is queued.
    pub async fn set_paused(&self, paused: bool) -> Result<()> {
        self.durably(|tx| {
            if tx.state.live_root()?.paused != paused {
                let now = tx.now;
                let root = tx.root_mut()?;
                (root.paused, root.unpaused_at) = (paused, if paused { root.unpaused_at } else { now });
                tx.unsettled.extend(tx.state.tasks.iter().map(|(id, _)| id));
            }
            Ok(())
        })
        .await
    }

    /// Starts a compaction now. `focus` tells the summary what matters most.
    pub async fn compact(&self, focus: Option<String>) -> Result<()> {
        limits::check("the length of the focus", focus.as_ref().map_or(0, String::len), limits::FOCUS)?;
        self.durably(|tx| {
            tx.state.live_root()?;
            let settings = tx.settings()?;
            self.0.check_model(&settings)?;
            tx.start_compaction(model_name(&settings)?, focus).map(drop)
        })
        .await
    }

    /// Answers an approval.
    pub async fn decide(&self, approval: Id, answer: &Answer) -> Result<()> {
        self.durably(|tx| tx.decide(approval, answer)).await
    }

    /// Delivers a signal that an extension [declares](Extension::signal). A delivery that repeats an
    /// `idempotency_key` is ignored, even after the task has taken the first.
    pub async fn signal(
        &self,
        task: Id,
        name: &str,
        value: &RawValue,
        idempotency_key: Option<&str>,
    ) -> Result<()> {
        self.durably(|tx| {
            tx.state.live_root()?;
            tx.signal_from_outside(task, name, value.to_owned(), idempotency_key)
        })
        .await
    }

    /// Makes this conversation, which must not exist yet, a fork of `parent` at an entry, by default the
    /// newest. What `settings` leaves unset is as it was there.
    pub async fn fork_from(&self, parent: &str, at: Option<u64>, settings: Settings) -> Result<()> {
        self.0.attach(parent, at, settings, false, &|tx| self.add_to(tx)).await
    }

    /// Like [`fork_from`](Self::fork_from), but with the parent's settings as they are now. Use it for
    /// someone who may not change settings, or they could fork from before a restriction.
    pub async fn fork_with_current_settings(
        &self,
        parent: &str,
        at: Option<u64>,
        settings: Settings,
    ) -> Result<()> {
        self.0.attach(parent, at, settings, true, &|tx| self.add_to(tx)).await
    }

    /// Ends all work at once, with no clean-up, and erases everything that no fork needs.
    pub async fn delete(&self) -> Result<()> {
        self.run_deletion_hooks().await?;
        self.0.delete().await
    }

    async fn run_deletion_hooks(&self) -> Result<()> {
        for hook in self.0.registry.deletion_hooks() {
            hook(Self(Rc::clone(&self.0), Role { additions: Vec::new(), is_deleting: true })).await?;
        }
        Ok(())
    }

    /// Answers a message that another conversation sent to [`Peer::Conversation`](crate::Peer::Conversation).
    pub async fn serve_peer(&self, message: &[u8]) -> Vec<u8> {
        self.0.serve_peer(message).await
    }

    /// When it was created, in milliseconds since 1970. `None` unless it [exists](Self::exists).
    pub fn created_at(&self) -> Result<Option<u64>> {
        Ok(self.0.state()?.live_root().ok().map(|root| root.created_at))
    }

    /// Whether it has been created, and not deleted since.
    pub fn exists(&self) -> Result<bool> {
        Ok(self.0.state()?.live_root().is_ok())
    }

    /// The state of this conversation or of a sub-agent's.
    pub fn view(&self, of: ConversationId) -> Result<View> {
        self.0.view(of, true)
    }

    /// This conversation's [view](Self::view) without the content of queued input, which may be large.
    pub fn overview(&self) -> Result<View> {
        self.0.view(ConversationId::ROOT, false)
    }

    /// What a new watcher needs: the view, the newest entries after `after`, and the text in flight.
    ///
    /// Subscribe to events with no await after this returns, and each change is seen exactly once.
    pub async fn snapshot(&self, after: Option<u64>) -> Result<Snapshot> {
        self.0.snapshot(after).await
    }

    /// A page of this conversation's history or of a sub-agent's.
    pub async fn entries(&self, of: ConversationId, request: PageRequest) -> Result<Page> {
        self.0.page(of, request).await
    }

    /// The live tasks, oldest first.
    pub fn tasks(&self) -> Result<Vec<TaskView>> {
        self.0.task_views()
    }

    /// How a task ended, or `None` if it has not. That is kept for 30 days, and a value that was for the task's
    /// owner only until that has ended.
    pub fn outcome<T: Task>(&self, task: Handle<T>) -> Result<Option<Result<T::Output>>> {
        self.0.check_outcome_is_kept(task.id())?;
        self.0.outcome(task.id())
    }

    /// A document, as last committed.
    pub fn document<D: Document>(&self) -> Result<D> {
        self.0.document(ConversationId::ROOT)
    }

    /// The files under a directory, at any depth, sorted by path.
    pub async fn files(&self, directory: &str) -> Result<Vec<FileInfo>> {
        self.0.files(directory).await
    }

    /// The file at a path.
    pub async fn file(&self, path: &str) -> Result<Option<FileInfo>> {
        self.0.file(path).await
    }

    /// The content of one version of a file.
    pub async fn file_content(&self, file: &FileInfo) -> Result<Vec<u8>> {
        self.0.file_content(file).await
    }

    async fn durably<T>(&self, change: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        while self.0.is_deleting.get() && !self.1.is_deleting {
            self.0.changed().await;
        }
        let value = self.0.commit(|tx| change(tx).and_then(|value| self.add_to(tx).map(|()| value)))?;
        self.0.storage().flush().await.map(|()| value)
    }

    fn add_to(&self, tx: &mut Tx<'_>) -> Result<()> {
        self.1.additions.iter().try_for_each(|addition| addition(tx))
    }
}

impl Core {
    pub fn install(&self, extension: Extension) {
        self.registry.install(extension);
        self.driver.review();
        self.host.wake(self.wake());
    }

    pub fn document<D: Document>(&self, of: ConversationId) -> Result<D> {
        document::typed(document::stored(self.storage(), of, D::NAME, SEQ_END)?)
    }

    pub fn outcome<T: serde::de::DeserializeOwned>(&self, task: Id) -> Result<Option<Result<T>>> {
        let outcome = self.commit(|tx| tx.outcome(task))?;
        Ok(outcome.map(|outcome| outcome.and_then(|output| json::decode("a task's output", output.get()))))
    }
}
