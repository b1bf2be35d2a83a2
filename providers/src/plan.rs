//! The decisions about a request that every format shares.

use std::rc::Rc;

use everturn::Block;
use everturn::model::{Message, ModelRequest, Prompt, Thinking, ToolSpec};
use serde_json::Value;

use crate::catalogue::Model;
use crate::endpoint::{Api, Host};
use crate::optional::{Field, Optional};

/// For a model whose limit is unknown, where one has to be sent.
const FALLBACK_OUTPUT_LIMIT: u64 = 4096;

/// A request, fitted to a host and a model.
pub struct Plan<'a> {
    pub request: &'a ModelRequest<'a>,
    pub host: Host,
    pub api: Api,
    pub model: Model,
    pub optional: &'a Optional,
    /// The prompt that opens the request.
    pub head: &'a Prompt,
    /// Prompt changes are sent where they happened. Otherwise `head` already has them.
    pub changes_in_place: bool,
    /// The thinking level and its name on the wire.
    pub thinking: Option<(Thinking, &'static str)>,
    /// The output limit of an ordinary request.
    pub output_limit: Option<u64>,
}

impl<'a> Plan<'a> {
    pub fn new(
        request: &'a ModelRequest<'a>,
        host: Host,
        api: Api,
        model: Model,
        optional: &'a Optional,
    ) -> Self {
        let can_send = |from: &Prompt, to: &Prompt| match api {
            _ if !model.system_messages => false,
            _ if added_tools(from, to).chain(added_tools(to, from)).next().is_none() => true,
            Api::Anthropic => model.tool_changes && !request.first_prompt.tools.is_empty(),
            // Responses can add a tool, but can neither replace nor remove one.
            Api::OpenaiResponses => model.tool_changes && added_tools(to, from).next().is_none(),
            Api::OpenaiChat | Api::WorkersAi => false,
        };
        let changes_in_place = model.system_messages
            && request.messages.iter().all(|message| match message {
                Message::PromptChange { from, to } => can_send(from, to),
                _ => true,
            });
        let must_not_think = model.tools_exclude_thinking && !request.prompt.tools.is_empty();
        let thinking = if must_not_think { Some(Thinking::Off) } else { request.thinking };
        let most = model.info.max_output_tokens;
        let output_limit = match request.max_output_tokens {
            Some(wanted) => Some(wanted.min(most.unwrap_or(wanted))),
            None => model.always_limited.then(|| most.unwrap_or(FALLBACK_OUTPUT_LIMIT)),
        };
        Self {
            request,
            host,
            api,
            head: if changes_in_place { request.first_prompt } else { request.prompt },
            changes_in_place,
            thinking: thinking.and_then(|wanted| model.nearest_level(wanted)),
            output_limit,
            model,
            optional,
        }
    }

    /// The output limit to send, given the `least` that the API accepts, which is all that warming needs.
    pub fn max_tokens(&self, least: u64) -> Option<u64> {
        if self.request.warm_only {
            Some(least.min(self.output_limit.unwrap_or(least)))
        } else {
            self.output_limit
        }
    }

    /// The value of `prompt_cache_key`, which is empty if none is sent.
    pub fn cache_key(&self) -> &'a str {
        if self.optional.sends(Field::CacheKey) { self.request.cache_key } else { "" }
    }

    /// The messages, without prompt changes that `head` already has.
    pub fn messages(&self) -> impl Iterator<Item = &'a Message<'a>> {
        let in_place = self.changes_in_place;
        self.request
            .messages
            .iter()
            .filter(move |message| in_place || !matches!(message, Message::PromptChange { .. }))
    }

    /// Stand-ins for the tools that were called, if none is on offer now. Some hosts of Claude refuse past
    /// calls in a request that defines no tools.
    pub fn stand_in_tools(&self) -> Vec<Rc<ToolSpec>> {
        let mut tools: Vec<Rc<ToolSpec>> = Vec::new();
        if !self.head.tools.is_empty() {
            return tools;
        }
        let blocks = self.messages().flat_map(|message| match message {
            Message::Assistant(blocks) => blocks.as_slice(),
            _ => &[],
        });
        for call in blocks.filter_map(|block| block.as_call()) {
            if tools.iter().all(|tool| tool.name != call.name) {
                tools.push(Rc::new(ToolSpec {
                    name: call.name.clone(),
                    description: "No longer available.".into(),
                    parameters: serde_json::json!({ "type": "object", "properties": {} }),
                }));
            }
        }
        tools
    }
}

/// The tools that are new in `to`, or defined differently there.
pub fn added_tools<'a>(from: &'a Prompt, to: &'a Prompt) -> impl Iterator<Item = &'a Rc<ToolSpec>> {
    to.tools
        .iter()
        .filter(|tool| !from.tools.iter().any(|earlier| Rc::ptr_eq(earlier, tool) || earlier == *tool))
}

/// A field of a block's replay data.
pub fn replayed<'a>(block: &'a Block, field: &str) -> Option<&'a Value> {
    match block {
        Block::Text { replay, .. } | Block::Thinking { replay, .. } => replay.as_ref()?.get(field),
        Block::ToolCall(call) => call.replay.as_ref()?.get(field),
        Block::Image(_) => None,
    }
}
