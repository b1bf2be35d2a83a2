//! Reading documents as they are stored.

use serde_json::Value;

use super::keys;
use crate::storage::{Scan, Storage};
use crate::{ConversationId, Document, Result, json};

/// The newest version written when the last entry was `seq` or an earlier one.
pub fn stored(storage: &dyn Storage, of: ConversationId, name: &str, seq: u64) -> Result<Value> {
    let (first, end) = (keys::document(of, name, 0), keys::document(of, name, seq.saturating_add(1)));
    let newest = storage.records(&first..&end, Scan::LAST)?.pop();
    newest.map_or(Ok(Value::Null), |(_, bytes)| json::decode(name, bytes))
}

pub fn typed<D: Document>(value: Value) -> Result<D> {
    if value.is_null() {
        return Ok(D::default());
    }
    json::decode(D::NAME, json::encode(&value)?)
}
