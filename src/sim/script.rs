//! What a scripted model is asked, and what it can do about it.

use std::time::Duration;

use serde_json::{Value, json};

use crate::model::{Message, ModelError, ModelRequest, Prompt, Reply, Stop, Usage};
use crate::{Block, Call};

/// A request, as the model received it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Asked {
    /// The conversation that sent it. A sub-agent has its owner's id.
    pub conversation: String,
    /// The model's id, without `sim:`.
    pub model: String,
    /// When it arrived, in milliseconds since 1970.
    pub at: u64,
    /// The prompt that the context began with.
    pub first_prompt: Prompt,
    /// The prompt as it is now.
    pub prompt: Prompt,
    /// The messages, with one for each tool result.
    pub messages: Vec<Said>,
    /// The longest answer wanted.
    pub max_output_tokens: Option<u64>,
    /// It only renews the cache.
    pub warm_only: bool,
    /// What the provider has charged for it so far.
    pub billed: Usage,
    /// When its stream was closed, by either side.
    pub closed_at: Option<u64>,
    /// The `max_cost_usd` that it was sent under.
    pub(super) cap: Option<f64>,
    /// The harness was told its usage, and had the time to store that.
    pub(super) is_accountable: bool,
}

/// One message of a request.
#[derive(Debug, Clone, PartialEq)]
pub struct Said {
    /// Who it is from.
    pub role: Role,
    /// What it holds.
    pub content: Vec<Block>,
}

/// The sources of a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the sources")]
pub enum Role {
    User,
    Assistant,
    Tool,
    PromptChange,
}

impl Said {
    /// Its text blocks, joined.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Block::as_text).collect()
    }
}

impl Asked {
    /// The text of the last user message.
    pub fn input(&self) -> String {
        self.messages.iter().rfind(|said| said.role == Role::User).map(Said::text).unwrap_or_default()
    }

    /// The text of each tool result since the last user message.
    pub fn results(&self) -> Vec<String> {
        let since = self.messages.rsplit(|said| said.role == Role::User).next().unwrap_or_default();
        since.iter().filter(|said| said.role == Role::Tool).map(Said::text).collect()
    }

    /// The text of all messages, one to a line.
    pub fn text(&self) -> String {
        self.messages.iter().map(Said::text).collect::<Vec<_>>().join("\n")
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        self.prompt.tools.iter().map(|tool| tool.name.as_str()).collect()
    }

    /// What a model with no script does. It calls a tool for each line `call NAME ARGUMENTS` of the input,
    /// and then answers with the results, one to a line. To other input it says `Re: ` and its first line.
    pub fn obey(&self) -> Response {
        let (input, results) = (self.input(), self.results());
        if !results.is_empty() {
            return Response::text(results.join("\n"));
        }
        let orders = input.lines().filter_map(|line| line.strip_prefix("call "));
        let calls = orders.map(|order| order.split_once(' ').unwrap_or((order, "")));
        let calls: Vec<_> = calls.map(|(name, json)| Block::ToolCall(Call::parse("", name, json))).collect();
        if calls.is_empty() {
            return Response::text(format!("Re: {}", input.lines().next().unwrap_or_default()));
        }
        Response::reply(Reply { content: calls, stop: Stop::End })
    }

    pub(super) fn new(request: &ModelRequest<'_>) -> Self {
        let said = |role, blocks: &[std::borrow::Cow<'_, Block>]| Said {
            role,
            content: blocks.iter().map(|block| Block::clone(block)).collect(),
        };
        let messages = request.messages.iter().flat_map(|message| match message {
            Message::User(blocks) => vec![said(Role::User, blocks)],
            Message::Assistant(blocks) => vec![said(Role::Assistant, blocks)],
            Message::ToolResults(results) => results.iter().map(|r| said(Role::Tool, &r.content)).collect(),
            Message::PromptChange { from, to } => {
                let content = to.text_changes(from).into_iter().map(Block::text).collect();
                vec![Said { role: Role::PromptChange, content }]
            }
        });
        Self {
            model: request.model.to_owned(),
            first_prompt: request.first_prompt.clone(),
            prompt: request.prompt.clone(),
            messages: messages.collect(),
            max_output_tokens: request.max_output_tokens,
            warm_only: request.warm_only,
            ..Self::default()
        }
    }
}

/// What a scripted model does with one request.
#[derive(Debug, Clone)]
#[must_use]
pub struct Response {
    pub(super) reply: Result<Reply, ModelError>,
    pub(super) duration: Duration,
    pub(super) ending: Ending,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Done,
    Cut,
    Stall,
}

impl Response {
    /// An answer, streamed word by word.
    pub fn text(text: impl Into<String>) -> Self {
        Self::reply(Reply { content: vec![Block::text(text)], stop: Stop::End })
    }

    /// A call of one tool.
    pub fn call(tool: &str, arguments: &Value) -> Self {
        let content = vec![Block::ToolCall(Call::parse("", tool, &arguments.to_string()))];
        Self::reply(Reply { content, stop: Stop::End })
    }

    /// Any reply.
    pub fn reply(reply: Reply) -> Self {
        Self { reply: Ok(reply), duration: Duration::from_millis(300), ending: Ending::Done }
    }

    /// A refusal of the request, which costs nothing.
    pub fn fail(error: ModelError) -> Self {
        Self { reply: Err(error), ..Self::text("") }
    }

    /// Puts signed reasoning first.
    pub fn thinking(mut self, text: &str) -> Self {
        if let Ok(reply) = &mut self.reply {
            reply.content.insert(0, Block::Thinking { text: text.to_owned(), replay: Some(json!({})) });
        }
        self
    }

    /// Spreads the stream over this long. The default is 300 ms.
    pub fn over(self, duration: Duration) -> Self {
        Self { duration, ..self }
    }

    /// Closes the stream half way.
    pub fn cut(self) -> Self {
        Self { ending: Ending::Cut, ..self }
    }

    /// Falls silent half way, and leaves the stream open.
    pub fn stall(self) -> Self {
        Self { ending: Ending::Stall, ..self }
    }
}
