//! The Worker's end of a socket to an object.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use futures::task::AtomicWaker;
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;
use worker::web_sys::{Event, MessageEvent};
use worker::{Response, WebSocket};

use crate::backlog::Backlog;

const EVENTS: [&str; 3] = ["message", "close", "error"];

/// The text frames of a socket, until it closes. Dropping this closes it, and so does falling far behind.
pub struct Frames {
    socket: WebSocket,
    inbox: Rc<Inbox>,
    listener: Closure<dyn FnMut(Event)>,
}

#[derive(Default)]
struct Inbox {
    backlog: Backlog,
    is_closed: Cell<bool>,
    reader: AtomicWaker,
}

impl Frames {
    pub fn accept(upgraded: Response) -> worker::Result<Self> {
        let socket = upgraded.websocket().ok_or("the object did not upgrade the connection")?;
        let inbox = Rc::<Inbox>::default();
        let (shared, source) = (Rc::clone(&inbox), socket.clone());
        let listener = Closure::<dyn FnMut(Event)>::new(move |event: Event| {
            match event.dyn_ref::<MessageEvent>().and_then(|message| message.data().dyn_into().ok()) {
                Some(frame) => shared.backlog.push(frame),
                None => shared.is_closed.set(true),
            }
            if shared.is_closed.get() || shared.backlog.is_cut() {
                crate::platform::close_socket(&source);
            }
            shared.reader.wake();
        });
        let frames = Self { socket, inbox, listener };
        for event in EVENTS {
            frames
                .socket
                .as_ref()
                .add_event_listener_with_callback(event, frames.listener.as_ref().unchecked_ref())?;
        }
        frames.socket.accept()?;
        Ok(frames)
    }

    /// The next frame.
    pub async fn next(&self) -> Option<Vec<u8>> {
        self.wait_for(Backlog::pop).await
    }

    /// The next bytes of the frames, which may end anywhere.
    pub async fn read(&self) -> Option<Vec<u8>> {
        self.wait_for(Backlog::read).await
    }

    async fn wait_for(&self, take: fn(&Backlog) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
        let Inbox { backlog, is_closed, reader } = &*self.inbox;
        poll_fn(|context| match take(backlog) {
            None if !is_closed.get() && !backlog.is_cut() => {
                reader.register(context.waker());
                Poll::Pending
            }
            bytes => Poll::Ready(bytes),
        })
        .await
    }
}

impl Drop for Frames {
    fn drop(&mut self) {
        for event in EVENTS {
            let _ = self
                .socket
                .as_ref()
                .remove_event_listener_with_callback(event, self.listener.as_ref().unchecked_ref());
        }
        let _ = self.socket.close(Some(1000), None::<&str>);
    }
}
