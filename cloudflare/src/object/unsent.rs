//! What an object's sockets have been given and have not sent yet. The runtime would hold any amount of that, so
//! it is counted against the memory budget.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use everturn::Permit;
use js_sys::Set;
use wasm_bindgen::prelude::*;
use worker::WebSocket;

use crate::backlog::FREE_BYTES;
use crate::memory;
use crate::operation::MOST_UNREAD_BYTES;
use crate::platform::{self, Timer};

/// An object may have this much unsent whatever others have, so that their slow clients do not cut off its own.
pub const UNCONTESTED_BYTES: usize = 256 * 1024;
const MOST_BYTES: usize = 2 * MOST_UNREAD_BYTES;
const TOO_SLOW: u16 = 4408;
/// Nothing tells when a socket has caught up, so it is looked at this often, for half a minute.
const LOOK_AGAIN_MS: u32 = 100;
const MOST_LOOKS: u32 = 300;

// Takes a JavaScript string, so that a frame is converted once however many get it.
#[wasm_bindgen]
extern "C" {
    type Outlet;
    #[wasm_bindgen(method, catch)]
    fn send(this: &Outlet, frame: &JsValue) -> Result<(), JsValue>;
    #[wasm_bindgen(method, getter, js_name = bufferedAmount)]
    fn unread_bytes(this: &Outlet) -> f64;
}

pub struct Unsent {
    /// The sockets that are behind. Closing one does not free what it holds, so it stays here.
    behind: Set,
    bytes: Cell<usize>,
    permit: Permit,
    timer: Timer,
    looks_left: Cell<u32>,
}

impl Unsent {
    pub fn new() -> Rc<Self> {
        Rc::new_cyclic(|unsent: &Weak<Self>| {
            let unsent = Weak::clone(unsent);
            Self {
                behind: Set::new(&JsValue::UNDEFINED),
                bytes: Cell::new(0),
                permit: memory::budget().backlog(),
                timer: Timer::new(move || unsent.upgrade().iter().for_each(|unsent| unsent.look_again())),
                looks_left: Cell::new(0),
            }
        })
    }

    /// Sends a frame of `size` bytes, or closes the socket if there is no room. Returns whether it was sent.
    pub fn send(&self, socket: &WebSocket, frame: &JsValue, size: usize) -> bool {
        let outlet: &Outlet = socket.as_ref().unchecked_ref();
        let unread = outlet.unread_bytes() as usize;
        if unread + size > FREE_BYTES && !self.make_room(socket, unread, size) {
            let _ = socket.close(Some(TOO_SLOW), Some("too much is unread"));
            return false;
        }
        outlet.send(frame).is_ok()
    }

    /// Like [`send`](Self::send), for a frame that has waited for its room already.
    pub fn send_regardless(&self, socket: &WebSocket, frame: &JsValue, size: usize) -> bool {
        if size > FREE_BYTES {
            self.count(socket, self.bytes.get() + size);
        }
        socket.as_ref().unchecked_ref::<Outlet>().send(frame).is_ok()
    }

    /// Gives back the room of what has been sent since.
    pub fn measure(&self) {
        if self.bytes.get() == 0 {
            return;
        }
        let mut bytes = 0;
        for socket in self.behind.values().into_iter().flatten() {
            match socket.unchecked_ref::<Outlet>().unread_bytes() as usize {
                0 => _ = self.behind.delete(&socket),
                unread => bytes += unread,
            }
        }
        self.bytes.set(bytes);
        if bytes > 0 {
            return self.permit.force(bytes, platform::now());
        }
        self.permit.release();
        self.timer.cancel();
    }

    fn make_room(&self, socket: &WebSocket, unread: usize, size: usize) -> bool {
        let total = self.bytes.get() + size;
        let is_slow = unread > FREE_BYTES && size > UNCONTESTED_BYTES;
        let has_room = unread <= MOST_UNREAD_BYTES
            && (total <= UNCONTESTED_BYTES
                || (total <= MOST_BYTES
                    && (!is_slow || memory::budget().has_room_for_slow_clients())
                    && self.permit.try_hold(total, platform::now())));
        if has_room {
            self.count(socket, total);
        }
        has_room
    }

    fn count(&self, socket: &WebSocket, total: usize) {
        self.behind.add(socket.as_ref());
        self.bytes.set(total);
        self.permit.force(total, platform::now());
        self.looks_left.set(MOST_LOOKS);
        self.timer.start_unless_running(LOOK_AGAIN_MS);
    }

    fn look_again(&self) {
        self.measure();
        if self.bytes.get() > 0 && self.looks_left.replace(self.looks_left.get().saturating_sub(1)) > 0 {
            self.timer.start_unless_running(LOOK_AGAIN_MS);
        }
    }
}
