//! What Slack sends. Its shapes vary by type and grow, so fields are picked out and the rest is left alone.

use everturn::{Error, Result, limits};
use serde_json::Value;

use super::blocks::{APPROVE, DENY};
use super::words;
use crate::{Click, Event, Message, Place};

/// The subtypes that are a person's words. The rest are edits, deletions, joins and bots.
const SPOKEN: [&str; 3] = ["file_share", "thread_broadcast", "me_message"];
const SLACKBOT: &str = "USLACKBOT";

/// What a request from Slack asks for.
#[derive(Debug, Clone, PartialEq)]
pub enum Incoming {
    /// To be sent back, which proves the URL.
    Challenge(String),
    /// To be [accepted](crate::Bot::accept).
    Event(Event),
    /// Only to be acknowledged.
    Other,
}

/// Reads a request of the Events API.
pub fn read_event(body: &[u8]) -> Result<Incoming> {
    let envelope = parse(body)?;
    let incoming = match text(&envelope, "/type") {
        Some("url_verification") => owned(&envelope, "/challenge").map(Incoming::Challenge),
        Some("event_callback") => spoken(&envelope).map(Event::Message).map(Incoming::Event),
        _ => None,
    };
    Ok(incoming.unwrap_or(Incoming::Other))
}

/// Reads a request to the interactivity URL.
pub fn read_interaction(body: &[u8]) -> Result<Incoming> {
    let (_, payload) = form_urlencoded::parse(body)
        .find(|(name, _)| name == "payload")
        .ok_or_else(|| Error::invalid("the form has no payload"))?;
    Ok(click(&parse(payload.as_bytes())?).map(Event::Click).map_or(Incoming::Other, Incoming::Event))
}

fn spoken(envelope: &Value) -> Option<Message> {
    let event = envelope.get("event")?;
    let has = |field| event.get(field).is_some_and(|value| !value.is_null());
    let is_spoken = matches!(text(event, "/type")?, "message" | "app_mention")
        && text(event, "/subtype").is_none_or(|subtype| SPOKEN.contains(&subtype))
        && !(has("bot_id") || has("edited") || text(event, "/user")? == SLACKBOT);
    let channel = text(event, "/channel").filter(|_| is_spoken)?;
    let installation =
        envelope.pointer("/authorizations/0").filter(|it| it.get("is_bot") == Some(&true.into()));
    Some(Message {
        is_direct: text(event, "/channel_type").map_or(channel.starts_with('D'), |kind| kind == "im"),
        bot_user: installation.and_then(|installation| owned(installation, "/user_id")),
        ..message(channel, event)?
    })
}

/// A message of an event or of a history. `None` if there is nothing in it to read.
pub fn message(channel: &str, wire: &Value) -> Option<Message> {
    let id = owned(wire, "/ts")?;
    Some(Message {
        place: Place {
            channel: channel.to_owned(),
            thread: owned(wire, "/thread_ts").filter(|root| *root != id),
        },
        id,
        user: owned(wire, "/user").or_else(|| owned(wire, "/bot_id"))?,
        text: Some(words::of_message(wire)).filter(|text| !text.is_empty())?,
        is_direct: false,
        bot_user: None,
    })
}

fn click(payload: &Value) -> Option<Click> {
    text(payload, "/type").filter(|kind| *kind == "block_actions")?;
    let action = text(payload, "/actions/0/action_id").filter(|action| [APPROVE, DENY].contains(action))?;
    let (conversation, approval) = text(payload, "/actions/0/value")?.rsplit_once(' ')?;
    let channel = owned(payload, "/channel/id").or_else(|| owned(payload, "/container/channel_id"));
    Some(Click {
        place: Place { channel: channel.unwrap_or_default(), thread: owned(payload, "/message/thread_ts") },
        user: owned(payload, "/user/id")?,
        conversation: conversation.to_owned(),
        approval: approval.parse().ok()?,
        approved: action == APPROVE,
    })
}

pub fn parse(bytes: &[u8]) -> Result<Value> {
    limits::check_json("what Slack sent", bytes)?;
    serde_json::from_slice(bytes).map_err(|error| Error::invalid(format!("not valid JSON: {error}")))
}

/// `None` for an empty one too.
pub fn text<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
}

pub fn owned(value: &Value, pointer: &str) -> Option<String> {
    text(value, pointer).map(str::to_owned)
}

pub fn list<'a>(value: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    value.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}
