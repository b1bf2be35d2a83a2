//! A tool's output, on its way to clients and into the history.

use crate::{Answer, Block, Call, Cx, Entry, EntryKind, Event, Result, ToolOutput, Tx, limits, text};

/// Running output past this is neither shown nor stored.
const MOST_PROGRESS: usize = 1024 * 1024;

impl Tx<'_> {
    pub(super) fn with_progress(&mut self, mut output: ToolOutput) -> ToolOutput {
        let progress = self.task.map(|task| self.take_draft(task).0).unwrap_or_default();
        if !progress.is_empty() {
            output.content.push(Block::text("\nIts output until then:\n"));
            output.content.extend(progress);
        }
        output
    }

    pub(super) fn append_result(
        &mut self,
        call: &Call,
        output: ToolOutput,
        decision: Option<Box<Answer>>,
    ) -> Result<()> {
        let content = self.fit(output.content, limits::TOOL_OUTPUT);
        let (call_id, tool) = (Some(call.id.clone()), Some(call.name.clone()));
        self.append(Entry {
            call_id,
            tool,
            is_error: output.is_error,
            decision,
            ..Entry::new(EntryKind::ToolResult, content)
        })
        .map(drop)
    }

    /// Makes a tool's output safe to store and to send: one text, masked and clipped, then the usable images.
    pub(super) fn fit(&self, content: Vec<Block>, most_text: usize) -> Vec<Block> {
        let (mut text, mut notes, mut images, mut image_bytes) =
            (String::new(), String::new(), Vec::new(), 0);
        for block in content {
            match block {
                Block::Text { text: more, .. } => {
                    let is_joined = text.is_empty() || text.ends_with('\n') || more.starts_with('\n');
                    text.extend([if is_joined { "" } else { "\n" }, &more]);
                }
                Block::Image(mut image) => {
                    let checked =
                        limits::check("the number of images", images.len() + 1, limits::CONTEXT_IMAGES)
                            .and_then(|()| {
                                limits::check(
                                    "the size of the images",
                                    image_bytes + image.data.len(),
                                    limits::CONTEXT_IMAGE_BYTES,
                                )
                            })
                            .and_then(|()| image.check());
                    match checked {
                        Ok(()) => {
                            image_bytes += image.data.len();
                            images.push(Block::Image(image));
                        }
                        Err(error) => notes += &format!("\n[An image is left out: {error}.]"),
                    }
                }
                Block::Thinking { .. } | Block::ToolCall(_) => {}
            }
        }
        text += &notes;
        self.core.secrets.mask_string(&mut text);
        let text = (!text.is_empty()).then(|| Block::text(text::clip(&text, most_text)));
        text.into_iter().chain(images).collect()
    }
}

impl Cx {
    /// Shows clients more of a running tool's output. If the call is cut off, the model gets what there was.
    pub fn progress(&self, text: &str) {
        let core = self.core();
        let call_id = self.call_id();
        let streamed = core.drafts.borrow().get(&self.task_id()).map_or(0, |draft| draft.bytes);
        let text = self.mask_progress(text);
        if let Some(call_id) = call_id.filter(|_| !text.is_empty() && streamed + text.len() <= MOST_PROGRESS)
            && self.stream(false, &text)
        {
            core.emit(self.conversation(), &Event::ToolOutput { call_id: &call_id, text: &text });
        }
    }
}
