//! What each entry becomes in the chat.

use everturn::model::Stop;
use everturn::{Cx, Entry, EntryKind, PageRequest, Result};

use super::rousing::FOR_THE_CHAT;
use super::{Purpose, Voice, is_forked_from};
use crate::landmark::Landmark;
use crate::outbox::failure;
use crate::parts::Parts;
use crate::split::split;
use crate::{Place, Post};

const RUN: &str = "everturn.run";
const STOPPED: &str = "_(stopped)_";

impl Voice {
    /// Reads on until there is something to say.
    pub(super) async fn read(&mut self, bot: &Parts, cx: &Cx, home: &Place) -> Result<()> {
        let newest = cx.last_seq()?;
        let page =
            cx.entries(PageRequest { after: Some(self.through), before: None, limit: Some(16) }).await?;
        if page.entries.is_empty() {
            self.through = newest;
        }
        for entry in page.entries {
            self.through = entry.seq;
            match &entry.kind {
                EntryKind::User | EntryKind::Rewind => self.note_request(bot, cx, home, &entry),
                EntryKind::Custom(kind) if kind == FOR_THE_CHAT => self.is_private = false,
                _ if self.is_private => {}
                _ => self.say(bot, home, &words(&entry), entry.seq),
            }
            if !self.outbox.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn note_request(&mut self, bot: &Parts, cx: &Cx, home: &Place, entry: &Entry) {
        // A hook's message, which makes a run go on, has no submission.
        let Some(request) = &entry.submission else { return };
        self.abandon_preview();
        let (message, thread) = bot.names.message_in(request).unzip();
        (self.message, self.thread) = (message, thread.flatten());
        (self.is_private, self.is_throttled) = (self.message.is_none(), false);
        if let Some(message) = self.message.clone().filter(|_| is_forked_from(bot, &self.place(home))) {
            let seq = entry.seq;
            cx.on_commit(move |tx| Landmark { seq, is_own: false }.set(tx, &message));
        }
    }

    fn say(&mut self, bot: &Parts, home: &Place, text: &str, seq: u64) {
        for piece in split(text, bot.service.longest_text()) {
            self.is_throttled = false;
            match self.preview.take() {
                Some((place, id)) => self.queue_edit(place, id, Post::Text(piece), Purpose::Entry(seq)),
                None => self.queue(home, Post::Text(piece), Purpose::Entry(seq)),
            }
        }
    }

    /// For a run that ended with nothing to put in its preview.
    pub(super) fn abandon_preview(&mut self) {
        if let Some((place, id)) = self.preview.take() {
            self.queue_edit(place, id, Post::Text(STOPPED.to_owned()), Purpose::Remark);
        }
    }
}

/// Empty for an entry that is not shown.
fn words(entry: &Entry) -> String {
    let text = entry.text();
    let is_blank = text.trim().is_empty();
    match (&entry.kind, &entry.error) {
        (EntryKind::Error, Some(error)) if entry.task.as_deref() == Some(RUN) => failure(&error.message),
        (EntryKind::Assistant, _) => match entry.stop {
            _ if entry.stopped && !is_blank => format!("{text}\n\n{STOPPED}"),
            // What a crash cut off is written again.
            _ if entry.aborted => String::new(),
            Some(Stop::Length) => format!("{text}\n\n_(cut off at the length limit)_"),
            Some(Stop::Refusal) => format!("{text}\n\n_(the model declined to go on)_"),
            _ if is_blank && entry.calls().next().is_none() => "_(the model had nothing to say)_".to_owned(),
            _ => text,
        },
        _ => String::new(),
    }
}
