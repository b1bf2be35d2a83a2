use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use everturn::http::{Http, Request, Response};
use everturn::model::{
    Message, ModelError, ModelEvent, ModelRequest, Prompt, Provider, Reply, Section, ToolResult, ToolSpec,
    Usage,
};
use everturn::{Block, Call, Image};
use everturn_providers::{Api, Client, Endpoint, ModelOverrides, PRESETS};
use futures::executor::block_on;
use futures::future::{LocalBoxFuture, ready};
use futures::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};

#[derive(Default)]
struct Scripted {
    response: RefCell<Option<everturn::Result<Response>>>,
    request: RefCell<Option<Request>>,
}

impl Http for Scripted {
    fn send(&self, request: Request) -> LocalBoxFuture<'static, everturn::Result<Response>> {
        self.request.replace(Some(request));
        ready(self.response.take().unwrap()).boxed_local()
    }
}

/// One model of one provider.
pub struct Rig {
    pub client: Client,
    model: &'static str,
    http: Rc<Scripted>,
}

impl Rig {
    /// A preset on a local address, or else the provider named after an API: `chat`, `responses`, `messages`
    /// or `workers-ai`.
    pub fn new(spec: &'static str) -> Self {
        let (name, model) = spec.split_once(':').unwrap();
        let api = match name {
            "chat" => Api::OpenaiChat,
            "responses" => Api::OpenaiResponses,
            "messages" => Api::Anthropic,
            "workers-ai" => Api::WorkersAi,
            _ => PRESETS.iter().find(|preset| preset.name == name).unwrap().api,
        };
        Self::at(name, Endpoint::new(api, "http://127.0.0.1:1/v1"), model)
    }

    pub fn at(name: &str, endpoint: Endpoint, model: &'static str) -> Self {
        let http = Rc::new(Scripted::default());
        Self { client: Client::new(name, endpoint, http.clone()), model, http }
    }

    pub fn with(self, overrides: Value) -> Self {
        let overrides: ModelOverrides = serde_json::from_value(overrides).unwrap();
        Self { client: self.client.with_model(self.model, overrides), ..self }
    }

    pub fn run(&self, request: &ModelRequest<'_>, response: everturn::Result<Response>) -> Outcome {
        self.http.response.replace(Some(response));
        let items =
            block_on(self.client.stream(&ModelRequest { model: self.model, ..request.clone() }).collect());
        Outcome { items, sent: self.http.request.take().unwrap() }
    }

    pub fn sent(&self, request: &ModelRequest<'_>) -> Request {
        self.run(request, Ok(pieces([b""]))).sent
    }

    pub fn body(&self, request: &ModelRequest<'_>) -> Value {
        serde_json::from_slice(&self.sent(request).body).unwrap()
    }

    pub fn receive(&self, response: everturn::Result<Response>) -> Outcome {
        self.run(&ask(&Prompt::default(), vec![user("Hi")]), response)
    }

    /// Reads a body whole, and checks that cutting it at any byte, or at every byte, changes nothing.
    pub fn read(&self, body: impl AsRef<[u8]>) -> Outcome {
        let body = body.as_ref();
        let whole = self.receive(Ok(pieces([body])));
        let halves = (0..body.len()).map(|at| pieces([&body[..at], &body[at..]]));
        for response in halves.chain([pieces(body.chunks(1))]) {
            let cut = self.receive(Ok(response));
            assert_eq!((cut.end(), cut.shown(), cut.usage()), (whole.end(), whole.shown(), whole.usage()));
        }
        whole
    }
}

pub struct Outcome {
    pub sent: Request,
    pub items: Vec<Result<Vec<ModelEvent>, ModelError>>,
}

impl Outcome {
    pub fn events(&self) -> impl DoubleEndedIterator<Item = &ModelEvent> {
        self.items.iter().flatten().flatten()
    }

    fn end(&self) -> Result<Reply, ModelError> {
        match self.items.last().unwrap().clone()?.pop() {
            Some(ModelEvent::Done(reply)) => Ok(reply),
            other => panic!("the stream ended with {other:?}"),
        }
    }

    pub fn reply(&self) -> Reply {
        self.end().unwrap()
    }

    pub fn error(&self) -> ModelError {
        self.end().unwrap_err()
    }

    pub fn calls(&self) -> Vec<Call> {
        self.reply().content.iter().filter_map(Block::as_call).cloned().collect()
    }

    /// The streamed thinking and text.
    pub fn shown(&self) -> (String, String) {
        let (mut thinking, mut text) = (String::new(), String::new());
        for event in self.events() {
            match event {
                ModelEvent::Thinking(more) => thinking += more,
                ModelEvent::Text(more) => text += more,
                _ => {}
            }
        }
        (thinking, text)
    }

    /// Input, cache reads, cache writes and output.
    pub fn usage(&self) -> Option<[u64; 4]> {
        self.events().rev().find_map(|event| match *event {
            ModelEvent::Usage(Usage {
                input_tokens,
                cache_read_tokens,
                cache_write_tokens,
                output_tokens,
                ..
            }) => Some([input_tokens, cache_read_tokens, cache_write_tokens, output_tokens]),
            _ => None,
        })
    }
}

pub fn pieces(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Response {
    let pieces: Vec<_> = pieces.into_iter().map(|piece| Ok(piece.as_ref().to_vec())).collect();
    Response { status: 200, headers: Box::new(|_| None), body: stream::iter(pieces).boxed_local() }
}

/// Server-sent events, one for each element of a list. A string goes as it is.
pub fn sse(events: Value) -> String {
    let data = |event: &Value| event.as_str().map_or_else(|| event.to_string(), str::to_owned);
    events.as_array().unwrap().iter().map(|event| format!("data: {}\n\n", data(event))).collect()
}

/// A chat completion chunk.
pub fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": null }], "usage": null })
}

/// A chat completion's last chunk.
pub fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "delta": {}, "finish_reason": reason }] })
}

pub fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
}

/// One field of each element of a list.
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|element| element[field].clone()).collect()
}

pub fn prompt(text: &str, tools: &[&str]) -> Prompt {
    let tool = |name: &&str| {
        let parameters = json!({ "type": "object", "properties": {} });
        Rc::new(ToolSpec { name: (*name).into(), description: String::new(), parameters })
    };
    Prompt {
        sections: vec![Section { name: "main".into(), text: text.into() }],
        tools: tools.iter().map(tool).collect(),
    }
}

pub fn ask<'a>(prompt: &'a Prompt, messages: Vec<Message<'a>>) -> ModelRequest<'a> {
    ModelRequest {
        model: "",
        first_prompt: prompt,
        prompt,
        messages,
        thinking: None,
        max_output_tokens: None,
        cache_key: "key",
        warm_only: false,
    }
}

/// A request whose prompt changes after the first message.
pub fn changing<'a>(from: &'a Prompt, to: &'a Prompt) -> ModelRequest<'a> {
    ModelRequest { first_prompt: from, ..ask(to, vec![user("Hi"), Message::PromptChange { from, to }]) }
}

fn owned(blocks: Vec<Block>) -> Vec<Cow<'static, Block>> {
    blocks.into_iter().map(Cow::Owned).collect()
}

pub fn user(text: &str) -> Message<'static> {
    Message::User(owned(vec![Block::text(text)]))
}

pub fn assistant(blocks: Vec<Block>) -> Message<'static> {
    Message::Assistant(owned(blocks))
}

pub fn call(id: &str) -> Block {
    Block::ToolCall(Call::parse(id, "look", r#"{"at":"sky"}"#))
}

pub fn image() -> Block {
    Block::Image(Image { media_type: "image/png".into(), data: "AAAA".into() })
}

pub fn result(id: &'static str, content: Vec<Block>) -> ToolResult<'static> {
    ToolResult { call_id: id.into(), content: owned(content), is_error: false }
}

/// A question, a reply, and a result for each of the reply's calls.
pub fn tool_loop(reply: Vec<Block>) -> Vec<Message<'static>> {
    let answer =
        |call: &Call| ToolResult { call_id: call.id.clone().into(), ..result("", vec![Block::text("blue")]) };
    let results = reply.iter().filter_map(Block::as_call).map(answer).collect();
    vec![user("Hi"), assistant(reply), Message::ToolResults(results)]
}
