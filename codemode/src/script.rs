//! The task that runs one script. Each turn is a phase.

use everturn::prelude::*;
use everturn::{CallResult, Tx};
use serde_json::{Map, Value};

use crate::errand::{Errand, callable};
use crate::journal::{Call, Journal, Opening, Turn};
use crate::machine::Machine;
use crate::report::{End, failure};
use crate::request::{Request, resolve};
use crate::{Options, Setup};

/// Further calls queue in the script's own memory.
const MOST_AT_ONCE: usize = 16;
/// How many times its own budget of steps a script may cost in being brought back.
const REPLAY_BUDGETS: u64 = 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Script {
    Start(String),
    Run(Position),
    /// It has failed. Calls that are running may finish, since stopping them would leave their outcome unknown.
    Fail(CallResult, Vec<Call>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Position {
    turns: u32,
    /// That of the last turn.
    trace: u64,
    pending: Vec<Call>,
    calls: u32,
    model_calls: u32,
    replayed_steps: u64,
}

enum Order {
    Tool(String, Map<String, Value>),
    Errand(Errand),
}

enum Move {
    /// With these calls begun.
    Continue(Turn, Vec<(u32, Order)>),
    End(CallResult),
}

impl Task for Script {
    const NAME: &str = "codemode.script";
    /// It is cut off whenever one of its calls is, and must outlast them.
    const RESTART_LIMIT: u32 = 10;
    type Output = CallResult;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        let setup = cx.resource::<Setup>()?;
        let (mut position, code) = match self {
            Self::Start(code) => (Position::default(), Some(code)),
            Self::Run(position) => (position, None),
            Self::Fail(result, pending) => {
                while any(&pending, |call| cx.is_running(call))? {
                    cx.changed().await;
                }
                return Ok(Next::done(result));
            }
        };
        if code.is_none() && !one_ends_soon(&cx, &position.pending).await? {
            setup.sandbox.take(&cx.idempotency_key());
            return Ok(Next::any(position.pending.clone(), Self::Run(position)));
        }
        let mut machine = match position.machine(&cx, &setup, code).await {
            Ok(machine) => machine,
            Err(error) => return position.fail(error, ""),
        };
        match position.advance(&cx, &mut machine, &setup.options) {
            Err(error) => position.fail(error, &machine.log),
            Ok(Move::End(result)) => Ok(position.end(result)),
            Ok(Move::Continue(turn, orders)) => Ok(Next::commit(move |tx| {
                let journal = Journal(cx.task_id());
                if position.turns == 0 {
                    journal.open(tx, &machine.opening)?;
                }
                journal.add(tx, position.turns, &turn)?;
                (position.turns, position.trace) = (position.turns + 1, turn.trace);
                for (id, order) in orders {
                    position.pending.push(order.place(tx, id)?);
                }
                setup.sandbox.hold(cx.idempotency_key(), machine);
                Ok(Next::to(Self::Run(position)))
            })),
        }
    }

    async fn clean_up(self, cx: Cx, _: Error) -> Result<()> {
        cx.resource::<Setup>()?.sandbox.take(&cx.idempotency_key());
        Ok(())
    }
}

/// Waits only while a call is running, and so keeping the conversation awake anyway.
async fn one_ends_soon(cx: &Cx, calls: &[Call]) -> Result<bool> {
    while !any(calls, |call| cx.has_ended(call))? {
        if !any(calls, |call| cx.is_running(call))? {
            return Ok(false);
        }
        cx.changed().await;
    }
    Ok(true)
}

fn any(calls: &[Call], holds: impl Fn(Call) -> Result<bool>) -> Result<bool> {
    calls.iter().try_fold(false, |found, call| Ok(found || holds(*call)?))
}

impl Position {
    /// The script as it was after its last stored turn.
    async fn machine(&mut self, cx: &Cx, setup: &Setup, code: Option<String>) -> Result<Machine> {
        // One that is held may be a turn ahead, if that turn's commit was lost.
        let held = setup.sandbox.take(&cx.idempotency_key());
        let engine = &*setup.sandbox.engine;
        if let Some(code) = code {
            let tools = callable(cx).await?.iter().map(|tool| tool.name().to_owned()).collect();
            return Machine::start(cx, engine, Opening { code, tools, steps: setup.options.max_steps }).await;
        }
        if let Some(machine) = held.filter(|machine| machine.trace == Some(self.trace)) {
            return Ok(machine);
        }
        let (opening, turns) = cx.commit(|tx| Journal(cx.task_id()).read(tx, self.turns)).await?;
        if self.replayed_steps > REPLAY_BUDGETS * u64::from(opening.steps) {
            return Err(Error::failed("it has been resumed too often for the work that it does"));
        }
        let mut machine = Machine::start(cx, engine, opening).await?;
        turns.iter().try_for_each(|turn| machine.replay(cx, turn))?;
        self.replayed_steps += u64::from(machine.steps_taken());
        Ok(machine)
    }

    fn advance(&mut self, cx: &Cx, machine: &mut Machine, options: &Options) -> Result<Move> {
        let mut ended = Vec::new();
        for call in std::mem::take(&mut self.pending) {
            if cx.has_ended(call)? { &mut ended } else { &mut self.pending }.push(call);
        }
        let room = MOST_AT_ONCE.saturating_sub(self.pending.len());
        let turn = Turn { at: cx.now(), ended, room, trace: 0 };
        let done = machine.take(cx, &turn)?;
        let is_idle = self.pending.is_empty() && done.requests.is_empty();
        match done.end {
            // Calls that it did not await are still made, unless it threw.
            Some(end) if is_idle || matches!(end, End::Threw { .. }) => {
                return Ok(Move::End(end.report(&machine.log, self.calls)));
            }
            None if is_idle => return Err(Error::failed("it waits for a promise that nothing will settle")),
            _ => {}
        }

        let (mut orders, mut model_calls) = (Vec::new(), self.model_calls);
        for (id, json) in done.requests {
            let request = Request::parse(&json);
            model_calls += u32::from(request.as_ref().is_ok_and(Request::is_for_model));
            let order = request.and_then(|request| match request {
                Request::Tool { name, arguments } => {
                    Ok(Order::Tool(resolve(&name, &machine.opening.tools)?.to_owned(), arguments))
                }
                _ => Ok(Order::Errand(Errand::Answer(json))),
            });
            orders.push((id, order.unwrap_or_else(|error| Order::Errand(Errand::Refuse(error)))));
        }
        let calls = self.calls.saturating_add(orders.len() as u32);
        for (count, limit, what) in
            [(calls, options.max_calls, "calls"), (model_calls, options.max_model_calls, "model calls")]
        {
            if count > limit {
                return Err(Error::failed(format!(
                    "it needs more than the {limit} {what} that a script may make"
                )));
            }
        }
        (self.calls, self.model_calls) = (calls, model_calls);
        Ok(Move::Continue(Turn { trace: machine.trace.unwrap_or_default(), ..turn }, orders))
    }

    fn fail(self, error: Error, log: &str) -> Result<Next<Script>> {
        if error.is_transient() {
            return Err(error);
        }
        let result = failure(&error.message, log, self.calls);
        Ok(self.end(result))
    }

    fn end(self, result: CallResult) -> Next<Script> {
        if self.pending.is_empty() {
            Next::done(result)
        } else {
            Next::to(Script::Fail(result, self.pending))
        }
    }
}

impl Order {
    fn place(self, tx: &mut Tx<'_>, id: u32) -> Result<Call> {
        Ok(match self {
            Self::Tool(name, arguments) => Call::Tool(id, tx.call_tool(&name, arguments)?),
            Self::Errand(errand) => Call::Errand(id, tx.spawn(errand)?),
        })
    }
}
