//! What a host calls.

use std::rc::Rc;

use everturn::{Conversation, Error, ErrorCode, Extension, Result};

use crate::address::Names;
use crate::channel::{self, Intake};
use crate::click::{self, Unchecked};
use crate::handover::{self, Handover, Request};
use crate::lane::InLane;
use crate::outbox::{Notice, Whisper};
use crate::parts::{Link, Options, Parts};
use crate::{Event, Service, voice};

/// An agent's presence in one chat service. It holds no state, and clones are cheap.
#[derive(Clone)]
pub struct Bot(Rc<Parts>);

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
                .task::<Whisper>()
                .task::<InLane<Unchecked>>(),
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
                Request::Event(Event::Click(_)) if !conversation.exists()? => ().into(),
                Request::Event(Event::Click(click)) => {
                    conversation.commit(|tx| click::receive(bot, tx, click)).await?.into()
                }
                Request::Parcel(parcel) => serde_json::to_value(
                    handover::receive(bot, &bot.place(id)?, conversation, parcel).await?,
                )?,
            })
        }
        .await;
        serde_json::to_vec(&reply).unwrap_or_default()
    }
}
