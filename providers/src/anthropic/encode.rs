use std::borrow::Cow;

use everturn::Block;
use everturn::model::{Message, Prompt, Thinking, ToolResult};
use xxhash_rust::xxh64::Xxh64;

use super::decode::Events;
use crate::endpoint::Api;
use crate::exchange::Outgoing;
use crate::json::Json;
use crate::plan::{Plan, added_tools, replayed};
use crate::schema::write_tool;

const TOOL_CHANGE_BETAS: [&str; 2] = ["mid-conversation-tool-changes-2026-07-01", "inline-tools-2026-09-15"];
const INTERLEAVED_THINKING_BETA: &str = "interleaved-thinking-2025-05-14";
const LEAST_BUDGET: u64 = 1024;

pub fn encode(plan: &Plan<'_>) -> Outgoing {
    let mut body = Body {
        json: Json::sized_for(plan),
        hasher: Xxh64::new(0),
        hashed: 0,
        in_user_message: false,
        turn: Turn::Ended,
        changes_tools: false,
    };
    body.json.raw("{");
    body.head(plan);
    body.json.raw(r#""messages":["#);
    for message in plan.messages() {
        match message {
            Message::User(blocks) => body.user(blocks),
            Message::ToolResults(results) => body.results(results),
            Message::Assistant(blocks) => body.assistant(blocks),
            Message::PromptChange { from, to } => body.prompt_change(from, to),
        }
    }
    body.end_user_message();
    let prefix = body.prefix();

    // Settings come after the messages, so that they are no part of the hashed prefix.
    let Body { mut json, turn, changes_tools, .. } = body;
    json.close("]").field("model", plan.request.model).raw(r#""stream":true"#);
    // This breakpoint follows the end of the conversation without changing any message.
    json.raw(r#""cache_control":{"type":"ephemeral"}"#);
    let budget = thinking_budget(plan).filter(|_| turn != Turn::WithoutThinking);
    json.optional("max_tokens", plan.max_tokens(budget.map_or(1, |budget| budget + 1)));
    let mut betas = if changes_tools { TOOL_CHANGE_BETAS.to_vec() } else { Vec::new() };
    if let Some(budget) = budget {
        json.raw(r#""thinking":{"type":"enabled""#).field("budget_tokens", &budget).close("}");
        betas.push(INTERLEAVED_THINKING_BETA);
    }
    match plan.thinking.filter(|_| plan.model.adaptive) {
        Some((Thinking::Off, _)) => _ = json.raw(r#""thinking":{"type":"disabled"}"#),
        Some((_, effort)) => {
            json.raw(r#""thinking":{"type":"adaptive","display":"summarized"}"#);
            json.raw(r#""output_config":{"#).field("effort", effort).close("}");
        }
        None => {}
    }
    json.close("}");
    // The budget is part of the cache's key, so warming keeps it and hangs up once the prompt is read.
    let hang_up = plan.request.warm_only && budget.is_some();
    Outgoing { body: json.into_bytes(), betas, decoder: Box::new(Events::new(prefix, hang_up)) }
}

/// The budget for a model without adaptive thinking. It leaves half of the output for the answer.
fn thinking_budget(plan: &Plan<'_>) -> Option<u64> {
    let wanted = match plan.thinking.filter(|_| !plan.model.adaptive)?.0 {
        Thinking::Off => return None,
        Thinking::Minimal => LEAST_BUDGET,
        Thinking::Low => 2048,
        Thinking::Medium => 8192,
        Thinking::High => 16_384,
        Thinking::Xhigh => 24_576,
        Thinking::Max => 32_000,
    };
    Some(wanted.min(plan.output_limit? / 2)).filter(|budget| *budget >= LEAST_BUDGET)
}

/// The state of the latest tool loop. A budget is refused in one that lacks its thinking.
#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Ended,
    WithThinking,
    WithoutThinking,
}

struct Body {
    json: Json,
    hasher: Xxh64,
    /// How many bytes of `json` the hasher has seen.
    hashed: usize,
    /// Results and user input that follow one another share a message, so that roles alternate.
    in_user_message: bool,
    turn: Turn,
    changes_tools: bool,
}

impl Body {
    /// A hash of everything written so far.
    fn prefix(&mut self) -> String {
        self.hasher.update(self.json.bytes().get(self.hashed..).unwrap_or_default());
        self.hashed = self.json.bytes().len();
        format!("{:016x}", self.hasher.digest())
    }

    fn head(&mut self, plan: &Plan<'_>) {
        let json = &mut self.json;
        let stand_ins = plan.stand_in_tools();
        if !stand_ins.is_empty() {
            json.raw(r#""tool_choice":{"type":"none"}"#);
        }
        if !plan.head.tools.is_empty() || !stand_ins.is_empty() {
            json.raw(r#""tools":["#);
            for tool in plan.head.tools.iter().chain(&stand_ins) {
                write_tool(json.raw("{"), tool, Api::Anthropic);
                json.close("}");
            }
            json.close("]");
        }
        if !plan.head.sections.is_empty() {
            // Conversations with the same tools and instructions share this breakpoint.
            json.raw(r#""system":[{"type":"text""#).field("text", plan.head.text().as_str());
            json.raw(r#""cache_control":{"type":"ephemeral"}"#).close("}]");
        }
    }

    fn start_user_message(&mut self) {
        if !std::mem::replace(&mut self.in_user_message, true) {
            self.json.raw(r#"{"role":"user","content":["#);
        }
    }

    fn end_user_message(&mut self) {
        if std::mem::take(&mut self.in_user_message) {
            self.json.close("]}");
        }
    }

    fn user(&mut self, blocks: &[Cow<'_, Block>]) {
        self.start_user_message();
        blocks.iter().for_each(|block| write_block(&mut self.json, block));
    }

    fn results(&mut self, results: &[ToolResult<'_>]) {
        self.start_user_message();
        let json = &mut self.json;
        // A failed result may hold only text, so its images follow the results.
        let mut displaced = Vec::new();
        for result in results {
            json.raw(r#"{"type":"tool_result""#).field("tool_use_id", &*result.call_id);
            json.optional("is_error", result.is_error.then_some(true)).raw(r#""content":["#);
            for block in &result.content {
                match &**block {
                    Block::Image(_) if result.is_error => {
                        write_text(json, "(An image follows the results.)");
                        displaced.push(block);
                    }
                    _ => write_block(json, block),
                }
            }
            json.close("]}");
        }
        displaced.into_iter().for_each(|image| write_block(json, image));
    }

    fn assistant(&mut self, blocks: &[Cow<'_, Block>]) {
        self.end_user_message();
        let is_thinking = |block: &Cow<'_, Block>| matches!(**block, Block::Thinking { .. });
        let prefix = blocks.iter().any(is_thinking).then(|| self.prefix());
        // A message's thinking blocks are bound to one another, so all of them go back or none.
        let replays = prefix.is_some_and(|prefix| {
            let is_bound =
                |block: &Cow<'_, Block>| replayed(block, "prefix").is_some_and(|bound| *bound == prefix);
            blocks.iter().filter(|block| is_thinking(block)).all(is_bound)
        });
        self.json.raw(r#"{"role":"assistant","content":["#);
        // A message may not end in thinking.
        let end = blocks.iter().rposition(|block| !is_thinking(block)).map_or(0, |last| last + 1);
        for block in blocks.iter().take(end).filter(|block| replays || !is_thinking(block)) {
            write_block(&mut self.json, block);
        }
        self.json.close("]}");
        self.turn = match self.turn {
            _ if blocks.iter().all(|block| block.as_call().is_none()) => Turn::Ended,
            Turn::Ended if replays && blocks.first().is_some_and(is_thinking) => Turn::WithThinking,
            Turn::WithThinking if replays || !blocks.iter().any(is_thinking) => Turn::WithThinking,
            _ => Turn::WithoutThinking,
        };
    }

    fn prompt_change(&mut self, from: &Prompt, to: &Prompt) {
        let text = to.text_changes(from);
        let added: Vec<_> = added_tools(from, to).collect();
        // A new definition replaces the old one of the same name.
        let removed: Vec<_> =
            added_tools(to, from).filter(|old| added.iter().all(|new| new.name != old.name)).collect();
        let changes_tools = !added.is_empty() || !removed.is_empty();
        if text.is_none() && !changes_tools {
            return;
        }
        self.changes_tools |= changes_tools;
        self.end_user_message();
        let json = self.json.raw(r#"{"role":"system","content":["#);
        if let Some(text) = text {
            write_text(json, &text);
        }
        for tool in removed {
            json.raw(r#"{"type":"tool_removal","tool":{"type":"tool_reference""#);
            json.field("name", tool.name.as_str()).close("}}");
        }
        for tool in added {
            json.raw(r#"{"type":"tool_addition","tool":{"type":"tool_definition","definition":{"#);
            write_tool(json, tool, Api::Anthropic);
            json.close("}}}");
        }
        json.close("]}");
    }
}

fn write_text(json: &mut Json, text: &str) {
    json.raw(r#"{"type":"text""#).field("text", text).close("}");
}

fn write_block(json: &mut Json, block: &Block) {
    match block {
        Block::Text { text, .. } => return write_text(json, text),
        Block::Image(image) => {
            json.raw(r#"{"type":"image","source":{"type":"base64""#);
            json.field("media_type", image.media_type.as_str()).field("data", image.data.as_str()).close("}")
        }
        Block::ToolCall(call) => {
            json.raw(r#"{"type":"tool_use""#).field("id", call.id.as_str());
            json.field("name", call.name.as_str()).field("input", &call.arguments)
        }
        Block::Thinking { text, .. } => match replayed(block, "data") {
            Some(data) => json.raw(r#"{"type":"redacted_thinking""#).field("data", data),
            None => {
                json.raw(r#"{"type":"thinking""#).field("thinking", text.as_str());
                json.optional("signature", replayed(block, "signature"))
            }
        },
    }
    .close("}");
}
