use std::rc::Rc;
use std::time::Duration;

use everturn::model::{
    Message, ModelEvent, ModelInfo, ModelRequest, ModelStream, Price, Provider, Reply, Stop,
};
use everturn::{Block, Call};
use futures::future::LocalBoxFuture;
use futures::{StreamExt, stream};

const TIME_TOOL: &str = "current_time";
const WORD_PAUSE: Duration = Duration::from_millis(25);
const INTRODUCTION: &str = "I am a scripted demo, not a real model, so I say the same whatever you ask.";
const ADVICE: &str = "To talk to a real model instead of this scripted demo, put a key such as \
    `ANTHROPIC_API_KEY`, `OPENAI_API_KEY` or `OPENROUTER_API_KEY` in `.dev.vars` and restart. For a deployed \
    Worker, set it with `npx wrangler secret put`.";

/// Waits for a while, on the host's timer.
pub type Sleep = Rc<dyn Fn(Duration) -> LocalBoxFuture<'static, ()>>;

/// A free, scripted model for a first run with no key. It streams, and calls `current_time` if it can.
pub struct Demo {
    sleep: Sleep,
}

impl Demo {
    /// A demo that pauses between words with `sleep`.
    pub fn new(sleep: Sleep) -> Self {
        Self { sleep }
    }
}

impl Provider for Demo {
    fn model(&self, _id: &str) -> ModelInfo {
        ModelInfo { price: Some(Price::default()), ..ModelInfo::default() }
    }

    fn stream(&self, request: &ModelRequest<'_>) -> ModelStream {
        let (text, call) = script(request);
        let mut events: Vec<_> =
            text.split_inclusive(' ').map(|word| ModelEvent::Text(word.into())).collect();
        let content = [Block::text(text)].into_iter().chain(call.map(Block::ToolCall)).collect();
        events.push(ModelEvent::Done(Reply { content, stop: Stop::End }));
        let sleep = self.sleep.clone();
        let paced = stream::iter(events).then(move |event| {
            let pause = sleep(WORD_PAUSE);
            async move {
                pause.await;
                Ok(vec![event])
            }
        });
        paced.boxed_local()
    }
}

fn script(request: &ModelRequest<'_>) -> (String, Option<Call>) {
    let latest = request.messages.iter().rfind(|message| !matches!(message, Message::PromptChange { .. }));
    if let Some(Message::ToolResults(results)) = latest {
        let said = results.iter().flat_map(|result| &result.content).find_map(|block| block.as_text());
        let outcome = if results.iter().any(|result| result.is_error) { "failed" } else { "answered" };
        (format!("The tool {outcome}: {}\n\n{ADVICE}", said.unwrap_or_default()), None)
    } else if request.prompt.tools.iter().any(|tool| tool.name == TIME_TOOL) {
        let call = Call::parse(format!("demo_{}", request.messages.len()), TIME_TOOL, "");
        (format!("{INTRODUCTION} To show a tool call, I will look up the time."), Some(call))
    } else {
        (format!("{INTRODUCTION}\n\n{ADVICE}"), None)
    }
}
