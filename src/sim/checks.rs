//! The harness's promises, checked against what storage, clients, tools and the model saw.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::ops::Range;
use std::rc::Rc;

use futures::FutureExt;
use serde_json::{Value, json};

use super::object::Object;
use super::{Asked, World, fail, passed};
use crate::model::Usage;
use crate::state::{family, keys, read_entry};
use crate::storage::{SEQ_END, Scan, Storage, Write};
use crate::{
    Conversation, ConversationId, Cx, EntryKind, ErrorCode, Extension, Status, TaskStatus, TaskView, View,
    Wake, json,
};

/// The second that is promised, and the time that a flush takes.
const TEXT_STORED_WITHIN_MS: u64 = 1000;
/// A response's usage is flushed by then, unless a hook holds it up.
const USAGE_STORED_WITHIN_MS: u64 = 100;

/// What has been seen of one object since it was last erased.
#[derive(Default)]
pub struct Seen {
    pub events: Vec<Value>,
    pub is_deleted: bool,
    /// Its model requests, by their place among all.
    pub requests: Vec<usize>,
    acknowledged: BTreeSet<String>,
    /// The entries and the endings that submissions have had.
    landed: BTreeSet<String>,
    /// By log.
    last_seq: BTreeMap<u32, u64>,
    /// By log and id: the stored calls that have no result yet, and the key of each that has run.
    open_calls: BTreeMap<(u32, String), Option<String>>,
    /// The key of each call that a task made and that has run.
    nested_calls: BTreeSet<String>,
    /// The pieces of the answer in flight, with the times at which they were shown.
    shown: Vec<(u64, String)>,
    has_storage_failed: bool,
}

impl World {
    pub(super) fn watch_tools(&self, extension: &mut Extension) {
        for tool in &mut extension.tools {
            let tool = Rc::make_mut(tool);
            let (world, run, is_replay_safe) = (self.clone(), Rc::clone(&tool.run), tool.replay_safe);
            tool.run = Rc::new(move |cx, arguments| {
                world.client(cx.conversation_id()).0.check_tool_run(&cx, is_replay_safe);
                run(cx, arguments)
            });
        }
    }

    pub(super) fn story(&self) -> String {
        const LAST: Scan = Scan { rows: 12, ..Scan::LAST };
        let mut story = format!("Faults:\n  {}\n", self.0.faults.log.borrow().join("\n  "));
        for object in self.objects() {
            let _ = writeln!(story, "Flushed in {}, which wakes {:?}:", object.name, object.wake.get());
            let entries = object.flushed.entries(0, 0..SEQ_END, LAST).unwrap_or_default();
            let tasks = family(&object.flushed, keys::TASKS).unwrap_or_default();
            for row in entries.iter().rev().map(|row| &row.1).chain(tasks.iter().map(|row| &row.1)) {
                let _ = writeln!(story, "  {:.400}", String::from_utf8_lossy(row));
            }
        }
        story
    }
}

impl Object {
    fn require(&self, promise: bool, broken: impl FnOnce() -> String) {
        if !promise {
            fail(format!("in {}, {}", self.name, broken()));
        }
    }

    pub fn acknowledge(&self, id: &str) {
        self.seen.borrow_mut().acknowledged.insert(id.to_owned());
    }

    /// Is given each commit as it is flushed. `None` erases everything.
    pub fn check_commit(&self, commit: Option<&[Write]>) {
        let mut seen = self.seen.borrow_mut();
        let may_shrink = seen.is_deleted || seen.last_seq.is_empty();
        let shrinks = commit.is_none_or(|writes| writes.iter().any(|w| matches!(w, Write::Truncate { .. })));
        self.require(may_shrink || !shrinks, || "history was removed, and nobody had deleted it".into());
        let Some(writes) = commit else {
            *seen = Seen { events: std::mem::take(&mut seen.events), ..Seen::default() };
            return;
        };
        // A file may have been edited, so what is imported is remembered but not judged.
        let is_import = writes.iter().any(|write| match write {
            Write::Put { key, .. } | Write::DeleteRange(Range { start: key, .. }) => {
                key.starts_with(keys::IMPORT)
            }
            _ => false,
        });
        for write in writes {
            match write {
                Write::Append { log, seq, value } => {
                    self.check_entry(&mut seen, *log, *seq, value, is_import)
                }
                Write::Put { key, .. } if key.starts_with(keys::SUBMISSIONS) => {
                    self.require(seen.landed.insert(key.clone()) || is_import, || {
                        format!("{key} was settled twice")
                    });
                }
                _ => {}
            }
        }
    }

    fn check_entry(&self, seen: &mut Seen, log: u32, seq: u64, value: &[u8], is_import: bool) {
        let last = seen.last_seq.insert(log, seq);
        self.require(is_import || last.is_none_or(|last| seq == last + 1), || {
            format!("entry {seq} follows {last:?}")
        });
        let entry = read_entry(seq, value);
        if let Some(id) = &entry.submission {
            let is_new = seen.landed.insert(format!("{log} {:?} {id}", entry.kind));
            self.require(is_import || is_new, || format!("the input {id} was stored twice"));
        }
        match entry.kind {
            EntryKind::ToolResult => {
                let call = seen.open_calls.remove(&(log, entry.call_id.unwrap_or_default()));
                self.require(is_import || call.is_some(), || format!("result {seq} answers no open call"));
            }
            EntryKind::Error | EntryKind::Custom(_) => {}
            _ => {
                let open = seen.open_calls.keys().find(|(of, _)| *of == log);
                self.require(is_import || open.is_none(), || {
                    format!("entry {seq} came before the result of {open:?}")
                });
                seen.open_calls.retain(|(of, _), _| *of != log);
                seen.open_calls.extend(entry.calls().map(|call| ((log, call.id.clone()), None)));
                if log == 0 {
                    seen.shown.clear();
                }
            }
        }
    }

    fn check_tool_run(&self, cx: &Cx, is_replay_safe: bool) {
        let call = cx.core().state().ok().and_then(|state| state.tasks.get(cx.task_id())?.call_id.clone());
        let (key, mut seen) = (cx.idempotency_key(), self.seen.borrow_mut());
        let Some(call) = call else {
            let may_run = seen.nested_calls.insert(key) || is_replay_safe;
            return self.require(may_run, || "a nested call ran twice, and is not replay-safe".into());
        };
        let run = seen.open_calls.get_mut(&(cx.conversation().0, call.clone()));
        self.require(run.is_some(), || format!("{call} ran before its intent was flushed"));
        if let Some(earlier) = run.and_then(|run| run.replace(key.clone())) {
            self.require(is_replay_safe, || format!("{call} ran twice, and is not replay-safe"));
            self.require(earlier == key, || format!("{call} ran again under another key"));
        }
    }

    /// Passes an event on to watchers, who must be shown only what is flushed.
    pub fn show(&self, event: Value) {
        self.check_event(&event, ConversationId::ROOT);
        self.seen.borrow_mut().events.push(event);
        self.world.0.changed.ring();
    }

    fn check_event(&self, event: &Value, of: ConversationId) {
        let field = |pointer| event.pointer(pointer).unwrap_or(&Value::Null);
        let is_root = of == ConversationId::ROOT;
        let is_stored = match field("/type").as_str().unwrap_or_default() {
            "child" => {
                let of = passed(serde_json::from_value(field("/conversation").clone()));
                return self.check_event(field("/event"), of);
            }
            "delta" if is_root => {
                let text = field("/text").as_str().unwrap_or_default().to_owned();
                return self.seen.borrow_mut().shown.push((self.world.now(), text));
            }
            "entry" => {
                if is_root && field("/entry/kind") == "assistant" {
                    self.seen.borrow_mut().shown.clear();
                }
                let seq = field("/entry/seq").as_u64().unwrap_or_default();
                let stored = passed(self.flushed.entries(of.0, seq..seq + 1, Scan::LAST)).pop();
                stored.is_some_and(|(_, bytes)| json::decode("", bytes).as_ref() == Ok(field("/entry")))
            }
            kind @ ("queued" | "settled") if is_root => {
                let stored = self.still().submission(field("/submission/id").as_str().unwrap_or_default());
                stored.is_ok_and(|stored| kind == "queued" || json!(stored) == *field("/submission"))
            }
            _ => true,
        };
        let seen = self.seen.borrow();
        let is_gone = seen.is_deleted || (seen.last_seq.is_empty() && self.flushed.to_writes().is_empty());
        self.require(is_stored || is_gone, || format!("clients were shown what is not stored: {event}"));
    }

    pub fn note_storage_fault(&self) {
        self.seen.borrow_mut().has_storage_failed = true;
        self.excuse_latest_usage();
    }

    pub fn check_crash(&self) {
        self.excuse_latest_usage();
        let (mut seen, now) = (self.seen.borrow_mut(), self.world.now());
        let shown = std::mem::take(&mut seen.shown).into_iter();
        let due: String =
            shown.filter(|(at, _)| at + TEXT_STORED_WITHIN_MS < now).map(|(_, text)| text).collect();
        if !due.is_empty() && !seen.has_storage_failed && !seen.is_deleted {
            let snapshot = self.still().snapshot(Some(SEQ_END)).now_or_never().and_then(Result::ok);
            let is_kept = snapshot.is_some_and(|snapshot| snapshot.text.starts_with(&due));
            self.require(is_kept, || format!("a crash lost text that was shown over a second before: {due}"));
        }
    }

    /// A fault loses the usage that a provider has just reported, and the harness can only estimate it.
    fn excuse_latest_usage(&self) {
        let config = self.world.config();
        let has_hooks = config.extensions.iter().any(|e| e.after_response.len() + e.before_finish.len() > 0);
        let since = if has_hooks { 0 } else { self.world.now() - USAGE_STORED_WITHIN_MS };
        for asked in self.world.0.models.asked.borrow_mut().iter_mut() {
            if asked.conversation == self.name && asked.closed_at.is_none_or(|at| at >= since) {
                asked.is_accountable = false;
            }
        }
    }

    /// Is called when nothing runs any more.
    pub fn check_end(&self) {
        let conversation = self.still();
        let view = match conversation.view(ConversationId::ROOT) {
            Ok(view) => view,
            Err(error) if error.code == ErrorCode::NotFound => {
                let is_clean = self.flushed.to_writes().is_empty() && self.wake.get() == Wake::Never;
                return self.require(is_clean, || "data or a wake-up is left of no conversation".into());
            }
            Err(error) => {
                let pins = passed(family(&self.flushed, keys::PINS));
                let is_kept = error.code == ErrorCode::Gone && !pins.is_empty();
                return self
                    .require(is_kept && self.wake.get() == Wake::Never, || format!("at rest, {error}"));
            }
        };
        let tasks = passed(conversation.tasks());
        self.check_work(&conversation, &view, &tasks);
        self.check_wake(&view, &tasks);
        // A run counts the request that a crash cut off when it goes on, which a pause puts off.
        if tasks.iter().all(|task| task.interruptions == 0) {
            self.check_spend(view.usage);
        }
    }

    fn check_work(&self, conversation: &Conversation, view: &View, tasks: &[TaskView]) {
        let seen = self.seen.borrow();
        for id in &seen.acknowledged {
            let submission = conversation.submission(id);
            self.require(submission.is_ok(), || format!("the acknowledged input {id} is lost"));
            let is_held = matches!(view.status, Status::Waiting | Status::Paused);
            let is_settled = submission.is_ok_and(|submission| submission.is_settled());
            self.require(is_settled || is_held, || format!("the input {id} never settled"));
        }
        let is_live = |id| tasks.iter().any(|task| task.id == id);
        for task in tasks {
            let has_a_reason = match task.status {
                TaskStatus::Running => false,
                TaskStatus::Waiting => {
                    task.until.is_some()
                        || task.signal.is_some()
                        || task.waits_for.iter().any(|id| is_live(*id))
                }
                TaskStatus::Paused => view.status == Status::Paused,
                TaskStatus::Stopping => tasks.iter().any(|child| child.owner == Some(task.id)),
                TaskStatus::Blocked => true,
            };
            self.require(has_a_reason && task.owner.is_none_or(is_live), || format!("{task:?} is stuck"));
        }
        for (_, call) in seen.open_calls.keys() {
            let has_task = tasks.iter().any(|task| task.call_id.as_ref() == Some(call));
            self.require(has_task, || format!("{call} has no result"));
        }
        for (task, _) in passed(family(&self.flushed, keys::DRAFTS)) {
            self.require(is_live(task), || format!("streamed text is left of the task {task}"));
        }
    }

    fn check_wake(&self, view: &View, tasks: &[TaskView]) {
        let deadline =
            tasks.iter().filter_map(|task| task.until).min().filter(|_| view.status != Status::Paused);
        let (wake, needed) = (self.wake.get(), deadline.map_or(Wake::Never, Wake::At));
        self.require(wake == needed || !view.blocked.is_empty(), || {
            format!("the stored wake-up is {wake:?}, and should be {needed:?}")
        });
    }

    fn check_spend(&self, counted: Usage) {
        let (asked, seen) = (self.world.0.models.asked.borrow(), self.seen.borrow());
        let all = || seen.requests.iter().filter_map(|index| asked.get(*index));
        let input_tokens: u64 = all().map(|asked| asked.billed.input_tokens).sum();
        let mut known = Usage::default();
        for asked in all().filter(|asked| asked.is_accountable) {
            known += asked.billed;
            // A cap cannot bound a request that was in flight when it was set.
            let is_unbounded = |other: &Asked| other.cap != asked.cap && other.closed_at >= Some(asked.at);
            let is_within = asked.cap.is_none_or(|cap| known.cost_usd <= cap)
                || all().any(|other| other.at <= asked.at && is_unbounded(other));
            self.require(is_within, || {
                format!("${} was billed under a cap of {:?}", known.cost_usd, asked.cap)
            });
        }
        let is_counted = counted.input_tokens >= input_tokens
            && counted.output_tokens >= known.output_tokens
            && counted.cost_usd >= known.cost_usd * (1.0 - 1e-9);
        self.require(is_counted, || {
            format!("{counted:?} is counted, but {input_tokens} input tokens and {known:?} were billed")
        });
    }
}
