use std::rc::Rc;

use futures::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::object::Object;
use super::{fail, passed};
use crate::storage::{MemoryStorage, Write};
use crate::{
    Conversation, ConversationId, Entry, Input, PageRequest, Result, Settings, Submission, Tx, View, Wake,
    limits,
};

const MOST_ATTEMPTS: u32 = 20;
const RETRY_AFTER_MS: u64 = 100;

/// Someone who uses one conversation, and asks again when a call is cut off.
///
/// The methods that are not async, and those that only wait, look at flushed storage. They wake nothing, so
/// work that they see finish has finished by itself.
#[derive(Clone)]
pub struct Client(pub(super) Rc<Object>);

/// How much a conversation has used its storage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rows {
    /// Rows that reads returned.
    pub read: u64,
    /// Rows appended, put or deleted.
    pub written: u64,
}

impl Client {
    /// Calls the conversation, again after a crash or a passing fault. So `call` must be safe to repeat.
    pub async fn call<T>(&self, call: impl AsyncFn(&Conversation) -> Result<T>) -> Result<T> {
        let clock = &self.0.world.0.clock;
        for _ in 0..MOST_ATTEMPTS {
            let process = self.0.open();
            // Under some seeds, the call comes before the recovery of the process that it started.
            if self.0.world.vary(0..=1) == 0 {
                clock.sleep(0).await;
            }
            if let Some(conversation) = process.conversation()
                && let Some(result) = process.enter(call(&conversation)).await
                && !result.as_ref().is_err_and(|error| error.is_transient())
            {
                return result;
            }
            clock.sleep(RETRY_AFTER_MS).await;
        }
        fail(format!("{} did not answer in {MOST_ATTEMPTS} attempts", self.0.name))
    }

    /// Submits, under a new `request_id` unless the input has one.
    pub async fn submit(&self, mut input: Input) -> Result<Submission> {
        input.request_id.get_or_insert_with(|| format!("request-{}", self.0.world.next_number()));
        let submission = self.call(async |conversation| conversation.submit(input.clone()).await).await?;
        self.0.acknowledge(&submission.id);
        Ok(submission)
    }

    /// Submits a text that must be accepted, and returns its submission's id.
    pub async fn send(&self, text: &str) -> String {
        passed(self.submit(Input::text(text)).await).id
    }

    /// [Sends](Self::send) a text, and waits until it has settled.
    pub async fn ask(&self, text: &str) -> Submission {
        self.settled(&self.send(text).await).await
    }

    /// Waits until a submission has settled.
    pub async fn settled(&self, id: &str) -> Submission {
        loop {
            let submission = passed(self.look().submission(id));
            if submission.is_settled() {
                return submission;
            }
            self.0.world.0.changed.next().await;
        }
    }

    /// Makes a commit exactly once, however often the call is cut off.
    pub async fn commit<T>(&self, change: impl Fn(&mut Tx<'_>) -> Result<T>) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        let key = format!("sim/{}", self.0.world.next_number());
        let once = |tx: &mut Tx<'_>| match tx.get(&key)? {
            Some(value) => Ok(value),
            None => change(tx).and_then(|value| tx.put(key.clone(), &value).map(|()| value)),
        };
        self.call(async |conversation| conversation.commit(once).await).await
    }

    /// Changes the conversation's settings.
    pub async fn configure(&self, change: impl Fn(&mut Settings)) -> Result<()> {
        self.commit(|tx| {
            tx.configure(|settings| {
                change(settings);
                Ok(())
            })
        })
        .await
    }

    /// Forks the conversation, and returns the fork's client.
    pub async fn fork(&self, id: &str, at: Option<u64>, settings: Settings) -> Result<Self> {
        let fork = self.0.world.client(id);
        fork.call(async |fork| fork.fork_from(&self.0.name, at, settings.clone()).await).await.map(|()| fork)
    }

    /// Deletes the conversation. Only after this may its history shrink.
    pub async fn delete(&self) -> Result<()> {
        self.expect_erasure();
        self.call(async |conversation| conversation.delete().await).await
    }

    /// Lets its history shrink, for a test in which something other than [`delete`](Self::delete) erases it.
    pub fn expect_erasure(&self) {
        self.0.seen.borrow_mut().is_deleted = true;
    }

    /// The conversation as it is flushed, for reading.
    pub fn look(&self) -> Conversation {
        self.0.still()
    }

    /// The view. Panics if there is no such conversation.
    #[track_caller]
    pub fn view(&self) -> View {
        passed(self.look().view(ConversationId::ROOT))
    }

    /// The whole history, inherited entries included. Panics if there is no such conversation.
    pub fn entries(&self) -> Vec<Entry> {
        self.entries_of(ConversationId::ROOT)
    }

    /// The whole history of a sub-agent.
    pub fn entries_of(&self, of: ConversationId) -> Vec<Entry> {
        let (conversation, mut entries, mut after) = (self.look(), Vec::new(), Some(0));
        while after.is_some() {
            let request = PageRequest { after, before: None, limit: Some(limits::PAGE_LENGTH) };
            let page = conversation.entries(of, request).now_or_never();
            let page = passed(page.unwrap_or_else(|| fail("reading flushed entries waited")));
            entries.extend(page.entries);
            after = page.next;
        }
        entries
    }

    /// The events that a watcher has been shown, as JSON.
    pub fn events(&self) -> Vec<Value> {
        self.0.seen.borrow().events.clone()
    }

    /// The wake-up that is stored.
    pub fn wake(&self) -> Wake {
        self.0.wake.get()
    }

    /// The rows read and written so far.
    pub fn rows(&self) -> Rows {
        Rows { read: self.0.rows_read.get(), written: self.0.working.rows_written() }
    }

    /// What is flushed, for reading.
    pub fn storage(&self) -> &MemoryStorage {
        &self.0.flushed
    }

    /// Ends the conversation's process and changes its storage, as damage or another release would.
    pub fn tamper(&self, writes: Vec<Write>) {
        self.0.crash();
        self.0.store(writes);
    }

    /// Ends the conversation's process, if it has one, and loses what is not flushed.
    pub fn crash(&self) {
        self.0.crash();
    }
}
