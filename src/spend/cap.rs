//! `max_cost_usd`. Each request first reserves the most that it can cost.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::agent::routing::Model;
use crate::core::Core;
use crate::{ConversationId, Cx, Error, ErrorCode, Result};

/// A cap needs a bound on output, even when the model's own is not known.
const ASSUMED_OUTPUT_TOKENS: u64 = 16_384;
/// Some APIs refuse to be asked for less.
const FEWEST_OUTPUT_TOKENS: u64 = 16;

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
}

impl Reservation {
    pub fn conclude(&self, usd: f64) {
        if let Some(hold) = self.core.reservations.holds.borrow_mut().get_mut(&self.hold) {
            (hold.usd, hold.is_spent) = (usd, true);
            self.core.notify();
        }
    }

    pub fn release(&self) {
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

/// Waits while requests in flight hold money that this one needs.
pub async fn reserve(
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
            });
        };
        model.check_priced()?;
        let (usd, max_output_tokens, is_capped) = match &model.info.price {
            Some(price) => {
                let rates = price.at(input_tokens);
                let input = input_tokens as f64 * rates.input.max(rates.cache_write.unwrap_or(0.0)) / 1e6;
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
            return Ok(Reservation { core: Rc::clone(core), hold, max_output_tokens, is_capped });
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
