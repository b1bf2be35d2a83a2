//! The Web API.

use std::cell::OnceCell;
use std::time::Duration;

use async_trait::async_trait;
use everturn::http::Request;
use everturn::{Cx, Result, clip, json_items};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::blocks::{self, Style};
use super::incoming::{self, list, owned, text};
use crate::{Fault, Message, Outcome, Person, Place, Post, Service, Standing};

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Messages wait behind a look-up of their writer.
const LOOKUP_TIME_LIMIT: Duration = Duration::from_secs(3);
/// Slack asks for this between two calls of `chat.update` for one message.
const EDIT_INTERVAL: Duration = Duration::from_secs(3);
const MOST_RESPONSE_BYTES: usize = 4 * 1024 * 1024;
/// Of a thread, this many messages are held, and this much of each.
const MOST_MESSAGES: usize = 256;
const MOST_MESSAGE_BYTES: usize = 15 * 1024;
const LONGEST_PAGE: usize = 1000;
const LONGEST_RETRY_AFTER: u64 = 3600;
const PAGE_LENGTH: &str = "200";
const MOST_PAGES: usize = 10;
/// Slack's own faults, after which a call may have worked, and those that a new token mends.
const PASSING: [&str; 12] = [
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
    "team_added_to_org",
    "org_login_required",
    "not_authed",
    "invalid_auth",
    "token_expired",
    "token_revoked",
    "account_inactive",
    "message_limit_exceeded",
];
const BAD_BLOCKS: [&str; 4] =
    ["invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long"];

/// Slack, as a [`Service`].
pub struct Slack {
    api_url: String,
    bot_token: String,
    /// The id of the workspace that the token belongs to.
    team: OnceCell<String>,
}

/// What the answers have that is used. A page of messages may hold more JSON than can be parsed at once.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    ok: bool,
    error: Option<String>,
    ts: Option<String>,
    user_id: Option<String>,
    team_id: Option<String>,
    user: Option<Box<RawValue>>,
    messages: Option<Box<RawValue>>,
    response_metadata: Option<Paging>,
}

#[derive(Deserialize)]
struct Paging {
    next_cursor: Option<String>,
}

impl Slack {
    /// A client of the API at `api_url`, which is usually [`API_URL`](super::API_URL).
    pub fn new(api_url: String, bot_token: String) -> Self {
        Self { api_url, bot_token, team: OnceCell::new() }
    }

    /// Methods that read take no JSON.
    async fn read(&self, cx: &Cx, method: &str, arguments: &[(&str, &str)]) -> Outcome<Answer> {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(arguments).finish();
        self.call(cx, method, "application/x-www-form-urlencoded", form).await
    }

    async fn write(&self, cx: &Cx, method: &str, mut arguments: Value) -> Outcome<Answer> {
        arguments.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        self.call(cx, method, "application/json; charset=utf-8", arguments.to_string()).await
    }

    async fn call(&self, cx: &Cx, method: &str, content_type: &str, body: String) -> Outcome<Answer> {
        let request =
            Request::post_json(format!("{}/{method}", self.api_url.trim_end_matches('/')), body.into())
                .header("content-type", content_type)
                .header("authorization", format!("Bearer {}", self.bot_token));
        let exchange = async {
            let mut response = cx.http().send(request).await?;
            let body = response.read(MOST_RESPONSE_BYTES).await?;
            Result::<_>::Ok((response, body))
        };
        let unsure = |why: &str| Fault::Unsure(format!("{method}: {why}"));
        let exchange = cx.within(TIME_LIMIT, exchange).await.ok_or_else(|| unsure("no answer in time"))?;
        let (response, body) = exchange.map_err(|error| unsure(&error.message))?;
        let answer: Answer = serde_json::from_slice(&body).unwrap_or_default();
        // Only a code is repeated, in case whatever answered echoes the token.
        let is_code =
            |code: &&str| code.len() <= 64 && code.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        match (response.status, answer.error.as_deref().filter(is_code)) {
            (429, _) | (_, Some("ratelimited" | "rate_limited")) => {
                let seconds = response.header("retry-after").and_then(|seconds| seconds.trim().parse().ok());
                Err(Fault::Limited(Duration::from_secs(seconds.unwrap_or(1).min(LONGEST_RETRY_AFTER))))
            }
            (200, _) if answer.ok => Ok(answer),
            (_, Some(code)) if PASSING.contains(&code) => Err(unsure(code)),
            (200, Some(code)) => Err(Fault::Refused(code.to_owned())),
            (status, _) => Err(unsure(&format!("HTTP {status}"))),
        }
    }

    async fn look_up(&self, cx: &Cx, method: &str, arguments: &[(&str, &str)]) -> Outcome<Answer> {
        let answer = cx.within(LOOKUP_TIME_LIMIT, self.read(cx, method, arguments)).await;
        answer.ok_or_else(|| Fault::Unsure(format!("{method}: no answer in time")))?
    }

    async fn user(&self, cx: &Cx, user: &str) -> Outcome<Value> {
        let user = required(self.look_up(cx, "users.info", &[("user", user)]).await?.user, "user")?;
        Ok(incoming::parse(user.get().as_bytes())?)
    }

    async fn team(&self, cx: &Cx) -> Outcome<&str> {
        if let Some(team) = self.team.get() {
            return Ok(team);
        }
        let team = required(self.look_up(cx, "auth.test", &[]).await?.team_id, "team_id")?;
        Ok(self.team.get_or_init(|| team))
    }

    /// Sends a post with the arguments that `complete` makes of its text and blocks.
    async fn show(
        &self,
        cx: &Cx,
        method: &str,
        post: &Post,
        complete: impl Fn((String, Value)) -> Value,
    ) -> Outcome<Answer> {
        match self.write(cx, method, complete(blocks::render(post, Style::Markdown))).await {
            Err(Fault::Refused(code)) if BAD_BLOCKS.contains(&&*code) => {
                self.write(cx, method, complete(blocks::render(post, Style::Plain))).await
            }
            outcome => outcome,
        }
    }

    /// Shows `visit` the messages of a place until it returns something: a thread's from the oldest, and a
    /// channel's from the newest.
    async fn scan<T>(
        &self,
        cx: &Cx,
        place: &Place,
        bound: Option<(&str, &str)>,
        mut visit: impl FnMut(&Value) -> Option<T>,
    ) -> Outcome<Option<T>> {
        let method = if place.thread.is_some() { "conversations.replies" } else { "conversations.history" };
        let mut cursor: Option<String> = None;
        for _ in 0..MOST_PAGES {
            let mut arguments =
                vec![("channel", &*place.channel), ("limit", PAGE_LENGTH), ("include_all_metadata", "true")];
            arguments.extend(place.thread.as_deref().map(|root| ("ts", root)));
            arguments.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)).into_iter().chain(bound));
            let page = self.read(cx, method, &arguments).await?;
            let messages = json_items(page.messages.as_deref().map_or("[]", RawValue::get), LONGEST_PAGE)?;
            let mut messages = messages.iter().filter_map(|wire| incoming::parse(wire.get().as_bytes()).ok());
            let found = messages.find_map(|wire| visit(&wire));
            cursor = page.response_metadata.and_then(|paging| paging.next_cursor).filter(|it| !it.is_empty());
            if found.is_some() || cursor.is_none() {
                return Ok(found);
            }
        }
        Err(Fault::Refused("there are too many messages".to_owned()))
    }
}

#[async_trait(?Send)]
impl Service for Slack {
    fn name(&self) -> &'static str {
        "slack"
    }

    fn longest_text(&self) -> usize {
        blocks::LONGEST_TEXT
    }

    fn edit_interval(&self) -> Duration {
        EDIT_INTERVAL
    }

    fn mention(&self, user: &str) -> String {
        format!("<@{user}>")
    }

    async fn own_user(&self, cx: &Cx) -> Outcome<String> {
        required(self.read(cx, "auth.test", &[]).await?.user_id, "user_id")
    }

    async fn user_name(&self, cx: &Cx, user: &str) -> Outcome<String> {
        Ok(name_of(&self.user(cx, user).await?))
    }

    async fn person(&self, cx: &Cx, user: &str) -> Outcome<Person> {
        let (team, user) = (self.team(cx).await?, self.user(cx, user).await?);
        let is = |flag| user.get(flag) == Some(&true.into());
        // In an Enterprise organisation, `team_id` is only one of a user's workspaces.
        let belongs = text(&user, "/team_id") == Some(team)
            || list(&user, "/enterprise_user/teams").any(|it| it == team);
        let standing = match belongs && !is("is_stranger") {
            false => Standing::External,
            true if is("is_restricted") || is("is_ultra_restricted") => Standing::Guest,
            true => Standing::Member,
        };
        Ok(Person { name: name_of(&user), standing })
    }

    async fn thread(&self, cx: &Cx, channel: &str, root: &str, before: &str) -> Outcome<Vec<Message>> {
        let place = Place { channel: channel.to_owned(), thread: Some(root.to_owned()) };
        let mut messages: Vec<Message> = Vec::new();
        let keep = |wire: &Value| {
            // Each page may start with the root again.
            let is_next =
                |it: &Message| *it.id < *before && messages.last().is_none_or(|last| last.id < it.id);
            let message = incoming::message(channel, wire).filter(is_next);
            messages
                .extend(message.map(|it| Message { text: clip(&it.text, MOST_MESSAGE_BYTES).into(), ..it }));
            if messages.len() > MOST_MESSAGES {
                messages.remove(1);
            }
            None::<()>
        };
        self.scan(cx, &place, Some(("latest", before)), keep).await?;
        Ok(messages)
    }

    async fn post(&self, cx: &Cx, place: &Place, post: &Post, key: &str) -> Outcome<String> {
        let arguments = |(text, blocks): (String, Value)| {
            json!({
                "channel": place.channel,
                "thread_ts": place.thread,
                "text": text,
                "blocks": blocks,
                // A preview would fetch any link that the model was talked into writing.
                "unfurl_links": false,
                "unfurl_media": false,
                "metadata": { "event_type": "everturn_posted", "event_payload": { "key": key } },
            })
        };
        required(self.show(cx, "chat.postMessage", post, arguments).await?.ts, "ts")
    }

    async fn find(&self, cx: &Cx, place: &Place, key: &str, after: Option<&str>) -> Outcome<Option<String>> {
        let ours = |wire: &Value| {
            owned(wire, "/ts").filter(|_| text(wire, "/metadata/event_payload/key") == Some(key))
        };
        self.scan(cx, place, after.map(|after| ("oldest", after)), ours).await
    }

    async fn edit(&self, cx: &Cx, channel: &str, id: &str, post: &Post) -> Outcome<()> {
        let arguments = |(text, blocks): (String, Value)| json!({ "channel": channel, "ts": id, "text": text, "blocks": blocks });
        self.show(cx, "chat.update", post, arguments).await.map(drop)
    }

    async fn whisper(&self, cx: &Cx, place: &Place, user: &str, text: &str) -> Outcome<()> {
        let text = blocks::fallback(text);
        let arguments =
            json!({ "channel": place.channel, "thread_ts": place.thread, "user": user, "text": text });
        self.write(cx, "chat.postEphemeral", arguments).await.map(drop)
    }
}

fn name_of(user: &Value) -> String {
    let names = ["/profile/display_name", "/real_name", "/profile/real_name", "/name"];
    names.iter().find_map(|pointer| owned(user, pointer)).unwrap_or_default()
}

fn required<T>(field: Option<T>, name: &str) -> Outcome<T> {
    field.ok_or_else(|| Fault::Unsure(format!("Slack's answer has no {name}")))
}
