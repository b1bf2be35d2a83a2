//! Each operation, as calls on the conversation.

use std::time::Duration;

use everturn::{Answer, ConversationId, Error, Event, Input, PageRequest, Progress, Settings};
use everturn_extensions::schedule;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use worker::{Response, WebSocket};

use super::ConversationObject;
use super::bodies::{Compact, Decide, Frame, FrameKind, Message, Reset, Rewind, patched};
use super::sockets::send;
use crate::front::{SUBPROTOCOL, check_size};
use crate::json::{convert, parse};
use crate::operation::{Operation, Watcher};
use crate::reply::{self, Reply};

/// How long Stop's response waits for clean-ups, so that it can usually say `idle`.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

impl ConversationObject {
    pub(super) async fn apply(&self, operation: Operation, body: &[u8]) -> Reply {
        let conversation = &self.conversation;
        match operation {
            Operation::View(of) => reply::json(200, &conversation.view(of)?),
            Operation::Submission(id) => reply::json(200, &conversation.submission(&id)?),
            Operation::Entries { of, after, before, limit } => {
                reply::json(200, &conversation.entries(of, PageRequest { after, before, limit }).await?)
            }
            Operation::Tasks => reply::json(200, &json!({ "tasks": conversation.tasks()? })),
            Operation::Watch { watcher, after, subprotocol } => self.watch(watcher, after, subprotocol).await,
            Operation::Delete => conversation.delete().await.map(|()| reply::empty(204))?,
            Operation::Peer => Ok(Response::from_bytes(conversation.serve_peer(body).await)?),
            Operation::Submit => {
                self.configured.clone()?;
                reply::json(202, &conversation.submit(parse::<Message>(body)?.into()).await?)
            }
            change => {
                self.configured.clone()?;
                self.change(change, body).await?;
                reply::json(200, &conversation.view(ConversationId::ROOT)?)
            }
        }
    }

    /// The operations that answer with the view.
    async fn change(&self, operation: Operation, body: &[u8]) -> everturn::Result<()> {
        let conversation = &self.conversation;
        let append = async |input| {
            conversation.view(ConversationId::ROOT)?;
            conversation.submit(input).await.map(drop)
        };
        match operation {
            Operation::Configure => {
                let patch = parse(body)?;
                conversation
                    .commit(|tx| tx.configure(|settings| patched(settings, patch).map(|new| *settings = new)))
                    .await
            }
            Operation::Abort => {
                conversation.abort().await?;
                conversation.cleaned_up(STOP_PATIENCE).await;
                Ok(())
            }
            Operation::AbortTask(task) => {
                conversation.abort_task(task).await?;
                conversation.cleaned_up(STOP_PATIENCE).await;
                Ok(())
            }
            Operation::SetPaused(paused) => conversation.set_paused(paused).await,
            Operation::Reset => {
                let Reset { note, request_id } = parse(body)?;
                append(Input { request_id, ..Input::reset(note) }).await
            }
            Operation::Rewind => {
                let Rewind { to, request_id } = parse(body)?;
                append(Input { rewind_to: Some(to), append_only: true, request_id, ..Input::default() }).await
            }
            Operation::Compact => conversation.compact(parse::<Compact>(body)?.focus).await,
            Operation::ForkFrom(parent) => {
                let mut fields: Map<String, Value> = parse(body)?;
                fields.remove("id");
                let at = convert(fields.remove("at").unwrap_or_default())
                    .map_err(|error| Error::invalid(format!("at: {error}")))?;
                conversation.fork_from(&parent, at, patched(&Settings::default(), fields)?).await
            }
            Operation::Decide(approval) => {
                let Decide { approved, reason } = parse(body)?;
                conversation
                    .decide(approval, &Answer { approved, reason, by: Some("owner".to_owned()) })
                    .await
            }
            Operation::Signal { task, name, idempotency_key } => {
                let value: Box<RawValue> = parse(if body.is_empty() { b"null" } else { body })?;
                conversation.signal(task, &name, &value, idempotency_key.as_deref()).await
            }
            Operation::SetSchedule(name) => {
                let mut fields: Map<String, Value> = parse(body)?;
                fields.insert("name".to_owned(), name.into());
                let schedule = convert(Value::Object(fields))?;
                conversation.commit(|tx| schedule::set(tx, schedule)).await
            }
            Operation::CancelSchedule(name) => conversation.commit(|tx| schedule::cancel(tx, &name)).await,
            other => Err(Error::failed(format!("{other:?} is not a change"))),
        }
    }

    async fn watch(&self, watcher: Watcher, after: Option<u64>, subprotocol: bool) -> Reply {
        let sockets = &self.host.sockets;
        if let Watcher::Submission(id) = &watcher {
            return match self.conversation.submission(id)? {
                submission if submission.is_settled() => reply::json(200, &submission),
                submission if submission.status == Progress::Waiting => reply::json(202, &submission),
                _ => sockets.accept(watcher, None, None),
            };
        }
        self.conversation.commit(|_| Ok(())).await?;
        let snapshot = self.conversation.snapshot(after).await?;
        sockets.accept(watcher, Some(&snapshot), subprotocol.then_some(SUBPROTOCOL))
    }

    pub(super) async fn apply_frame(&self, socket: &WebSocket, bytes: &[u8]) {
        let mut request_id = None;
        let applied: Reply<()> = async {
            check_size(bytes.len())?;
            let frame: Frame = parse(bytes)?;
            request_id = frame.request_id;
            self.configured.clone()?;
            match frame.kind {
                FrameKind::Abort => self.conversation.abort().await?,
                FrameKind::Submit => {
                    let input = Input::from(parse::<Message>(bytes)?);
                    let is_append = input.append_only;
                    let submission = self.conversation.submit(input).await?;
                    send(socket, &json!({ "type": "accepted", "submission": submission }));
                    // A client that resends after reconnecting may have missed this.
                    if submission.is_settled() && !is_append {
                        send(socket, &Event::Settled { submission: &submission });
                    }
                }
            }
            Ok(())
        }
        .await;
        if let Err(error) = applied {
            send(socket, &json!({ "type": "error", "error": error, "request_id": request_id }));
        }
    }
}
