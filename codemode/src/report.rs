//! What the model is told of a script.

use everturn::{Block, CallResult, Image, clip, limits};
use serde::Deserialize;

const MOST_ERROR_BYTES: usize = 4096;

/// How a script's function ended.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Returned { text: Option<String>, images: Vec<Image> },
    Threw { text: Option<String>, line: Option<String> },
}

impl End {
    pub fn report(self, log: &str, calls: u32) -> CallResult {
        match self {
            Self::Returned { text, images } => {
                let text = text.unwrap_or_else(|| "The script returned nothing.".into());
                let mut content = with_log(&clip(&text, limits::TOOL_OUTPUT), log);
                content.extend(images.into_iter().map(Block::Image));
                CallResult { content, ..CallResult::default() }
            }
            Self::Threw { text, line } => {
                let place = line.map(|line| format!(" (line {line})")).unwrap_or_default();
                failure(&format!("{}{place}", text.as_deref().unwrap_or("undefined")), log, calls)
            }
        }
    }
}

pub fn failure(why: &str, log: &str, calls: u32) -> CallResult {
    let mut text = format!("The script failed: {}", clip(why, MOST_ERROR_BYTES));
    if calls > 0 {
        text += &format!("\nCalls made before that: {calls}. They are not undone.");
    }
    CallResult { content: with_log(&text, log), structured: None, is_error: true }
}

fn with_log(text: &str, log: &str) -> Vec<Block> {
    let log = (!log.is_empty()).then(|| Block::text(format!("\nConsole:\n{}", log.trim_end())));
    [Block::text(text)].into_iter().chain(log).collect()
}
