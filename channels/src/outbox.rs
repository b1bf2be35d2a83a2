//! Getting one post to the service, once.

use std::time::Duration;

use everturn::{Cx, Next, Result, Task, Tx, clip};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::parts::Parts;
use crate::retry::{RESTART_LIMIT, Retry};
use crate::{Fault, Place, Post};

/// The kind of the entry that says a post was given up.
const UNDELIVERED: &str = "chat.undelivered";
/// Failed searches after which a post is sent again anyway.
const SEARCHES: u32 = 3;
const LONGEST_REASON: usize = 1000;

/// A post that is stored before it is sent. The phase that sends it does nothing else first, so a rerun of
/// that phase means that it may have been sent.
#[derive(Serialize, Deserialize)]
pub struct Letter {
    pub place: Place,
    pub post: Post,
    /// The message that it replaces. Without one it is a new message.
    pub replaces: Option<String>,
    /// An older message of its place, where a search can stop.
    after: Option<String>,
    /// How many more times to look for it before sending it.
    searches: u32,
    retry: Retry,
}

pub enum Progress {
    /// It is this message.
    Sent(String),
    /// It is certainly not there, and may be sent again after this long.
    Limited(Duration),
    Later(Duration),
    GivenUp,
}

impl Letter {
    pub fn new(place: Place, post: Post, after: Option<String>) -> Self {
        Self { place, post, replaces: None, after, searches: 0, retry: Retry::default() }
    }

    /// `number` tells it from its task's other letters.
    pub async fn send(&mut self, bot: &Parts, cx: &Cx, number: u64) -> Progress {
        let key = format!("{}-{number}", cx.idempotency_key());
        let fault = match self.attempt(bot, cx, &key).await {
            Ok(id) => return Progress::Sent(id),
            Err(fault) => fault,
        };
        let is_limited = matches!(fault, Fault::Limited(_)) && self.searches == 0;
        match self.retry.after(cx, fault) {
            Ok(wait) if is_limited => Progress::Limited(wait),
            Ok(wait) => Progress::Later(wait),
            Err(why) => {
                let data = json!({ "reason": why, "place": self.place, "post": self.post });
                cx.on_commit(move |tx| tx.record(UNDELIVERED, &data).map(drop));
                Progress::GivenUp
            }
        }
    }

    async fn attempt(&mut self, bot: &Parts, cx: &Cx, key: &str) -> Result<String, Fault> {
        if let Some(id) = self.replaces.clone() {
            return match bot.service.edit(cx, &self.place.channel, &id, &self.post).await {
                // Someone may have deleted it. The new message is stored as such before it is sent.
                Err(Fault::Refused(_)) => {
                    self.replaces = None;
                    Err(Fault::Limited(Duration::ZERO))
                }
                edited => edited.map(|()| id),
            };
        }
        if cx.is_rerun() {
            // Not at once, since the service may still be working on it.
            self.searches = SEARCHES;
            return Err(Fault::Unsure("it was cut off".to_owned()));
        }
        if self.searches > 0 {
            match bot.service.find(cx, &self.place, key, self.after.as_deref()).await {
                Ok(Some(id)) => return Ok(id),
                Err(fault @ Fault::Limited(_)) => return Err(fault),
                Err(fault @ Fault::Unsure(_)) if self.searches > 1 => {
                    self.searches -= 1;
                    return Err(fault);
                }
                Ok(None) | Err(_) => self.searches = 0,
            }
        }
        let posted = bot.service.post(cx, &self.place, &self.post, key).await;
        if let Err(Fault::Unsure(_)) = posted {
            self.searches = SEARCHES;
        }
        posted
    }
}

pub fn failure(why: &str) -> String {
    format!(":warning: I could not answer: {}", clip(why, LONGEST_REASON))
}

/// Something that the bot says by itself, outside any run.
#[derive(Serialize, Deserialize)]
pub struct Notice(Letter);

impl Notice {
    /// `cause` is the message that it follows.
    pub fn spawn(tx: &mut Tx<'_>, place: Place, cause: &str, text: &str) -> Result<()> {
        let letter = Letter::new(place, Post::Text(text.to_owned()), Some(cause.to_owned()));
        let name = format!("{}/{cause}/{}", Self::NAME, tx.last_seq()?);
        tx.spawn_background(&name, Self(letter)).map(drop)
    }
}

impl Task for Notice {
    const NAME: &str = "chat.notice";
    const RESTART_LIMIT: u32 = RESTART_LIMIT;
    type Output = ();

    async fn run(mut self, cx: Cx) -> Result<Next<Self>> {
        Ok(match self.0.send(&*Parts::of(&cx)?, &cx, 0).await {
            Progress::Sent(_) | Progress::GivenUp => Next::done(()),
            Progress::Limited(wait) | Progress::Later(wait) => Next::sleep(wait, self),
        })
    }
}

/// A word to one user about what they did. It would be no use later, so it is tried once.
#[derive(Serialize, Deserialize)]
pub struct Whisper {
    place: Place,
    user: String,
    text: String,
}

impl Whisper {
    pub fn spawn(tx: &mut Tx<'_>, place: Place, user: String, text: &str) -> Result<()> {
        let name = format!("{}/{user}", Self::NAME);
        tx.spawn_background(&name, Self { place, user, text: text.to_owned() }).map(drop)
    }
}

impl Task for Whisper {
    const NAME: &str = "chat.whisper";
    type Output = ();

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        let _ = Parts::of(&cx)?.service.whisper(&cx, &self.place, &self.user, &self.text).await;
        Ok(Next::done(()))
    }
}
