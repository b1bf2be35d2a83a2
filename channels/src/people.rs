//! Who said what. A channel looks each name up once, and keeps it in a note.

use everturn::{Cx, Result, Tx};
use serde::{Deserialize, Serialize};

use crate::parts::Parts;
use crate::{Message, Outcome};

const OWN_USER: &str = "chat.self";
const HOUR_MS: u64 = 3600 * 1000;
const LONGEST_NAME: usize = 40;

#[derive(Serialize, Deserialize)]
struct Known {
    value: String,
    until: u64,
}

/// A message, as a conversation takes it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Said {
    pub message: Message,
    /// Ends in the user's id, so a name that copies another's fools nobody.
    pub author: String,
    pub mentions_bot: bool,
}

impl Said {
    pub fn new(bot: &Parts, mut message: Message, own_user: &str, name: &str) -> Self {
        let mention = bot.service.mention(own_user);
        let mentions_bot = message.text.contains(&mention);
        let lines = message.text.lines().map(|line| {
            // The model is shown each speaker as a line like this.
            let is_label = line.trim_start().starts_with('[') && line.contains(")]");
            format!("{}{}", if is_label { "\\" } else { "" }, line.replace(&mention, MENTION))
        });
        message.text = lines.collect::<Vec<_>>().join("\n");
        let name = if message.user == own_user { "assistant" } else { name };
        let author = format!("{} ({})", plain(name), message.user).trim_start().to_owned();
        Self { message, author, mentions_bot }
    }
}

/// How a mention of the bot reads in its history.
pub const MENTION: &str = "@assistant";

fn plain(name: &str) -> String {
    let is_plain = |c: &char| c.is_alphanumeric() || " .'-_".contains(*c);
    name.chars().filter(is_plain).take(LONGEST_NAME).collect::<String>().trim().to_owned()
}

fn name_key(user: &str) -> String {
    format!("chat.name/{user}")
}

fn recall(tx: &Tx<'_>, key: &str) -> Result<Option<String>> {
    Ok(tx.note::<Known>(key)?.filter(|known| tx.now() < known.until).map(|known| known.value))
}

async fn remember(cx: &Cx, key: &str, value: String, hours: u64) -> Result<String> {
    let known = Known { value, until: cx.now() + hours * HOUR_MS };
    cx.commit(|tx| tx.set_note(key, &known)).await.map(|()| known.value)
}

pub fn known_own_user(tx: &Tx<'_>, message: &Message) -> Result<Option<String>> {
    message.bot_user.clone().map_or_else(|| recall(tx, OWN_USER), |user| Ok(Some(user)))
}

pub fn known_name(tx: &Tx<'_>, user: &str) -> Result<Option<String>> {
    recall(tx, &name_key(user))
}

pub async fn own_user(bot: &Parts, cx: &Cx, message: &Message) -> Outcome<String> {
    match cx.commit(|tx| known_own_user(tx, message)).await? {
        Some(user) => Ok(user),
        None => Ok(remember(cx, OWN_USER, bot.service.own_user(cx).await?, 24).await?),
    }
}

/// Empty if the service does not say at once: no message waits for a name.
pub async fn name(bot: &Parts, cx: &Cx, user: &str) -> Result<String> {
    if let Some(name) = cx.commit(|tx| known_name(tx, user)).await? {
        return Ok(name);
    }
    let found = bot.service.user_name(cx, user).await;
    let (name, hours) = found.map_or((String::new(), 1), |name| (plain(&name), 7 * 24));
    remember(cx, &name_key(user), name, hours).await
}
