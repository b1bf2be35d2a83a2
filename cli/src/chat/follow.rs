//! Keeps up with a conversation's events, across restarts of the Worker.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::exit::Exit;
use crate::server::{FIRST_RETRY, LONGEST_RETRY, Server, conversation};
use crate::wire::{Event, View};

pub enum Happening {
    /// With the frame that it was read from.
    Event(Event, String),
    /// Until the next snapshot.
    Disconnected,
    Ended(anyhow::Error),
    Terminal(crossterm::event::Event),
}

/// Bounded, so that a slow terminal holds the socket back.
pub fn channel() -> (SyncSender<Happening>, Receiver<Happening>) {
    mpsc::sync_channel(1024)
}

/// `after` is the last entry that need not be shown.
pub fn start(server: Server, id: String, mut after: Option<u64>, sender: SyncSender<Happening>) {
    thread::spawn(move || {
        let mut pause = FIRST_RETRY;
        let error = loop {
            match listen(&server, &id, &mut after, &mut pause, &sender) {
                Ok(()) => return,
                Err(error) if Exit::of(&error) != Exit::Unreachable => break error,
                Err(_) if sender.send(Happening::Disconnected).is_err() => return,
                Err(_) => thread::sleep(pause),
            }
            pause = LONGEST_RETRY.min(pause * 2);
        };
        let _ = sender.send(Happening::Ended(error));
    });
}

/// Returns well only when nobody listens any more.
fn listen(
    server: &Server,
    id: &str,
    after: &mut Option<u64>,
    pause: &mut Duration,
    sender: &SyncSender<Happening>,
) -> Result<()> {
    // Watching would bring back a conversation that was deleted meanwhile.
    server.get::<View>(&conversation(id, ""))?;
    let query = after.map(|seq| format!("?after={seq}")).unwrap_or_default();
    let mut socket = server.socket(&conversation(id, &format!("/events{query}")))?;
    loop {
        let Some(frame) = socket.receive(Duration::from_secs(5))? else { continue };
        let event = serde_json::from_str(&frame).unwrap_or(Event::Other);
        match &event {
            Event::Snapshot { view, .. } => (*after, *pause) = (Some(view.last_seq), FIRST_RETRY),
            Event::Entry { entry } => *after = Some(entry.seq),
            Event::Deleted => return Err(Exit::NotFound.because("the conversation was deleted")),
            _ => {}
        }
        if sender.send(Happening::Event(event, frame)).is_err() {
            return Ok(());
        }
    }
}
