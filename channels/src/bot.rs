//! What a host calls.

use std::rc::Rc;

use everturn::{Answer, Conversation, Cx, Error, ErrorCode, Extension, Result};
use futures::future::LocalBoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::address::Names;
use crate::channel::{self, Intake};
use crate::handover::{self, Handover, Parcel};
use crate::lane::InLane;
use crate::outbox::{Notice, Whisper};
use crate::{Click, Event, Place, Service, voice};

/// Carries a message to [`Bot::serve`] in another conversation. Each is safe to deliver twice.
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

/// An agent's presence in one chat service. It holds no state, and clones are cheap.
#[derive(Clone)]
pub struct Bot(Rc<Parts>);

pub(crate) struct Parts {
    pub service: Box<dyn Service>,
    pub options: Options,
    pub names: Names,
    link: Box<dyn Link>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Event(Event),
    /// From a channel to one of its threads.
    Parcel(Parcel),
}

impl Bot {
    /// A bot that reaches its conversations through `link`.
    pub fn new(service: impl Service + 'static, link: impl Link + 'static, options: Options) -> Self {
        let names = Names(service.name());
        Self(Rc::new(Parts { service: Box::new(service), link: Box::new(link), options, names }))
    }

    /// The extension to open a conversation with, or `None` if that is not one of the bot's.
    pub fn extension(&self, conversation: &str) -> Option<Extension> {
        self.0.names.place(conversation)?;
        let extension = Extension::new(self.0.names.0).always_on().resource(Rc::clone(&self.0));
        Some(
            voice::install(extension)
                .task::<InLane<Intake>>()
                .task::<InLane<Handover>>()
                .task::<Notice>()
                .task::<Whisper>(),
        )
    }

    /// Stores an event, and calls no API of the service. Acknowledge it once this returns.
    pub async fn accept(&self, event: Event) -> Result<()> {
        let conversation = match &event {
            Event::Message(message) => {
                message.check()?;
                self.0.names.of(&message.place.channel)
            }
            Event::Click(click) => self.0.names.conversation(&self.0.place(&click.conversation)?),
        };
        self.0.call(conversation, &Request::Event(event)).await
    }

    /// Answers what a [`Link`] carried to the conversation with this id.
    pub async fn serve(&self, id: &str, conversation: &Conversation, message: &[u8]) -> Vec<u8> {
        let bot = &*self.0;
        let reply: Result<serde_json::Value> = async {
            let unreadable = |error| Error::new(ErrorCode::Unavailable, error);
            Ok(match serde_json::from_slice(message).map_err(unreadable)? {
                Request::Event(Event::Message(message)) => {
                    channel::receive(bot, conversation, message).await?.into()
                }
                Request::Event(Event::Click(click)) => bot.click(conversation, click).await?.into(),
                Request::Parcel(parcel) => serde_json::to_value(
                    handover::receive(bot, &bot.place(id)?, conversation, parcel).await?,
                )?,
            })
        }
        .await;
        serde_json::to_vec(&reply).unwrap_or_default()
    }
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

    pub async fn call<T: DeserializeOwned>(&self, conversation: String, request: &Request) -> Result<T> {
        let unavailable = |error: Error| Error { code: ErrorCode::Unavailable, ..error };
        let reply = self.link.call(conversation, serde_json::to_vec(request)?).await.map_err(unavailable)?;
        serde_json::from_slice::<Result<T>>(&reply).map_err(|error| unavailable(error.into()))?
    }

    async fn click(&self, conversation: &Conversation, click: Click) -> Result<()> {
        if !conversation.exists()? {
            return Ok(());
        }
        let objection = if self.options.approvers.contains(&click.user) {
            let answer =
                Answer { approved: click.approved, reason: None, by: Some(self.names.of(&click.user)) };
            match conversation.decide(click.approval, &answer).await {
                Ok(()) => return conversation.commit(voice::ring_bell).await,
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => format!("That changed nothing: {error}."),
            }
        } else {
            "Only an approver can decide this.".to_owned()
        };
        let name = format!("chat.whisper/{}", click.user);
        let whisper = Whisper { place: click.place, user: click.user, text: objection };
        conversation.commit(|tx| tx.spawn_background(&name, whisper).map(drop)).await
    }
}
