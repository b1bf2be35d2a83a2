//! Putting a message into a conversation, to be answered or only to be known.

use everturn::{Input, Result, Tx};

use crate::outbox::Notice;
use crate::parts::Parts;
use crate::people::{MENTION, Said};
use crate::voice;

/// Looking at the context costs more than appending to it, so it is done every so many entries.
const COMPACTION_STRIDE: u64 = 16;
/// A message this long can matter by itself.
const LONG_MESSAGE: usize = 2000;

/// A message that the bot acts on without asking the model.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    /// End the run.
    Stop,
    /// End the run, and answer only mentions from now on.
    Quiet,
}

impl Said {
    pub fn command(&self) -> Option<Command> {
        let text = self.message.text.replace(MENTION, " ").to_lowercase();
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !matches!(*word, "" | "please"));
        match words.take(3).collect::<Vec<_>>().as_slice() {
            ["stop"] => Some(Command::Stop),
            ["quiet" | "mute"] | ["be", "quiet"] => Some(Command::Quiet),
            _ => None,
        }
    }

    pub fn input(&self, bot: &Parts) -> Input {
        Input {
            request_id: Some(bot.names.request(&self.message)),
            author: Some(self.author.clone()),
            user: Some(bot.names.of(&self.message.user)),
            ..Input::text(&self.message.text)
        }
    }
}

/// Starts no run, and returns the entry unless it had to wait for one to end.
pub fn append(bot: &Parts, tx: &mut Tx<'_>, said: &Said) -> Result<Option<u64>> {
    let seq = tx.submit(Input { append_only: true, ..said.input(bot) })?.seq;
    let is_due = |seq| seq % COMPACTION_STRIDE == 0 || said.message.text.len() > LONG_MESSAGE;
    if seq.is_some_and(is_due) {
        tx.draw_on(&bot.names.of(&said.message.place.channel))?;
        tx.compact_if_needed()?;
    }
    Ok(seq)
}

pub fn answer(bot: &Parts, tx: &mut Tx<'_>, said: &Said, input: Input) -> Result<()> {
    voice::rouse(tx)?;
    tx.submit(Input { budget: Some(bot.names.of(&said.message.place.channel)), ..input }).map(drop)
}

/// Ends the run, and says `reply`.
pub fn stop(bot: &Parts, tx: &mut Tx<'_>, said: &Said, reply: &str) -> Result<()> {
    tx.abort_foreground()?;
    append(bot, tx, said)?;
    Notice::spawn(tx, said.message.place.clone(), &said.message.id, reply)
}
