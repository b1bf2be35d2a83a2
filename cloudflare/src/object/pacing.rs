//! Joins a model's quick deltas into fewer frames. A frame costs far more than the text in it, and nobody reads
//! faster than this. The first delta, and one that follows a pause, is not held back.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use everturn::{ConversationId, Event};

use crate::platform::{self, Timer};

/// A delta that comes this long after the last frame takes the held ones with it.
const FRAME_GAP_MS: u64 = 45;
/// Longer than the gap, so that in a steady stream the timer does not fire.
const LONGEST_HOLD_MS: u32 = 50;

pub struct Pacer {
    send: Box<dyn Fn(&Event<'_>)>,
    /// What the last frame was part of, if it was streamed text.
    flow: RefCell<Option<Flow>>,
    timer: Timer,
}

struct Flow {
    source: Source,
    held: String,
    next_frame_at: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Source {
    conversation: ConversationId,
    is_thinking: bool,
}

impl Pacer {
    pub fn new(send: impl Fn(&Event<'_>) + 'static) -> Rc<Self> {
        Rc::new_cyclic(|pacer: &Weak<Self>| {
            let pacer = Weak::clone(pacer);
            let timer = Timer::new(move || pacer.upgrade().iter().for_each(|pacer| pacer.release()));
            Self { send: Box::new(send), flow: RefCell::default(), timer }
        })
    }

    /// Events keep their order.
    pub fn offer(&self, event: &Event<'_>) {
        let Some((source, text)) = streamed(event, ConversationId::ROOT) else {
            self.release();
            return (self.send)(event);
        };
        let now = platform::now();
        let next_frame_at = match self.flow.borrow_mut().as_mut().filter(|flow| flow.source == source) {
            Some(flow) => {
                flow.held += text;
                Some(flow.next_frame_at)
            }
            None => None,
        };
        if next_frame_at.is_some_and(|at| now < at) {
            return self.timer.start_unless_running(LONGEST_HOLD_MS);
        }
        self.release();
        if next_frame_at.is_none() {
            (self.send)(event);
        }
        self.flow.replace(Some(Flow { source, held: String::new(), next_frame_at: now + FRAME_GAP_MS }));
    }

    /// Sends what is held. A new watcher's snapshot has that text already, so this comes before it joins.
    pub fn release(&self) {
        let Some(Flow { source, held: text, .. }) = &self.flow.take().filter(|flow| !flow.held.is_empty())
        else {
            return;
        };
        self.timer.cancel();
        let event = &if source.is_thinking { Event::Thinking { text } } else { Event::Delta { text } };
        match source.conversation {
            ConversationId::ROOT => (self.send)(event),
            conversation => (self.send)(&Event::Child { conversation, event }),
        }
    }
}

fn streamed<'a>(event: &Event<'a>, conversation: ConversationId) -> Option<(Source, &'a str)> {
    match *event {
        Event::Delta { text } => Some((Source { conversation, is_thinking: false }, text)),
        Event::Thinking { text } => Some((Source { conversation, is_thinking: true }, text)),
        Event::Child { conversation, event } => streamed(event, conversation),
        _ => None,
    }
}
