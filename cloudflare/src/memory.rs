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
    #[cfg(target_arch = "wasm32")]
    round_heap_up();
    BUDGET.with(Clone::clone)
}

/// workerd counts a wasm memory that has grown as the next power of two, so one byte over 64 MiB ends the isolate.
/// The allocator grows by the whole of a large block, even if most of it is free at the end of the heap. So once
/// 64 MiB are counted anyway, it is given them at once.
#[cfg(target_arch = "wasm32")]
fn round_heap_up() {
    const PAGE: usize = 64 * 1024;
    let pages = || core::arch::wasm32::memory_size::<0>();
    let mut blocks = Vec::new();
    while (513..1008).contains(&pages()) {
        // The first few may fit in what is free already.
        blocks.push(std::hint::black_box(Vec::<u8>::with_capacity((1022 - pages()) * PAGE)));
    }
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
