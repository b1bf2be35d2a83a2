//! Documents as they are stored. A version is either whole, or the difference from the last whole one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::delta::{self, Piece};
use super::keys;
use crate::storage::{Scan, Storage};
use crate::{ConversationId, Document, Error, ErrorCode, Result, json, limits};

/// Starts a stored [`Delta`]. No JSON starts with it.
const DELTA: u8 = b'+';
/// A smaller document is always stored whole.
const SMALLEST_FOR_DELTAS: usize = 2048;

#[derive(Serialize, Deserialize)]
struct Delta {
    /// The `seq` of the whole version.
    base: u64,
    /// The bytes of the deltas between that and this. Once they add up to a whole version, one is stored.
    earlier: usize,
    pieces: Vec<Piece>,
}

/// The newest version written when the last entry was `seq` or an earlier one.
pub fn stored(storage: &dyn Storage, of: ConversationId, name: &str, seq: u64) -> Result<Value> {
    let version = newest(storage, of, name, seq)?;
    version.map_or(Ok(Value::Null), |(key, bytes)| json::decode(name, whole(storage, &key, bytes)?))
}

/// What to store for a new version at `seq`.
pub fn to_store(
    storage: &dyn Storage,
    of: ConversationId,
    name: &str,
    seq: u64,
    new: Vec<u8>,
) -> Result<Vec<u8>> {
    let last = if new.len() < SMALLEST_FOR_DELTAS { None } else { newest(storage, of, name, seq)? };
    let Some((key, bytes)) = last else { return Ok(new) };
    let (base, earlier, old) = match as_delta(&bytes) {
        Some(Delta { base, earlier, .. }) => {
            (base, earlier.saturating_add(bytes.len()), storage.record(&keys::document(of, name, base))?)
        }
        None => (keys::document_in(&key).map_or(seq, |(.., seq)| seq), 0, Some(bytes)),
    };
    // A whole version at this very entry is about to be replaced.
    let old = old.filter(|_| base < seq).and_then(|old| String::from_utf8(old).ok());
    let (Some(old), Ok(text)) = (old, std::str::from_utf8(&new)) else { return Ok(new) };
    let mut bytes = json::encode(&Delta { base, earlier, pieces: delta::between(&old, text) })?;
    bytes.insert(0, DELTA);
    Ok(if earlier.saturating_add(2 * bytes.len()) < new.len() { bytes } else { new })
}

/// Records with each document's version made whole, up to the one that takes them to `most` bytes. One that is
/// damaged stays as it is.
pub fn expanded(
    storage: &dyn Storage,
    rows: Vec<(String, Vec<u8>)>,
    most: usize,
) -> Result<Vec<(String, Vec<u8>)>> {
    let (mut kept, mut total) = (Vec::new(), 0);
    for (key, bytes) in rows {
        if total >= most {
            break;
        }
        let bytes = match bytes.starts_with(&[DELTA]).then(|| whole(storage, &key, bytes.clone())) {
            Some(Err(error)) if error.is_transient() => return Err(error),
            Some(Ok(whole)) => whole,
            _ => bytes,
        };
        total += bytes.len();
        kept.push((key, bytes));
    }
    Ok(kept)
}

fn newest(
    storage: &dyn Storage,
    of: ConversationId,
    name: &str,
    seq: u64,
) -> Result<Option<(String, Vec<u8>)>> {
    let (first, end) = (keys::document(of, name, 0), keys::document(of, name, seq.saturating_add(1)));
    Ok(storage.records(&first..&end, Scan::LAST)?.pop())
}

fn as_delta(bytes: &[u8]) -> Option<Delta> {
    json::decode("", bytes.strip_prefix(&[DELTA])?).ok()
}

fn whole(storage: &dyn Storage, key: &str, bytes: Vec<u8>) -> Result<Vec<u8>> {
    let (Some(delta), Some((of, name, _))) = (as_delta(&bytes), keys::document_in(key)) else {
        return Ok(bytes);
    };
    let old =
        storage.record(&keys::document(of, name, delta.base))?.and_then(|old| String::from_utf8(old).ok());
    let new = old.and_then(|old| delta::apply(&old, &delta.pieces, limits::DOCUMENT));
    let damaged =
        || Error::new(ErrorCode::Unreadable, format!("{name} cannot be read: an earlier version is damaged"));
    new.map(String::into_bytes).ok_or_else(damaged)
}

pub fn typed<D: Document>(value: Value) -> Result<D> {
    if value.is_null() {
        return Ok(D::default());
    }
    json::decode(D::NAME, json::encode(&value)?)
}
