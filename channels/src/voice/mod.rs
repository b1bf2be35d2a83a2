//! The task that follows a conversation while it works, and posts what it says.
//!
//! It reads the history, so a reply that is stored is never lost, and it holds up no run. It is awake only
//! while another task is running.

mod cards;
mod rousing;
mod transcript;

use std::collections::VecDeque;
use std::time::Duration;

use everturn::{ConversationId, Cx, Next, Result, Task, TaskStatus, TaskView};
use serde::{Deserialize, Serialize};

pub use self::rousing::{install, ring_bell, rouse};
use crate::landmark::Landmark;
use crate::outbox::{Letter, Progress};
use crate::parts::Parts;
use crate::retry::RESTART_LIMIT;
use crate::split::split;
use crate::{Card, Fault, Place, Post, ReplyIn};

/// A response that ends sooner is posted whole. Later pauses grow, since all threads share a rate limit.
const FIRST_PREVIEW_MS: u64 = 1000;
const LONGEST_PREVIEW_PAUSE_MS: u64 = 5000;

#[derive(Default, Serialize, Deserialize)]
pub struct Voice {
    /// The newest entry that has been read.
    through: u64,
    /// The message that is being answered, and its thread.
    message: Option<String>,
    thread: Option<String>,
    /// The run was not asked for in the chat, so it is not answered there.
    is_private: bool,
    /// The message that shows the response in flight, and will hold the finished one.
    preview: Option<(Place, String)>,
    /// The preview is not edited again before this time.
    #[serde(default)]
    edit_at: u64,
    /// A preview met a rate limit, so the rest of this response has none.
    is_throttled: bool,
    cards: Vec<cards::Shown>,
    outbox: VecDeque<(Letter, Purpose)>,
    /// How many letters have left the outbox.
    sent: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Purpose {
    Preview,
    /// Part of this entry.
    Entry(u64),
    Card(Card),
    Remark,
}

impl Task for Voice {
    const NAME: &str = "chat.voice";
    const RESTART_LIMIT: u32 = RESTART_LIMIT;
    type Output = ();

    async fn run(mut self, cx: Cx) -> Result<Next<Self>> {
        let bot = Parts::of(&cx)?;
        let home = bot.place(cx.conversation_id())?;
        if cx.is_rerun() {
            // The phase that was cut off may have just made an edit.
            self.pause_edits(&bot, &cx);
        }
        if let Some(wait) = self.send(&bot, &cx).await {
            return Ok(Next::sleep(wait, self));
        }
        let (began, mut shown) = (cx.now(), String::new());
        let mut preview_at = self.edit_at.max(began + FIRST_PREVIEW_MS);
        while self.outbox.is_empty() {
            if self.through < cx.last_seq()? {
                self.read(&bot, &cx, &home).await?;
                continue;
            }
            if self.cards_are_stale(&cx)? {
                self.refresh_cards(&bot, &cx, &home).await?;
                continue;
            }
            let mut work = cx.tasks()?;
            work.retain(|task| !task.background || task.conversation != ConversationId::ROOT);
            if work.is_empty() {
                self.abandon_preview();
            }
            if !self.outbox.is_empty() {
                break;
            }
            if !work.iter().any(|task| task.status == TaskStatus::Running) {
                return Ok(self.rest(work));
            }
            if cx.now() < preview_at {
                cx.within(Duration::from_millis(preview_at - cx.now()), cx.changed()).await;
                continue;
            }
            if let Some(wait) = self.show_progress(&bot, &cx, &home, &mut shown).await? {
                return Ok(Next::sleep(wait, self));
            }
            let age = if shown.is_empty() { 0 } else { cx.now().saturating_sub(began) };
            preview_at = cx.now() + (FIRST_PREVIEW_MS + age / 4).min(LONGEST_PREVIEW_PAUSE_MS);
            preview_at = preview_at.max(self.edit_at);
        }
        Ok(Next::to(self))
    }
}

impl Voice {
    /// Sends the oldest letter. Returns how long to wait, if it must.
    async fn send(&mut self, bot: &Parts, cx: &Cx) -> Option<Duration> {
        let (letter, purpose) = self.outbox.front_mut()?;
        let edits_text = letter.replaces.is_some() && matches!(letter.post, Post::Text(_));
        if edits_text && cx.now() < self.edit_at {
            return Some(Duration::from_millis(self.edit_at - cx.now()));
        }
        let (progress, is_preview) =
            (letter.send(bot, cx, self.sent).await, matches!(purpose, Purpose::Preview));
        if edits_text {
            self.pause_edits(bot, cx);
        }
        let (id, wait) = match (progress, is_preview) {
            (Progress::Sent(id), _) => (Some(id), None),
            (Progress::GivenUp, _) => (None, None),
            (Progress::Limited(wait), true) => (None, Some(wait)),
            (Progress::Limited(wait) | Progress::Later(wait), _) => return Some(wait),
        };
        let (Letter { place, .. }, purpose) = self.outbox.pop_front()?;
        self.sent += 1;
        match (purpose, id) {
            (Purpose::Preview, Some(id)) => (self.preview, self.edit_at) = (Some((place, id)), 0),
            (Purpose::Preview, None) => self.is_throttled = true,
            (Purpose::Entry(seq), Some(id)) if is_forked_from(bot, &place) => {
                cx.on_commit(move |tx| Landmark { seq, is_own: true }.set(tx, &id));
            }
            (Purpose::Card(card), id) => self.cards.push(cards::Shown { card, place, id }),
            _ => {}
        }
        // Stored now, or a crash while watching would leave this letter in doubt.
        Some(wait.unwrap_or_default())
    }

    /// Previews are a courtesy: one that fails is not tried again. Returns how long to wait, if it must.
    async fn show_progress(
        &mut self,
        bot: &Parts,
        cx: &Cx,
        home: &Place,
        shown: &mut String,
    ) -> Result<Option<Duration>> {
        let start = split(&cx.text_in_flight()?, bot.service.longest_text()).into_iter().next();
        let Some(text) = start.filter(|text| text != shown && !self.is_private && !self.is_throttled) else {
            return Ok(None);
        };
        shown.clone_from(&text);
        let Some((place, id)) = &self.preview else {
            self.queue(home, Post::Text(text), Purpose::Preview);
            return Ok(None);
        };
        let fault = bot.service.edit(cx, &place.channel, id, &Post::Text(text)).await.err();
        self.is_throttled = fault.is_some();
        self.pause_edits(bot, cx);
        Ok(if let Some(Fault::Limited(wait)) = fault { Some(wait) } else { None })
    }

    fn pause_edits(&mut self, bot: &Parts, cx: &Cx) {
        self.edit_at = cx.now().saturating_add(bot.service.edit_interval().as_millis() as u64);
    }

    fn queue(&mut self, home: &Place, post: Post, purpose: Purpose) {
        self.outbox.push_back((Letter::new(self.place(home), post, self.message.clone()), purpose));
    }

    fn place(&self, home: &Place) -> Place {
        Place { channel: home.channel.clone(), thread: home.thread.clone().or_else(|| self.thread.clone()) }
    }

    fn queue_edit(&mut self, place: Place, id: String, post: Post, purpose: Purpose) {
        let mut letter = Letter::new(place, post, Some(id.clone()));
        letter.replaces = Some(id);
        self.outbox.push_back((letter, purpose));
    }

    /// Ends, or waits at no cost until `work` can have moved on. It must follow its look with no await.
    fn rest(self, work: Vec<TaskView>) -> Next<Self> {
        if work.is_empty() && self.cards.is_empty() {
            return Next::commit(|tx| ring_bell(tx).map(|()| Next::done(())));
        }
        Next::commit(move |tx| {
            let awaited = work.iter().map(|task| task.id).chain([rousing::hang_bell(tx)?]);
            let next = Next::any(awaited, self);
            Ok(match work.iter().filter_map(|task| task.until).min() {
                Some(at) => next.timeout(Duration::from_millis(at.saturating_sub(tx.now()))),
                None => next,
            })
        })
    }
}

/// Whether a thread under a message of a run there would need its [`Landmark`].
fn is_forked_from(bot: &Parts, place: &Place) -> bool {
    bot.options.reply_in == ReplyIn::Channel && place.thread.is_none()
}
