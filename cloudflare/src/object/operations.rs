//! Each operation, as calls on the conversation.

use std::time::Duration;

use everturn::{Answer, ConversationId, Error, Event, Input, PageRequest, Progress, Settings, Submission};
use everturn_extensions::{memory, schedule};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use worker::{Response, WebSocket};

use super::ConversationObject;
use super::bodies::{Compact, Decide, Frame, FrameKind, Message, Reset, Rewind, patched};
use super::sockets::{Subscriber, send};
use crate::access::{Caller, Redact, Right, SEPARATOR};
use crate::chat::{history, turns};
use crate::front::{SUBPROTOCOL, check_size};
use crate::json::{convert, parse};
use crate::operation::{Operation, Watcher};
use crate::reply::{self, Reply};
use crate::shared::{self, user};

/// How long Stop's response waits for clean-ups, so that it can usually say `idle`.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

impl ConversationObject {
    pub(super) async fn apply(&self, operation: Operation, caller: &Caller, body: &[u8]) -> Reply {
        let conversation = &self.conversation;
        match operation {
            Operation::View(of) => reply::json(200, &conversation.view(of)?.seen_by(caller)),
            Operation::Submission(id) => reply::json(200, &conversation.submission(&id)?),
            Operation::Entries { of, after, before, limit } => reply::json(
                200,
                &conversation.entries(of, PageRequest { after, before, limit }).await?.seen_by(caller),
            ),
            Operation::Tasks => reply::json(200, &json!({ "tasks": conversation.tasks()? })),
            Operation::Watch { watcher, after, subprotocol } => {
                let subscriber =
                    Subscriber { watcher, caller: caller.clone(), since: crate::platform::now() };
                self.watch(subscriber, after, subprotocol).await
            }
            Operation::ListFiles(directory) => self.list_files(&directory).await,
            Operation::Download(path) => self.download(&path).await,
            Operation::Upload(path) => self.upload(caller, &path, body).await,
            Operation::RemoveFile(path) => self.remove_file(caller, &path).await,
            Operation::Delete => {
                conversation.delete().await?;
                self.list().await?;
                reply::empty(204)
            }
            Operation::Mcp(mcp) => {
                let apply = async || mcp.apply(conversation, &self.host.env, caller, body).await;
                reply::json(
                    200,
                    &if mcp.is_write() { self.write(caller, apply).await? } else { apply().await? },
                )
            }
            Operation::Upkeep(upkeep) => self.upkeep(upkeep, caller, body).await,
            Operation::Peer => Ok(Response::from_bytes(conversation.serve_peer(body).await)?),
            Operation::Slack => {
                let config = self.config.as_ref().map_err(Clone::clone)?;
                crate::slack::serve(config.slack.as_ref(), &self.id, conversation, body).await
            }
            Operation::Submit => {
                reply::json(202, &self.submit(caller, parse::<Message>(body)?.into()).await?)
            }
            Operation::SubmitInput => reply::json(202, &self.submit(caller, parse(body)?).await?),
            Operation::ChatSend => {
                let request = parse(body)?;
                let send = async || {
                    let _one_at_a_time = self.admitting.lock().await;
                    turns::send(conversation, caller, request, crate::platform::random()).await
                };
                reply::json(200, &self.write(caller, send).await?)
            }
            Operation::ChatCurrent => reply::json(200, &turns::current(conversation).await?),
            Operation::ChatStanding(id) => {
                reply::json(200, &turns::standing(conversation, caller, &id).await?)
            }
            Operation::ChatMessages { before, limit } => {
                reply::json(200, &history::page(conversation, before, limit).await?)
            }
            change => {
                self.change(change, caller, body).await?;
                if !caller.has(Right::Read) {
                    return reply::empty(204);
                }
                reply::json(200, &conversation.view(ConversationId::ROOT)?.seen_by(caller))
            }
        }
    }

    async fn submit(&self, caller: &Caller, input: Input) -> Reply<Submission> {
        self.write(caller, async || self.conversation.submit(caller.sign(input)).await).await
    }

    /// Every change but Stop and deletion passes through here: it needs a sound configuration and, from an
    /// end user, room in their rate limit. If it creates the conversation, that is listed before it is answered.
    pub(super) async fn write<T>(
        &self,
        caller: &Caller,
        change: impl AsyncFnOnce() -> everturn::Result<T>,
    ) -> Reply<T> {
        let config = self.config.as_ref().map_err(Clone::clone)?;
        if let Some(grant) = caller.grant() {
            let _in_order = self.admitting.lock().await;
            let is_creator = !self.conversation.exists()?;
            let visit =
                grant.conversation.clone().map(|conversation| user::Visit { conversation, is_creator });
            let write = user::Write { per_minute: config.user_writes_per_minute, visit };
            shared::Message::Admit(write).ask::<()>(&self.host.env, &user::object(&grant.user), &[]).await?;
        }
        let existed = self.conversation.exists()?;
        let value = change().await?;
        // A user's own conversations are known by their ids.
        if caller.grant().is_some() && caller.has(Right::Write) && !self.id.contains(SEPARATOR) {
            self.conversation.commit(memory::mark_as_end_users).await?;
        }
        if !existed {
            // The alarm tries again if this fails.
            let _ = self.list().await;
        }
        Ok(value)
    }

    /// The operations that answer with the view.
    async fn change(&self, operation: Operation, caller: &Caller, body: &[u8]) -> Reply<()> {
        let conversation = &self.conversation;
        let append = async |input| {
            conversation.view(ConversationId::ROOT)?;
            self.submit(caller, input).await.map(drop)
        };
        match operation {
            Operation::Configure => {
                let patch = parse(body)?;
                caller.check_settings(&patch)?;
                let change = |settings: &mut Settings| patched(settings, patch).map(|new| *settings = new);
                self.write(caller, async || conversation.commit(|tx| tx.configure(change)).await).await?;
                if self.host.listing.is_stale() {
                    let _ = self.list().await;
                }
            }
            Operation::Abort => {
                conversation.abort().await?;
                conversation.cleaned_up(STOP_PATIENCE).await;
            }
            Operation::AbortTask(task) => {
                self.write(caller, async || conversation.abort_task(task).await).await?;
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
                self.write(caller, async || conversation.compact(focus).await).await?;
            }
            Operation::ForkFrom(parent) => {
                let mut fields: Map<String, Value> = parse(body)?;
                fields.remove("id");
                let at = convert(fields.remove("at").unwrap_or_default())
                    .map_err(|error| Error::invalid(format!("at: {error}")))?;
                caller.check_settings(&fields)?;
                let settings = patched(&Settings::default(), fields)?;
                let fork = async || match caller {
                    Caller::Owner => conversation.fork_from(&parent, at, settings).await,
                    Caller::User(_) => conversation.fork_with_current_settings(&parent, at, settings).await,
                };
                let has_mcp = self.config.as_ref().is_ok_and(|config| config.has_mcp);
                let narrowed = async || {
                    if has_mcp {
                        crate::mcp::fork(conversation, &self.host.env, &parent, fork()).await
                    } else {
                        fork().await
                    }
                };
                self.write(caller, narrowed).await?;
            }
            Operation::Decide(approval) => {
                let Decide { approved, reason } = parse(body)?;
                let answer = Answer { approved, reason, by: Some(caller.name()) };
                conversation.view(ConversationId::ROOT)?;
                self.write(caller, async || conversation.decide(approval, &answer).await).await?;
            }
            Operation::Signal { task, name, idempotency_key } => {
                let value: Box<RawValue> = parse(if body.is_empty() { b"null" } else { body })?;
                conversation.view(ConversationId::ROOT)?;
                self.write(caller, async || {
                    conversation.signal(task, &name, &value, idempotency_key.as_deref()).await
                })
                .await?;
            }
            Operation::SetSchedule(name) => {
                let mut fields: Map<String, Value> = parse(body)?;
                fields.insert("name".to_owned(), name.into());
                let schedule = convert(Value::Object(fields))?;
                self.write(caller, async || conversation.commit(|tx| schedule::set(tx, schedule)).await)
                    .await?;
            }
            Operation::CancelSchedule(name) => {
                self.write(caller, async || conversation.commit(|tx| schedule::cancel(tx, &name)).await)
                    .await?;
            }
            other => return Err(Error::failed(format!("{other:?} is not a change")).into()),
        }
        Ok(())
    }

    async fn watch(&self, subscriber: Subscriber, after: Option<u64>, subprotocol: bool) -> Reply {
        let (sockets, caller) = (&self.host.sockets, &subscriber.caller);
        if let Watcher::Submission(id) = &subscriber.watcher {
            return match self.conversation.submission(id)? {
                submission if submission.is_settled() => reply::json(200, &submission),
                submission
                    if submission.status == Progress::Waiting
                        || caller.has_expired(crate::platform::now()) =>
                {
                    reply::json(202, &submission)
                }
                _ => sockets.accept(subscriber, None, None),
            };
        }
        if let Watcher::Machine(_) = subscriber.watcher {
            self.config.as_ref().map_err(Clone::clone)?;
            return sockets.accept(subscriber, None, None);
        }
        if caller.has(Right::Write) && !self.conversation.exists()? {
            self.write(caller, async || self.conversation.commit(|_| Ok(())).await).await?;
        }
        let snapshot = self.conversation.snapshot(after).await?.seen_by(caller);
        self.host.pacer.release();
        sockets.accept(subscriber, Some(&snapshot), subprotocol.then_some(SUBPROTOCOL))
    }

    pub(super) async fn apply_frame(&self, socket: &WebSocket, caller: &Caller, bytes: &[u8]) {
        let mut request_id = None;
        let applied: Reply<()> = async {
            check_size(bytes.len())?;
            let frame: Frame = parse(bytes)?;
            request_id = frame.request_id;
            caller.require(Right::Write, &self.id)?;
            match frame.kind {
                FrameKind::Abort => {
                    // Behind any message of theirs that is still being admitted.
                    drop(self.admitting.lock().await);
                    self.conversation.abort().await?;
                }
                FrameKind::Submit => {
                    let input = Input::from(parse::<Message>(bytes)?);
                    let is_append = input.append_only;
                    let submission = self.submit(caller, input).await?;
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
