//! Typed state that changes in the same commits as the history.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::state::document::{stored, to_store, typed};
use crate::state::keys;
use crate::storage::SEQ_END;
use crate::tx::{Change, Tx};
use crate::{Error, Result, json, limits};

/// A value that each conversation has one of. Clients see it in the view, and its changes as patches.
pub trait Document: Serialize + DeserializeOwned + Default {
    /// The name it is stored and shown under.
    const NAME: &str;
    /// Whether a fork starts with the value as it was at the fork's entry, rather than the default.
    const INHERITED: bool = true;
}

/// A document's value before and after the commit being built.
pub(crate) struct Edit {
    before: Value,
    after: Value,
}

impl Tx<'_> {
    /// A document of this conversation, with the changes made so far.
    pub fn document<D: Document>(&mut self) -> Result<D> {
        typed(self.document_value(D::NAME)?)
    }

    /// Changes a document of this conversation.
    pub fn update<D: Document, T>(&mut self, change: impl FnOnce(&mut D) -> T) -> Result<T> {
        let mut document = self.document::<D>()?;
        let result = change(&mut document);
        let mut value = serde_json::to_value(&document)?;
        if self.core.secrets.mask_json(&mut value) && typed::<D>(value.clone()).is_err() {
            return Err(Error::invalid(format!(
                "{:?} would not be readable with its secret masked",
                D::NAME
            )));
        }
        self.set_document(D::NAME, D::INHERITED, value)?;
        Ok(result)
    }

    fn document_value(&self, name: &str) -> Result<Value> {
        match self.edits.get(&(self.conversation, name.to_owned())) {
            Some(edit) => Ok(edit.after.clone()),
            None => stored(self.storage(), self.conversation, name, SEQ_END),
        }
    }

    pub(crate) fn set_document(&mut self, name: &str, inherited: bool, after: Value) -> Result<()> {
        limits::check_name("a document's name", name)?;
        limits::check_nesting("a document", [&after])?;
        let key = (self.conversation, name.to_owned());
        let before = match self.edits.remove(&key) {
            Some(edit) => edit.before,
            None => self.document_value(name)?,
        };
        if before == after {
            return Ok(());
        }
        self.edits.insert(key, Edit { before, after });
        if self.head()?.documents.get(name) != Some(&inherited) {
            self.head_mut()?.documents.insert(name.to_owned(), inherited);
        }
        Ok(())
    }

    /// Files each changed document under the newest entry, so that a fork there inherits the change.
    pub(crate) fn seal_documents(&mut self) -> Result<()> {
        for ((of, name), edit) in std::mem::take(&mut self.edits) {
            let seq = self.state.head(self.core.storage(), of)?.last_seq;
            let value = json::encode(&edit.after)?;
            limits::check("the size of a document", value.len(), limits::DOCUMENT)?;
            let value = to_store(self.storage(), of, &name, seq, value)?;
            self.put_bytes(keys::document(of, &name, seq), value);
            let patch = json_patch::diff(&edit.before, &edit.after);
            self.changes.push((of, Change::Document { name, patch }));
        }
        Ok(())
    }
}
