//! A chat in a terminal, where one can type while the answer streams.

use std::sync::mpsc::{Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::actions::Chat;
use super::editor::Editor;
use super::follow::Happening;
use super::screen::{Footer, Screen};
use super::transcript::Tone;
use crate::output::{brief, remark};
use crate::wire::Status;
use crate::words::{dollars, shell_word};

const SPINNER: &str = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const FRAME: Duration = Duration::from_millis(100);
/// So that a flood of text is drawn in batches, and still drawn.
const HAPPENINGS_PER_DRAW: usize = 512;
const QUEUED_SHOWN: usize = 3;

struct Terminal {
    chat: Chat,
    editor: Editor,
    /// Ctrl-C was the last key, and there was nothing for it to stop or clear.
    is_about_to_quit: bool,
    started: Instant,
}

pub fn run(chat: Chat, sender: SyncSender<Happening>, happenings: &Receiver<Happening>) -> Result<()> {
    let screen = Screen::open()?;
    thread::spawn(move || {
        loop {
            let happening =
                event::read().map_or_else(|error| Happening::Ended(error.into()), Happening::Terminal);
            if sender.send(happening).is_err() {
                return;
            }
        }
    });
    let mut terminal =
        Terminal { chat, editor: Editor::default(), is_about_to_quit: false, started: Instant::now() };
    terminal.talk(screen, happenings)?;
    if terminal.chat.exists() {
        let lead = if terminal.chat.is_busy() { "The work goes on. " } else { "" };
        remark(&format!("\n{lead}To come back: everturn resume {}", shell_word(&terminal.chat.id)));
    }
    Ok(())
}

impl Terminal {
    fn talk(&mut self, mut screen: Screen, happenings: &Receiver<Happening>) -> Result<()> {
        while !self.chat.wants_to_quit {
            self.chat.transcript.take().iter().for_each(|(tone, text)| screen.write(*tone, text));
            screen.draw(Some(&self.footer()))?;
            let is_spinning = self.chat.transcript.status == Status::Running || self.chat.is_reconnecting();
            let first =
                if is_spinning { happenings.recv_timeout(FRAME).ok() } else { Some(happenings.recv()?) };
            for happening in first.into_iter().chain(happenings.try_iter()).take(HAPPENINGS_PER_DRAW) {
                match happening {
                    Happening::Terminal(Event::Key(key)) if key.kind != KeyEventKind::Release => {
                        if let Err(error) = self.press(key) {
                            self.chat.transcript.line(Tone::Error, &format!("Error: {error:#}"));
                        }
                    }
                    Happening::Terminal(Event::Paste(text)) => self.editor.insert(&text),
                    other => {
                        self.chat.observe(other)?;
                        // No key may answer an approval before it has been drawn.
                        if self.chat.transcript.question().is_some() {
                            break;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn press(&mut self, key: KeyEvent) -> Result<()> {
        let was_about_to_quit = std::mem::take(&mut self.is_about_to_quit);
        let is_empty = self.editor.text().is_empty();
        match (key.code, key.modifiers) {
            (KeyCode::Enter, KeyModifiers::NONE) => self.enter("steer")?,
            (KeyCode::Tab, _) if self.chat.is_busy() => self.enter("follow_up")?,
            (KeyCode::Char('c'), KeyModifiers::CONTROL) if was_about_to_quit => {
                self.chat.wants_to_quit = true
            }
            (KeyCode::Char('c'), KeyModifiers::CONTROL) if self.chat.is_busy() => {
                self.chat.stop().inspect_err(|_| self.is_about_to_quit = true)?;
            }
            (KeyCode::Char('c'), KeyModifiers::CONTROL) if is_empty => self.is_about_to_quit = true,
            (KeyCode::Char('c'), KeyModifiers::CONTROL) => self.editor.clear(),
            (KeyCode::Char('d'), KeyModifiers::CONTROL) if is_empty => self.chat.wants_to_quit = true,
            _ => self.editor.press(key),
        }
        Ok(())
    }

    /// Text that could not be sent stays in the editor.
    fn enter(&mut self, when_busy: &str) -> Result<()> {
        self.chat.enter(self.editor.text(), when_busy)?;
        self.editor.clear();
        Ok(())
    }

    fn footer(&self) -> Footer<'_> {
        let transcript = &self.chat.transcript;
        let queued = transcript.queued.values().take(QUEUED_SHOWN);
        let mut lines: Vec<_> =
            queued.map(|text| (Tone::Quiet, format!("queued: {}", brief(text, 200)))).collect();
        if !transcript.activity.trim().is_empty() {
            lines.push((Tone::Quiet, brief(&transcript.activity, 200)));
        }
        lines.push((Tone::Quiet, self.status()));
        let prompt =
            if transcript.question().is_some() { (Tone::Question, "allow? ") } else { (Tone::Answer, "> ") };
        Footer { lines, prompt, input: self.editor.halves() }
    }

    fn status(&self) -> String {
        let transcript = &self.chat.transcript;
        let frame = (self.started.elapsed().as_millis() / FRAME.as_millis()) as usize;
        let spinner = SPINNER.chars().nth(frame % SPINNER.chars().count()).unwrap_or(' ');
        match transcript.status {
            _ if self.is_about_to_quit => "Ctrl-C again leaves".to_owned(),
            _ if !self.chat.exists() => format!("{} · new conversation · /help", self.chat.id),
            _ if self.chat.is_reconnecting() => format!("{spinner} connecting"),
            _ if let Some(approval) = transcript.question() => {
                format!("y allows {} · n [reason] denies · Ctrl-C stops the run", brief(&approval.tool, 30))
            }
            Status::Running => format!("{spinner} working · Enter steers · Tab queues · Ctrl-C stops"),
            Status::Waiting => "waiting · Ctrl-C stops the run".to_owned(),
            Status::Paused => "paused · /unpause lets it go on".to_owned(),
            Status::Idle => {
                format!("{} · {} · {} · /help", self.chat.id, transcript.model, dollars(transcript.cost_usd))
            }
        }
    }
}
