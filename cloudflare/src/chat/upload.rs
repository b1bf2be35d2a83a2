//! What `useChat` POSTs. It holds the client's whole history, of which only the end is read.

use std::fmt;

use everturn::{Block, Error, Id, Image, Result, limits};
use everturn_extensions::client_tool::Outcome;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::chunks::Held;
use super::ids;
use super::parts::Question;
use crate::json;

/// All that is taken from an upload.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub intent: Intent,
    pub approvals: Vec<(Id, bool, Option<String>)>,
    pub results: Vec<(Id, Outcome)>,
}

#[derive(Serialize, Deserialize)]
pub enum Intent {
    Say(Message),
    /// The SDK also sends this to retry a message that may not have arrived.
    Edit(Message),
    /// The content is used only if the message is not in the history.
    Regenerate(Message),
    /// More of this submission's answer.
    Continue(String),
}

#[derive(Serialize, Deserialize)]
pub struct Message {
    pub id: String,
    pub content: Vec<Block>,
}

/// Unknown fields are let through, because apps add their own.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    id: String,
    #[serde(default, borrow)]
    messages: LastTwo<'a>,
    /// In place of `messages`, from an app that sends only the last.
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    trigger: Option<Trigger>,
    message_id: Option<String>,
}

/// The end of a list, newest first. The rest takes no memory, however long it is.
#[derive(Default)]
struct LastTwo<'a>([Option<&'a RawValue>; 2]);

impl<'de: 'a, 'a> Deserialize<'de> for LastTwo<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for LastTwo<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of messages")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut messages: A) -> Result<Self, A::Error> {
        while let Some(message) = messages.next_element()? {
            self.0 = [Some(message), self.0[0]];
        }
        Ok(self)
    }
}

#[derive(Deserialize, PartialEq)]
enum Trigger {
    #[serde(rename = "submit-message")]
    Submit,
    #[serde(rename = "regenerate-message")]
    Regenerate,
}

#[derive(Deserialize)]
struct Uploaded {
    id: String,
    role: String,
    parts: Vec<Part>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part {
    r#type: String,
    text: String,
    url: String,
    tool_call_id: Option<String>,
    tool_metadata: Value,
    state: String,
    approval: Option<Approval>,
    output: Value,
    error_text: String,
}

#[derive(Deserialize)]
struct Approval {
    id: String,
    approved: Option<bool>,
    reason: Option<String>,
}

/// Returns the chat's id too.
pub fn parse(body: &[u8]) -> Result<(String, Request, Held)> {
    limits::check_json_strings("the body", body)?;
    json::check_long_strings(body, &|short| json::parse_borrowed::<Body<'_>>(short).err())?;
    let Body { id, messages, message, trigger, message_id } = json::parse_borrowed(body)?;
    let mut newest_first = message.into_iter().chain(messages.0.into_iter().flatten()).map(|message| {
        limits::check_json("the last message", message.get().as_bytes())?;
        json::parse::<Uploaded>(message.get().as_bytes())
            .map_err(|error| Error::invalid(format!("the last message: {error}")))
    });
    let last = newest_first.next().ok_or_else(|| Error::invalid("messages is empty"))??;
    let (intent, answered) = match (&*last.role, trigger == Some(Trigger::Regenerate)) {
        ("user", true) => (Intent::Regenerate(last.into_message()?), None),
        ("user", false) if message_id.as_ref() == Some(&last.id) => {
            (Intent::Edit(last.into_message()?), None)
        }
        // An app that does not send answers by itself sends them with the next message.
        ("user", false) => (Intent::Say(last.into_message()?), newest_first.next().and_then(Result::ok)),
        ("assistant", false) => {
            let unknown = || Error::invalid(format!("{:?} is not the id of an answer", last.id));
            (Intent::Continue(ids::submission_of(&last.id).ok_or_else(unknown)?.to_owned()), Some(last))
        }
        (role, _) => {
            return Err(Error::invalid(format!("the last message must be the user's, not the {role}'s")));
        }
    };
    let parts = answered.map(|message| message.parts).unwrap_or_default();
    let held = if matches!(intent, Intent::Continue(_)) { held(&parts) } else { Held::default() };
    let mut request = Request { intent, approvals: Vec::new(), results: Vec::new() };
    for part in parts {
        match (part.question(), &*part.state, part.approval) {
            (Some(Question::Approval(id)), "approval-responded", Some(Approval { approved, reason, .. })) => {
                request.approvals.extend(approved.map(|approved| (id, approved, reason)));
            }
            (Some(Question::Result(task)), "output-available", _) => {
                request.results.push((task, Outcome::Output(part.output)));
            }
            (Some(Question::Result(task)), "output-error", _) => {
                request.results.push((task, Outcome::Error(part.error_text)));
            }
            _ => {}
        }
    }
    Ok((id, request, held))
}

/// A step that has calls of the model's is whole. Any other last step is sent afresh.
fn held(parts: &[Part]) -> Held {
    let steps = || parts.split(|part| part.r#type == "step-start").skip(1);
    let last = steps().last().unwrap_or_default();
    let is_models_call = |part: &Part| {
        let stand_in = part.question().map(|question| question.id().to_string());
        part.tool_call_id.is_some() && part.tool_call_id != stand_in
    };
    let has_draft = steps().next().is_some() && !last.iter().any(is_models_call);
    let asked = last.iter().filter_map(|part| part.tool_call_id.clone().zip(part.question())).collect();
    Held { steps: steps().count() - usize::from(has_draft), has_draft, asked }
}

impl Part {
    fn question(&self) -> Option<Question> {
        let task = self.tool_metadata.get("task").and_then(|task| task.as_str()?.parse().ok());
        task.map(Question::Result).or_else(|| self.approval.as_ref()?.id.parse().ok().map(Question::Approval))
    }
}

impl Uploaded {
    fn into_message(self) -> Result<Message> {
        let block = |part: Part| match &*part.r#type {
            "text" if !part.text.trim().is_empty() => Some(Ok(Block::text(part.text))),
            "file" => Some(image(part.url)),
            _ => None,
        };
        Ok(Message { id: self.id, content: self.parts.into_iter().filter_map(block).collect::<Result<_>>()? })
    }
}

/// The core checks that it is an image, and finds its type.
fn image(mut url: String) -> Result<Block> {
    const MARK: &str = ";base64,";
    let mark = url.find(MARK).filter(|_| url.starts_with("data:"));
    let mark = mark.ok_or_else(|| Error::invalid("a file must be an image in a base64 `data:` URL"))?;
    url.drain(..mark + MARK.len());
    Ok(Block::Image(Image { media_type: String::new(), data: url }))
}
