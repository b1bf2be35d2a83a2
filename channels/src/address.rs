//! How the service's ids become those of conversations, submissions, users and budgets.

use everturn::{Error, Result};

use crate::{Message, Place};

const LONGEST_ID: usize = 64;

/// The service's name, which starts them all.
#[derive(Clone, Copy)]
pub struct Names(pub &'static str);

impl Names {
    /// A user's, a channel's budget's or a top-level message's name.
    pub fn of(self, id: &str) -> String {
        format!("{}:{id}", self.0)
    }

    pub fn id_in(self, name: &str) -> Option<&str> {
        name.strip_prefix(self.0)?.strip_prefix(':')
    }

    pub fn conversation(self, place: &Place) -> String {
        self.pair(&place.channel, place.thread.as_deref())
    }

    /// `None` for a conversation that is not the service's.
    pub fn place(self, conversation: &str) -> Option<Place> {
        self.unpair(conversation).map(|(channel, thread)| Place { channel, thread })
    }

    /// It names the thread too, since a direct chat's threads share one conversation.
    pub fn request(self, message: &Message) -> String {
        self.pair(&message.id, message.place.thread.as_deref())
    }

    /// The message and the thread that a [`request`](Self::request) names.
    pub fn message_in(self, request: &str) -> Option<(String, Option<String>)> {
        self.unpair(request)
    }

    /// The request of a message that was read from its thread, and not delivered.
    pub fn import(self, id: &str) -> String {
        format!("{}-import:{id}", self.0)
    }

    fn pair(self, id: &str, thread: Option<&str>) -> String {
        thread.map_or_else(|| self.of(id), |thread| format!("{}:{thread}", self.of(id)))
    }

    fn unpair(self, name: &str) -> Option<(String, Option<String>)> {
        let mut ids = self.id_in(name)?.splitn(2, ':');
        let (id, thread) = (ids.next()?, ids.next());
        (is_id(id) && thread.is_none_or(is_id)).then(|| (id.to_owned(), thread.map(str::to_owned)))
    }
}

fn is_id(id: &str) -> bool {
    (1..=LONGEST_ID).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

impl Message {
    pub(crate) fn check(&self) -> Result<()> {
        let mut ids = [&self.place.channel, &self.id, &self.user].into_iter().chain(&self.place.thread);
        ids.find(|id| !is_id(id)).map_or(Ok(()), |id| Err(Error::invalid(format!("{id:?} is not an id"))))
    }
}
