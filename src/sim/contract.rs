//! The rules that [`ModelRequest`] documents, as strictly as the strictest provider applies them.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::model::{Message, ModelInfo, ModelRequest, Prompt};
use crate::{Block, limits};

type Verdict = Result<(), &'static str>;

fn rule(holds: bool, flaw: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(flaw) }
}

pub fn check(request: &ModelRequest<'_>, info: &ModelInfo) -> Verdict {
    let messages = &request.messages;
    rule(matches!(messages.first(), Some(Message::User(_))), "it does not start with a user message")?;
    rule(!matches!(messages.last(), Some(Message::Assistant(_))), "it ends with an assistant message")?;
    rule(request.cache_key.is_ascii() && request.cache_key.len() <= 64, "its cache key is malformed")?;
    let longest = info.max_output_tokens.unwrap_or(u64::MAX);
    rule(request.max_output_tokens.is_none_or(|n| (1..=longest).contains(&n)), "it asks for a bad length")?;

    let (mut ids, mut open, mut images) = (BTreeSet::new(), Vec::new(), 0);
    let (mut previous, mut prompt) = (None, request.first_prompt);
    check_prompt(prompt)?;
    for message in messages {
        let (is_assistant, calls) = (matches!(message, Message::Assistant(_)), std::mem::take(&mut open));
        rule(calls.is_empty() || matches!(message, Message::ToolResults(_)), "calls have no results")?;
        match previous {
            Some(&Message::Assistant(_)) => {
                let is_input = matches!(message, Message::User(_) | Message::ToolResults(_));
                rule(is_input, "an assistant message is not followed by input")?;
            }
            Some(&Message::PromptChange { .. }) => rule(is_assistant, "input follows a prompt change")?,
            _ => {}
        }
        match message {
            Message::User(content) => images += check_input(content)?,
            Message::Assistant(content) => {
                check_output(content, request.model)?;
                open.extend(content.iter().filter_map(|block| Some(block.as_call()?.id.as_str())));
                rule(open.iter().all(|id| ids.insert(*id)), "a call's id repeats")?;
            }
            Message::ToolResults(results) => {
                let are_paired = results.iter().map(|result| &*result.call_id).eq(calls);
                rule(are_paired && !results.is_empty(), "results do not match the calls before them")?;
                for result in results {
                    images += check_input(&result.content)?;
                }
            }
            Message::PromptChange { from, to } => {
                rule(*from == prompt, "a prompt change starts from another prompt")?;
                check_prompt(to)?;
                prompt = to;
            }
        }
        previous = Some(message);
    }
    rule(prompt == request.prompt, "its prompt changes do not lead to its prompt")?;
    rule(images <= if info.text_only { 0 } else { limits::CONTEXT_IMAGES }, "it has too many images")
}

fn check_prompt(prompt: &Prompt) -> Verdict {
    let (mut sections, mut tools) = (BTreeSet::new(), BTreeSet::new());
    for section in &prompt.sections {
        rule(sections.insert(&section.name), "a section's name repeats")?;
        rule(!section.text.trim().is_empty(), "a section is blank")?;
    }
    prompt.tools.iter().try_for_each(|tool| {
        rule(
            is_identifier(&tool.name, 64) && tools.insert(&tool.name),
            "a tool's name is malformed or repeats",
        )?;
        let is_object = tool.parameters.get("type").is_some_and(|kind| kind == "object");
        rule(is_object && tool.parameters.get("properties").is_some(), "a tool's schema is not an object's")
    })
}

/// Returns how many images there are.
fn check_input(content: &[Cow<'_, Block>]) -> Result<usize, &'static str> {
    rule(!content.is_empty(), "a message or a result is empty")?;
    for block in content {
        match &**block {
            Block::Text { text, replay: None } => rule(!text.trim().is_empty(), "a text is blank")?,
            Block::Image(image) => {
                let mut checked = image.clone();
                rule(checked.check().is_ok() && checked == *image, "an image is unusable")?;
            }
            _ => return Err("input holds something other than text and images"),
        }
    }
    Ok(content.iter().filter(|block| block.as_text().is_none()).count())
}

fn check_output(content: &[Cow<'_, Block>], model: &str) -> Verdict {
    let says_something = content.iter().any(|block| block.as_text().is_some() || block.as_call().is_some());
    rule(says_something, "an assistant message has neither text nor a call")?;
    content.iter().try_for_each(|block| {
        let signer = block.replay().and_then(|replay| replay.get("signed_by"));
        rule(signer.is_none_or(|signer| signer == model), "another model's reasoning is replayed")?;
        match &**block {
            Block::Text { text, .. } => rule(!text.trim().is_empty(), "a text is blank"),
            Block::Thinking { .. } => Ok(()),
            Block::ToolCall(call) => {
                rule(is_identifier(&call.id, 40) && is_identifier(&call.name, 64), "a call is misnamed")
            }
            Block::Image(_) => Err("an assistant message holds an image"),
        }
    })
}

fn is_identifier(name: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len())
        && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c))
}
