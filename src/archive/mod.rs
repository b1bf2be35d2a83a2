//! A whole conversation as lines of JSON. Both directions go a piece at a time, so memory does not depend on
//! the size, and neither needs the conversation's code or a state that can be loaded.

mod export;
mod import;
mod inherited;
mod line;

use std::ops::Range;

pub use export::ExportPage;
pub use import::ImportProgress;

use crate::state::keys;
use crate::state::record::{Stage, TaskRecord};
use crate::{ConversationId, Result, json};

/// The records that are not copied as they are, in order. They tie a conversation to other objects, or have
/// lines of their own.
fn set_apart() -> [Range<String>; 9] {
    let only = |key: &str| key.to_owned()..format!("{key}\t");
    [
        keys::file_contents(),
        keys::under(&keys::documents(ConversationId::ROOT)),
        keys::under(keys::PINS),
        keys::under(keys::IMPORT),
        only(keys::INHERITANCE),
        keys::under(&keys::note(ConversationId::ROOT, "local/")),
        only(keys::ROOT),
        keys::under(keys::UNPINNED),
        keys::files_under("/"),
    ]
}

/// A task's record as a copy must have it: with nothing running, and all of it held back by a pause. `None`
/// for one that settles the original's accounts.
fn task_at_rest(record: Vec<u8>) -> Result<Option<Vec<u8>>> {
    let Ok(mut task) = json::decode::<TaskRecord>("the task", &record) else { return Ok(Some(record)) };
    if matches!(task.stage, Stage::Running) {
        (task.stage, task.was_cut_off) = (Stage::Ready, true);
    }
    task.is_held = task.cause.is_some();
    // The original pays for these.
    task.requests.clear();
    (!task.housekeeping).then(|| json::encode(&task)).transpose()
}
