//! The Web API.

use std::time::Duration;

use async_trait::async_trait;
use everturn::http::Request;
use everturn::{Cx, Result};
use serde_json::{Value, json};

use super::blocks::{self, Style};
use super::incoming::{self, list, owned, text};
use crate::{Fault, Message, Outcome, Place, Post, Service};

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// Messages wait behind this lookup.
const NAME_TIME_LIMIT: Duration = Duration::from_secs(3);
const MOST_RESPONSE_BYTES: usize = 8 * 1024 * 1024;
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
}

impl Slack {
    /// A client of the API at `api_url`, which is usually [`API_URL`](super::API_URL).
    pub fn new(api_url: String, bot_token: String) -> Self {
        Self { api_url, bot_token }
    }

    /// Methods that read take no JSON.
    async fn read(&self, cx: &Cx, method: &str, arguments: &[(&str, &str)]) -> Outcome<Value> {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(arguments).finish();
        self.call(cx, method, "application/x-www-form-urlencoded", form).await
    }

    async fn write(&self, cx: &Cx, method: &str, mut arguments: Value) -> Outcome<Value> {
        arguments.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        self.call(cx, method, "application/json; charset=utf-8", arguments.to_string()).await
    }

    async fn call(&self, cx: &Cx, method: &str, content_type: &str, body: String) -> Outcome<Value> {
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
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        // Only a code is repeated, in case whatever answered echoes the token.
        let is_code =
            |code: &&str| code.len() <= 64 && code.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        match (response.status, text(&answer, "/error").filter(is_code)) {
            (429, _) | (_, Some("ratelimited" | "rate_limited")) => {
                let seconds = response.header("retry-after").and_then(|seconds| seconds.trim().parse().ok());
                Err(Fault::Limited(Duration::from_secs(seconds.unwrap_or(1).min(LONGEST_RETRY_AFTER))))
            }
            (200, _) if answer.get("ok") == Some(&true.into()) => Ok(answer),
            (_, Some(code)) if PASSING.contains(&code) => Err(unsure(code)),
            (200, Some(code)) => Err(Fault::Refused(code.to_owned())),
            (status, _) => Err(unsure(&format!("HTTP {status}"))),
        }
    }

    /// Sends a post with the arguments that `complete` makes of its text and blocks.
    async fn show(
        &self,
        cx: &Cx,
        method: &str,
        post: &Post,
        complete: impl Fn((String, Value)) -> Value,
    ) -> Outcome<Value> {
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
            let found = list(&page, "/messages").find_map(&mut visit);
            cursor = owned(&page, "/response_metadata/next_cursor");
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

    fn mention(&self, user: &str) -> String {
        format!("<@{user}>")
    }

    async fn own_user(&self, cx: &Cx) -> Outcome<String> {
        required(&self.read(cx, "auth.test", &[]).await?, &["/user_id"])
    }

    async fn user_name(&self, cx: &Cx, user: &str) -> Outcome<String> {
        let answer = cx.within(NAME_TIME_LIMIT, self.read(cx, "users.info", &[("user", user)])).await;
        let answer = answer.ok_or_else(|| Fault::Unsure("users.info: no answer in time".to_owned()))??;
        required(&answer, &["/user/profile/display_name", "/user/real_name", "/user/name"])
    }

    async fn thread(&self, cx: &Cx, channel: &str, root: &str, before: &str) -> Outcome<Vec<Message>> {
        let place = Place { channel: channel.to_owned(), thread: Some(root.to_owned()) };
        let mut messages: Vec<Message> = Vec::new();
        let keep = |wire: &Value| {
            // Each page may start with the root again.
            let is_next =
                |it: &Message| *it.id < *before && messages.last().is_none_or(|last| last.id < it.id);
            let message = incoming::message(channel, wire).filter(is_next);
            messages.extend(message);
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
        required(&self.show(cx, "chat.postMessage", post, arguments).await?, &["/ts"])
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

/// The first of these fields that an answer has.
fn required(answer: &Value, pointers: &[&str]) -> Outcome<String> {
    let found = pointers.iter().find_map(|pointer| owned(answer, pointer));
    found.ok_or_else(|| Fault::Unsure(format!("Slack's answer has no {}", pointers.join(" or "))))
}
