//! One project's storage. It is small and bounded, so it is read whole.

use std::cmp::Reverse;

use everturn::ErrorCode;
use everturn::prelude::*;
use everturn::storage::{Scan, Storage, Write};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::render;

pub const LONGEST_TEXT: usize = 1024;
const MOST_NOTES: usize = 200;
const MOST_SUMMARIES: usize = 200;
/// How long after a conversation has left its writes may still be on their way.
const STRAGGLERS_MS: u64 = 600_000;
const NOTES: &str = "n/";
const SUMMARIES: &str = "s/";
const DEPARTED: &str = "d/";

/// A note or a summary.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// For a summary, this is its conversation's id.
    pub id: String,
    /// The conversation that it came from.
    pub conversation: String,
    /// Whether that is an end user's.
    pub from_end_user: bool,
    /// When it was written, in milliseconds since 1970.
    pub at: u64,
    /// What it says.
    pub text: String,
}

/// All of a project's memory, newest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Contents {
    /// What agents saved.
    pub notes: Vec<Item>,
    /// One for each conversation.
    pub summaries: Vec<Item>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Author {
    pub conversation: String,
    /// Tells it from another conversation that has had the same id.
    pub key: String,
}

/// What a project is asked. Each is safe to deliver twice.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// For the [`Contents`].
    Contents,
    /// Removes all notes and summaries.
    Clear,
    /// Removes the note with this id, if there is one.
    RemoveNote(String),
    /// Removes this conversation's summary, if there is one.
    RemoveSummary(String),
    #[doc(hidden)]
    Recall { reader: String, query: String, max_bytes: usize },
    #[doc(hidden)]
    Summary(String),
    #[doc(hidden)]
    SetSummary { key: String, item: Item },
    #[doc(hidden)]
    AddNote { key: String, item: Item },
    #[doc(hidden)]
    RemoveOwnNote { id: String, conversation: String },
    #[doc(hidden)]
    Leave(Author),
}

/// Answers a request, in JSON. Each project needs a storage of its own.
pub async fn serve(storage: &dyn Storage, request: Request, now: u64) -> Result<Vec<u8>> {
    let mut store = Store { storage, now, writes: Vec::new() };
    let reply = store.answer(request)?;
    if !store.writes.is_empty() {
        storage.write(store.writes)?;
        storage.flush().await?;
    }
    Ok(serde_json::to_vec(&reply)?)
}

struct Store<'a> {
    storage: &'a dyn Storage,
    now: u64,
    writes: Vec<Write>,
}

impl Store<'_> {
    fn answer(&mut self, request: Request) -> Result<Value> {
        match request {
            Request::Contents => return Ok(json!(self.contents()?)),
            Request::Recall { reader, query, max_bytes } => {
                return Ok(render::render(self.contents()?, &reader, &query, max_bytes).into());
            }
            Request::Summary(id) => {
                return Ok(json!(self.get::<Item>(SUMMARIES, &id)?.map(|item| item.text)));
            }
            Request::Clear => self.writes.extend([NOTES, SUMMARIES].map(|it| Write::DeleteRange(range(it)))),
            Request::RemoveNote(id) => self.remove(NOTES, &id),
            Request::RemoveSummary(id) => self.remove(SUMMARIES, &id),
            Request::RemoveOwnNote { id, conversation } => match self.get::<Item>(NOTES, &id)? {
                Some(note) if note.conversation != conversation => {
                    return Err(Error::invalid("this conversation may remove only the notes that it saved"));
                }
                _ => self.remove(NOTES, &id),
            },
            Request::SetSummary { key, .. } | Request::AddNote { key, .. } if self.has_left(&key)? => {
                return Err(Error::new(ErrorCode::Gone, "the conversation has left the project"));
            }
            Request::SetSummary { item, .. } => self.set_summary(&item)?,
            Request::AddNote { item, .. } => self.add_note(&item)?,
            Request::Leave(author) => self.leave(&author)?,
        }
        Ok(Value::Null)
    }

    fn set_summary(&mut self, summary: &Item) -> Result<()> {
        match self.get::<Item>(SUMMARIES, &summary.id)? {
            Some(stored) if stored.at > summary.at => return Ok(()),
            Some(_) => {}
            None => {
                for old in self.items(SUMMARIES)?.iter().skip(MOST_SUMMARIES - 1) {
                    self.remove(SUMMARIES, &old.id);
                }
            }
        }
        self.put(SUMMARIES, &summary.id, summary)
    }

    /// A note was saved on purpose, so none makes way for another.
    fn add_note(&mut self, note: &Item) -> Result<()> {
        if self.items(NOTES)?.iter().filter(|other| other.id != note.id).count() >= MOST_NOTES {
            let message = format!("the project has {MOST_NOTES} notes, which is its limit: forget one first");
            return Err(Error::new(ErrorCode::TooLarge, message));
        }
        self.put(NOTES, &note.id, note)
    }

    /// An end user's notes are their data, and go with their conversation. The owner's stay.
    fn leave(&mut self, author: &Author) -> Result<()> {
        self.remove(SUMMARIES, &author.conversation);
        for note in self.items(NOTES)? {
            if note.from_end_user && note.conversation == author.conversation {
                self.remove(NOTES, &note.id);
            }
        }
        for (key, until) in self.all::<u64>(DEPARTED)? {
            self.writes.extend((until <= self.now).then_some(Write::Delete { key }));
        }
        self.put(DEPARTED, &author.key, &(self.now + STRAGGLERS_MS))
    }

    fn has_left(&self, key: &str) -> Result<bool> {
        Ok(self.get::<u64>(DEPARTED, key)?.is_some_and(|until| self.now < until))
    }

    fn contents(&self) -> Result<Contents> {
        Ok(Contents { notes: self.items(NOTES)?, summaries: self.items(SUMMARIES)? })
    }

    fn items(&self, family: &str) -> Result<Vec<Item>> {
        let mut items: Vec<Item> = self.all(family)?.into_iter().map(|(_, item)| item).collect();
        items.sort_by_key(|item| Reverse(item.at));
        Ok(items)
    }

    fn all<T: DeserializeOwned>(&self, family: &str) -> Result<Vec<(String, T)>> {
        let keys = range(family);
        let records = self.storage.records(&keys.start..&keys.end, Scan::ALL)?;
        records.into_iter().map(|(key, value)| Ok((key, serde_json::from_slice(&value)?))).collect()
    }

    fn get<T: DeserializeOwned>(&self, family: &str, id: &str) -> Result<Option<T>> {
        let value = self.storage.record(&format!("{family}{id}"))?;
        Ok(value.map(|value| serde_json::from_slice(&value)).transpose()?)
    }

    fn put(&mut self, family: &str, id: &str, value: &impl Serialize) -> Result<()> {
        self.writes.push(Write::Put { key: format!("{family}{id}"), value: serde_json::to_vec(value)? });
        Ok(())
    }

    fn remove(&mut self, family: &str, id: &str) {
        self.writes.push(Write::Delete { key: format!("{family}{id}") });
    }
}

fn range(family: &str) -> std::ops::Range<String> {
    family.to_owned()..family.replace('/', "0")
}
