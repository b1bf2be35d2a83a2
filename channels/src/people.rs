//! Who said what. A conversation looks each person up, and keeps the answer in a note.

use everturn::{Cx, Result, Tx};
use serde::{Deserialize, Serialize};

use crate::parts::Parts;
use crate::{Fault, Message, Outcome, Standing};

const OWN_USER: &str = "chat.self";
const HOUR_MS: u64 = 3600 * 1000;
const LONGEST_NAME: usize = 40;

#[derive(Default, Serialize, Deserialize)]
pub struct Known {
    /// A person's name, or the bot's id.
    pub value: String,
    until: u64,
    /// With the time until which it is trusted. That is short, since a member can be made a guest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    standing: Option<(Standing, u64)>,
}

impl Known {
    /// Why the bot does not act for this person, in words for them.
    pub fn refusal(&self, bot: &Parts) -> Option<&'static str> {
        match self.standing {
            _ if bot.options.serves_everyone() => None,
            Some((standing, _)) if standing == Standing::Member || bot.options.allow.contains(&standing) => {
                None
            }
            Some((Standing::Guest, _)) => Some("I am not set up to work for guests of this workspace."),
            Some(_) => Some("I am not set up to work for people outside this workspace."),
            None => {
                Some("I could not find out whether you are a member of this workspace, so I did nothing.")
            }
        }
    }
}

/// A message, as a conversation takes it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Said {
    pub message: Message,
    /// Ends in the user's id, so a name that copies another's fools nobody.
    pub author: String,
    pub mentions_bot: bool,
    /// The bot does not serve its writer, so it is only remembered.
    #[serde(default)]
    pub is_only_heard: bool,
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
        Self { message, author, mentions_bot, is_only_heard: false }
    }
}

/// How a mention of the bot reads in its history.
pub const MENTION: &str = "@assistant";

fn plain(name: &str) -> String {
    let is_plain = |c: &char| c.is_alphanumeric() || " .'-_".contains(*c);
    name.chars().filter(is_plain).take(LONGEST_NAME).collect::<String>().trim().to_owned()
}

fn key_of(user: &str) -> String {
    format!("chat.name/{user}")
}

fn recall(tx: &Tx<'_>, key: &str) -> Result<Option<Known>> {
    Ok(tx.note::<Known>(key)?.filter(|known| tx.now() < known.until))
}

pub fn known_own_user(tx: &Tx<'_>, message: &Message) -> Result<Option<String>> {
    message
        .bot_user
        .clone()
        .map_or_else(|| Ok(recall(tx, OWN_USER)?.map(|known| known.value)), |user| Ok(Some(user)))
}

pub async fn own_user(bot: &Parts, cx: &Cx, message: &Message) -> Outcome<String> {
    if let Some(user) = cx.commit(|tx| known_own_user(tx, message)).await? {
        return Ok(user);
    }
    let known =
        Known { value: bot.service.own_user(cx).await?, until: cx.now() + 24 * HOUR_MS, standing: None };
    cx.commit(|tx| tx.set_note(OWN_USER, &known)).await?;
    Ok(known.value)
}

/// What must be known of someone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// It may be empty: no message waits for a name.
    Name,
    /// They may be asking the bot to act.
    Standing,
}

pub fn known(bot: &Parts, tx: &Tx<'_>, user: &str, need: Need) -> Result<Option<Known>> {
    let is_fresh = |known: &Known| known.standing.is_some_and(|(_, until)| tx.now() < until);
    let known = recall(tx, &key_of(user))?;
    Ok(known.filter(|known| need == Need::Name || bot.options.serves_everyone() || is_fresh(known)))
}

/// Fails only if a standing is needed, and the service may yet tell it.
pub async fn look_up(bot: &Parts, cx: &Cx, user: &str, need: Need) -> Outcome<Known> {
    if let Some(known) = cx.commit(|tx| known(bot, tx, user, need)).await? {
        return Ok(known);
    }
    let serves_everyone = bot.options.serves_everyone();
    let found = match serves_everyone {
        true => bot.service.user_name(cx, user).await.map(|name| (name, None)),
        false => bot.service.person(cx, user).await.map(|person| (person.name, Some(person.standing))),
    };
    let known = match found {
        Ok((name, standing)) => Known {
            value: plain(&name),
            until: cx.now() + 7 * 24 * HOUR_MS,
            standing: standing.map(|standing| (standing, cx.now() + HOUR_MS)),
        },
        Err(fault @ (Fault::Limited(_) | Fault::Unsure(_))) if need == Need::Standing && !serves_everyone => {
            return Err(fault);
        }
        Err(_) => Known { until: cx.now() + HOUR_MS, ..Known::default() },
    };
    cx.commit(|tx| tx.set_note(&key_of(user), &known)).await?;
    Ok(known)
}
