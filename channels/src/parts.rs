//! What a bot's tasks share.

use std::rc::Rc;

use everturn::{Cx, Error, ErrorCode, Result};
use futures::future::LocalBoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::address::Names;
use crate::{Place, Service, Standing};

/// Carries a message to [`Bot::serve`](crate::Bot::serve) in another conversation. Each is safe to deliver twice.
pub trait Link {
    /// Returns the reply.
    fn call(&self, conversation: String, message: Vec<u8>) -> LocalBoxFuture<'_, Result<Vec<u8>>>;
}

/// How a bot behaves.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Where a mention in a channel is answered.
    pub reply_in: ReplyIn,
    /// Narrows the tools of new threads to these.
    pub thread_tools: Option<Vec<String>>,
    /// The users whose buttons count.
    pub approvers: Vec<String>,
    /// Where approvals are asked for, if not where they arise.
    pub approvals_channel: Option<String>,
    /// Whom the bot serves besides full members.
    pub allow: Vec<Standing>,
}

impl Options {
    pub(crate) fn serves_everyone(&self) -> bool {
        [Standing::Guest, Standing::External].iter().all(|standing| self.allow.contains(standing))
    }
}

/// Where a mention in a channel is answered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplyIn {
    /// In a thread under it, so that no run holds up the channel.
    #[default]
    Thread,
    /// In the channel, by the channel's own conversation.
    Channel,
}

pub(crate) struct Parts {
    pub service: Box<dyn Service>,
    pub options: Options,
    pub names: Names,
    pub link: Box<dyn Link>,
}

impl Parts {
    pub fn of(cx: &Cx) -> Result<Rc<Self>> {
        cx.resource()
    }

    pub fn place(&self, conversation: &str) -> Result<Place> {
        let foreign =
            || Error::invalid(format!("{conversation:?} is not a conversation of {}", self.names.0));
        self.names.place(conversation).ok_or_else(foreign)
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        conversation: String,
        request: &impl Serialize,
    ) -> Result<T> {
        let unavailable = |error: Error| Error { code: ErrorCode::Unavailable, ..error };
        let reply = self.link.call(conversation, serde_json::to_vec(request)?).await.map_err(unavailable)?;
        serde_json::from_slice::<Result<T>>(&reply).map_err(|error| unavailable(error.into()))?
    }
}
