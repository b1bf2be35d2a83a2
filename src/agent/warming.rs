//! Renews a provider's prompt cache while a run waits for its tools, a bounded number of times.

use serde::{Deserialize, Serialize};

use super::attempt::{self, Plan};
use super::routing::Model;
use crate::extension::Selection;
use crate::host::millis;
use crate::model::Usage;
use crate::state::record::{Stage, Wait};
use crate::{Cx, Id, Next, Result, Task, Tx};

/// The share of the cache's lifetime after which it is renewed.
const RENEW_AT_PERCENT: u64 = 90;

#[derive(Serialize, Deserialize)]
pub struct Warming {
    model: String,
    /// The response whose request is repeated.
    response: u64,
    input_tokens: u64,
    lifetime: u64,
    cached_at: u64,
    left: u32,
}

impl Warming {
    fn due_at(&self) -> u64 {
        self.cached_at + self.lifetime * RENEW_AT_PERCENT / 100
    }
}

pub fn start(
    tx: &mut Tx<'_>,
    model: &Model,
    selection: &Selection,
    usage: Usage,
    response: u64,
    sent_at: u64,
) -> Result<Option<Id>> {
    let left = tx.core.config.cache_warmings;
    let is_cached = usage.cache_read_tokens > 0 || usage.cache_write_tokens > 0;
    // What a hook made of the request cannot be repeated without running it.
    let is_repeatable = selection.hooks(|extension| &extension.before_request).next().is_none();
    let Some(lifetime) = model.info.cache_lifetime.filter(|_| left > 0 && is_cached && is_repeatable) else {
        return Ok(None);
    };
    let (model, input_tokens, lifetime) = (model.name.clone(), usage.input_tokens, millis(lifetime));
    let warming = Warming { model, response, input_tokens, lifetime, cached_at: sent_at, left };
    let handle = tx.spawn_with(&warming, |task| {
        task.background = true;
        task.stage = Stage::Waiting(Wait { until: Some(warming.due_at()), ..Wait::default() });
    })?;
    Ok(Some(handle.id()))
}

impl Task for Warming {
    const NAME: &str = "everturn.warming";
    type Output = ();

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        let now = cx.now();
        // Too late: this would pay to write the cache again.
        if now >= self.cached_at + self.lifetime || cx.is_rerun() {
            return Ok(Next::done(()));
        }
        let context = cx.core().context(cx.conversation()).await?;
        let mut parts = context.entries.split(|entry| entry.seq == self.response);
        let (Some(entries), Some(response)) =
            (parts.next(), context.entries.iter().find(|entry| entry.seq == self.response))
        else {
            return Ok(Next::done(()));
        };
        let (input_tokens, thinking) = (self.input_tokens, cx.settings()?.thinking);
        let plan = Plan {
            entries,
            input_tokens,
            thinking,
            omit: response.omitted,
            max_output_tokens: None,
            warm_only: true,
            job: None,
        };
        let attempt = attempt::aside(&cx, &cx.core().model(&self.model)?, plan).await?;
        if attempt.result.is_err() || attempt.usage.cache_read_tokens == 0 || self.left <= 1 {
            return Ok(Next::done(()));
        }
        let next = Self { cached_at: now, left: self.left - 1, ..self };
        Ok(Next::sleep_until(next.due_at(), next))
    }
}
