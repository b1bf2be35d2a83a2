//! The task that takes a conversation from an input to its answer. Each phase is one model request.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::attempt::{self, Encoded, Plan};
use super::compaction::{self, Pressure};
use super::context::Context;
use super::refusal;
use super::response::Response;
use super::rewind;
use super::routing::{MOST_DROPPED_FIELDS, Model, model_name, route};
use super::submission::Ending;
use crate::extension::Selection;
use crate::json::is_default;
use crate::log::{Happening, Outcome};
use crate::model::{Fault, Prompt, Section, Stop, Usage};
use crate::state::Ticket;
use crate::{
    Cx, Entry, EntryKind, Error, ErrorCode, Failure, Id, Next, Omitted, Outgoing, Result, Routing, Settings,
    Task, Tx,
};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// The submissions that this run's answer will settle.
    pub tickets: Vec<Ticket>,
    pub turns: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub turn: Turn,
    /// The task that keeps the provider's cache warm while tools run.
    #[serde(skip_serializing_if = "is_default")]
    pub warmer: Option<Id>,
    /// What the conversation had cost when the run began.
    #[serde(skip_serializing_if = "is_default")]
    spent_before: f64,
}

/// What the attempts at one request have learned.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    /// What a virtual model picked.
    model: Option<String>,
    failures: Vec<Failure>,
    pub omit: Omitted,
    /// The compaction that this request waited for.
    compaction: Option<Id>,
    has_overflowed: bool,
    /// How often the provider has left out a field that its host refused.
    #[serde(skip_serializing_if = "is_default")]
    dropped_fields: u32,
}

impl Task for Run {
    const NAME: &str = "everturn.run";
    // It outlasts a short outage of the objects that it asks, such as a fork's parent.
    const RESTART_LIMIT: u32 = 10;
    type Output = ();

    async fn run(mut self, cx: Cx) -> Result<Next<Self>> {
        if cx.is_rerun() {
            self.estimate_cut_request(&cx).await?;
            cx.commit_unflushed(|tx| keep_partial(tx, false))?;
        }
        // From here on, memory knows what this attempt has used.
        cx.core().drafts.borrow_mut().entry(cx.task_id()).or_default().spent = Some(Default::default());
        let settings = cx.settings()?;
        if self.turns >= settings.turn_limit() {
            return Err(Error::new(
                ErrorCode::TurnLimit,
                format!("the run reached max_turns, which is {}", self.turns),
            ));
        }
        self.cross_boundary(&cx)?;
        let selection = cx.selection().await?;
        let model = self.pick_model(&cx, &settings).await?;
        let mut context = record_prompt(&cx, &settings, &selection).await?;
        if !context.hidden.is_empty() {
            let hidden = context.hidden.clone();
            drop(context);
            Box::pin(rewind::tell_of_hidden_calls(&cx, &selection, hidden)).await?;
            context = cx.core().context(cx.conversation()).await?;
        }

        match compaction::pressure(&context, &model) {
            Pressure::Full if self.turn.compaction.is_none() && compaction::can_help(&context, &model) => {
                return Ok(self.wait_for_compaction(model.name));
            }
            Pressure::High
                if compaction::can_help(&context, &model) && !compaction::failed_lately(&context) =>
            {
                cx.commit_unflushed(|tx| tx.start_compaction(&model.name, None))?;
            }
            _ => {}
        }

        let input_tokens = context.tokens();
        drop(context);
        let request = self.encode(&cx, &model, &settings, &selection, input_tokens).await?;
        let sent_at = cx.now();
        let attempt = attempt::shown(&cx, &model, request).await;
        match attempt.result {
            Ok(reply) => {
                if reply.stop == Stop::Refusal && Box::pin(self.fall_back(&cx, &settings, &model)).await? {
                    return Ok(Next::commit(move |tx| {
                        let _held_until_now = attempt.reservation;
                        keep_partial(tx, false).map(|()| Next::to(self))
                    }));
                }
                let response = Response {
                    model,
                    reply,
                    usage: attempt.usage,
                    sent_at,
                    reservation: attempt.reservation,
                };
                response.conclude(self, &cx, selection).await
            }
            Err(failure) => {
                let context = cx.core().context(cx.conversation()).await?;
                let next = self.recover(&cx, &settings, &model, &context, failure).await?;
                Ok(Next::commit(move |tx| {
                    let _held_until_now = attempt.reservation;
                    keep_partial(tx, false).map(|()| next)
                }))
            }
        }
    }

    async fn clean_up(self, cx: Cx, _: Error) -> Result<()> {
        self.estimate_cut_request(&cx).await
    }
}

impl Run {
    pub fn new(ticket: Ticket, spent_before: f64) -> Self {
        Self { tickets: vec![ticket], spent_before, ..Self::default() }
    }

    pub fn fail(self, tx: &mut Tx<'_>, cause: Error) -> Result<()> {
        if cause.code == ErrorCode::StorageFull {
            // Its text would leave no room to say so.
            let spent = tx.task.and_then(|task| tx.take_draft(task).1);
            spent.map_or(Ok(()), |(model, usage)| tx.charge(&model, usage))?;
        } else {
            keep_partial(tx, cause.code == ErrorCode::Aborted)?;
        }
        self.settle(tx, &Ending { error: Some(cause), ..Ending::default() }, None)
    }

    pub fn settle(&self, tx: &mut Tx<'_>, ending: &Ending, answer: Option<&Entry>) -> Result<()> {
        let happening = Happening::Run {
            submission: self.tickets.first().map(|ticket| &*ticket.id),
            outcome: ending.error.as_ref().map_or(Outcome::Ok, |error| Outcome::Failed(error.code)),
            duration_ms: tx.task_age_ms(),
            responses: self.turns,
            cost_usd: ((tx.head()?.total().cost_usd - self.spent_before) * 1e9).round() / 1e9,
        };
        tx.log(tx.task, &happening);
        self.tickets.iter().try_for_each(|ticket| tx.settle(ticket, ending.clone(), answer))
    }

    /// Between two requests, where other things may enter the history.
    fn cross_boundary(&mut self, cx: &Cx) -> Result<()> {
        cx.commit_unflushed(|tx| {
            self.warmer.take().into_iter().for_each(|warmer| tx.abort(warmer));
            let joined = tx.take_steers()?;
            if joined.is_empty() {
                return Ok(());
            }
            self.tickets.extend(joined);
            tx.checkpoint(self)
        })
    }

    async fn pick_model(&mut self, cx: &Cx, settings: &Settings) -> Result<Model> {
        let name = model_name(settings)?;
        if cx.core().registry.router(name).is_none() {
            return cx.core().model(name);
        }
        if let Some(picked) = &self.turn.model {
            return cx.core().model(picked);
        }
        let model = self.route(cx, name, &*cx.core().context(cx.conversation()).await?).await?;
        self.turn.model = Some(model.name.clone());
        // What the router staged belongs to its choice, which a restart keeps.
        cx.commit(|tx| {
            cx.take_staged().into_iter().try_for_each(|change| change(tx))?;
            tx.checkpoint(self)
        })
        .await?;
        Ok(model)
    }

    async fn route(&self, cx: &Cx, name: &str, context: &Context) -> Result<Model> {
        let turn = Some(self.turns);
        route(cx, name, || Routing {
            turn,
            entries: context.entries.clone(),
            failures: self.turn.failures.clone(),
        })
        .await
    }

    /// Reserves the request's cost, and builds it. The context is not held while that waits, unless hooks have
    /// changed it.
    async fn encode(
        &self,
        cx: &Cx,
        model: &Model,
        settings: &Settings,
        selection: &Selection,
        mut input_tokens: u64,
    ) -> Result<Encoded> {
        let load = async || -> Result<_> {
            let (context, permit) = cx.core().held_context(cx.conversation()).await?;
            Ok((Outgoing { entries: context.entries.clone(), thinking: settings.thinking }, permit))
        };
        let tokens =
            |outgoing: &Outgoing| outgoing.entries.iter().map(|entry| entry.size().tokens()).sum::<u64>();
        let mut hooked = None;
        for hook in selection.hooks(|extension| &extension.before_request) {
            let (outgoing, permit) = match hooked {
                Some(hooked) => hooked,
                None => load().await?,
            };
            let before = tokens(&outgoing);
            let outgoing = hook(cx.clone(), outgoing).await?;
            input_tokens = input_tokens.saturating_add(tokens(&outgoing).saturating_sub(before));
            hooked = Some((outgoing, permit));
        }
        let plan = Plan { input_tokens, omit: self.turn.omit, ..Plan::default() };
        let reservation = attempt::admit(cx, model, &plan).await?;
        let (Outgoing { entries, thinking }, permit) = match hooked {
            Some(hooked) => hooked,
            None => load().await?,
        };
        Ok(Encoded::new(cx, model, &Plan { entries: &entries, thinking, ..plan }, reservation, permit))
    }

    fn wait_for_compaction(mut self, model: String) -> Next<Self> {
        Next::commit(move |tx| {
            let compaction = tx.start_compaction(&model, None)?;
            self.turn.compaction = Some(compaction);
            Ok(Next::all([compaction], self).brief())
        })
    }

    /// Each kind of refusal has one remedy, tried once. Other failures are retried, or go to another model.
    async fn recover(
        mut self,
        cx: &Cx,
        settings: &Settings,
        model: &Model,
        context: &Context,
        mut failure: Failure,
    ) -> Result<Next<Self>> {
        let turn = &mut self.turn;
        let failed_summary =
            turn.compaction.map(|id| cx.raw_outcome(id)).transpose()?.flatten().and_then(Result::err);
        match failure.error.fault {
            Fault::Unsupported if turn.dropped_fields < MOST_DROPPED_FIELDS => turn.dropped_fields += 1,
            Fault::Reasoning if !turn.omit.reasoning => turn.omit.reasoning = true,
            Fault::Rejected if !turn.omit.images && context.size.images > 0 => turn.omit.images = true,
            Fault::Overflow
                if !turn.has_overflowed
                    && failed_summary.is_none()
                    && compaction::can_help(context, model) =>
            {
                turn.has_overflowed = true;
                return Ok(self.wait_for_compaction(model.name.clone()));
            }
            fault => {
                if let (Fault::Overflow, Some(error)) = (fault, failed_summary) {
                    failure.error.message += &format!("; and compaction failed: {error}");
                }
                turn.failures.push(failure);
                let next = self.route(cx, model_name(settings)?, context).await?;
                let at = cx.core().retry_at(&next.name, &self.turn.failures)?;
                if next.name != model.name {
                    self.turn.omit = Omitted::default();
                }
                self.turn.model = Some(next.name);
                return Ok(Next::sleep_until(at, self).brief());
            }
        }
        Ok(Next::to(self))
    }

    /// After a refusal: whether a virtual model has another model to try, which is then the turn's.
    async fn fall_back(&mut self, cx: &Cx, settings: &Settings, model: &Model) -> Result<bool> {
        let context = cx.core().context(cx.conversation()).await?;
        self.turn.failures.push(refusal::failure(model, cx.now()));
        let Ok(next) = self.route(cx, model_name(settings)?, &context).await else { return Ok(false) };
        let is_untried = self.turn.failures.iter().all(|failure| failure.model != next.name);
        if !is_untried || cx.core().retry_at(&next.name, &self.turn.failures).is_err() {
            return Ok(false);
        }
        (self.turn.model, self.turn.omit) = (Some(next.name), Omitted::default());
        Ok(true)
    }

    /// A crash takes with it what the provider had reported, but the request was still paid for.
    async fn estimate_cut_request(&self, cx: &Cx) -> Result<()> {
        let core = cx.core();
        let streamed = match core.drafts.borrow().get(&cx.task_id()) {
            Some(draft) if draft.spent.is_some() => return Ok(()),
            Some(draft) => draft.bytes,
            None if cx.is_rerun() => 0,
            None => return Ok(()),
        };
        let name = self.turn.model.clone().or(cx.settings()?.model.clone());
        let Some(model) = name.and_then(|name| core.model(&name).ok()) else { return Ok(()) };
        let context = match core.context(cx.conversation()).await {
            Err(error) if error.code == ErrorCode::Storage => return Err(error),
            // A fork that has no context yet has sent nothing.
            Err(_) => return Ok(()),
            Ok(context) => context,
        };
        let usage = attempt::estimate(&model, context.tokens(), streamed);
        core.drafts.borrow_mut().entry(cx.task_id()).or_default().spent = Some((model.name, usage));
        Ok(())
    }
}

/// Counts what an unfinished request used, and keeps its text as an aborted entry.
fn keep_partial(tx: &mut Tx<'_>, stopped: bool) -> Result<()> {
    let (content, spent) = tx.task.map(|task| tx.take_draft(task)).unwrap_or_default();
    let spent = spent.filter(|(_, usage)| *usage != Usage::default());
    if content.is_empty() {
        return spent.map_or(Ok(()), |(model, usage)| tx.charge(&model, usage));
    }
    let (model, usage) = spent.unzip();
    tx.append(Entry { model, usage, aborted: true, stopped, ..Entry::new(EntryKind::Assistant, content) })
        .map(drop)
}

/// Appends the prompt if it differs from the one in the context, and returns the context.
async fn record_prompt(cx: &Cx, settings: &Settings, selection: &Selection) -> Result<Rc<Context>> {
    let mut sections = vec![Section {
        name: "instructions".into(),
        text: settings.instructions.clone().unwrap_or_default(),
    }];
    for (name, render) in selection.hooks(|extension| &extension.sections) {
        let mut text = render(cx.clone(), ()).await?;
        cx.secrets().mask_string(&mut text);
        sections.push(Section { name: name.clone(), text });
    }
    sections.retain(|section| !section.text.trim().is_empty());
    let prompt = Prompt { sections, tools: selection.shown(cx)? };
    let context = cx.core().context(cx.conversation()).await?;
    if *context.prompt().unwrap_or(&Prompt::default()) == prompt {
        return Ok(context);
    }
    drop(context);
    cx.commit_unflushed(|tx| {
        tx.append(Entry { prompt: Some(prompt), ..Entry::new(EntryKind::System, Vec::new()) })
    })?;
    cx.core().context(cx.conversation()).await
}
