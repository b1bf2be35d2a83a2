//! Each request first reserves the most that it can cost, under `max_cost_usd` and then of its daily budgets.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::lease::Draw;
use crate::agent::routing::Model;
use crate::core::Core;
use crate::model::{Price, Usage};
use crate::{Amount, ConversationId, Cx, Error, ErrorCode, Result};

/// A cap needs a bound on output, even when the model's own is not known.
const ASSUMED_OUTPUT_TOKENS: u64 = 16_384;
/// Some APIs refuse to be asked for less.
const FEWEST_OUTPUT_TOKENS: u64 = 16;
/// What a budget holds for output that nothing is known to bound.
const UNBOUNDED_OUTPUT_TOKENS: u64 = 64_000;
/// The dollars for a million tokens in and out that a budget assumes, if a host states its cost only afterwards.
const DEAREST: (f64, f64) = (15.0, 75.0);

/// Held in memory only, since a restart ends the requests too.
#[derive(Default)]
pub struct Reservations {
    holds: RefCell<BTreeMap<u64, Hold>>,
    count: Cell<u64>,
}

struct Hold {
    lineage: Vec<ConversationId>,
    usd: f64,
    /// The request is over, and this is what it cost. Waiting would free nothing.
    is_spent: bool,
}

pub struct Reservation {
    core: Rc<Core>,
    hold: u64,
    pub max_output_tokens: Option<u64>,
    /// The cap, not the model, is what bounds the output.
    pub is_capped: bool,
    draw: Cell<Option<Draw>>,
}

impl Reservation {
    pub fn conclude(&self, usage: Usage) {
        let draw = self.draw.take().inspect(|draw| draw.conclude(Amount::of(usage)));
        self.draw.set(draw);
        if let Some(hold) = self.core.reservations.holds.borrow_mut().get_mut(&self.hold) {
            (hold.usd, hold.is_spent) = (usage.cost_usd, true);
            self.core.notify();
        }
    }

    pub fn release(&self) {
        self.draw.take();
        if self.core.reservations.holds.borrow_mut().remove(&self.hold).is_some() {
            self.core.notify();
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}

/// Waits while requests in flight hold money that this one needs. `room` is the most output that the model's
/// window leaves space for.
pub async fn reserve(
    cx: &Cx,
    model: &Model,
    input_tokens: u64,
    wanted: Option<u64>,
    room: u64,
) -> Result<Reservation> {
    let reservation = under_cap(cx, model, input_tokens, wanted, room).await?;
    let output_tokens = reservation.max_output_tokens.unwrap_or(room.min(UNBOUNDED_OUTPUT_TOKENS));
    reservation.draw.set(Draw::begin(cx, || most_cost(model, input_tokens, output_tokens)).await?);
    Ok(reservation)
}

fn most_cost(model: &Model, input_tokens: u64, output_tokens: u64) -> Amount {
    let dear = Price { input: DEAREST.0, output: DEAREST.1, ..Price::default() };
    match model.info.price.as_ref().or(model.info.reports_cost.then_some(&dear)) {
        Some(price) => {
            let rates = price.at(input_tokens);
            Amount {
                usd: most_for_input(rates, input_tokens) + output_tokens as f64 * rates.output / 1e6,
                tokens: 0,
            }
        }
        None => Amount { usd: 0.0, tokens: input_tokens.saturating_add(output_tokens) },
    }
}

fn most_for_input(rates: &Price, tokens: u64) -> f64 {
    tokens as f64 * rates.input.max(rates.cache_write.unwrap_or(0.0)) / 1e6
}

async fn under_cap(
    cx: &Cx,
    model: &Model,
    input_tokens: u64,
    wanted: Option<u64>,
    room: u64,
) -> Result<Reservation> {
    let core = cx.core();
    loop {
        let lineage = core.state()?.lineage(core.storage(), cx.conversation())?;
        let Some((left, free)) = headroom(core, &lineage)? else {
            return Ok(Reservation {
                core: Rc::clone(core),
                hold: 0,
                max_output_tokens: wanted,
                is_capped: false,
                draw: Cell::default(),
            });
        };
        model.check_priced()?;
        let (usd, max_output_tokens, is_capped) = match &model.info.price {
            Some(price) => {
                let rates = price.at(input_tokens);
                let input = most_for_input(rates, input_tokens);
                let wanted = wanted.unwrap_or(ASSUMED_OUTPUT_TOKENS.min(room));
                let affordable =
                    if rates.output > 0.0 { ((left - input) * 1e6 / rates.output) as u64 } else { u64::MAX };
                if left <= input || affordable < FEWEST_OUTPUT_TOKENS.min(wanted) {
                    return Err(reached());
                }
                let tokens = wanted.min(affordable);
                (input + tokens as f64 * rates.output / 1e6, Some(tokens), tokens < wanted)
            }
            None if left <= 0.0 => return Err(reached()),
            // Its cost is known only afterwards, so such requests go one at a time.
            None => (left, wanted, false),
        };
        if free >= left || usd <= free {
            let hold = core.reservations.count.get() + 1;
            core.reservations.count.set(hold);
            core.reservations.holds.borrow_mut().insert(hold, Hold { lineage, usd, is_spent: false });
            return Ok(Reservation {
                core: Rc::clone(core),
                hold,
                max_output_tokens,
                is_capped,
                draw: Cell::default(),
            });
        }
        core.changed().await;
    }
}

/// Under the tightest cap: what is left, and how much of that no request in flight has reserved.
fn headroom(core: &Core, lineage: &[ConversationId]) -> Result<Option<(f64, f64)>> {
    let mut tightest: Option<(f64, f64)> = None;
    for &of in lineage {
        let Some(cap) = core.settings(of)?.max_cost_usd else { continue };
        let holds = core.reservations.holds.borrow();
        let held = |is_spent| {
            holds
                .values()
                .filter(|h| h.is_spent == is_spent && h.lineage.contains(&of))
                .map(|h| h.usd)
                .sum::<f64>()
        };
        let left = cap - core.state()?.head(core.storage(), of)?.total().cost_usd - held(true);
        let (least_left, least_free) = tightest.unwrap_or((f64::MAX, f64::MAX));
        tightest = Some((least_left.min(left), least_free.min(left - held(false))));
    }
    Ok(tightest)
}

fn reached() -> Error {
    Error::new(ErrorCode::CostCap, "too little of max_cost_usd is left for another request")
}
