//! Turns events into text, and keeps what the status line shows.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::output::{brief, harmless};
use crate::wire::{Approval, Block, Entry, Event, Status, View, text_of};
use crate::words::{counted, dollars, from_now};

/// Of the history, on joining.
const ENTRIES_SHOWN: usize = 20;
const RESULT_LINES: usize = 4;
const LINE_CHARS: usize = 160;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Answer,
    User,
    Call,
    Quiet,
    Question,
    Error,
}

#[derive(Default)]
pub struct Transcript {
    pub status: Status,
    pub model: String,
    pub cost_usd: f64,
    pub is_connected: bool,
    /// The end of what is being thought, or of what a tool or a sub-agent is writing.
    pub activity: String,
    /// The text of each message that waits its turn.
    pub queued: BTreeMap<String, String>,
    approvals: Vec<Approval>,
    /// The approval that was shown last, and whether it has been answered here.
    asked: Option<(String, bool)>,
    /// What has been shown of the answer in flight.
    streamed: String,
    has_joined: bool,
    last_tone: Option<Tone>,
    is_mid_line: bool,
    unprinted: Vec<(Tone, String)>,
}

impl Transcript {
    /// What is new to print. It holds no control but newlines and tabs.
    pub fn take(&mut self) -> Vec<(Tone, String)> {
        std::mem::take(&mut self.unprinted)
    }

    /// The approval that a yes or no would answer.
    pub fn question(&self) -> Option<&Approval> {
        self.approvals.first().filter(|approval| self.asked == Some((approval.id.clone(), false)))
    }

    pub fn has_approvals(&self) -> bool {
        !self.approvals.is_empty()
    }

    pub fn mark_answered(&mut self) {
        self.asked.iter_mut().for_each(|(_, is_answered)| *is_answered = true);
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Snapshot { view, entries, text } => self.catch_up(*view, &entries, &text),
            Event::Delta { text } => self.stream(&text),
            Event::Thinking { text } | Event::ToolOutput { text } => self.note_activity(&text),
            Event::Entry { entry } => self.entry(&entry),
            Event::Queued { submission } => {
                drop(self.queued.insert(submission.id, text_of(&submission.content)))
            }
            Event::Settled { submission } => {
                let withdrawn = self.queued.remove(&submission.id).filter(|_| !submission.content.is_empty());
                match withdrawn {
                    Some(text) => self.line(Tone::Quiet, &format!("(not sent: {text})")),
                    None if submission.reason.as_deref() == Some("aborted") => {
                        self.line(Tone::Quiet, "(stopped)")
                    }
                    None => {}
                }
            }
            Event::Status { status, approvals, usage } => {
                (self.status, self.approvals, self.cost_usd) = (status, approvals, usage.cost_usd);
                self.ask();
            }
            Event::Settings { settings } => self.model = settings.model.unwrap_or_default(),
            Event::Child { event } => match *event {
                Event::Delta { text } | Event::Thinking { text } | Event::ToolOutput { text } => {
                    self.note_activity(&text);
                }
                _ => {}
            },
            Event::Deleted | Event::Other => {}
        }
    }

    /// Whole lines, set off from what came before unless they are more of the same.
    pub fn line(&mut self, tone: Tone, text: &str) {
        self.end_line();
        let goes_on = matches!((self.last_tone, tone), (None, _) | (Some(Tone::Call), Tone::Call));
        if !goes_on {
            self.write(tone, "\n");
        }
        self.write(tone, text);
        self.end_line();
        self.last_tone = Some(tone);
    }

    pub fn end_line(&mut self) {
        if self.is_mid_line {
            self.write(Tone::Answer, "\n");
        }
    }

    fn write(&mut self, tone: Tone, text: &str) {
        let text = harmless(text);
        if !text.is_empty() {
            self.is_mid_line = !text.ends_with('\n');
            self.unprinted.push((tone, text));
        }
    }

    fn catch_up(&mut self, view: View, entries: &[Entry], in_flight: &str) {
        let is_first = !std::mem::replace(&mut self.has_joined, true);
        let shown =
            entries.get(entries.len().saturating_sub(if is_first { ENTRIES_SHOWN } else { usize::MAX })..);
        let shown = shown.unwrap_or_default();
        if let Some(earlier) =
            shown.first().map(|entry| entry.seq - 1).filter(|earlier| is_first && *earlier > 0)
        {
            self.line(
                Tone::Quiet,
                &format!("({} not shown)", counted(earlier, "earlier entry", "earlier entries")),
            );
        }
        shown.iter().for_each(|entry| self.entry(entry));
        if is_first && view.last_seq > 0 && view.status != Status::Running {
            let (status, active) = (view.status.name(), from_now(view.updated_at));
            self.line(
                Tone::Quiet,
                &format!("({status}, last active {active}, {} so far)", dollars(view.usage.cost_usd)),
            );
        }
        for task in view.blocked.iter().filter(|_| is_first) {
            self.line(
                Tone::Error,
                &format!("A task is blocked: {}", task.reason.as_deref().unwrap_or(&task.kind)),
            );
        }
        self.show_rest(in_flight);
        let queued = view.submissions.into_iter().filter(|submission| submission.status == "queued");
        self.queued = queued.map(|submission| (submission.id, text_of(&submission.content))).collect();
        (self.status, self.approvals, self.cost_usd) = (view.status, view.approvals, view.usage.cost_usd);
        (self.model, self.is_connected) = (view.model.unwrap_or_default(), true);
        self.ask();
    }

    fn stream(&mut self, more: &str) {
        if self.streamed.is_empty() && !more.is_empty() {
            self.line(Tone::Answer, "");
        }
        self.activity.clear();
        self.streamed.push_str(more);
        self.write(Tone::Answer, more);
    }

    /// Shows what has not been shown yet of an answer's text.
    fn show_rest(&mut self, whole: &str) {
        match whole.strip_prefix(&self.streamed) {
            Some(rest) => self.stream(rest),
            // A restart loses the last second of what was streamed.
            None if self.streamed.starts_with(whole) && !whole.is_empty() => {}
            None => {
                self.streamed.clear();
                self.stream(whole);
            }
        }
    }

    fn note_activity(&mut self, more: &str) {
        self.activity.push_str(more);
        let last_line = self.activity.trim_end().rfind('\n').map_or(0, |newline| newline + 1);
        let start = self.activity.floor_char_boundary(self.activity.len().saturating_sub(LINE_CHARS));
        self.activity.drain(..start.max(last_line));
    }

    fn entry(&mut self, entry: &Entry) {
        let text = text_of(&entry.content);
        self.activity.clear();
        entry.submission.iter().for_each(|id| drop(self.queued.remove(id)));
        match &*entry.kind {
            "user" => {
                let author = entry.author.as_ref().map(|author| format!("{author}: ")).unwrap_or_default();
                self.line(Tone::User, &format!("> {author}{}", text.trim_end().replace('\n', "\n  ")));
            }
            "assistant" => self.answer(entry, &text),
            "tool_result" => self.result(entry, &text),
            "error" => {
                let message = entry.error.as_ref().map_or("something failed", |error| &error.message);
                self.line(Tone::Error, &format!("Error: {message}"));
            }
            "compaction" => self.line(Tone::Quiet, "(earlier messages were summarised for the model)"),
            "reset" => self.line(Tone::Quiet, "(the model starts afresh here)"),
            "rewind" => self.line(Tone::Quiet, "(rewound to an earlier message)"),
            _ => {}
        }
    }

    fn answer(&mut self, entry: &Entry, text: &str) {
        self.show_rest(text);
        self.streamed.clear();
        self.end_line();
        for block in &entry.content {
            if let Block::ToolCall { name, arguments } = block {
                let fields = arguments.iter().map(|(name, value)| format!("{name}: {value}"));
                let call = format!("● {name}({})", fields.collect::<Vec<_>>().join(", "));
                self.line(Tone::Call, &brief(&call, LINE_CHARS));
            }
        }
        match (entry.stopped, entry.aborted, entry.stop.as_deref()) {
            (true, ..) => {}
            (_, true, _) => self.line(Tone::Quiet, "(cut off)"),
            (.., Some("length")) => self.line(Tone::Quiet, "(the model ran out of output)"),
            _ => {}
        }
    }

    fn result(&mut self, entry: &Entry, text: &str) {
        let tone = if entry.is_error { Tone::Error } else { Tone::Quiet };
        let mut lines =
            text.lines().filter(|line| !line.trim().is_empty()).map(|line| brief(line, LINE_CHARS));
        self.end_line();
        if self.last_tone != Some(Tone::Call) {
            self.write(tone, "\n");
        }
        let tool = entry.tool.as_deref().unwrap_or_default();
        self.write(tone, &format!("  └ {tool}: {}\n", lines.next().unwrap_or_default()));
        lines.by_ref().take(RESULT_LINES - 1).for_each(|line| self.write(tone, &format!("    {line}\n")));
        match lines.count() as u64 {
            0 => {}
            more => self.write(tone, &format!("    … {}\n", counted(more, "more line", "more lines"))),
        }
        self.last_tone = Some(Tone::Call);
    }

    fn ask(&mut self) {
        let is_new = |approval: &&Approval| self.asked.as_ref().is_none_or(|(id, _)| *id != approval.id);
        if let Some(Approval { id, tool, arguments }) = self.approvals.first().filter(is_new).cloned() {
            self.line(Tone::Question, &format!("Allow {}?{}", brief(&tool, LINE_CHARS), in_full(&arguments)));
            self.asked = Some((id, false));
        }
    }
}

/// Nothing is left out of what a person approves. The bar keeps a value's lines from passing for other fields.
fn in_full(arguments: &Map<String, Value>) -> String {
    let field = |(name, value): (&String, &Value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned).replace('\r', "␍");
        let value = if value.contains('\n') { format!("\n{value}") } else { format!(" {value}") };
        format!("\n  {}", format!("{name}:{value}").replace('\n', "\n  │ "))
    };
    arguments.iter().map(field).collect()
}
