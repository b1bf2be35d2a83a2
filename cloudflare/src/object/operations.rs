//! Each operation, as calls on the conversation.

use everturn::{Conversation, ConversationId, Event, Input, PageRequest, Progress, Submission, limits};
use futures::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use worker::{Response, WebSocket};

use super::ConversationObject;
use super::bodies::{Frame, FrameKind, Message};
use super::sockets::{Encoded, Subscriber};
use super::unsent::UNCONTESTED_BYTES;
use crate::access::{Caller, Redact, Right};
use crate::chat::{history, turns};
use crate::input::{Received, hold_frame};
use crate::json::parse;
use crate::memory;
use crate::operation::{Operation, SUBPROTOCOL, Watcher};
use crate::reply::{self, Refusal, Reply};

/// What a client's frame is answered with.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Answer<'a> {
    Accepted { submission: &'a Submission },
    Error { error: Refusal, request_id: Option<String> },
}

/// Frees the text as soon as it is parsed, since both may be large.
fn consume<T: DeserializeOwned>(body: Vec<u8>) -> everturn::Result<T> {
    parse(&body)
}

impl ConversationObject {
    /// All but the way of a message is boxed, so that a cold start need not compile it with this.
    pub(super) async fn apply(&self, operation: Operation, caller: &Caller, body: Vec<u8>) -> Reply {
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
                self.delete().boxed_local().await?;
                reply::empty(204)
            }
            Operation::Mcp(mcp) => {
                let apply = async |it: &Conversation| {
                    mcp.apply(it, &self.host.env, caller, &body).boxed_local().await
                };
                let answer = match mcp.is_write() {
                    true => self.write_bytes(caller, body.len(), apply).await?,
                    false => apply(conversation).await?,
                };
                reply::json(200, &answer)
            }
            Operation::Upkeep(upkeep) => self.upkeep(upkeep, caller, &body).boxed_local().await,
            Operation::Peer => Ok(Response::from_bytes(conversation.serve_peer(&body).boxed_local().await)?),
            Operation::Slack => {
                let config = self.config.as_ref().map_err(Clone::clone)?;
                crate::slack::serve(config.slack.as_ref(), &self.id, conversation, &body).boxed_local().await
            }
            Operation::Submit => {
                reply::json(202, &self.submit(caller, consume::<Message>(body)?.into()).await?)
            }
            Operation::SubmitInput => reply::json(202, &self.submit(caller, consume(body)?).await?),
            Operation::ChatSend => {
                let (bytes, request) = (body.len(), consume(body)?);
                let send = async |conversation: &Conversation| {
                    let _one_at_a_time = self.admitting.lock().await;
                    turns::send(conversation, caller, request, crate::platform::random()).await
                };
                reply::json(200, &self.write_bytes(caller, bytes, send).await?)
            }
            Operation::ChatCurrent => reply::json(200, &turns::current(conversation).boxed_local().await?),
            Operation::ChatStanding(id) => {
                reply::json(200, &turns::standing(conversation, caller, &id).boxed_local().await?)
            }
            Operation::ChatMessages { before, limit } => {
                reply::json(200, &history::page(conversation, before, limit).boxed_local().await?)
            }
            change => {
                self.change(change, caller, &body).boxed_local().await?;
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
            self.write(caller, async |it| it.commit(|_| Ok(())).await).await?;
        }
        // A large snapshot is not kept while it waits for room, but is taken again.
        let room = memory::budget().backlog();
        loop {
            let snapshot = self.conversation.snapshot(after).await?.seen_by(caller);
            let first = Encoded::of(&snapshot, Some(snapshot.view.last_seq));
            drop(snapshot);
            if first.size <= UNCONTESTED_BYTES || room.try_hold(first.size, crate::platform::now()) {
                room.release();
                self.host.pacer.release();
                return sockets.accept(subscriber, Some(&first), subprotocol.then_some(SUBPROTOCOL));
            }
            let size = first.size;
            drop(first);
            memory::hold(&room, size).await?;
        }
    }

    pub(super) async fn apply_frame(&self, socket: &WebSocket, caller: &Caller, bytes: Reply<Vec<u8>>) {
        let (sockets, mut request_id) = (&self.host.sockets, None);
        let applied: Reply<()> = async {
            let bytes = bytes?;
            limits::check_json_strings("the frame", &bytes)?;
            let frame: Frame = parse(&bytes)?;
            request_id = frame.request_id;
            caller.require(Right::Write, &self.id)?;
            let Received { bytes, permit: _permit } = hold_frame(bytes)?;
            match frame.kind {
                FrameKind::Abort => {
                    // Behind any message of theirs that is still being admitted.
                    drop(self.admitting.lock().await);
                    self.conversation.abort().await?;
                }
                FrameKind::Submit => {
                    let input = Input::from(consume::<Message>(bytes)?);
                    let is_append = input.append_only;
                    let submission = self.submit(caller, input).await?;
                    sockets.send(socket, &Answer::Accepted { submission: &submission });
                    // A client that resends after reconnecting may have missed this.
                    if submission.is_settled() && !is_append {
                        sockets.send(socket, &Event::Settled { submission: &submission });
                    }
                }
            }
            Ok(())
        }
        .await;
        if let Err(error) = applied {
            sockets.send(socket, &Answer::Error { error, request_id });
        }
    }
}
