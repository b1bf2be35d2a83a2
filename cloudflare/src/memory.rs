//! The isolate's one memory budget. All of its objects, and the Worker in front of them, draw on it.

use std::time::Duration;

use everturn::{Clock, ContextCache, MemoryBudget, Permit};
use futures::future::LocalBoxFuture;

use crate::platform;
use crate::reply::Reply;

/// How long a request waits for room, before it is told to try again.
const PATIENCE: Duration = Duration::from_secs(5);

thread_local! {
    static CACHE: ContextCache = ContextCache::default();
    static BUDGET: MemoryBudget = MemoryBudget::new(cache());
    static ISOLATE: String = format!("{:x}", platform::random());
}

pub fn cache() -> ContextCache {
    CACHE.with(Clone::clone)
}

pub fn budget() -> MemoryBudget {
    BUDGET.with(Clone::clone)
}

/// Tells this isolate from others.
pub fn isolate() -> String {
    ISOLATE.with(Clone::clone)
}

/// Waits briefly until `permit` holds `bytes`.
pub async fn hold(permit: &Permit, bytes: usize) -> Reply<()> {
    Ok(permit.hold(bytes, PATIENCE, &Runtime).await?)
}

struct Runtime;

impl Clock for Runtime {
    fn now(&self) -> u64 {
        platform::now()
    }

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        platform::sleep(duration)
    }
}
