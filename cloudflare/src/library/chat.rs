use everturn::{Id, Input, Result, Settings, Signal, Submission};
use serde::Serialize;
use serde_json::Value;
use worker::Env;

use super::Identity;
use crate::access::Caller;
use crate::input::{check_id, check_size};
use crate::operation::Operation;
use crate::reply::{Refusal, Reply};
use crate::watch::settled;
use crate::{json, stub};

/// A conversation, for the Worker's own handlers: `fetch`, a queue's or a cron trigger's. Each call is checked
/// against the [`Identity`], as a request to the HTTP API is.
pub struct Chat {
    env: Env,
    id: String,
    caller: Caller,
}

impl Chat {
    /// Calls nothing yet. The conversation is created by the first change.
    pub fn new(env: &Env, id: impl Into<String>, identity: Identity) -> Result<Self> {
        let checked = check_id(id.into()).and_then(|id| Ok((id, identity.into_caller()?)));
        let (id, caller) = checked.map_err(Refusal::into_error)?;
        Ok(Self { env: env.clone(), id, caller })
    }

    /// Returns once the input is stored. Its run goes on after the handler has ended.
    pub async fn submit(&self, input: Input) -> Result<Submission> {
        json::parse(&self.send(Operation::SubmitInput, &input).await?)
    }

    /// Waits until a submission has settled or needs an approval, through restarts too.
    pub async fn wait(&self, submission: &str) -> Result<Submission> {
        let waited = async {
            self.caller.authorize(&Operation::Submission(submission.to_owned()), &self.id)?;
            stub::read_json(settled(&self.env, &self.caller, &self.id, submission).await?).await
        };
        waited.await.map_err(Refusal::into_error)
    }

    /// Submits, and [waits](Self::wait).
    pub async fn ask(&self, input: Input) -> Result<Submission> {
        let submission = self.submit(input).await?;
        if submission.is_settled() { Ok(submission) } else { self.wait(&submission.id).await }
    }

    /// Changes the settings that are given, and leaves the others.
    pub async fn configure(&self, settings: &Settings) -> Result<()> {
        self.send(Operation::Configure, settings).await.map(drop)
    }

    /// The view, as the HTTP API gives it.
    pub async fn view(&self) -> Result<Value> {
        json::parse(&self.send(Operation::View(everturn::ConversationId::ROOT), &()).await?)
    }

    /// Delivers a signal that an extension [declares](everturn::Extension::signal). A delivery that repeats an
    /// `idempotency_key` is ignored.
    pub async fn signal<V: Serialize>(
        &self,
        task: Id,
        signal: &Signal<V>,
        value: &V,
        idempotency_key: Option<String>,
    ) -> Result<()> {
        let name = signal.name().to_owned();
        self.send(Operation::Signal { task, name, idempotency_key }, value).await.map(drop)
    }

    /// Stop.
    pub async fn abort(&self) -> Result<()> {
        self.send(Operation::Abort, &()).await.map(drop)
    }

    /// Deletes the conversation.
    pub async fn delete(&self) -> Result<()> {
        self.send(Operation::Delete, &()).await.map(drop)
    }

    async fn send(&self, operation: Operation, body: &impl Serialize) -> Result<Vec<u8>> {
        self.forward(operation, &everturn::encode_json(body)?).await.map_err(Refusal::into_error)
    }

    async fn forward(&self, operation: Operation, body: &[u8]) -> Reply<Vec<u8>> {
        self.caller.authorize(&operation, &self.id)?;
        check_size(body.len(), operation.body_limit(&self.caller))?;
        stub::read(operation.send(&self.env, &self.caller, &self.id, body).await?).await
    }
}
