//! Content that most models take and one does not. Left in, it would fail every later request.

use std::borrow::Cow;

use everturn::Block;
use everturn::model::{Message, ModelRequest};

use crate::catalogue::Model;

/// A copy of the request that the model accepts, if it needs one. The copy borrows the same blocks.
pub fn fit<'a>(request: &ModelRequest<'a>, model: &Model) -> Option<ModelRequest<'a>> {
    if model.refused_image_type.is_none() && !model.parses_results {
        return None;
    }
    let mut fitted = request.clone();
    for message in &mut fitted.messages {
        match message {
            Message::User(blocks) => replace_images(blocks, model),
            Message::ToolResults(results) => results.iter_mut().for_each(|result| {
                replace_images(&mut result.content, model);
                if model.parses_results && result.content.iter().any(|block| may_hold_reference(block)) {
                    // With words before it, it is not JSON, and reaches the model unchanged.
                    result.content.insert(0, Cow::Owned(Block::text("The result:")));
                }
            }),
            Message::Assistant(_) | Message::PromptChange { .. } => {}
        }
    }
    Some(fitted)
}

fn replace_images(blocks: &mut [Cow<'_, Block>], model: &Model) {
    for block in blocks {
        if let Block::Image(image) = &**block
            && model.refused_image_type == Some(&image.media_type)
        {
            let note = format!("[An image was here. This model does not take {}.]", image.media_type);
            *block = Cow::Owned(Block::text(note));
        }
    }
}

/// JSON can spell any letter of `$ref` as an escape.
fn may_hold_reference(block: &Block) -> bool {
    let spellings = ["$ref", r"\u0024", r"\u0072", r"\u0065", r"\u0066"];
    block.as_text().is_some_and(|text| spellings.iter().any(|spelling| text.contains(spelling)))
}
