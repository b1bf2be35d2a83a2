//! Looks a conversation's stored data over, and rebuilds what follows from the rest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::core::Core;
use crate::model::Usage;
use crate::state::{Head, Root, document, keys, read_entry};
use crate::storage::{SEQ_END, Scan};
use crate::{
    Conversation, ConversationId, Document, Entry, Error, ErrorCode, PageRequest, Result, Settings,
    TaskStatus, json,
};

const STEP: Scan = Scan { backward: false, rows: 1000, bytes: 512 * 1024 };
const STEPS_PER_PAGE: usize = 10;
const BY_HAND: &str = "export the conversation, mend that line, and import it";

/// What one part of a [check](Conversation::check) found.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Checkup {
    /// What is wrong.
    pub findings: Vec<Finding>,
    /// How many entries were read.
    pub entries: u64,
    /// The cursor that continues, unless this is the end.
    pub next: Option<String>,
}

/// Something that is wrong.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// `conversation`, `ancestor`, `task`, `settings`, `document`, `sequence`, `entry` or `checkpoint`.
    pub part: &'static str,
    /// What is wrong, and what can be done.
    pub message: String,
    /// Whether it has been put right.
    pub repaired: bool,
}

/// The sub-agents come first, newest first, since an owner's totals include theirs.
#[derive(Serialize, Deserialize)]
struct Cursor {
    of: ConversationId,
    /// The totals of the entries so far.
    counted: Head,
}

struct Check<'a> {
    core: &'a Core,
    root: Root,
    repair: bool,
    checkup: Checkup,
}

impl Conversation {
    /// Checks the next part of the conversation, or with no cursor its first: that every entry is there and can
    /// be read, that the checkpoints agree with the entries, and that no task is blocked. With `repair`, a wrong
    /// checkpoint is rebuilt. Nothing else is ever changed, and the conversation may go on meanwhile.
    pub async fn check(&self, cursor: Option<&str>, repair: bool) -> Result<Checkup> {
        match self.check_part(cursor, repair).await {
            Err(Error { code: ErrorCode::Unreadable, message }) => {
                let findings = vec![Finding { part: "conversation", message, repaired: false }];
                Ok(Checkup { findings, ..Checkup::default() })
            }
            checkup => checkup,
        }
    }

    async fn check_part(&self, cursor: Option<&str>, repair: bool) -> Result<Checkup> {
        let root = self.0.state()?.live_root()?.clone();
        let mut check = Check { core: &self.0, root, repair, checkup: Checkup::default() };
        let mut cursor = match cursor {
            Some(text) => {
                serde_json::from_str(text).map_err(|_| Error::invalid("that is not a check's cursor"))?
            }
            None => {
                check.tasks()?;
                check.start_of(ConversationId(check.root.children))
            }
        };
        for _ in 0..STEPS_PER_PAGE {
            if check.entries(&mut cursor)? {
                continue;
            }
            check.checkpoint(&cursor)?;
            let Some(earlier) = cursor.of.0.checked_sub(1) else {
                check.ancestors().await;
                return self.0.storage().flush().await.map(|()| check.checkup);
            };
            cursor = check.start_of(ConversationId(earlier));
        }
        self.0.storage().flush().await?;
        Ok(Checkup { next: Some(serde_json::to_string(&cursor)?), ..check.checkup })
    }
}

impl Check<'_> {
    fn note(&mut self, of: ConversationId, part: &'static str, message: &str) {
        let whose = if of == ConversationId::ROOT { String::new() } else { format!("sub-agent {}: ", of.0) };
        let message = self.core.secrets.mask(&(whose + message)).into_owned();
        self.checkup.findings.push(Finding { part, message, repaired: self.repair && part == "checkpoint" });
    }

    fn start_of(&self, of: ConversationId) -> Cursor {
        let mut counted = Head::default();
        counted.last_seq = if of == ConversationId::ROOT { self.root.forked_at() } else { 0 };
        Cursor { of, counted }
    }

    fn tasks(&mut self) -> Result<()> {
        for task in self.core.task_views()?.into_iter().filter(|task| task.status == TaskStatus::Blocked) {
            let (id, kind, reason) = (task.id, task.kind, task.reason.unwrap_or_default());
            let message = format!(
                "the task {id} ({kind}) is blocked: {reason}; deploy code that reads it, or abort it"
            );
            self.note(task.conversation, "task", &message);
        }
        Ok(())
    }

    /// The last entry of each is asked for. An ancestor's own check covers the rest.
    async fn ancestors(&mut self) {
        for segment in self.root.ancestry.clone() {
            let request = PageRequest { after: segment.last.checked_sub(1), before: None, limit: Some(1) };
            let cause = match self.core.page(ConversationId::ROOT, request).await {
                Ok(page) if page.entries.first().is_some_and(|entry| entry.seq == segment.last) => continue,
                Ok(_) => format!("entry {} is missing", segment.last),
                Err(error) => error.message,
            };
            let message = format!("what it inherits from {:?} cannot be read: {cause}", segment.conversation);
            self.note(ConversationId::ROOT, "ancestor", &message);
        }
    }

    /// Returns whether the log may have more.
    fn entries(&mut self, Cursor { of, counted }: &mut Cursor) -> Result<bool> {
        let first = counted.last_seq.saturating_add(1).min(SEQ_END);
        let rows = self.core.storage().entries(of.0, first..SEQ_END, STEP)?;
        let inherited = if *of == ConversationId::ROOT { self.root.inherited() } else { 0 };
        for (seq, bytes) in &rows {
            match (counted.last_seq + 1, seq - 1) {
                (first, last) if first > last => {}
                (first, last) if first == last => {
                    self.note(*of, "sequence", &format!("entry {first} is missing"))
                }
                (first, last) => {
                    self.note(*of, "sequence", &format!("entries {first} to {last} are missing"))
                }
            }
            let entry = json::decode::<Entry>(&format!("entry {seq}"), bytes).unwrap_or_else(|error| {
                self.note(*of, "entry", &format!("{error}; the model does not see it"));
                read_entry(*seq, bytes)
            });
            if *seq > inherited {
                counted.count(&Entry { seq: *seq, ..entry }, 0);
            }
            counted.last_seq = *seq;
        }
        self.checkup.entries += rows.len() as u64;
        Ok(!rows.is_empty())
    }

    fn checkpoint(&mut self, Cursor { of, counted }: &Cursor) -> Result<()> {
        let (storage, names) = (self.core.storage(), self.documents(*of)?);
        let record = storage.record(&keys::head(*of))?;
        let stored = record.as_ref().map(|bytes| json::decode::<Head>("the checkpoint", bytes));
        let kept = stored.clone().and_then(Result::ok).unwrap_or_default();
        let fault = match stored {
            Some(Err(error)) => Some(error.message),
            None if *of != ConversationId::ROOT || !self.root.ancestry.is_empty() => {
                Some("the checkpoint is missing".into())
            }
            _ if kept.last_seq > counted.last_seq => Some(format!(
                "the checkpoint is at entry {}, but the last is {}",
                kept.last_seq, counted.last_seq
            )),
            // Loading it would read all that it is behind by.
            _ if kept.is_overdue(counted.last_seq) => {
                Some(format!("the checkpoint is {} entries behind", counted.last_seq - kept.last_seq))
            }
            _ => disagreement(&Head::load(storage, *of)?, counted, &names)
                .map(|what| format!("the checkpoint has {what}")),
        };
        if let Some(fault) = fault {
            if self.repair {
                self.rebuild(*of, counted, kept, names)?;
            }
            self.note(*of, "checkpoint", &fault);
        }
        Ok(())
    }

    fn rebuild(&self, of: ConversationId, counted: &Head, kept: Head, names: Vec<String>) -> Result<()> {
        let mut head = counted.clone();
        head.owner = kept.owner.or((of != ConversationId::ROOT).then_some(ConversationId::ROOT));
        head.updated_at =
            head.updated_at.max(if head.last_seq <= self.root.inherited() { kept.updated_at } else { 0 });
        for child in (of.0 + 1..=self.root.children).map(ConversationId) {
            let own = Head::load(self.core.storage(), child).ok().filter(|child| child.owner == Some(of));
            own.iter().flat_map(|child| &child.usage).for_each(|(model, usage)| head.spend(model, *usage));
        }
        // Summaries and the like are paid for with no entry, so the higher figure is the truer.
        for (model, usage) in kept.usage {
            let own = head.usage.entry(model).or_default();
            *own = if usage.tokens() > own.tokens() { usage } else { *own };
        }
        // Whether forks inherit a document is put right when it is next written.
        let is_inherited = |name: &str| kept.documents.get(name).copied().unwrap_or(name == Settings::NAME);
        head.documents = names.into_iter().map(|name| (name.clone(), is_inherited(&name))).collect();
        self.core.commit(|tx| {
            tx.state.heads.insert(of, head);
            tx.within(of, |tx| tx.head_mut().map(drop))
        })?;
        self.core.config.cache.forget(self.core.instance);
        Ok(())
    }

    /// Reads the newest version of each, and returns their names.
    fn documents(&mut self, of: ConversationId) -> Result<Vec<String>> {
        let (storage, mut range, mut names) =
            (self.core.storage(), keys::under(&keys::documents(of)), Vec::new());
        while let Some((key, _)) = storage.records(&range.start..&range.end, Scan::LAST)?.pop() {
            let Some((_, name, _)) = keys::document_in(&key) else {
                range.end = key;
                continue;
            };
            let value = document::stored(storage, of, name, SEQ_END);
            match value.and_then(|value| {
                if name == Settings::NAME { document::typed(value).map(Some) } else { Ok(None) }
            }) {
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => self.note(of, "document", &format!("the document {error}; {BY_HAND}")),
                // With no providers, the configuration is what is wrong.
                Ok(Some(own)) if of == ConversationId::ROOT && !self.core.config.providers.is_empty() => {
                    if let Err(error) = self.core.check_settings(&Settings::default(), &own) {
                        self.note(
                            of,
                            "settings",
                            &format!("its settings no longer fit the configuration: {error}"),
                        );
                    }
                }
                Ok(_) => {}
            }
            range.end = keys::document(of, name, 0);
            names.push(name.to_owned());
        }
        Ok(names)
    }
}

fn disagreement(loaded: &Head, counted: &Head, documents: &[String]) -> Option<&'static str> {
    let tokens = |usage: &BTreeMap<String, Usage>, model: &str| usage.get(model).map_or(0, Usage::tokens);
    if loaded.epoch != counted.epoch {
        Some("the wrong start for the model's context")
    } else if counted.usage.keys().any(|model| tokens(&loaded.usage, model) < tokens(&counted.usage, model)) {
        Some("less usage than the entries")
    } else if documents.iter().any(|name| !loaded.documents.contains_key(name)) {
        Some("lost track of a document")
    } else {
        None
    }
}
