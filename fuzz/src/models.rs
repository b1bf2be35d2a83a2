//! What providers send, and what is sent back to them.

use std::borrow::Cow;
use std::rc::Rc;

use everturn::Block;
use everturn::model::{
    Job, Message, ModelError, ModelEvent, ModelRequest, Prompt, Provider, Reply, ToolSpec,
};
use everturn_providers::{Api, Client, Endpoint};
use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};

use crate::outside::Outside;

fn client(api: Api, outside: &Rc<Outside>) -> Client {
    Client::new("openrouter", Endpoint::new(api, "http://127.0.0.1:1/v1"), outside.clone())
}

fn question() -> Message<'static> {
    Message::User(vec![Cow::Owned(Block::text("Hi"))])
}

/// Also checks that the request is JSON.
fn ask(
    api: Api,
    outside: Rc<Outside>,
    prompt: &Prompt,
    messages: Vec<Message<'_>>,
) -> Result<Reply, ModelError> {
    let request = ModelRequest {
        model: "m",
        first_prompt: prompt,
        prompt,
        messages,
        thinking: None,
        max_output_tokens: None,
        cache_key: "key",
        warm_only: false,
    };
    let mut items: Vec<_> = client(api, &outside).stream(&request).collect().now_or_never().unwrap();
    serde_json::from_slice::<serde::de::IgnoredAny>(&outside.requests.borrow()[0].body).unwrap();
    match items.pop().unwrap()?.pop() {
        Some(ModelEvent::Done(reply)) => Ok(reply),
        other => panic!("the stream ended with {other:?}"),
    }
}

/// The outcome does not depend on how the body is cut, and a reply can be sent back.
pub fn stream(api: Api, body: &[u8]) {
    let prompt = Prompt::default();
    let read = |piece_bytes| ask(api, Outside::new([(200, body)], piece_bytes), &prompt, vec![question()]);
    let whole = read(usize::MAX);
    assert_eq!(whole, read(1 + body.len() % 61));
    if let Ok(reply) = whole {
        let said = Message::Assistant(reply.content.iter().map(Cow::Borrowed).collect());
        ask(api, Outside::new([], 1), &prompt, vec![question(), said, question()]).unwrap_err();
    }
}

pub fn error(body: &[u8]) {
    for status in [400, 429] {
        let outside = Outside::new([(status, body)], usize::MAX);
        let error = ask(Api::OpenaiChat, outside, &Prompt::default(), vec![question()]).unwrap_err();
        assert!(error.message.chars().count() < 1100);
    }
}

pub fn job(body: &[u8]) {
    let questions = json!({
        "a": { "type": "bool", "instructions": "?", "criteria": {} },
        "b": { "type": "choice", "instructions": "?", "criteria": { "x": "", "y": "" } },
        "c": { "type": "score", "instructions": "?", "criteria": ["low", "high"] },
    });
    let classification = serde_json::from_value(json!({ "state": {}, "questions": questions })).unwrap();
    for job in [Job::Classify(classification), Job::Draw("A cat".into())] {
        let stream = client(Api::OpenaiChat, &Outside::new([(200, body)], usize::MAX)).perform("m", &job);
        stream.count().now_or_never().unwrap();
    }
}

/// A tool's schema, as each format writes it and as a script is shown it.
pub fn schema(json: &[u8]) {
    let Ok(parameters) = serde_json::from_slice::<Value>(json) else { return };
    let tool = Rc::new(ToolSpec { name: "t".into(), description: String::new(), parameters });
    assert!(crate::declare::tool(&tool).len() < 16 * 1024);
    let prompt = Prompt { sections: Vec::new(), tools: vec![tool] };
    for api in [Api::Anthropic, Api::OpenaiChat, Api::OpenaiResponses] {
        ask(api, Outside::new([], 1), &prompt, vec![question()]).unwrap_err();
    }
}
