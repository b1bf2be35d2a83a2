//! Follows one answer over a hibernating socket, and outlasts restarts of the object.

use std::time::Duration;

use everturn::{ConversationId, Entry, Status, Submission, limits};
use futures::{FutureExt, Stream, stream};
use serde::Deserialize;

use super::chunks::{Chunks, Held};
use super::ids;
use super::parts::Step;
use super::routes::Chat;
use super::turns::{Standing, Turn};
use crate::operation::{Operation, Watcher};
use crate::reply::{Refusal, Reply};
use crate::watch::{Frames, MOST_FAILED_CONNECTS};
use crate::{json, platform, stub};

/// The fields that matter here, of any event, of a snapshot or of a page of entries.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Frame {
    r#type: String,
    text: String,
    thinking: String,
    entry: Option<Entry>,
    entries: Vec<Entry>,
    next: Option<u64>,
    submission: Option<Submission>,
    status: Option<Status>,
    view: Option<State>,
}

#[derive(Deserialize)]
struct State {
    status: Status,
    submissions: Vec<Submission>,
}

pub struct Follower {
    chat: Chat,
    /// Its `after` moves on with each entry.
    turn: Turn,
    chunks: Chunks,
    frames: Option<Frames>,
    is_waiting: bool,
    /// Connections lost or refused since an event last came.
    failures: u32,
}

impl Follower {
    pub fn new(chat: Chat, turn: Turn, held: Held) -> Self {
        let chunks = Chunks::start(&ids::answer_of(&turn.submission), held);
        Self { chat, turn, chunks, frames: None, is_waiting: false, failures: 0 }
    }

    pub fn into_stream(self) -> impl Stream<Item = String> {
        stream::unfold(self, async |mut follower| follower.next().await.map(|events| (events, follower)))
    }

    async fn next(&mut self) -> Option<String> {
        loop {
            match self.chunks.take() {
                events if !events.is_empty() => return Some(events),
                _ if self.chunks.has_ended() => return None,
                _ => {}
            }
            match self.advance().await {
                Ok(()) => {}
                Err(refusal) if refusal.is_transient() && self.failures < MOST_FAILED_CONNECTS => {
                    self.frames = None;
                    platform::sleep(Duration::from_millis(100 << self.failures)).await;
                    self.failures += 1;
                }
                Err(refusal) => self.chunks.fail(&refusal.to_string()),
            }
        }
    }

    async fn advance(&mut self) -> Reply<()> {
        let frames = match self.frames.take() {
            Some(frames) => frames,
            None => self.connect().await?,
        };
        let mut next =
            Some(frames.next().await.ok_or(worker::Error::from("the conversation's socket closed"))?);
        while let Some(frame) = next.filter(|_| !self.chunks.has_ended()) {
            let parsed = json::parse(&frame)?;
            drop(frame);
            self.apply(parsed).await?;
            next = frames.next().now_or_never().flatten();
        }
        if self.is_waiting && !self.chunks.has_ended() {
            let Standing { asks, last_seq, .. } = self.standing().await?;
            // If the object is ahead, its events are on their way, and it is asked again after them.
            if !asks.is_empty() && last_seq == self.turn.after {
                self.chunks.ask(asks);
            }
        }
        (self.frames, self.failures) = (Some(frames), 0);
        Ok(())
    }

    async fn connect(&self) -> Reply<Frames> {
        if self.chat.caller.has_expired(platform::now()) {
            return Err(Refusal::token_expired());
        }
        if self.failures > 0 {
            // Watching would create the conversation again if it has been deleted.
            self.standing().await?;
        }
        let watch =
            Operation::Watch { watcher: Watcher::Client, after: Some(self.turn.after), subprotocol: false };
        let mut response = self.chat.send(watch, &[]).await?;
        match response.status_code() {
            101 => Ok(Frames::accept(response)?),
            status => Err(Refusal::from_response(status, &response.bytes().await?)),
        }
    }

    async fn standing(&self) -> Reply<Standing> {
        self.chat.ask(Operation::ChatStanding(self.turn.submission.clone()), &[]).await
    }

    async fn apply(&mut self, frame: Frame) -> Reply<()> {
        match &*frame.r#type {
            "snapshot" => self.catch_up(frame).await?,
            "delta" | "thinking" if self.turn.has_begun => {
                self.chunks.write(frame.r#type == "thinking", &frame.text)
            }
            "entry" => {
                let was_steered = !self.enter(frame.entry);
                if was_steered {
                    // By another client's message. The rest is the answer to that.
                    self.chunks.finish("other");
                }
            }
            "status" => self.is_waiting = frame.status == Some(Status::Waiting),
            "settled" => {
                let own = frame.submission.filter(|settled| settled.id == self.turn.submission);
                own.iter().for_each(|own| self.chunks.settle(own));
            }
            // This socket sends nothing, so it can get no other error.
            "error" => return Err(Refusal::token_expired()),
            "deleted" => self.chunks.fail("the conversation was deleted"),
            _ => {}
        }
        Ok(())
    }

    async fn catch_up(&mut self, mut snapshot: Frame) -> Reply<()> {
        // The snapshot is kept while more is fetched, and what people sent, which may be large, is not passed on.
        let sent = snapshot
            .entries
            .iter_mut()
            .filter(|entry| entry.submission.is_some())
            .map(|entry| &mut entry.content);
        let queued =
            snapshot.view.iter_mut().flat_map(|view| &mut view.submissions).map(|open| &mut open.content);
        sent.chain(queued).for_each(|content| *content = Vec::new());
        let mut goes_on = true;
        // A snapshot has the newest entries only.
        while goes_on && snapshot.next.is_some_and(|oldest| self.turn.after + 1 < oldest) {
            let (after, limit) = (Some(self.turn.after), Some(limits::PAGE_LENGTH));
            let request =
                Operation::Entries { of: ConversationId::ROOT, after, before: snapshot.next, limit };
            let page: Frame = json::parse(&stub::read(self.chat.send(request, &[]).await?).await?)?;
            goes_on = !page.entries.is_empty() && self.enter(page.entries);
        }
        goes_on = goes_on && self.enter(snapshot.entries);
        let is_open = |state: &State| state.submissions.iter().any(|open| open.id == self.turn.submission);
        match snapshot.view.filter(is_open) {
            None => {
                let Standing { submission, .. } = self.standing().await?;
                self.chunks.settle(&submission);
            }
            Some(_) if !goes_on => self.chunks.finish("other"),
            Some(state) => {
                self.is_waiting = state.status == Status::Waiting;
                let mut in_flight = Step::default();
                if self.turn.has_begun {
                    in_flight.write(true, &snapshot.thinking);
                    in_flight.write(false, &snapshot.text);
                }
                self.chunks.rewrite(&in_flight.prose);
            }
        }
        Ok(())
    }

    /// Returns `false` at an entry that opens the next turn.
    fn enter(&mut self, entries: impl IntoIterator<Item = Entry>) -> bool {
        for entry in entries {
            let seq = entry.seq;
            match &entry.submission {
                Some(submission) if *submission == self.turn.submission => self.turn.has_begun = true,
                _ if !self.turn.has_begun => {}
                Some(_) => return false,
                None => self.chunks.entry(entry),
            }
            self.turn.after = seq;
        }
        true
    }
}
