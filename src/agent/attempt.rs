//! One request to a real model: within the budgets and the cap, under a deadline, and with its cost known
//! however it ends.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{Either, select};

use super::messages::Messages;
use super::routing::Model;
use crate::entry::BYTES_PER_TOKEN;
use crate::host::millis;
use crate::log::{Outcome, RequestLog};
use crate::model::{
    Fault, Job, ModelError, ModelEvent, ModelRequest, ModelStream, Prompt, Reply, Thinking, Usage,
};
use crate::spend::{self, Reservation};
use crate::{Cx, Entry, Error, ErrorCode, Event, Failure, Omitted, Permit, Result, limits};

/// Asking for more makes some hosts refuse a request, or demand credit for all of it.
const MOST_OUTPUT_TOKENS: u64 = 64_000;
const FEWEST_OUTPUT_TOKENS: u64 = 256;
/// A request has left the process by then, however long the model takes to begin.
const UPLOAD_MS: u64 = 10_000;
/// The provider's decoder and the draft each have a response's text, in buffers that double.
const RESPONSE_COPIES: usize = 4;
const RESPONSE_STEP: usize = 32 * 1024;
/// How long a response waits for the memory to go on.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub struct Plan<'a> {
    pub entries: &'a [Rc<Entry>],
    pub input_tokens: u64,
    pub thinking: Option<Thinking>,
    pub omit: Omitted,
    pub max_output_tokens: Option<u64>,
    pub warm_only: bool,
    /// Is sent in place of `entries`.
    pub job: Option<&'a Job>,
}

impl Plan<'_> {
    /// A job's output is not streamed as text, so it counts as this until its provider reports it.
    fn assumed_output_bytes(&self) -> usize {
        self.job.map_or(0, |job| (job.assumed_output_tokens() as usize).saturating_mul(BYTES_PER_TOKEN))
    }
}

/// A request in its provider's format. The entries that it was built from need not be kept.
pub struct Encoded {
    stream: ModelStream,
    input_tokens: u64,
    output_bytes: usize,
    reservation: Reservation,
    permit: Permit,
}

impl Encoded {
    /// `permit` is for the size of the plan's entries.
    pub fn new(cx: &Cx, model: &Model, plan: &Plan<'_>, reservation: Reservation, permit: Permit) -> Self {
        let stream = open(cx, model, plan, reservation.max_output_tokens);
        Self {
            stream,
            input_tokens: plan.input_tokens,
            output_bytes: plan.assumed_output_bytes(),
            reservation,
            permit,
        }
    }
}

pub struct Attempt {
    pub result: Result<Reply, Failure>,
    pub usage: Usage,
    /// Keep it until the usage is committed.
    pub reservation: Reservation,
}

/// Sends a run's request. Its text is shown as it comes, and the caller commits its usage.
pub async fn shown(cx: &Cx, model: &Model, request: Encoded) -> Attempt {
    let note_usage = |usage| {
        let mut drafts = cx.core().drafts.borrow_mut();
        let spent = drafts.entry(cx.task_id()).or_default().spent.get_or_insert_default();
        spent.0.clone_from(&model.name);
        spent.1 = usage;
    };
    let show = |event: &ModelEvent| match event {
        ModelEvent::Text(text) if cx.stream(false, text) => {
            cx.core().emit(cx.conversation(), &Event::Delta { text })
        }
        ModelEvent::Thinking(text) if cx.stream(true, text) => {
            cx.core().emit(cx.conversation(), &Event::Thinking { text })
        }
        _ => {}
    };
    send(cx, model, request, &show, &note_usage).await
}

/// Sends a request that is not part of the history, and commits its usage.
pub async fn aside(cx: &Cx, model: &Model, plan: Plan<'_>) -> Result<Attempt> {
    let reservation = admit(cx, model, &plan).await?;
    let (task, if_cut_off) = (cx.task_id(), estimate(model, plan.input_tokens, plan.assumed_output_bytes()));
    let request = cx.commit(|tx| {
        let request = tx.new_id();
        tx.change_task(task, |task| drop(task.requests.insert(request, (model.name.clone(), if_cut_off))));
        Ok(request)
    });
    let request = request.await?;
    let permit = cx.core().config.memory.permit();
    let bytes = plan.entries.iter().map(|entry| entry.size().bytes()).sum();
    permit.hold(bytes, Duration::MAX, &**cx.core()).await?;
    let attempt =
        send(cx, model, Encoded::new(cx, model, &plan, reservation, permit), &|_| {}, &|_| {}).await;
    cx.commit_unflushed(|tx| {
        tx.change_task(task, |task| drop(task.requests.remove(&request)));
        tx.charge(&model.name, attempt.usage)
    })?;
    attempt.reservation.release();
    Ok(attempt)
}

/// The usage of a request whose provider did not report it.
pub fn estimate(model: &Model, input_tokens: u64, output_bytes: usize) -> Usage {
    Meter { model, input_tokens, output_bytes, reported: Usage::default(), cost: None, is_complete: false }
        .usage()
}

pub async fn admit(cx: &Cx, model: &Model, plan: &Plan<'_>) -> Result<Reservation> {
    if let Some(tokens) = plan.job.map(Job::assumed_output_tokens) {
        let reservation = spend::reserve(cx, model, plan.input_tokens, Some(tokens), tokens).await?;
        // A job cannot be told to stop early.
        let too_dear = Error::new(ErrorCode::CostCap, "too little of max_cost_usd is left for this request");
        return if reservation.is_capped { Err(too_dear) } else { Ok(reservation) };
    }
    let longest = [plan.max_output_tokens, model.info.max_output_tokens].into_iter().flatten().min();
    let room = model.info.context_window.map_or(u64::MAX, |window| window.saturating_sub(plan.input_tokens));
    let wanted = longest.map(|longest| longest.min(MOST_OUTPUT_TOKENS).min(room.max(FEWEST_OUTPUT_TOKENS)));
    spend::reserve(cx, model, plan.input_tokens, wanted, room.max(FEWEST_OUTPUT_TOKENS)).await
}

async fn send(
    cx: &Cx,
    model: &Model,
    request: Encoded,
    show: &dyn Fn(&ModelEvent),
    note_usage: &dyn Fn(Usage),
) -> Attempt {
    let Encoded { mut stream, input_tokens, output_bytes, reservation, permit } = request;
    let mut meter = Meter {
        model,
        input_tokens,
        output_bytes,
        reported: Usage::default(),
        cost: None,
        is_complete: false,
    };
    note_usage(meter.usage());
    let mut log = RequestLog::begin(cx, &model.name);
    log.usage = meter.usage();
    permit.lapse_at(cx.now() + UPLOAD_MS);
    let heard_at = Cell::new(None);
    let read = async {
        let mut held = None;
        while let Some(events) = stream.next().await {
            let mut reply = None;
            for event in events? {
                show(&event);
                reply = meter.count(event).or(reply);
            }
            heard_at.set(Some(cx.now()));
            (log.usage, log.first_event_at) = (meter.usage(), log.first_event_at.or(heard_at.get()));
            note_usage(log.usage);
            if let Some(reply) = reply {
                return Ok(reply);
            }
            // The request has gone, so from here on the permit is for the response.
            let needed =
                RESPONSE_COPIES.saturating_mul(meter.output_bytes - meter.output_bytes % RESPONSE_STEP);
            if held.replace(needed) != Some(needed) {
                let grown = permit.hold(needed, PATIENCE, &**cx.core()).await;
                grown.map_err(|error| ModelError::new(Fault::Transient, error.message))?;
            }
        }
        Err(ModelError::new(Fault::Transient, "the stream ended before the response did"))
    };
    let (result, is_billed) = match select(pin!(read), pin!(deadline(cx, &heard_at))).await {
        // A request that is refused outright costs nothing.
        Either::Left((result, _)) => (result, heard_at.get().is_some()),
        Either::Right((error, _)) => (Err(error), true),
    };
    let usage = if is_billed { meter.usage() } else { Usage::default() };
    note_usage(usage);
    log.usage = usage;
    log.outcome = result.as_ref().map_or_else(|error| Outcome::Fault(error.fault), |_| Outcome::Ok);
    reservation.conclude(usage);
    let result = result.map_err(|mut error| {
        cx.secrets().mask_string(&mut error.message);
        Failure { model: model.name.clone(), error, at: cx.now() }
    });
    Attempt { result, usage, reservation }
}

fn open(cx: &Cx, model: &Model, plan: &Plan<'_>, max_output_tokens: Option<u64>) -> ModelStream {
    if let Some(job) = plan.job {
        return model.provider.perform(&model.id, job);
    }
    let omit = Omitted { images: plan.omit.images || model.info.text_only, ..plan.omit };
    let entries = super::refusal::withhold(plan.entries);
    let built = Messages::build(&entries, &model.name, omit);
    let no_prompt = Prompt::default();
    model.provider.stream(&ModelRequest {
        model: &model.id,
        first_prompt: built.first_prompt.unwrap_or(&no_prompt),
        prompt: built.prompt.unwrap_or(&no_prompt),
        messages: built.messages,
        thinking: plan.thinking,
        max_output_tokens,
        cache_key: &cx.core().cache_key(cx.conversation()),
        warm_only: plan.warm_only,
    })
}

/// One timer serves the whole stream: when it fires, it is set again from the last sign of life.
async fn deadline(cx: &Cx, heard_at: &Cell<Option<u64>>) -> ModelError {
    let (began, idle) = (cx.now(), cx.core().config.idle_timeout);
    let end = began + millis(limits::REQUEST_TIME);
    loop {
        let (now, idle_at) = (cx.now(), heard_at.get().unwrap_or(began).saturating_add(millis(idle)));
        if now >= idle_at {
            return ModelError::new(
                Fault::Transient,
                format!("the stream was silent for {} s", idle.as_secs_f32()),
            );
        }
        if now >= end {
            return ModelError::new(
                Fault::Denied,
                format!("the response took over {} s", limits::REQUEST_TIME.as_secs()),
            );
        }
        cx.core().host.sleep(Duration::from_millis(idle_at.min(end) - now)).await;
    }
}

struct Meter<'a> {
    model: &'a Model,
    /// Our estimate.
    input_tokens: u64,
    output_bytes: usize,
    reported: Usage,
    cost: Option<f64>,
    is_complete: bool,
}

impl Meter<'_> {
    fn count(&mut self, event: ModelEvent) -> Option<Reply> {
        match event {
            ModelEvent::Text(text) | ModelEvent::Thinking(text) => self.output_bytes += text.len(),
            ModelEvent::Arguments(bytes) => self.output_bytes = self.output_bytes.saturating_add(bytes),
            ModelEvent::Usage(usage) => self.reported = usage,
            ModelEvent::Cost(cost) => self.cost = Some(cost).filter(|cost| cost.is_finite() && *cost >= 0.0),
            ModelEvent::Done(reply) => {
                self.is_complete = true;
                return Some(reply);
            }
        }
        None
    }

    fn usage(&self) -> Usage {
        let mut usage = self.reported;
        if usage.input_tokens == 0 {
            usage.input_tokens = self.input_tokens;
        }
        if usage.output_tokens == 0 || !self.is_complete {
            usage.output_tokens = usage.output_tokens.max(self.output_bytes.div_ceil(BYTES_PER_TOKEN) as u64);
        }
        let cost = self
            .cost
            .or_else(|| Some(self.model.info.price.as_ref()?.cost(&usage)))
            .filter(|cost| cost.is_finite());
        Usage {
            cost_usd: cost.unwrap_or(0.0),
            unpriced_tokens: if cost.is_some() { 0 } else { usage.tokens() },
            ..usage
        }
    }
}
