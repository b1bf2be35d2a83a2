//! The HTTP client that tasks and tools are given. Its requests queue for a connection, and its large responses
//! for memory.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use futures::stream::{self, LocalBoxStream};
use futures::{FutureExt, StreamExt};

use crate::Result;
use crate::core::Core;
use crate::host::millis;
use crate::http::{FREE_BYTES, Http, Request, Response};

/// What the built-in clients read at most.
const LARGEST_RESPONSE: usize = 8 * 1024 * 1024;

/// The connections of one conversation that wait for their headers.
#[derive(Default)]
pub struct Connections {
    open: Cell<usize>,
    queue: RefCell<VecDeque<oneshot::Sender<Connection>>>,
}

/// Passes to the next in the queue when dropped.
pub struct Connection(Option<Rc<Core>>);

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(core) = self.0.take() else { return };
        let Connections { open, queue } = &core.connections;
        let next = std::iter::from_fn(|| queue.borrow_mut().pop_front()).find(|next| !next.is_canceled());
        match next {
            Some(next) => drop(next.send(Self(Some(Rc::clone(&core))))),
            None => open.update(|open| open - 1),
        }
    }
}

/// How long one phase has done nothing but queue.
#[derive(Default)]
pub struct Waits {
    queued: Cell<usize>,
    /// Requests that are sent, and hold a connection.
    sent: Cell<usize>,
    total_ms: Cell<u64>,
    counted_at: Cell<u64>,
}

impl Waits {
    fn total_ms(&self, now: u64) -> u64 {
        let elapsed = now.saturating_sub(self.counted_at.replace(now));
        if self.queued.get() > 0 && self.sent.get() == 0 {
            self.total_ms.update(|total| total + elapsed);
        }
        self.total_ms.get()
    }

    /// Adds one to `counter` while `work` goes on.
    async fn during<T>(&self, counter: &Cell<usize>, core: &Core, work: impl Future<Output = T>) -> T {
        struct Counted<'a>(&'a Waits, &'a Cell<usize>, &'a Core);
        impl Drop for Counted<'_> {
            fn drop(&mut self) {
                self.0.total_ms(self.2.host.now());
                self.1.update(|count| count - 1);
            }
        }
        self.total_ms(core.host.now());
        counter.update(|count| count + 1);
        let _counted = Counted(self, counter, core);
        work.await
    }

    /// Resolves once `limit` has passed outside the queue.
    pub async fn deadline(&self, core: &Core, limit: Duration) {
        let mut left = limit;
        while !left.is_zero() {
            let before = self.total_ms(core.host.now());
            core.host.sleep(left).await;
            left = Duration::from_millis(millis(left).min(self.total_ms(core.host.now()) - before));
        }
    }
}

pub struct TaskHttp {
    pub core: Rc<Core>,
    pub waits: Rc<Waits>,
}

impl Http for TaskHttp {
    fn send(&self, request: Request) -> LocalBoxFuture<'static, Result<Response>> {
        let (core, waits) = (Rc::clone(&self.core), Rc::clone(&self.waits));
        async move {
            let Connections { open, queue } = &core.connections;
            let _connection = if open.get() < core.config.max_connections {
                open.update(|open| open + 1);
                Connection(Some(Rc::clone(&core)))
            } else {
                let (sender, turn) = oneshot::channel();
                queue.borrow_mut().push_back(sender);
                waits.during(&waits.queued, &core, turn).await?
            };
            let mut response = waits.during(&waits.sent, &core, core.host.http().send(request)).await?;
            let length = response.header("content-length").and_then(|length| length.parse().ok());
            response.body = within_budget(response.body, length, Rc::clone(&core), waits);
            Ok(response)
        }
        .boxed_local()
    }
}

/// Stops reading until there is room for all of the body. Waiting with a part of it could wait for ever.
fn within_budget(
    body: LocalBoxStream<'static, Result<Vec<u8>>>,
    length: Option<usize>,
    core: Rc<Core>,
    waits: Rc<Waits>,
) -> LocalBoxStream<'static, Result<Vec<u8>>> {
    let reader = (body, core.config.memory.permit(), 0, 0, core, waits);
    let pieces = stream::unfold(reader, move |(mut body, permit, read, mut held, core, waits)| async move {
        if read > FREE_BYTES.max(held) && held < LARGEST_RESPONSE {
            // The length of a compressed body says too little.
            held = length.filter(|length| *length >= read).unwrap_or(usize::MAX).min(LARGEST_RESPONSE);
            permit.release();
            waits.during(&waits.queued, &core, permit.hold(held, Duration::MAX, &*core)).await.ok()?;
        }
        let piece = body.next().await?;
        let read = read.saturating_add(piece.as_ref().map_or(0, Vec::len));
        Some((piece, (body, permit, read, held, core, waits)))
    });
    pieces.boxed_local()
}
