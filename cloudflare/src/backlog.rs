//! Output that waits for a client to read it. It is kept outside wasm memory, which never shrinks, and is dropped
//! if its client has stopped reading and others need the room.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use everturn::Permit;
use futures::{Stream, stream};
use js_sys::{JsString, Uint8Array};
use worker::{Response, ResponseBody};

use crate::operation::MOST_UNREAD_BYTES;
use crate::reply::Reply;
use crate::{memory, platform};

/// This much is held with no permit.
pub const FREE_BYTES: usize = 16 * 1024;
/// A larger response is passed on piece by piece.
const LARGEST_WHOLE: usize = 128 * 1024;
const PIECE_BYTES: u32 = 64 * 1024;
/// What a queued string costs besides its text.
const OVERHEAD: usize = 64;
const STALLED_AFTER_MS: u64 = 2000;

pub struct Backlog {
    queue: Rc<RefCell<Queue>>,
    permit: Permit,
}

#[derive(Default)]
struct Queue {
    /// Each with the size that it was counted as.
    items: VecDeque<(Item, usize)>,
    bytes: usize,
    /// When the client last read, if the permit holds anything.
    read_at: Option<u64>,
    is_cut: bool,
    /// Bytes that were taken with no room for them, since it was last empty.
    grace_used: usize,
}

enum Item {
    Text(JsString),
    Bytes(Uint8Array),
}

impl Queue {
    fn cut(&mut self) {
        *self = Self { is_cut: true, ..Self::default() };
    }
}

impl Default for Backlog {
    fn default() -> Self {
        let queue = Rc::<RefCell<Queue>>::default();
        let lapsed = Rc::downgrade(&queue);
        let cut = move || lapsed.upgrade().iter().for_each(|queue| queue.borrow_mut().cut());
        Self { queue, permit: memory::budget().backlog().on_lapse(cut) }
    }
}

impl Backlog {
    /// Whether it has been dropped for want of room.
    pub fn is_cut(&self) -> bool {
        self.queue.borrow().is_cut
    }

    pub fn push(&self, text: JsString) {
        let size = text.length() as usize + OVERHEAD;
        let (behind, is_cut) = (self.queue.borrow().bytes, self.is_cut());
        let fits = match behind + size {
            _ if is_cut || behind > MOST_UNREAD_BYTES => false,
            ..=FREE_BYTES => true,
            // A client that has kept up gets the next frame, which is in memory already.
            total if behind <= FREE_BYTES => self.count(total, true),
            total => self.count(total, false) || (self.use_grace(size) && self.count(total, true)),
        };
        let mut queue = self.queue.borrow_mut();
        if fits {
            queue.bytes += size;
            queue.items.push_back((Item::Text(text), size));
        } else {
            queue.cut();
            self.permit.release();
        }
    }

    /// A client that is reading one large frame is not cut off for a few small ones behind it.
    fn use_grace(&self, size: usize) -> bool {
        let mut queue = self.queue.borrow_mut();
        queue.grace_used += size;
        queue.grace_used <= FREE_BYTES
    }

    /// The next frame, whole.
    pub fn pop(&self) -> Option<Vec<u8>> {
        self.take(u32::MAX)
    }

    /// The next bytes, which may end anywhere.
    pub fn read(&self) -> Option<Vec<u8>> {
        let mut bytes = self.take(PIECE_BYTES)?;
        while bytes.len() < FREE_BYTES
            && let Some(more) = self.take(PIECE_BYTES)
        {
            bytes.extend(more);
        }
        Some(bytes)
    }

    fn take(&self, most: u32) -> Option<Vec<u8>> {
        let mut queue = self.queue.borrow_mut();
        let (item, size) = queue.items.pop_front()?;
        let (taken, rest) = match item {
            Item::Text(text) if size <= FREE_BYTES => (String::from(text).into_bytes(), None),
            Item::Text(text) => split(&platform::utf8(&text), most),
            Item::Bytes(bytes) => split(&bytes, most),
        };
        match rest {
            Some(rest) => queue.items.push_front((Item::Bytes(rest), size)),
            None => queue.bytes -= size,
        }
        if queue.items.is_empty() {
            queue.grace_used = 0;
        }
        if queue.read_at.take().is_some() {
            let bytes = queue.bytes;
            drop(queue);
            if bytes > FREE_BYTES { _ = self.count(bytes, true) } else { self.permit.release() }
        }
        Some(taken)
    }

    /// Has the permit hold `bytes`. With `always` it does so even if they do not fit.
    fn count(&self, bytes: usize, always: bool) -> bool {
        let now = platform::now();
        if always {
            self.permit.force(bytes, now);
        } else if !self.permit.try_hold(bytes, now) {
            return false;
        }
        self.permit.lapse_at(*self.queue.borrow_mut().read_at.get_or_insert(now) + STALLED_AFTER_MS);
        true
    }
}

fn split(bytes: &Uint8Array, most: u32) -> (Vec<u8>, Option<Uint8Array>) {
    let (length, taken) = (bytes.length(), bytes.length().min(most));
    memory::budget().make_room(2 * taken as usize);
    (bytes.subarray(0, taken).to_vec(), (taken < length).then(|| bytes.subarray(taken, length)))
}

/// The size of a response, if it is one to [pace](paced).
pub fn large_size(response: &Response) -> Option<usize> {
    match response.body() {
        ResponseBody::Body(bytes) if bytes.len() > LARGEST_WHOLE => Some(bytes.len()),
        _ => None,
    }
}

/// The runtime would hold a whole body, uncounted, for as long as its client takes.
pub fn paced(response: Response) -> Reply {
    if large_size(&response).is_none() {
        return Ok(response);
    }
    let (response, body) = response.into_parts();
    let ResponseBody::Body(bytes) = body else { return Ok(response.body(body)) };
    Ok(response.from_stream(pieces(bytes))?)
}

/// Keeps `bytes` as a backlog until they have been read.
pub fn pieces(bytes: Vec<u8>) -> impl Stream<Item = worker::Result<Vec<u8>>> {
    let (backlog, size) = (Backlog::default(), bytes.len());
    let mut queue = backlog.queue.borrow_mut();
    queue.items.push_back((Item::Bytes(Uint8Array::from(&*bytes)), size));
    queue.bytes = size;
    drop(queue);
    backlog.count(size, true);
    stream::iter(std::iter::from_fn(move || match backlog.read() {
        None if backlog.is_cut() => Some(Err(worker::Error::from("the response was read too slowly"))),
        piece => piece.map(Ok),
    }))
}
