//! What a chat service must provide.
//!
//! Its ids hold only ASCII letters, digits, `.`, `_` and `-`, and those of messages sort by time as text.

use std::time::Duration;

use async_trait::async_trait;
use everturn::{Cx, Id};
use serde::{Deserialize, Serialize};

/// A chat service's API. Each method is one attempt, with a time limit: the caller retries.
#[async_trait(?Send)]
pub trait Service {
    /// Starts the names of its conversations, users and budgets, as in `slack:C012AB3CD`.
    fn name(&self) -> &'static str;

    /// The most bytes in a [`Post::Text`].
    fn longest_text(&self) -> usize;

    /// The least time between two edits of one post.
    fn edit_interval(&self) -> Duration {
        Duration::from_secs(1)
    }

    /// How a message's text mentions this user.
    fn mention(&self, user: &str) -> String;

    /// The bot's own user.
    async fn own_user(&self, cx: &Cx) -> Outcome<String>;

    /// What a user is called. It need be neither unique nor safe.
    async fn user_name(&self, cx: &Cx, user: &str) -> Outcome<String>;

    /// What a user is called, and how they belong. In a service that has only members, this is their name.
    async fn person(&self, cx: &Cx, user: &str) -> Outcome<Person> {
        Ok(Person { name: self.user_name(cx, user).await?, standing: Standing::Member })
    }

    /// The messages of a thread that are older than the message `before`, its root first. Of a long thread,
    /// the root and over 200 of the newest are enough.
    async fn thread(&self, cx: &Cx, channel: &str, root: &str, before: &str) -> Outcome<Vec<Message>>;

    /// Posts a message that [`find`](Self::find) can tell by `key`, and returns its id.
    async fn post(&self, cx: &Cx, place: &Place, post: &Post, key: &str) -> Outcome<String>;

    /// The id of the post with this key, which is newer than the message `after`.
    async fn find(&self, cx: &Cx, place: &Place, key: &str, after: Option<&str>) -> Outcome<Option<String>>;

    /// Replaces one of the bot's posts.
    async fn edit(&self, cx: &Cx, channel: &str, id: &str, post: &Post) -> Outcome<()>;

    /// Shows a text to one user only.
    async fn whisper(&self, cx: &Cx, place: &Place, user: &str, text: &str) -> Outcome<()>;
}

/// A user, as the service describes them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Person {
    /// It need be neither unique nor safe.
    pub name: String,
    /// Decides whether the bot serves them.
    pub standing: Standing,
}

/// How a user belongs to the workspace that the bot is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// A full member.
    #[serde(rename = "members")]
    Member,
    /// Someone who was let into some channels.
    #[serde(rename = "guests")]
    Guest,
    /// Someone of another workspace, in a shared channel.
    #[serde(rename = "external")]
    External,
}

/// How a call to a [`Service`] went.
pub type Outcome<T> = Result<T, Fault>;

/// Why a call to a [`Service`] failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fault {
    /// It had no effect, and may be made again after this long.
    Limited(Duration),
    /// It may or may not have had its effect, and may work later.
    Unsure(String),
    /// It had no effect, and never will.
    Refused(String),
}

/// Something that a person did.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// They wrote a message. The same one may arrive any number of times.
    Message(Message),
    /// They pressed a [`Card`]'s button.
    Click(Click),
}

/// A channel, or one of its threads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The channel or direct chat.
    pub channel: String,
    /// The message that the thread hangs from.
    pub thread: Option<String>,
}

/// What somebody wrote.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Where. A thread's root is in the channel.
    pub place: Place,
    /// Unique in its channel.
    pub id: String,
    /// Who wrote it.
    pub user: String,
    /// As the model should read it. It is not blank.
    pub text: String,
    /// It is in a chat between its writer and the bot.
    pub is_direct: bool,
    /// The bot's own user, if the service said so with the message.
    pub bot_user: Option<String>,
}

/// A press of a [`Card`]'s button.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Click {
    /// Where the card is.
    pub place: Place,
    /// Who pressed it.
    pub user: String,
    /// The card's.
    pub conversation: String,
    /// The card's.
    pub approval: Id,
    /// Which button.
    pub approved: bool,
}

/// What the bot shows. Nothing in it may notify a whole channel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Post {
    /// Markdown.
    Text(String),
    /// An approval.
    Card(Card),
}

/// An approval, as people see it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// The conversation that waits.
    pub conversation: String,
    /// The channel of that conversation.
    pub channel: String,
    /// What a [`Click`] answers.
    pub approval: Id,
    /// What wants to run.
    pub tool: String,
    /// With what, to be shown as it is.
    pub arguments: String,
    /// How it stands.
    pub state: CardState,
}

/// How a [`Card`] stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CardState {
    /// It has the two buttons.
    Open,
    /// It has none, and this line says why. The line may mention a user.
    Closed(String),
}
