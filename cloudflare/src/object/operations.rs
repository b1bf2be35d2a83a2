//! Each operation, as calls on the conversation.

use everturn::{ConversationId, Event, Input, PageRequest, Progress};
use futures::FutureExt;
use serde_json::json;
use worker::{Response, WebSocket};

use super::ConversationObject;
use super::bodies::{Frame, FrameKind, Message};
use super::sockets::{Subscriber, send};
use crate::access::{Caller, Redact, Right};
use crate::chat::{history, turns};
use crate::input::check_size;
use crate::json::parse;
use crate::operation::{Operation, SUBPROTOCOL, Watcher};
use crate::reply::{self, Reply};

impl ConversationObject {
    /// All but the way of a message is boxed, so that a cold start need not compile it with this.
    pub(super) async fn apply(&self, operation: Operation, caller: &Caller, body: &[u8]) -> Reply {
        let conversation = &self.conversation;
        match operation {
            Operation::View(of) => reply::json(200, &conversation.view(of)?.seen_by(caller)),
            Operation::Submission(id) => reply::json(200, &conversation.submission(&id)?),
            Operation::Entries { of, after, before, limit } => reply::json(
                200,
                &conversation
                    .entries(of, PageRequest { after, before, limit })
                    .boxed_local()
                    .await?
                    .seen_by(caller),
            ),
            Operation::Tasks => reply::json(200, &json!({ "tasks": conversation.tasks()? })),
            Operation::Watch { watcher, after, subprotocol } => {
                let subscriber =
                    Subscriber { watcher, caller: caller.clone(), since: crate::platform::now() };
                self.watch(subscriber, after, subprotocol).await
            }
            Operation::ListFiles(directory) => self.list_files(&directory).boxed_local().await,
            Operation::Download(path) => self.download(&path).boxed_local().await,
            Operation::Upload(path) => self.upload(caller, &path, body).boxed_local().await,
            Operation::RemoveFile(path) => self.remove_file(caller, &path).boxed_local().await,
            Operation::Delete => {
                conversation.delete().boxed_local().await?;
                self.list().await?;
                reply::empty(204)
            }
            Operation::Mcp(mcp) => {
                let apply =
                    async || mcp.apply(conversation, &self.host.env, caller, body).boxed_local().await;
                reply::json(
                    200,
                    &if mcp.is_write() { self.write(caller, apply).await? } else { apply().await? },
                )
            }
            Operation::Upkeep(upkeep) => self.upkeep(upkeep, caller, body).boxed_local().await,
            Operation::Peer => Ok(Response::from_bytes(conversation.serve_peer(body).boxed_local().await)?),
            Operation::Slack => {
                let config = self.config.as_ref().map_err(Clone::clone)?;
                crate::slack::serve(config.slack.as_ref(), &self.id, conversation, body).boxed_local().await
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
                reply::json(200, &self.write_bytes(caller, body.len(), send).await?)
            }
            Operation::ChatCurrent => reply::json(200, &turns::current(conversation).boxed_local().await?),
            Operation::ChatStanding(id) => {
                reply::json(200, &turns::standing(conversation, caller, &id).boxed_local().await?)
            }
            Operation::ChatMessages { before, limit } => {
                reply::json(200, &history::page(conversation, before, limit).boxed_local().await?)
            }
            change => {
                self.change(change, caller, body).boxed_local().await?;
                if !caller.has(Right::Read) {
                    return reply::empty(204);
                }
                reply::json(200, &conversation.view(ConversationId::ROOT)?.seen_by(caller))
            }
        }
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
