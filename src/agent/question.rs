use std::rc::Rc;
use std::time::Duration;

use super::attempt::{self, Plan};
use super::refusal;
use super::routing::{MOST_DROPPED_FIELDS, route};
use crate::entry::BYTES_PER_TOKEN;
use crate::model::{Fault, Job, Prompt, Reply, Section, Stop, Thinking};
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
        Ok(self.answer(question).await?.0)
    }

    /// Like [`consult`](Self::consult), but gives `None` in place of a text that the output limit cut off.
    pub async fn consult_whole(&self, question: Question) -> Result<Option<String>> {
        let (text, stop) = self.answer(question).await?;
        Ok((stop != Stop::Length).then_some(text))
    }

    async fn answer(&self, question: Question) -> Result<(String, Stop)> {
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
        let reply = self.request(&name, plan).await?;
        Ok((reply.content.iter().filter_map(Block::as_text).collect(), reply.stop))
    }

    /// Has a model classify or draw, with the retries and the accounting of [`consult`](Self::consult).
    pub async fn perform(&self, model: &str, job: &Job) -> Result<Vec<Block>> {
        let input_tokens = json::encode(job)?.len().div_ceil(BYTES_PER_TOKEN) as u64;
        Ok(self.request(model, Plan { input_tokens, job: Some(job), ..Plan::default() }).await?.content)
    }

    async fn request(&self, name: &str, plan: Plan<'_>) -> Result<Reply> {
        let (mut failures, mut dropped_fields) = (Vec::new(), 0);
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
                    failures.push(refusal::failure(&model, self.now()))
                }
                Ok(reply) => return Ok(reply),
                Err(failure)
                    if failure.error.fault == Fault::Unsupported && dropped_fields < MOST_DROPPED_FIELDS =>
                {
                    dropped_fields += 1
                }
                Err(failure) => failures.push(failure),
            }
        }
    }
}
