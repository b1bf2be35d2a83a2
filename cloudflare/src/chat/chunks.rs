//! One assistant message, as the chunks of a UI message stream.

use everturn::model::Stop;
use everturn::{Entry, ErrorCode, Submission};
use serde_json::{Value, json};

use super::parts::{Ask, Change, Prose, Question, Step, ToolPart, ToolState, with_reason};

/// How much of the message the client has already. It decides what is sent, and nothing that is stored.
#[derive(Default)]
pub struct Held {
    /// The steps that will not change, but for their calls' results.
    pub steps: usize,
    /// It has one more step, which must be taken back.
    pub has_draft: bool,
    /// The calls that it has been asked about.
    pub asked: Vec<(String, Question)>,
}

/// Remembers what it has sent, so it can be told the same text again after a reconnection.
pub struct Chunks {
    /// Server-sent events, until they are taken.
    events: String,
    held: Held,
    /// How many steps have had their entry.
    steps: usize,
    /// The latest of those.
    stored: Step,
    /// What has been sent of the step after it. Its last part is open.
    draft: Option<Step>,
    is_in_step: bool,
    has_ended: bool,
}

impl Chunks {
    pub fn start(message: &str, held: Held) -> Self {
        let mut chunks = Self {
            events: String::new(),
            draft: held.has_draft.then(Step::default),
            is_in_step: held.has_draft,
            held,
            steps: 0,
            stored: Step::default(),
            has_ended: false,
        };
        chunks.send(json!({ "type": "start", "messageId": message }));
        if chunks.held.has_draft {
            chunks.send(json!({ "type": "reset-step" }));
        }
        chunks
    }

    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.events)
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// More of the response in flight.
    pub fn write(&mut self, is_reasoning: bool, text: &str) {
        if text.is_empty() {
            return;
        }
        let mut draft = self.take_draft();
        let is_new_part = draft.prose.last().is_none_or(|open| open.is_reasoning != is_reasoning);
        if is_new_part {
            self.send_prose(&draft, "end", None);
        }
        draft.write(is_reasoning, text);
        if is_new_part {
            self.send_prose(&draft, "start", None);
        }
        self.send_prose(&draft, "delta", Some(text));
        self.draft = Some(draft);
    }

    /// All of the response in flight. Sends the rest if it continues what was sent, and else replaces that.
    pub fn rewrite(&mut self, whole: &[Prose]) {
        let sent = self.draft.as_ref().map_or(&[][..], |draft| &draft.prose);
        let (mut parts, mut bytes) =
            sent.split_last().map_or((0, 0), |(open, closed)| (closed.len(), open.text.len()));
        let continues = |(place, (old, new)): (usize, (&Prose, &Prose))| {
            old.is_reasoning == new.is_reasoning
                && if place < parts { new.text == old.text } else { new.text.starts_with(&old.text) }
        };
        if sent.len() > whole.len() || !sent.iter().zip(whole).enumerate().all(continues) {
            self.send(json!({ "type": "reset-step" }));
            (self.draft, parts, bytes) = (Some(Step::default()), 0, 0);
        }
        for part in whole.iter().skip(parts) {
            self.write(part.is_reasoning, part.text.get(std::mem::take(&mut bytes)..).unwrap_or_default());
        }
    }

    /// The message's entries must come in order, from its first.
    pub fn entry(&mut self, entry: Entry) {
        match Change::of(entry) {
            Some(Change::Step(step)) => {
                if self.steps >= self.held.steps {
                    self.rewrite(&step.prose);
                    let draft = self.take_draft();
                    self.send_prose(&draft, "end", None);
                    self.held.asked.clear();
                    step.tools.iter().for_each(|tool| self.send_tool(tool));
                }
                (self.steps, self.stored) = (self.steps + 1, step);
            }
            Some(Change::Retry) if self.steps >= self.held.steps => self.rewrite(&[]),
            Some(Change::Result { call_id, state }) => {
                let Some(tool) = self.stored.tool(&call_id) else { return };
                tool.state = state;
                if self.steps >= self.held.steps {
                    let tool = tool.clone();
                    self.send_tool(&tool);
                }
            }
            Some(Change::Retry) | None => {}
        }
    }

    /// Ends the stream, since the client answers only once it has.
    pub fn ask(&mut self, asks: Vec<Ask>) {
        let mut step = std::mem::take(&mut self.stored);
        if self.draft.is_some() || !step.place(&asks) {
            self.take_draft();
            self.held.asked.clear();
            step = Step::asking(asks);
        }
        for tool in &step.tools {
            // Asking again would undo an answer that the client is about to send.
            if let ToolState::Asks(question) = tool.state
                && !self.held.asked.iter().any(|(_, asked)| *asked == question)
            {
                self.send_tool(tool);
            }
        }
        self.finish("tool-calls");
    }

    pub fn settle(&mut self, submission: &Submission) {
        match (submission.reason, submission.stop) {
            (Some(ErrorCode::Aborted), _) => {
                self.send(json!({ "type": "abort" }));
                self.finish("interrupted");
            }
            (Some(_), _) => self.fail(submission.message.as_deref().unwrap_or_default()),
            (None, Some(Stop::Length)) => self.finish("length"),
            (None, Some(Stop::Refusal)) => self.finish("content-filter"),
            (None, _) => self.finish("stop"),
        }
    }

    pub fn finish(&mut self, reason: &str) {
        self.finish_step();
        self.end(json!({ "type": "finish", "finishReason": reason }));
    }

    pub fn fail(&mut self, message: &str) {
        self.end(json!({ "type": "error", "errorText": message }));
    }

    /// Starts a step if none is open.
    fn take_draft(&mut self) -> Step {
        self.draft.take().unwrap_or_else(|| {
            self.finish_step();
            self.send(json!({ "type": "start-step" }));
            self.is_in_step = true;
            Step::default()
        })
    }

    fn finish_step(&mut self) {
        if std::mem::take(&mut self.is_in_step) {
            self.send(json!({ "type": "finish-step" }));
        }
    }

    /// A chunk of the draft's last part.
    fn send_prose(&mut self, draft: &Step, stage: &str, delta: Option<&str>) {
        let Some((place, part)) = draft.prose.iter().enumerate().next_back() else { return };
        let (kind, id) = (format!("{}-{stage}", part.kind()), Prose::id(self.steps, place));
        self.send(match delta {
            Some(delta) => json!({ "type": kind, "id": id, "delta": delta }),
            None => json!({ "type": kind, "id": id }),
        });
    }

    /// A result is `providerExecuted` even if the client made it, so that the SDK does not send it again.
    fn send_tool(&mut self, tool: &ToolPart) {
        let id = &tool.id;
        let request =
            |approval| json!({ "type": "tool-approval-request", "toolCallId": id, "approvalId": approval });
        match &tool.state {
            ToolState::Running | ToolState::Asks(_) => {
                let mut call = tool.call("tool-input-available");
                call.insert("toolName".to_owned(), json!(tool.name));
                self.send(call.into());
                if let ToolState::Asks(Question::Approval(approval)) = tool.state {
                    self.send(request(json!(approval)));
                }
            }
            ToolState::Output(output) => self.send(
                json!({ "type": "tool-output-available", "toolCallId": id, "output": output, "providerExecuted": true }),
            ),
            ToolState::Failed(error) => self.send(
                json!({ "type": "tool-output-error", "toolCallId": id, "errorText": error, "providerExecuted": true }),
            ),
            ToolState::Denied(reason) => {
                // A denied part must have an approval. The history keeps no id for it, so the call's stands in.
                let asked = self.held.asked.iter().find(|(call, _)| call == id);
                let approval = asked.map_or_else(|| json!(id), |(_, question)| json!(question.id()));
                if asked.is_none() {
                    self.send(request(json!(id)));
                }
                let response = json!({ "type": "tool-approval-response", "approvalId": approval, "approved": false });
                self.send(with_reason(response, reason.as_ref()));
                self.send(json!({ "type": "tool-output-denied", "toolCallId": id }));
            }
        }
    }

    fn end(&mut self, last: Value) {
        self.send(last);
        if !std::mem::replace(&mut self.has_ended, true) {
            self.events += "data: [DONE]\n\n";
        }
    }

    fn send(&mut self, chunk: Value) {
        if !self.has_ended {
            self.events.extend(["data: ", &chunk.to_string(), "\n\n"]);
        }
    }
}
