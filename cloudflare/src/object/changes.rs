//! The operations that change a conversation and answer with its view.

use std::time::Duration;

use everturn::{Answer, Conversation, Error, Input, Settings, limits};
use everturn_extensions::schedule;
use futures::FutureExt;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::ConversationObject;
use super::bodies::{Compact, Decide, Reset, Rewind, patched};
use crate::access::Caller;
use crate::json::{convert, parse};
use crate::operation::Operation;
use crate::reply::Reply;

/// How long Stop's response waits for clean-ups, so that it can usually say `idle`.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

impl ConversationObject {
    pub(super) async fn change(&self, operation: Operation, caller: &Caller, body: &[u8]) -> Reply<()> {
        let conversation = &self.conversation;
        let append = async |input| {
            conversation.overview()?;
            self.submit(caller, input).await.map(drop)
        };
        match operation {
            Operation::Configure => {
                let patch = parse(body)?;
                caller.check_settings(&patch)?;
                let change = |settings: &mut Settings| patched(settings, patch).map(|new| *settings = new);
                self.write(caller, async |it| it.commit(|tx| tx.configure(change)).await).await?;
                if self.host.listing.is_stale() {
                    let _ = self.list().await;
                }
            }
            Operation::Abort => {
                conversation.abort().await?;
                conversation.cleaned_up(STOP_PATIENCE).await;
            }
            Operation::AbortTask(task) => {
                self.write(caller, async |it| it.abort_task(task).await).await?;
                conversation.cleaned_up(STOP_PATIENCE).await;
            }
            Operation::SetPaused(paused) => conversation.set_paused(paused).await?,
            Operation::Reset => {
                let Reset { note, request_id } = parse(body)?;
                append(Input { request_id, ..Input::reset(note) }).await?;
            }
            Operation::Rewind => {
                let Rewind { to, request_id } = parse(body)?;
                append(Input { rewind_to: Some(to), append_only: true, request_id, ..Input::default() })
                    .await?;
            }
            Operation::Compact => {
                let Compact { focus } = parse(body)?;
                self.write(caller, async |it| it.compact(focus).await).await?;
            }
            Operation::ForkFrom(parent) => self.fork(&parent, caller, body).boxed_local().await?,
            Operation::Decide(approval) => {
                let Decide { approved, reason } = parse(body)?;
                let answer = Answer { approved, reason, by: Some(caller.name()) };
                conversation.overview()?;
                self.write(caller, async |it| it.decide(approval, &answer).await).await?;
            }
            Operation::Signal { task, name, idempotency_key } => {
                let value: Box<RawValue> = parse(if body.is_empty() { b"null" } else { body })?;
                conversation.overview()?;
                self.write_bytes(caller, body.len(), async |it| {
                    it.signal(task, &name, &value, idempotency_key.as_deref()).await
                })
                .await?;
            }
            Operation::SetSchedule(name) => {
                let mut fields: Map<String, Value> = parse(body)?;
                fields.insert("name".to_owned(), name.into());
                let schedule = convert(Value::Object(fields))?;
                self.write(caller, async |it| it.commit(|tx| schedule::set(tx, schedule)).await).await?;
            }
            Operation::CancelSchedule(name) => {
                self.write(caller, async |it| it.commit(|tx| schedule::cancel(tx, &name)).await).await?;
            }
            other => return Err(Error::failed(format!("{other:?} is not a change")).into()),
        }
        Ok(())
    }

    async fn fork(&self, parent: &str, caller: &Caller, body: &[u8]) -> Reply<()> {
        let conversation = &self.conversation;
        let mut fields: Map<String, Value> = parse(body)?;
        fields.remove("id");
        let at = convert(fields.remove("at").unwrap_or_default())
            .map_err(|error| Error::invalid(format!("at: {error}")))?;
        caller.check_settings(&fields)?;
        let settings = patched(&Settings::default(), fields)?;
        let has_mcp = self.config.as_ref().is_ok_and(|config| config.has_mcp);
        let is_new = !conversation.exists()?;
        let fork = async |fork: &Conversation| {
            let fork = match has_mcp && is_new {
                true => crate::mcp::with_choices_of(parent, fork, &self.host.env).await?,
                false => fork.clone(),
            };
            match caller {
                Caller::Owner => fork.fork_from(parent, at, settings).await,
                Caller::User(_) => fork.fork_with_current_settings(parent, at, settings).await,
            }
        };
        self.write_bytes(caller, if is_new { limits::INHERITED_COPY } else { 0 }, fork).await?;
        // How large its copies of the documents and the settings are is known only now.
        if let Some(grant) = caller.grant().filter(|_| is_new) {
            let copied = everturn::encode_json(&conversation.overview()?)?.len();
            self.correct_allowance(grant, copied as i64).await;
        }
        Ok(())
    }
}
