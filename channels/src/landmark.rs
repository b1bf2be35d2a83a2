//! Which entry each message of a channel became.

use everturn::{Result, Tx};
use serde::{Deserialize, Serialize};

use crate::parts::Parts;

const LANDMARKS: &str = "chat.landmark/";

/// Where a thread under a message forks. For one that was only appended, its submission says that.
#[derive(Serialize, Deserialize)]
pub struct Landmark {
    pub seq: u64,
    /// The bot wrote it, and so is in its thread from the start.
    pub is_own: bool,
}

impl Landmark {
    pub fn of(tx: &Tx<'_>, message: &str) -> Result<Option<Self>> {
        tx.note(&format!("{LANDMARKS}{message}"))
    }

    pub fn set(&self, tx: &mut Tx<'_>, message: &str) -> Result<()> {
        tx.set_note(&format!("{LANDMARKS}{message}"), self)
    }

    /// The entry of the message `root`, or else of the nearest earlier one, and whether it was `root`'s.
    pub fn nearest(bot: &Parts, tx: &Tx<'_>, root: &str) -> Result<(u64, bool)> {
        let submission = tx.last_submission(&*bot.names.of("")..=&*bot.names.of(root))?;
        let submitted =
            submission.and_then(|found| Some((bot.names.id_in(&found.id)?.to_owned(), found.seq?)));
        let note = tx.last_note::<Self>(LANDMARKS..=&*format!("{LANDMARKS}{root}"))?;
        let noted = note.and_then(|(key, found)| Some((key.strip_prefix(LANDMARKS)?.to_owned(), found.seq)));
        // Of equals the last wins: an answered message's submission names its answer.
        let nearest = submitted.into_iter().chain(noted).max_by(|a, b| a.0.cmp(&b.0));
        Ok(nearest.map_or((0, false), |(message, seq)| (seq, message == root)))
    }
}
