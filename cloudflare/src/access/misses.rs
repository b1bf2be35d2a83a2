//! Asking for an id creates its object, even if there is no such conversation. Objects count those misses against
//! their user. While one is over the limit, the Worker passes on only the ids that are listed.

use std::cell::RefCell;
use std::collections::BTreeMap;

use futures::FutureExt;
use worker::{Env, Response};

use crate::platform;
use crate::reply::{Refusal, Reply};
use crate::shared::directory::{self, Query};

/// A user who is over another limit is asked again after this long.
const LONGEST_SECONDS: u64 = 5;

thread_local! {
    /// Until when each user is over a limit.
    static LIMITED: RefCell<BTreeMap<String, u64>> = RefCell::default();
}

pub fn refusal() -> Refusal {
    Refusal::new(429, "rate_limited", "too many requests for conversations that do not exist")
}

pub async fn check(env: &Env, user: &str, conversation: &str) -> Reply<()> {
    let Some(until) = LIMITED.with_borrow(|limited| limited.get(user).copied()) else { return Ok(()) };
    let left = until.saturating_sub(platform::now());
    let query =
        Query { ids: Some((conversation.to_owned(), conversation.to_owned())), cursor: None, limit: 1 };
    if left > 0 && directory::find(env, query).boxed_local().await?.is_empty() {
        return Err(refusal().retry_after(left.div_ceil(1000) as u32));
    }
    Ok(())
}

pub fn note(user: &str, response: &Response) {
    let header = (response.status_code() == 429).then(|| response.headers().get("retry-after"));
    let Some(seconds) = header.and_then(|header| header.ok()??.parse::<u64>().ok()) else { return };
    let now = platform::now();
    LIMITED.with_borrow_mut(|limited| {
        limited.retain(|_, until| *until > now);
        limited.insert(user.to_owned(), now + 1000 * seconds.min(LONGEST_SECONDS));
    });
}
