//! The Worker's end of a socket to an object.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use futures::Stream;
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;
use worker::web_sys::{Event, MessageEvent};
use worker::{Response, WebSocket};

use crate::operation::MOST_UNREAD_BYTES;

const EVENTS: [&str; 3] = ["message", "close", "error"];

/// The text frames of a socket, until it closes. Dropping this closes it, and so does falling far behind.
pub struct Frames {
    socket: WebSocket,
    queue: Rc<RefCell<Queue>>,
    listener: Closure<dyn FnMut(Event)>,
}

#[derive(Default)]
struct Queue {
    frames: VecDeque<String>,
    bytes: usize,
    is_closed: bool,
    reader: Option<Waker>,
}

impl Queue {
    fn receive(&mut self, frame: Option<String>) {
        match frame {
            _ if self.is_closed => {}
            Some(frame) if self.bytes <= MOST_UNREAD_BYTES => {
                self.bytes += frame.len();
                self.frames.push_back(frame);
            }
            Some(_) => (self.frames, self.is_closed) = (VecDeque::new(), true),
            None => self.is_closed = true,
        }
        self.reader.take().into_iter().for_each(Waker::wake);
    }
}

impl Frames {
    pub fn accept(upgraded: Response) -> worker::Result<Self> {
        let socket = upgraded.websocket().ok_or("the object did not upgrade the connection")?;
        let queue = Rc::new(RefCell::new(Queue::default()));
        let (shared, source) = (Rc::clone(&queue), socket.clone());
        let listener = Closure::<dyn FnMut(Event)>::new(move |event: Event| {
            let mut queue = shared.borrow_mut();
            queue.receive(event.dyn_ref::<MessageEvent>().and_then(|message| message.data().as_string()));
            if queue.is_closed {
                crate::platform::close_socket(&source);
            }
        });
        let frames = Self { socket, queue, listener };
        for event in EVENTS {
            frames
                .socket
                .as_ref()
                .add_event_listener_with_callback(event, frames.listener.as_ref().unchecked_ref())?;
        }
        frames.socket.accept()?;
        Ok(frames)
    }
}

impl Stream for Frames {
    type Item = String;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<String>> {
        let mut queue = self.queue.borrow_mut();
        let frame = queue.frames.pop_front();
        if frame.is_none() && !queue.is_closed {
            queue.reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        queue.bytes -= frame.as_ref().map_or(0, String::len);
        Poll::Ready(frame)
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
