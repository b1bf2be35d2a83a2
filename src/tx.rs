//! A commit being built.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::core::Core;
use crate::document::Edit;
use crate::model::Usage;
use crate::state::record::{Origin, TaskRecord};
use crate::state::{Head, Life, Root, State, keys, no_conversation};
use crate::storage::{LOG_END, Scan, Storage, Write};
use crate::{
    Approval, Block, ConversationId, Document, Entry, EntryKind, Error, ErrorCode, Id, Result, Settings,
    Submission, json, limits,
};

/// Changes to entries, documents and tasks that are stored together or not at all.
///
/// Return an error to discard all of them. Do not carry on after one of its methods has failed.
pub struct Tx<'a> {
    pub(crate) core: &'a Core,
    pub(crate) state: &'a mut State,
    /// The conversation that its methods act on.
    pub(crate) conversation: ConversationId,
    /// The task that is committing, and so owns what is spawned.
    pub(crate) task: Option<Id>,
    pub(crate) origin: Origin,
    pub(crate) now: u64,
    /// Whether `state` has been changed.
    pub(crate) is_dirty: bool,
    pub(crate) is_new: bool,
    pub(crate) edits: BTreeMap<(ConversationId, String), Edit>,
    pub(crate) changes: Vec<(ConversationId, Change)>,
    /// Tasks that may be able to move on.
    pub(crate) unsettled: BTreeSet<Id>,
    pub(crate) cancelled: Vec<Id>,
    pub(crate) started: Vec<Id>,
    ended_drafts: Vec<Id>,
    appends: Vec<Write>,
    /// By key, so that each record is written once however often it changed.
    records: BTreeMap<String, Option<Vec<u8>>>,
    root_changed: bool,
    changed_heads: BTreeSet<ConversationId>,
    /// Each with the approval that it waited for before this commit.
    changed_tasks: BTreeMap<Id, Option<Id>>,
}

/// Something to tell clients once it is stored.
pub(crate) enum Change {
    Entry(Rc<Entry>),
    Queued(Submission),
    Settled(Submission),
    ApprovalRequested(Approval),
    ApprovalClosed(Id),
    Log(crate::LogLevel, String),
    Document { name: String, patch: json_patch::Patch },
}

/// What must happen in memory after a commit.
pub(crate) struct Committed {
    pub changes: Vec<(ConversationId, Change)>,
    pub cancelled: Vec<Id>,
    pub started: Vec<Id>,
    pub ended_drafts: Vec<Id>,
}

impl<'a> Tx<'a> {
    /// The conversation that this acts on.
    pub fn conversation(&self) -> ConversationId {
        self.conversation
    }

    /// Whether this commit creates the conversation.
    pub fn is_new(&self) -> bool {
        self.is_new
    }

    /// The time of this commit, in milliseconds since 1970.
    pub fn now(&self) -> u64 {
        self.now
    }

    /// The `seq` of this conversation's newest entry.
    pub fn last_seq(&mut self) -> Result<u64> {
        Ok(self.head()?.last_seq)
    }

    /// Appends an entry of an extension's own kind, such as `shop.receipt`. The model does not see it.
    pub fn record(&mut self, kind: &str, data: &impl Serialize) -> Result<u64> {
        if !kind.contains('.') {
            return Err(Error::invalid(format!(
                "the entry kind {kind:?} needs a dot, as in \"shop.receipt\""
            )));
        }
        let mut data = serde_json::to_value(data)?;
        self.core.secrets.mask_json(&mut data);
        self.append(Entry { data: Some(data), ..Entry::new(EntryKind::Custom(kind.to_owned()), Vec::new()) })
    }

    /// This conversation's settings, with the defaults filled in.
    pub fn settings(&mut self) -> Result<Rc<Settings>> {
        self.state.settings(self.core.storage(), self.conversation, &self.core.config.defaults)
    }

    /// Changes the settings that this conversation has of its own.
    pub fn configure(&mut self, change: impl FnOnce(&mut Settings) -> Result<()>) -> Result<()> {
        let before = self.document::<Settings>()?;
        let mut own = before.clone();
        change(&mut own)?;
        self.core.check_settings(&before, &own)?;
        self.set_settings(own)
    }

    pub(crate) fn set_settings(&mut self, own: Settings) -> Result<()> {
        if own != self.document()? {
            self.set_document(Settings::NAME, true, serde_json::to_value(&own)?)?;
            self.is_dirty = true;
            self.state.settings.insert(self.conversation, Rc::new(own.or(&self.core.config.defaults)));
        }
        Ok(())
    }

    /// Creates a conversation for a sub-agent. What `settings` leaves unset is as in this conversation,
    /// and it cannot widen this one's `tools`. Its spend counts toward this one's.
    pub fn create_conversation(&mut self, settings: Settings) -> Result<ConversationId> {
        let owner = self.conversation;
        let depth = self.state.lineage(self.core.storage(), owner)?.len();
        limits::check("the depth of sub-agents", depth, limits::SUBAGENT_DEPTH)?;
        let inherited = Settings { max_cost_usd: None, title: None, ..self.document()? };
        let mut own = settings.or(&inherited);
        self.core.check_settings(&inherited, &own)?;
        if let (Some(tools), Some(allowed)) = (&mut own.tools, &self.settings()?.tools) {
            tools.retain(|name| allowed.contains(name));
        }

        let root = self.root_mut()?;
        root.children += 1;
        let conversation = ConversationId(root.children);
        limits::check("the number of sub-agents", conversation.0 as usize, LOG_END as usize - 1)?;
        let mut head = Head::default();
        head.owner = Some(owner);
        self.state.heads.insert(conversation, head);
        self.changed_heads.insert(conversation);
        self.within(conversation, |tx| tx.set_settings(own))?;
        Ok(conversation)
    }

    /// Runs `change` on another conversation of this storage, as part of the same commit.
    pub fn within<T>(
        &mut self,
        other: ConversationId,
        change: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = std::mem::replace(&mut self.conversation, other);
        let result = change(self);
        self.conversation = outer;
        result
    }

    pub(crate) fn new(core: &'a Core, state: &'a mut State) -> Self {
        Self {
            core,
            state,
            conversation: ConversationId::ROOT,
            task: None,
            origin: Origin::default(),
            now: core.host.now(),
            is_dirty: false,
            is_new: false,
            edits: BTreeMap::new(),
            changes: Vec::new(),
            unsettled: BTreeSet::new(),
            cancelled: Vec::new(),
            started: Vec::new(),
            ended_drafts: Vec::new(),
            appends: Vec::new(),
            records: BTreeMap::new(),
            root_changed: false,
            changed_heads: BTreeSet::new(),
            changed_tasks: BTreeMap::new(),
        }
    }

    pub(crate) fn storage(&self) -> &'a dyn Storage {
        self.core.storage()
    }

    pub(crate) fn new_id(&mut self) -> Id {
        self.state.last_id = self.state.last_id.next(self.now, self.core.host.random());
        self.state.last_id
    }

    /// Creates the conversation if there is none.
    pub(crate) fn ensure_root(&mut self) -> Result<()> {
        if self.state.root.is_none() {
            (self.state.root, self.is_new) = (Some(Root::new(self.new_id(), self.now)), true);
            self.root_mut()?;
        }
        if self.state.root.as_ref().is_some_and(|root| root.life == Life::Importing) {
            return Err(Error::new(ErrorCode::Busy, "an import of this id has not finished"));
        }
        self.state.live_root().map(drop)
    }

    pub(crate) fn root_mut(&mut self) -> Result<&mut Root> {
        (self.is_dirty, self.root_changed) = (true, true);
        self.state.root.as_mut().ok_or_else(no_conversation)
    }

    pub(crate) fn head(&mut self) -> Result<&Head> {
        Ok(self.state.head(self.core.storage(), self.conversation)?)
    }

    /// For a change that does not follow from an entry, and so must be written.
    pub(crate) fn head_mut(&mut self) -> Result<&mut Head> {
        self.is_dirty = true;
        self.changed_heads.insert(self.conversation);
        self.state.head(self.core.storage(), self.conversation)
    }

    pub(crate) fn append(&mut self, mut entry: Entry) -> Result<u64> {
        let arguments = entry.calls().flat_map(|call| call.arguments.values());
        let replays = entry.content.iter().filter_map(Block::replay);
        limits::check_nesting("an entry's data", arguments.chain(replays).chain(&entry.data))?;
        let of = self.conversation;
        let head = self.state.head(self.core.storage(), of)?;
        (entry.seq, entry.at) = (head.last_seq + 1, self.now);
        let (seq, value) = (entry.seq, json::encode(&entry)?);
        self.is_dirty = true;
        head.count(&entry, value.len());
        if head.checkpoint_is_due() {
            self.changed_heads.insert(of);
        }
        if let (Some(model), Some(usage)) = (&entry.model, entry.usage) {
            self.charge_owners(model, usage)?;
        }
        self.appends.push(Write::Append { log: of.0, seq, value });
        self.changes.push((of, Change::Entry(Rc::new(entry))));
        Ok(seq)
    }

    /// Counts usage that no entry carries.
    pub(crate) fn charge(&mut self, model: &str, usage: Usage) -> Result<()> {
        if usage == Usage::default() {
            return Ok(());
        }
        self.head_mut()?.spend(model, usage);
        self.charge_owners(model, usage)
    }

    fn charge_owners(&mut self, model: &str, usage: Usage) -> Result<()> {
        for owner in self.state.lineage(self.core.storage(), self.conversation)?.into_iter().skip(1) {
            self.within(owner, |tx| tx.head_mut().map(|head| head.spend(model, usage)))?;
        }
        self.charge_budgets(usage)
    }

    pub(crate) fn insert_task(&mut self, id: Id, task: TaskRecord) {
        self.is_dirty = true;
        self.changed_tasks.entry(id).or_default();
        self.unsettled.insert(id);
        self.state.tasks.insert(id, task);
    }

    pub(crate) fn remove_task(&mut self, id: Id) -> Option<TaskRecord> {
        let task = self.state.tasks.remove(id)?;
        self.is_dirty = true;
        self.changed_tasks.entry(id).or_insert_with(|| task.approval().map(|approval| approval.id));
        Some(task)
    }

    /// Does nothing if the task has ended.
    pub(crate) fn change_task(&mut self, id: Id, change: impl FnOnce(&mut TaskRecord)) {
        if let Some(mut task) = self.remove_task(id) {
            change(&mut task);
            self.insert_task(id, task);
        }
    }

    /// Removes what a task has streamed, and returns it with the usage of its request.
    pub(crate) fn take_draft(&mut self, task: Id) -> (Vec<Block>, Option<(String, Usage)>) {
        let taken = self.core.drafts.borrow().get(&task).map(|draft| (draft.content(), draft.spent.clone()));
        self.end_draft(task);
        taken.unwrap_or_default()
    }

    pub(crate) fn end_draft(&mut self, task: Id) {
        if let Some(draft) = self.core.drafts.borrow().get(&task) {
            self.records.extend(draft.keys(task).map(|key| (key, None)));
            self.ended_drafts.push(task);
        }
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        match self.records.get(key) {
            Some(pending) => pending.as_ref().map(|bytes| json::decode(key, bytes)).transpose(),
            None => self.storage().record(key)?.map(|bytes| json::decode(key, bytes)).transpose(),
        }
    }

    /// The records of a family that this commit has written.
    pub(crate) fn pending(&self, keys: Range<String>) -> impl Iterator<Item = (&String, &Vec<u8>)> {
        self.records.range(keys).filter_map(|(key, value)| Some((key, value.as_ref()?)))
    }

    pub(crate) fn last_record(
        &self,
        prefix: &str,
        range: RangeInclusive<&str>,
    ) -> Result<Option<(String, Vec<u8>)>> {
        // No name holds a control character, so no key lies between the range's end and this.
        let (start, end) = (format!("{prefix}{}", range.start()), format!("{prefix}{}\t", range.end()));
        let last = self.storage().records(&start..&end, Scan::LAST)?.pop();
        Ok(last.and_then(|(key, value)| Some((key.strip_prefix(prefix)?.to_owned(), value))))
    }

    pub(crate) fn put(&mut self, key: String, value: &impl Serialize) -> Result<()> {
        self.put_bytes(key, json::encode(value)?);
        Ok(())
    }

    pub(crate) fn put_bytes(&mut self, key: String, value: Vec<u8>) {
        self.records.insert(key, Some(value));
    }

    pub(crate) fn delete(&mut self, key: String) {
        self.records.insert(key, None);
    }

    /// Works out what follows from the changes, and stores it all. `None` if nothing changed.
    pub(crate) fn write(&mut self) -> Result<Option<Committed>> {
        self.seal_documents()?;
        self.settle_tasks()?;
        while self.advance_inbox()? {
            self.settle_tasks()?;
        }
        if self.root_changed {
            self.put_bytes(keys::ROOT.to_owned(), json::encode(&self.state.root)?);
        }
        for of in std::mem::take(&mut self.changed_heads) {
            let value = self.state.head(self.core.storage(), of)?.checkpoint()?;
            self.put_bytes(keys::head(of), value);
        }
        for (id, before) in std::mem::take(&mut self.changed_tasks) {
            let approval = self.state.tasks.get(id).and_then(TaskRecord::approval);
            if before != approval.map(|approval| approval.id) {
                let requested = approval.cloned().map(Change::ApprovalRequested);
                let changes = before.map(Change::ApprovalClosed).into_iter().chain(requested);
                self.changes.extend(changes.map(|change| (ConversationId::ROOT, change)));
            }
            let value = self.state.tasks.get(id).map(json::encode).transpose()?;
            self.records.insert(keys::of(keys::TASKS, id), value);
        }
        let mut writes = std::mem::take(&mut self.appends);
        writes.extend(std::mem::take(&mut self.records).into_iter().map(|(key, value)| match value {
            Some(value) => Write::Put { key, value },
            None => Write::Delete { key },
        }));
        if writes.is_empty() && self.ended_drafts.is_empty() {
            return Ok(None);
        }
        if !writes.is_empty() {
            self.storage().write(writes)?;
        }
        Ok(Some(Committed {
            changes: std::mem::take(&mut self.changes),
            cancelled: std::mem::take(&mut self.cancelled),
            started: std::mem::take(&mut self.started),
            ended_drafts: std::mem::take(&mut self.ended_drafts),
        }))
    }
}
