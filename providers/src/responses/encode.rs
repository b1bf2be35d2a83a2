use std::borrow::Cow;
use std::rc::Rc;

use everturn::Block;
use everturn::model::{Message, Thinking, ToolSpec};

use super::decode::Events;
use crate::endpoint::{Api, Host};
use crate::exchange::Outgoing;
use crate::json::Json;
use crate::optional::Field;
use crate::plan::{Plan, added_tools, replayed};
use crate::schema::write_tool;

const LEAST_OUTPUT_TOKENS: u64 = 16;

pub fn encode(plan: &Plan<'_>) -> Outgoing {
    let mut json = Json::sized_for(plan);
    json.raw("{").field("model", plan.request.model);
    if !plan.head.tools.is_empty() {
        write_tools(&mut json, &mut plan.head.tools.iter());
    }
    json.non_empty("instructions", &plan.head.text()).raw(r#""input":["#);
    for message in plan.messages() {
        match message {
            Message::User(blocks) => {
                write_content(json.raw(r#"{"type":"message","role":"user","content":"#), blocks).close("}");
            }
            Message::Assistant(blocks) => write_output(&mut json, blocks),
            Message::ToolResults(results) => {
                for result in results {
                    json.raw(r#"{"type":"function_call_output""#).field("call_id", &*result.call_id);
                    write_content(json.key("output"), &result.content).close("}");
                }
            }
            Message::PromptChange { from, to } => {
                if let Some(text) = to.text_changes(from) {
                    json.raw(r#"{"type":"message","role":"developer""#)
                        .field("content", text.as_str())
                        .close("}");
                }
                let mut added = added_tools(from, to).peekable();
                if added.peek().is_some() {
                    write_tools(json.raw(r#"{"type":"additional_tools","role":"developer""#), &mut added);
                    json.close("}");
                }
            }
        }
    }
    json.close("]").raw(r#""stream":true,"store":false"#);
    json.optional("max_output_tokens", plan.max_tokens(LEAST_OUTPUT_TOKENS));
    json.non_empty("prompt_cache_key", plan.cache_key());
    if let Some((level, effort)) = plan.thinking {
        json.raw(r#""reasoning":{"#).field("effort", effort);
        let summarises = level != Thinking::Off && plan.optional.sends(Field::ReasoningSummary);
        json.optional("summary", summarises.then_some("auto")).close("}");
    }
    // OpenAI sends it unasked, but hosts that follow the earlier API do not.
    if !plan.model.levels.is_empty()
        && matches!(plan.host, Host::Openai | Host::Other)
        && plan.optional.sends(Field::Include)
    {
        json.raw(r#""include":["reasoning.encrypted_content"]"#);
    }
    json.close("}");
    Outgoing { body: json.into_bytes(), betas: Vec::new(), decoder: Box::<Events>::default() }
}

fn write_tools(json: &mut Json, tools: &mut dyn Iterator<Item = &Rc<ToolSpec>>) {
    json.raw(r#""tools":["#);
    for tool in tools {
        // Strict mode is the default here, and it makes every property required.
        write_tool(json.raw(r#"{"type":"function","strict":false"#), tool, Api::OpenaiResponses);
        json.close("}");
    }
    json.close("]");
}

/// Writes text as a string, which every host reads, and anything with images as a list.
fn write_content<'j>(json: &'j mut Json, blocks: &[Cow<'_, Block>]) -> &'j mut Json {
    if blocks.iter().all(|block| block.as_text().is_some()) {
        return json.paragraphs(blocks.iter().filter_map(|block| block.as_text()));
    }
    json.raw("[");
    for block in blocks {
        match &**block {
            Block::Text { text, .. } => json.raw(r#"{"type":"input_text""#).field("text", text.as_str()),
            Block::Image(image) => {
                json.raw(r#"{"type":"input_image","detail":"auto","image_url":"#).data_url(image)
            }
            _ => continue,
        }
        .close("}");
    }
    json.close("]")
}

fn write_output(json: &mut Json, blocks: &[Cow<'_, Block>]) {
    let is_reasoning = |block: &Cow<'_, Block>| matches!(**block, Block::Thinking { .. });
    // Reasoning is refused without the item that followed it.
    let end = blocks.iter().rposition(|block| !is_reasoning(block)).map_or(0, |last| last + 1);
    let blocks = blocks.get(..end).unwrap_or_default();
    // An item's id is refused without its reasoning, so ids and reasoning go back together or not at all.
    let is_sealed = |block| replayed(block, "id").and(replayed(block, "encrypted_content")).is_some();
    let replays = blocks.iter().any(is_reasoning)
        && blocks.iter().all(|block| !is_reasoning(block) || is_sealed(block));
    for block in blocks {
        let id = replayed(block, "id").filter(|_| replays);
        match &**block {
            Block::Thinking { .. } if replays => {
                json.raw(r#"{"type":"reasoning","summary":["#);
                for text in
                    replayed(block, "summary").and_then(|summary| summary.as_array()).into_iter().flatten()
                {
                    json.raw(r#"{"type":"summary_text""#).field("text", text).close("}");
                }
                json.close("]").optional("encrypted_content", replayed(block, "encrypted_content"));
            }
            Block::Text { text, .. } => {
                json.raw(r#"{"type":"message","role":"assistant""#)
                    .optional("phase", replayed(block, "phase"));
                if replays {
                    json.raw(r#""status":"completed","content":[{"type":"output_text","annotations":[]"#);
                    json.field("text", text.as_str()).close("}]");
                } else {
                    json.field("content", text.as_str());
                }
            }
            Block::ToolCall(call) => {
                json.raw(r#"{"type":"function_call","status":"completed""#)
                    .field("call_id", call.id.as_str());
                json.field("name", call.name.as_str()).key("arguments").quoted(&call.arguments);
            }
            _ => continue,
        }
        json.optional("id", id).close("}");
    }
}
