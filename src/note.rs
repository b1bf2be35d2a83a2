//! Lookups by key, for what grows with a conversation's age and so cannot be a document.

use std::ops::RangeInclusive;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::state::keys;
use crate::{Conversation, ConversationId, Result, Tx, json, limits};

impl Conversation {
    /// A [note](Tx::set_note), as last committed. It can be read even if the conversation cannot start.
    pub fn note<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let stored = self.0.storage().record(&keys::note(ConversationId::ROOT, key))?;
        stored.map(|bytes| json::decode("a note", bytes)).transpose()
    }
}

impl Tx<'_> {
    /// Stores a note: a small value in a row of its own. Clients do not see notes, forks do not inherit
    /// them, and waking reads none. Start `key` with the extension's name. Put `local/` before that
    /// to keep a note of the main conversation out of [exports](crate::Conversation::export).
    pub fn set_note(&mut self, key: &str, value: &impl Serialize) -> Result<()> {
        limits::check_name("a note's key", key)?;
        let value = json::encode(value)?;
        limits::check("the size of a note", value.len(), limits::DOCUMENT)?;
        self.put_bytes(keys::note(self.conversation, key), value);
        Ok(())
    }

    /// The [note](Self::set_note) under `key`.
    pub fn note<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.get(&keys::note(self.conversation, key))
    }

    /// The note with the greatest key in `range`, among those stored before this commit.
    pub fn last_note<T: DeserializeOwned>(&self, range: RangeInclusive<&str>) -> Result<Option<(String, T)>> {
        let last = self.last_record(&keys::note(self.conversation, ""), range)?;
        last.map(|(key, value)| Ok((key, json::decode("a note", value)?))).transpose()
    }
}
