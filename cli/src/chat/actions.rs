//! What a line of input does.

use std::collections::BTreeSet;
use std::sync::mpsc::SyncSender;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::follow::{self, Happening};
use super::transcript::{Tone, Transcript};
use crate::commands::show;
use crate::server::{Server, conversation};
use crate::settings::random_name;
use crate::wire::{Event, Status, Submission};

const HELP: &str = "\
Enter       send; during a run, steer it     /model NAME       change the model
Tab         send after the run has ended     /show             cost and tasks
Ctrl-J      a new line                       /compact [FOCUS]  summarise the history
Ctrl-C      stop the run                     /reset            start the model afresh
Ctrl-D      leave; a run goes on             /pause, /unpause, /quit";

pub struct Chat {
    pub id: String,
    pub transcript: Transcript,
    pub wants_to_quit: bool,
    /// Why the last message from here got no answer.
    pub failure: Option<String>,
    server: Server,
    /// Kept until the conversation exists, so that a chat in which nothing is said creates none.
    follower: Option<SyncSender<Happening>>,
    /// The messages from here that have not settled.
    pending: BTreeSet<String>,
    /// A message that may or may not have arrived, and its id, under which it is safe to send again.
    unconfirmed: Option<(String, String)>,
}

impl Chat {
    pub fn new(server: Server, id: String, exists: bool, sender: SyncSender<Happening>) -> Self {
        let mut chat = Self {
            id,
            transcript: Transcript::default(),
            wants_to_quit: false,
            failure: None,
            server,
            follower: Some(sender),
            pending: BTreeSet::new(),
            unconfirmed: None,
        };
        if exists {
            chat.follow(None);
        }
        chat
    }

    pub fn exists(&self) -> bool {
        self.follower.is_none()
    }

    pub fn is_reconnecting(&self) -> bool {
        self.exists() && !self.transcript.is_connected
    }

    /// Whether there is anything to stop.
    pub fn is_busy(&self) -> bool {
        !self.pending.is_empty() || matches!(self.transcript.status, Status::Running | Status::Waiting)
    }

    /// Whether nothing more will happen without a person.
    pub fn is_at_rest(&self) -> bool {
        let transcript = &self.transcript;
        let is_working =
            !self.pending.is_empty() || transcript.status == Status::Running || transcript.has_approvals();
        !self.is_reconnecting()
            && (transcript.question().is_some() || transcript.status == Status::Paused || !is_working)
    }

    pub fn observe(&mut self, happening: Happening) -> Result<()> {
        match happening {
            Happening::Event(event, _) => {
                let missed = match &event {
                    Event::Settled { submission } => {
                        self.settle(submission);
                        Vec::new()
                    }
                    Event::Snapshot { view, .. } => {
                        let is_over = |id: &&String| view.submissions.iter().all(|open| open.id != **id);
                        self.pending.iter().filter(is_over).cloned().collect()
                    }
                    _ => Vec::new(),
                };
                self.transcript.apply(event);
                for id in missed {
                    // If this fails the connection has broken, and its next snapshot asks again.
                    let found = self.server.get(&conversation(&self.id, &format!("/submissions/{id}")));
                    found.iter().for_each(|submission| self.settle(submission));
                }
            }
            Happening::Disconnected => self.transcript.is_connected = false,
            Happening::Ended(error) => return Err(error),
            Happening::Terminal(_) => {}
        }
        Ok(())
    }

    /// `when_busy` is for a message.
    pub fn enter(&mut self, line: &str, when_busy: &str) -> Result<()> {
        let (word, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
        let rest = Some(rest.trim()).filter(|rest| !rest.is_empty());
        let is_asked = self.transcript.question().is_some();
        match (word.to_lowercase().trim_end_matches([',', '.', '!']), rest) {
            _ if word.is_empty() => Ok(()),
            ("y" | "yes", None) if is_asked => self.decide(true, None),
            ("n" | "no", reason) if is_asked => self.decide(false, reason),
            ("/quit" | "/exit", None) => {
                self.wants_to_quit = true;
                Ok(())
            }
            ("/help", None) => self.tell(HELP),
            ("/show", None) => self.tell(&show::describe(&self.server, &self.id)?),
            ("/pause", None) => self.post("/pause", &json!({})),
            ("/unpause", None) => self.post("/resume", &json!({})),
            ("/reset", note) => self.post("/reset", &json!({ "note": note })),
            ("/compact", focus) => self.post("/compact", &json!({ "focus": focus })),
            ("/model", None) => bail!("name one, as in /model provider:model"),
            ("/model", Some(model)) => {
                self.server.put::<Value>(&conversation(&self.id, ""), &json!({ "model": model }))?;
                self.follow(None);
                self.tell(&format!("(now answering with {model})"))
            }
            (word, None)
                if word.strip_prefix('/').is_some_and(|name| name.chars().all(char::is_alphabetic)) =>
            {
                bail!("there is no command {word}; /help lists them")
            }
            _ if is_asked => bail!("first answer the approval: y, or n and perhaps a reason"),
            _ => self.submit(line.trim_end(), when_busy),
        }
    }

    pub fn stop(&mut self) -> Result<()> {
        self.post("/abort", &json!({}))
    }

    fn follow(&mut self, after: Option<u64>) {
        if let Some(sender) = self.follower.take() {
            follow::start(self.server.clone(), self.id.clone(), after, sender);
        }
    }

    fn settle(&mut self, submission: &Submission) {
        if submission.is_settled() && self.pending.remove(&submission.id) {
            self.failure = submission.message.clone().or(submission.reason.clone());
        }
    }

    fn tell(&mut self, text: &str) -> Result<()> {
        self.transcript.line(Tone::Quiet, text);
        Ok(())
    }

    fn post(&self, path: &str, body: &Value) -> Result<()> {
        self.server.post::<Value>(&conversation(&self.id, path), body).map(drop)
    }

    fn decide(&mut self, approved: bool, reason: Option<&str>) -> Result<()> {
        let Some(approval) = self.transcript.question() else { return Ok(()) };
        self.post(
            &format!("/approvals/{}", approval.id),
            &json!({ "approved": approved, "reason": reason }),
        )?;
        self.transcript.mark_answered();
        self.tell(if approved { "(allowed)" } else { "(denied)" })
    }

    fn submit(&mut self, text: &str, when_busy: &str) -> Result<()> {
        let earlier = self.unconfirmed.take().filter(|(earlier, _)| earlier == text);
        let id = earlier.map_or_else(|| random_name(20), |(_, id)| id);
        self.unconfirmed = Some((text.to_owned(), id.clone()));
        let message = json!({ "content": text, "request_id": id, "when_busy": when_busy });
        let submission: Submission = self.server.post(&conversation(&self.id, "/messages"), &message)?;
        self.unconfirmed = None;
        self.pending.insert(id);
        self.settle(&submission);
        self.follow(Some(0));
        Ok(())
    }
}
