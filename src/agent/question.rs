use std::rc::Rc;
use std::time::Duration;

use super::attempt::{self, Plan};
use super::routing::route;
use crate::entry::BYTES_PER_TOKEN;
use crate::model::{Job, Prompt, Section, Stop, Thinking};
use crate::{Block, Cx, Entry, EntryKind, Error, ErrorCode, Result, Routing, json};

/// A side request waits in memory, so it gives up sooner than a run does.
const LONGEST_WAIT_MS: u64 = 60_000;

/// A single request to a model, outside the history and with no tools.
#[derive(Debug, Clone, Default)]
pub struct Question {
    /// `provider:model`, or a virtual model.
    pub model: String,
    /// The system prompt.
    pub instructions: String,
    /// The message.
    pub text: String,
    /// The longest answer wanted.
    pub max_output_tokens: Option<u64>,
    /// How hard to think.
    pub thinking: Option<Thinking>,
}

impl Cx {
    /// Asks a model, with retries, and returns its text. It counts toward the conversation's usage, cap and
    /// budgets. Put it in a [step](Self::step) to avoid paying again after a restart.
    pub async fn consult(&self, question: Question) -> Result<String> {
        let Question { model: name, instructions, text, max_output_tokens, thinking } = question;
        let (instructions, text) = (self.secrets().mask(&instructions).into(), self.secrets().mask(&text));
        let section = Some(Section { name: "instructions".into(), text: instructions })
            .filter(|s| !s.text.trim().is_empty());
        let prompt = Some(Prompt { sections: section.into_iter().collect(), tools: Vec::new() });
        let entries = [
            Entry { prompt, ..Entry::new(EntryKind::System, Vec::new()) },
            Entry::new(EntryKind::User, vec![Block::text(text)]),
        ]
        .map(Rc::new);
        let input_tokens = entries.iter().map(|entry| entry.size().tokens()).sum();
        let plan = Plan { entries: &entries, input_tokens, thinking, max_output_tokens, ..Plan::default() };
        Ok(self.request(&name, plan).await?.iter().filter_map(Block::as_text).collect())
    }

    /// Has a model classify or draw, with the retries and the accounting of [`consult`](Self::consult).
    pub async fn perform(&self, model: &str, job: &Job) -> Result<Vec<Block>> {
        let input_tokens = json::encode(job)?.len().div_ceil(BYTES_PER_TOKEN) as u64;
        self.request(model, Plan { input_tokens, job: Some(job), ..Plan::default() }).await
    }

    async fn request(&self, name: &str, plan: Plan<'_>) -> Result<Vec<Block>> {
        let mut failures = Vec::new();
        loop {
            let model = route(self, name, || Routing {
                turn: None,
                entries: plan.entries.to_vec(),
                failures: failures.clone(),
            })
            .await?;
            let wait = self.core().retry_at(&model.name, &failures)?.saturating_sub(self.now());
            if let Some(latest) = failures.last().filter(|_| wait > LONGEST_WAIT_MS) {
                return Err(latest.to_error(failures.len()));
            }
            if wait > 0 {
                self.core().host.sleep(Duration::from_millis(wait)).await;
            }
            let attempt = attempt::aside(self, &model, plan).await?;
            match attempt.result {
                Ok(reply) if reply.stop == Stop::Length && attempt.reservation.is_capped => {
                    return Err(Error::new(ErrorCode::CostCap, "the answer was cut short by max_cost_usd"));
                }
                Ok(reply) if reply.stop == Stop::Refusal => {
                    return Err(Error::new(
                        ErrorCode::ModelError,
                        format!("{} declined to answer", model.name),
                    ));
                }
                Ok(reply) => return Ok(reply.content),
                Err(failure) => failures.push(failure),
            }
        }
    }
}
