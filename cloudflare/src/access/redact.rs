//! End users are not shown the system prompt.

use everturn::{Entry, Event, Page, Settings, Snapshot, View};

use super::Caller;

pub trait Redact: Sized {
    fn redact(&mut self);

    fn seen_by(mut self, caller: &Caller) -> Self {
        if caller.grant().is_some() {
            self.redact();
        }
        self
    }
}

impl Redact for Settings {
    fn redact(&mut self) {
        self.instructions = None;
    }
}

impl Redact for Entry {
    fn redact(&mut self) {
        self.prompt = None;
    }
}

impl Redact for View {
    fn redact(&mut self) {
        self.settings.redact();
    }
}

impl Redact for Page {
    fn redact(&mut self) {
        self.entries.iter_mut().for_each(Entry::redact);
    }
}

impl Redact for Snapshot {
    fn redact(&mut self) {
        self.view.redact();
        self.entries.iter_mut().for_each(Entry::redact);
    }
}

/// The event's JSON for end users, if that differs from the owner's.
pub fn redacted_event(event: &Event<'_>) -> Option<String> {
    fn copy<T: Redact + Clone>(original: &T) -> T {
        let mut copy = original.clone();
        copy.redact();
        copy
    }
    let (child, inner) = match event {
        Event::Child { conversation, event } => (Some(*conversation), *event),
        event => (None, event),
    };
    let inner = match inner {
        Event::Entry { entry } if entry.prompt.is_some() => Event::Entry { entry: &copy(*entry) },
        Event::Settings { settings } => Event::Settings { settings: &copy(*settings) },
        _ => return None,
    };
    let outer = child.map(|conversation| Event::Child { conversation, event: &inner });
    Some(serde_json::to_string(outer.as_ref().unwrap_or(&inner)).unwrap_or_default())
}
