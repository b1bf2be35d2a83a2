//! What a run does with a model's response: store it, then run its calls or settle.

use std::collections::BTreeSet;

use super::routing::Model;
use super::run::{Run, Turn};
use super::submission::Ending;
use super::warming;
use crate::extension::Selection;
use crate::model::{Reply, Stop, Usage};
use crate::spend::Reservation;
use crate::{Block, Call, Cx, Entry, EntryKind, Error, ErrorCode, Next, Result, Task, limits};

pub struct Response {
    pub model: Model,
    pub reply: Reply,
    pub usage: Usage,
    pub sent_at: u64,
    pub reservation: Reservation,
}

impl Response {
    pub async fn conclude(self, mut run: Run, cx: &Cx, selection: Selection) -> Result<Next<Run>> {
        let Self { model, mut reply, usage, sent_at, reservation } = self;
        for hook in selection.hooks(|extension| &extension.after_response) {
            reply = hook(cx.clone(), reply).await?;
        }
        vet_calls(&mut reply, &mut || format!("call_{:016x}", cx.core().host.random()));
        let entry = Entry {
            model: Some(model.name.clone()),
            usage: Some(usage),
            stop: Some(reply.stop),
            omitted: run.turn.omit,
            ..Entry::new(EntryKind::Assistant, reply.content)
        };
        let calls: Vec<Call> = entry.calls().cloned().collect();
        let error = unanswered(&entry, reservation.is_capped);
        let mut reminder = None;
        if calls.is_empty() && error.is_none() {
            for hook in selection.hooks(|extension| &extension.before_finish) {
                if reminder.is_none() {
                    reminder = hook(cx.clone(), entry.text()).await?;
                }
            }
        }
        (run.turns, run.turn) = (run.turns + 1, Turn::default());

        Ok(Next::commit(move |tx| {
            let _held_until_now = reservation;
            let answer = (error.is_some() || (calls.is_empty() && reminder.is_none())).then(|| entry.clone());
            let seq = tx.append(entry)?;
            if let Some(answer) = answer {
                if let Some(error) = &error {
                    calls.iter().try_for_each(|call| tx.skip_call(call, error))?;
                }
                run.settle(
                    tx,
                    &Ending { seq: Some(seq), is_answer: true, error: error.clone(), content: Vec::new() },
                    Some(&answer),
                )?;
                error
                    .map(|error| tx.append(Entry::failure(error, Some(Run::NAME.to_owned()))))
                    .transpose()?;
                return Ok(Next::done(()));
            }
            if let Some(reminder) = reminder {
                tx.append(Entry::new(EntryKind::User, vec![Block::text(tx.core.secrets.mask(&reminder))]))?;
                return Ok(Next::to(run));
            }
            let mut tasks = Vec::new();
            for call in calls {
                tasks.extend(tx.start_call(call, &selection)?);
            }
            run.warmer = warming::start(tx, &model, &selection, usage, seq, sent_at)?;
            Ok(Next::all(tasks, run))
        }))
    }
}

/// Why a response ends its run without counting as an answer.
fn unanswered(entry: &Entry, was_capped: bool) -> Option<Error> {
    let is_empty = || entry.calls().next().is_none() && entry.text().trim().is_empty();
    match entry.stop? {
        Stop::Length if was_capped => {
            Some(Error::new(ErrorCode::CostCap, "the answer was cut short by max_cost_usd"))
        }
        Stop::Length if is_empty() => {
            Some(Error::new(ErrorCode::ModelError, "the model ran out of output tokens before it answered"))
        }
        Stop::Refusal if entry.calls().next().is_some() || is_empty() => {
            Some(Error::new(ErrorCode::ModelError, "the model declined to answer"))
        }
        _ => None,
    }
}

/// Gives each call an id of its own, and marks those that must not run.
fn vet_calls(reply: &mut Reply, new_id: &mut dyn FnMut() -> String) {
    let last = reply.content.len().saturating_sub(1);
    let mut ids = BTreeSet::new();
    for (index, block) in reply.content.iter_mut().enumerate() {
        let Block::ToolCall(call) = block else { continue };
        while call.id.is_empty() || !ids.insert(call.id.clone()) {
            call.id = new_id();
        }
        if let Err(error) = limits::check_nesting("the arguments", call.arguments.values()) {
            call.arguments.clear();
            call.malformed = Some(error.message);
        }
        // Even arguments that parse may be only the start of what was meant.
        if reply.stop == Stop::Length && index == last {
            call.malformed =
                Some("the response reached its output limit inside this call; try something shorter".into());
        } else if ids.len() > limits::CALLS_PER_TURN {
            call.malformed = Some(format!("one response may make at most {} calls", limits::CALLS_PER_TURN));
        }
    }
}
