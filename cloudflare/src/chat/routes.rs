//! The routes under `/v1/chat`.

use serde::de::DeserializeOwned;
use worker::{Env, Request, Response};

use super::chunks::Held;
use super::follow::Follower;
use super::turns::Turn;
use super::upload::{self, Intent};
use crate::access::{Caller, Grant, Right};
use crate::input::{LARGEST_BODY, Received, check_id, read_body};
use crate::memory;
use crate::operation::Operation;
use crate::reply::{self, Reply};
use crate::stub::{self, Payload};
use crate::watch::server_sent_events;

pub enum ChatRoute {
    Send,
    Resume(String),
    Messages { id: String, before: Option<u64>, limit: Option<usize> },
    Stop(String),
}

pub async fn serve(request: &Request, env: &Env, caller: &Caller, route: ChatRoute) -> Reply {
    match route {
        ChatRoute::Send => {
            caller.require_right(Right::Write)?;
            let Received { bytes: body, permit: _permit } = read_body(request, LARGEST_BODY).await?;
            memory::budget().make_room(2 * body.len());
            let (id, mut request, held) = upload::parse(&body)?;
            drop(body);
            let chat = Chat::new(env, caller, id)?;
            if matches!(request.intent, Intent::Continue(_)) && !request.approvals.is_empty() {
                caller.require(Right::Approve, &chat.id)?;
            }
            // An answer that was refused stays in the client's history, and must not block its next message.
            request.approvals.retain(|_| caller.has(Right::Approve));
            let body = everturn::encode_json(&request)?;
            drop(request);
            let turn = chat.ask(Operation::ChatSend, &body).await?;
            stream(chat, turn, held)
        }
        ChatRoute::Resume(id) => {
            let chat = Chat::new(env, caller, id)?;
            match chat.ask(Operation::ChatCurrent, &[]).await? {
                Some(turn) => stream(chat, turn, Held::default()),
                None => reply::empty(204),
            }
        }
        ChatRoute::Messages { id, before, limit } => {
            Chat::new(env, caller, id)?.send(Operation::ChatMessages { before, limit }, &[]).await
        }
        ChatRoute::Stop(id) => {
            let stopped = Chat::new(env, caller, id)?.send(Operation::Abort, &[]).await?;
            if matches!(stopped.status_code(), 200 | 404) { reply::empty(204) } else { Ok(stopped) }
        }
    }
}

fn stream(chat: Chat, turn: Turn, held: Held) -> Reply {
    let response = server_sent_events(Box::pin(Follower::new(chat, turn, held).into_stream()))?;
    response.headers().set("x-vercel-ai-ui-message-stream", "v1")?;
    Ok(response)
}

/// A conversation's object, as one caller reaches it.
pub struct Chat {
    env: Env,
    pub caller: Caller,
    id: String,
}

impl Chat {
    /// `useChat` makes ids up, so a token for a user's own conversations takes them as that user's.
    fn new(env: &Env, caller: &Caller, id: String) -> Reply<Self> {
        let prefix = caller.grant().and_then(Grant::prefix).filter(|prefix| !id.starts_with(prefix));
        let id = check_id(prefix.unwrap_or_default() + &check_id(id)?)?;
        Ok(Self { env: env.clone(), caller: caller.clone(), id })
    }

    pub async fn send(&self, operation: Operation, body: &[u8]) -> Reply<Response> {
        self.caller.authorize(&operation, &self.id)?;
        operation.send_with(&self.env, &self.caller, &self.id, Payload::Counted(body)).await
    }

    pub async fn ask<T: DeserializeOwned>(&self, operation: Operation, body: &[u8]) -> Reply<T> {
        stub::read_json(self.send(operation, body).await?).await
    }
}
