//! A model that has declined to answer goes on declining for as long as it is shown the cause.

use std::borrow::Cow;
use std::rc::Rc;

use super::routing::Model;
use crate::model::{Fault, ModelError, Stop};
use crate::{Block, Entry, EntryKind, Failure};

const NO_INPUT: &str = "[A message is left out here, because the model declined to answer it.]";
const NO_RESULT: &str = "[The call ended. Its result is left out, because the model then declined to go on.]";

/// What a virtual model is told of a refusal.
pub fn failure(model: &Model, at: u64) -> Failure {
    Failure { model: model.name.clone(), error: ModelError::new(Fault::Denied, "it declined to answer"), at }
}

/// The entries, with a note in place of each input and result that led to a refusal, and without the refusal's
/// own words. Calls stay, so that the model knows what it has done.
pub fn withhold(entries: &[Rc<Entry>]) -> Cow<'_, [Rc<Entry>]> {
    if entries.iter().any(|entry| is_refusal(entry)) {
        Cow::Owned(with_notes(entries))
    } else {
        Cow::Borrowed(entries)
    }
}

/// The notes may be longer than what they stand for, so an estimate of the next request adds them.
pub fn note_bytes(entries: &[Rc<Entry>]) -> usize {
    let shown = with_notes(entries);
    shown.iter().zip(entries).filter(|(shown, own)| !Rc::ptr_eq(shown, own)).count() * NO_RESULT.len()
}

pub fn is_refusal(entry: &Entry) -> bool {
    entry.stop == Some(Stop::Refusal)
}

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Nothing,
    /// Back to the input that began the run.
    Run,
    /// That did not help, so back to the last answer. A channel may have taken many messages since.
    Unanswered,
}

#[inline(never)]
fn with_notes(entries: &[Rc<Entry>]) -> Vec<Rc<Entry>> {
    let mut shown = entries.to_vec();
    let (mut reach, mut is_unanswered) = (Reach::Nothing, false);
    for (index, slot) in shown.iter_mut().enumerate().rev() {
        let note = match slot.kind {
            EntryKind::Assistant if is_refusal(slot) => {
                (reach, is_unanswered) = (if is_unanswered { Reach::Unanswered } else { Reach::Run }, true);
                None
            }
            EntryKind::Assistant if !slot.aborted && slot.calls().next().is_none() => {
                (reach, is_unanswered) = (Reach::Nothing, false);
                continue;
            }
            EntryKind::User if reach != Reach::Nothing => {
                let before = entries.get(..index).unwrap_or_default().iter().rev();
                let mut before =
                    before.filter(|entry| !matches!(entry.kind, EntryKind::User | EntryKind::System));
                let is_steer = before.next().is_some_and(|entry| entry.kind == EntryKind::ToolResult);
                if reach == Reach::Run && !is_steer {
                    reach = Reach::Nothing;
                }
                Some(NO_INPUT)
            }
            EntryKind::ToolResult if reach != Reach::Nothing => Some(NO_RESULT),
            _ => continue,
        };
        *slot = Rc::new(Entry {
            seq: slot.seq,
            call_id: slot.call_id.clone(),
            is_error: slot.is_error,
            omitted: slot.omitted,
            ..Entry::new(slot.kind.clone(), note.map(Block::text).into_iter().collect())
        });
    }
    shown
}
