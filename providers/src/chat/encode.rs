use std::borrow::Cow;

use everturn::model::{Message, Thinking, ToolResult};
use everturn::{Block, Call};
use serde_json::Value;
use xxhash_rust::xxh64::xxh64;

use super::decode::Chunks;
use super::tags::closing_tag;
use crate::endpoint::{Api, Host};
use crate::exchange::Outgoing;
use crate::json::Json;
use crate::optional::Field;
use crate::plan::{Plan, replayed};
use crate::schema::write_tool;

/// What Gemini accepts in place of a signature, on a call that it did not write.
const FOREIGN_SIGNATURE: &str = "skip_thought_signature_validator";

pub fn encode(plan: &Plan<'_>) -> Outgoing {
    let mut body = Body { plan, json: Json::sized_for(plan), input: Vec::new(), calls: Vec::new() };
    let claude = plan.request.model.contains("claude");
    let marks_cache = claude && plan.host == Host::Openrouter;
    body.json.raw("{");
    body.tools(claude);
    body.json.raw(r#""messages":["#);
    body.system(&plan.head.text(), marks_cache);
    for message in plan.messages() {
        match message {
            Message::User(blocks) => body.input.extend(blocks.iter().map(|block| Cow::Borrowed(&**block))),
            Message::Assistant(blocks) => body.assistant(blocks),
            Message::ToolResults(results) => body.results(results),
            Message::PromptChange { from, to } => {
                body.system(&to.text_changes(from).unwrap_or_default(), false)
            }
        }
    }
    body.flush_input();
    let mut json = body.json;
    json.close("]");
    if marks_cache {
        json.raw(r#""cache_control":{"type":"ephemeral"}"#);
    }
    write_settings(&mut json, plan);
    json.close("}");
    Outgoing { body: json.into_bytes(), betas: Vec::new(), decoder: Box::<Chunks>::default() }
}

fn write_settings(json: &mut Json, plan: &Plan<'_>) {
    json.raw(r#""stream":true"#);
    if plan.api != Api::WorkersAi {
        json.field("model", plan.request.model);
        if plan.optional.sends(Field::StreamOptions) {
            json.raw(r#""stream_options":{"include_usage":true}"#);
        }
    }
    if plan.host == Host::Openai {
        json.optional("max_completion_tokens", plan.max_tokens(1));
        json.raw(r#""store":false"#).non_empty("prompt_cache_key", plan.cache_key());
    } else {
        json.optional("max_tokens", plan.max_tokens(1));
    }
    let Some((level, effort)) = plan.thinking else { return };
    match (plan.host, level) {
        (Host::Openrouter, _) => json.raw(r#""reasoning":{"#).field("effort", effort).close("}"),
        (Host::Deepseek, Thinking::Off) => json.raw(r#""thinking":{"type":"disabled"}"#),
        (Host::Deepseek, _) => json.raw(r#""thinking":{"type":"enabled"}"#).field("reasoning_effort", effort),
        (Host::Cloudflare, Thinking::Off) => json.raw(r#""chat_template_kwargs":{"enable_thinking":false}"#),
        _ => json.field("reasoning_effort", effort),
    };
}

struct Body<'a> {
    plan: &'a Plan<'a>,
    json: Json,
    /// The next user message. Input is gathered into one, since many chat templates want roles to alternate.
    input: Vec<Cow<'a, Block>>,
    /// The calls of the latest assistant message.
    calls: Vec<&'a Call>,
}

impl<'a> Body<'a> {
    fn tools(&mut self, claude: bool) {
        let stand_ins = if claude { self.plan.stand_in_tools() } else { Vec::new() };
        if !stand_ins.is_empty() {
            self.json.raw(r#""tool_choice":"none""#);
        } else if self.plan.head.tools.is_empty() {
            return;
        }
        self.json.raw(r#""tools":["#);
        for tool in self.plan.head.tools.iter().chain(&stand_ins) {
            write_tool(self.json.raw(r#"{"type":"function","function":{"#), tool, self.plan.api);
            self.json.close("}}");
        }
        self.json.close("]");
    }

    fn system(&mut self, text: &str, marks_cache: bool) {
        if text.is_empty() {
            return;
        }
        self.flush_input();
        let role = if self.plan.host == Host::Openai { "developer" } else { "system" };
        let json = self.json.raw("{").field("role", role);
        if marks_cache {
            json.raw(r#""content":[{"type":"text","cache_control":{"type":"ephemeral"}"#);
            json.field("text", text).close("}]}");
        } else {
            json.field("content", text).close("}");
        }
    }

    fn flush_input(&mut self) {
        let json = &mut self.json;
        if self.input.is_empty() {
            return;
        }
        if self.plan.model.alternate_roles && !self.calls.is_empty() {
            json.raw(r#"{"role":"assistant","content":"I have the results."}"#);
        }
        json.raw(r#"{"role":"user","content":"#);
        if self.input.iter().all(|block| block.as_text().is_some()) {
            json.paragraphs(texts(&self.input));
        } else {
            json.raw("[");
            for block in &self.input {
                match &**block {
                    Block::Text { text, .. } => {
                        json.raw(r#"{"type":"text""#).field("text", text.as_str()).close("}")
                    }
                    Block::Image(image) => {
                        json.raw(r#"{"type":"image_url","image_url":{"url":"#).data_url(image).close("}}")
                    }
                    _ => continue,
                };
            }
            json.close("]");
        }
        json.close("}");
        self.input.clear();
    }

    fn assistant(&mut self, blocks: &'a [Cow<'a, Block>]) {
        self.flush_input();
        self.calls.clear();
        self.calls.extend(blocks.iter().filter_map(|block| block.as_call()));
        self.json.raw(r#"{"role":"assistant","content":"#);
        // Chat templates fail on null, while the large vendors may take "" for an empty text block.
        if let Some(tagged) = tagged_reasoning(blocks).filter(|_| !self.calls.is_empty()) {
            self.json.paragraphs([tagged.as_str()].into_iter().chain(texts(blocks)));
        } else if texts(blocks).next().is_none()
            && matches!(self.plan.host, Host::Openai | Host::Openrouter | Host::Gemini)
        {
            self.json.raw("null");
        } else {
            self.json.paragraphs(texts(blocks));
        }
        self.reasoning(blocks);
        if !self.calls.is_empty() {
            self.tool_calls(blocks);
        }
        self.json.close("}");
    }

    fn reasoning(&mut self, blocks: &[Cow<'_, Block>]) {
        let find = |field| blocks.iter().find_map(|block| replayed(block, field));
        let details = find("reasoning_details");
        self.json.optional("reasoning_details", details);
        let field = match find("field").and_then(Value::as_str) {
            _ if self.plan.model.reasoning_content => "reasoning_content",
            // A host that sends reasoning may need it back to continue a tool loop, and otherwise ignores it.
            Some(field) if details.is_none() && !self.calls.is_empty() => field,
            _ => return,
        };
        self.json.key(field).paragraphs(blocks.iter().filter_map(|block| match &**block {
            Block::Thinking { text, .. } => Some(text.as_str()),
            _ => None,
        }));
    }

    fn tool_calls(&mut self, blocks: &[Cow<'_, Block>]) {
        let json = self.json.raw(r#""tool_calls":["#);
        // Gemini signs, and checks, only the first call of a message.
        let mut fallback = (self.plan.host == Host::Gemini).then_some(FOREIGN_SIGNATURE);
        for (block, call) in blocks.iter().filter_map(|block| Some((block, block.as_call()?))) {
            json.raw("{")
                .field("id", &*call_id(self.plan, &call.id))
                .raw(r#""type":"function","function":{"#);
            json.field("name", call.name.as_str()).key("arguments").quoted(&call.arguments).close("}");
            if let Some(signature) =
                replayed(block, "thought_signature").and_then(Value::as_str).or(fallback.take())
            {
                json.raw(r#""extra_content":{"google":{"#).field("thought_signature", signature).close("}}");
            }
            json.close("}");
        }
        json.close("]");
    }

    fn results(&mut self, results: &'a [ToolResult<'a>]) {
        let json = &mut self.json;
        for (result, call) in results.iter().zip(&self.calls) {
            let id = call_id(self.plan, &result.call_id);
            json.raw(r#"{"role":"tool""#).field("tool_call_id", &*id);
            if matches!(self.plan.host, Host::Gemini | Host::Cloudflare) {
                json.field("name", call.name.as_str());
            }
            let texts = result
                .content
                .iter()
                .map(|block| block.as_text().unwrap_or("(An image follows the results.)"));
            json.key("content").paragraphs(texts).close("}");
            // A tool message holds only text, so its images go in a user message.
            for image in result.content.iter().filter(|block| block.as_text().is_none()) {
                self.input.push(Cow::Owned(Block::text(format!("An image from tool call {id}:"))));
                self.input.push(Cow::Borrowed(image));
            }
        }
    }
}

fn texts<'b>(blocks: &'b [Cow<'_, Block>]) -> impl Iterator<Item = &'b str> + Clone {
    blocks.iter().filter_map(|block| block.as_text())
}

/// Reasoning that came between tags, as it came. A model may need it back to continue a tool loop.
fn tagged_reasoning(blocks: &[Cow<'_, Block>]) -> Option<String> {
    blocks.iter().find_map(|block| {
        let (Block::Thinking { text, .. }, opening) = (&**block, replayed(block, "tag")?.as_str()?) else {
            return None;
        };
        Some(format!("{opening}{text}{}", closing_tag(opening)?))
    })
}

fn call_id<'i>(plan: &Plan<'_>, id: &'i str) -> Cow<'i, str> {
    if !plan.model.short_call_ids || (id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
        return Cow::Borrowed(id);
    }
    Cow::Owned(format!("{:09x}", xxh64(id.as_bytes(), 0) >> 28))
}
