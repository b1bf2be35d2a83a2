//! Writing an export. It only reads storage, and all that it must remember between pages is in the cursor.
//!
//! What can still change comes first, and must stand still while it is read. The history and the files
//! follow, up to the entry that was then the newest, so the conversation may go on meanwhile.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::line::{Header, Kind, Line};
use super::{set_apart, task_at_rest};
use crate::core::Core;
use crate::fork::Request;
use crate::json::{self, Raw};
use crate::state::{FORMAT, Root, document, family, keys, no_conversation};
use crate::storage::{LOG_END, SEQ_END, Scan};
use crate::{Conversation, ConversationId, Document, Error, ErrorCode, Id, Peer, Result, Settings};

const PAGE_BYTES: usize = 1024 * 1024;
const STEP: Scan = Scan { backward: false, rows: 1000, bytes: 256 * 1024 };
/// A host may limit how many other objects one request calls.
const CALLS_PER_PAGE: usize = 200;

/// Part of an export.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExportPage {
    /// Whole lines of JSON.
    pub lines: Vec<u8>,
    /// The cursor that continues, unless this is the end. It is one line of text.
    pub next: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    incarnation: Id,
    fingerprint: u64,
    last_seq: u64,
    subagents: u32,
    lines: u64,
    place: Place,
}

/// Each has the key or the `seq` to go on from.
#[derive(Clone, Serialize, Deserialize)]
enum Place {
    Documents(String),
    Records(String),
    Subagent(u32, u64),
    Entries(u64),
    Files(String),
    End,
}

struct Export<'a> {
    core: &'a Core,
    root: Root,
    cursor: Cursor,
    page: Vec<u8>,
    calls: usize,
}

impl Conversation {
    /// The next page of an export, or with no cursor its first. The pages together are one file, which holds
    /// the conversation as it was at one moment, with all that a fork inherits, and with secrets masked.
    ///
    /// It writes nothing, and works on a conversation that cannot be loaded. It fails with
    /// [`ErrorCode::Conflict`] if the conversation changes between the pages that hold its state: start again.
    pub async fn export(&self, cursor: Option<&str>) -> Result<ExportPage> {
        let (root, damage) = self.0.root_as_far_as_known()?;
        let mut export = match cursor {
            Some(cursor) => Export::resume(&self.0, root, cursor)?,
            None => Export::begin(&self.0, root, damage)?,
        };
        while export.has_room() {
            if let Place::End = export.cursor.place {
                export.push(Line { kind: Kind::End, lines: Some(export.cursor.lines), ..Line::default() })?;
                return Ok(ExportPage { lines: export.page, next: None });
            }
            export.cursor.place = export.step().await?;
        }
        Ok(ExportPage { next: Some(serde_json::to_string(&export.cursor)?), lines: export.page })
    }
}

impl Core {
    /// A root that cannot be read is replaced by an empty one, with the cause.
    fn root_as_far_as_known(&self) -> Result<(Root, Option<String>)> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let bytes = self.storage().record(keys::ROOT)?.ok_or_else(no_conversation)?;
        match json::decode::<Root>("the conversation's own record", &bytes) {
            Ok(root) => root.check_live().map(|()| (root, None)),
            Err(error) => {
                let format = json::decode("", &bytes).map_or(FORMAT, |Versioned { format }| format);
                Ok((Root { format, ..Root::new(Id::default(), 0) }, Some(error.message)))
            }
        }
    }

    /// The newest entry that is stored here, and a digest that any progress of the conversation changes.
    fn fingerprint(&self) -> Result<(u64, u64)> {
        let (storage, mut digest) = (self.storage(), Xxh3::new());
        let last_seq = storage.entries(0, 0..SEQ_END, Scan::LAST)?.pop().map_or(0, |(seq, _)| seq);
        digest.update(&last_seq.to_le_bytes());
        digest.update(&storage.record(&keys::head(ConversationId::ROOT))?.unwrap_or_default());
        for (id, record) in family(storage, keys::TASKS)?.into_iter().chain(family(storage, keys::INBOX)?) {
            digest.update(id.to_string().as_bytes());
            digest.update(&record);
        }
        Ok((last_seq, digest.digest()))
    }

    fn last_subagent(&self) -> Result<u32> {
        let heads = keys::under(keys::HEADS);
        let last = self.storage().records(&heads.start..&heads.end, Scan::LAST)?.pop();
        Ok(last.and_then(|(key, _)| keys::head_in(&key)).map_or(0, |of| of.0))
    }
}

impl<'a> Export<'a> {
    fn begin(core: &'a Core, root: Root, damage: Option<String>) -> Result<Self> {
        let (last_seq, fingerprint) = core.fingerprint()?;
        let last_seq = last_seq.max(root.forked_at());
        let subagents = root.children.max(core.last_subagent()?).min(LOG_END - 1);
        let header = Header {
            kind: Kind::Conversation,
            format: root.format,
            id: core.secrets.mask(&core.id).into_owned(),
            created_at: root.created_at,
            origin: root.origin(),
            inherited: root.inherited(),
            last_seq,
            subagents,
            end_user: core.is_end_users(&root)?,
            damage,
        };
        let place = Place::Documents(keys::documents(ConversationId::ROOT));
        let cursor =
            Cursor { incarnation: root.incarnation, fingerprint, last_seq, subagents, lines: 0, place };
        let mut export = Self { core, root, cursor, page: Vec::new(), calls: 0 };
        export.push(header).map(|()| export)
    }

    fn resume(core: &'a Core, root: Root, cursor: &str) -> Result<Self> {
        let cursor: Cursor =
            serde_json::from_str(cursor).map_err(|_| Error::invalid("that is not an export's cursor"))?;
        if cursor.incarnation != root.incarnation {
            return Err(Error::new(
                ErrorCode::Gone,
                "the conversation was deleted while it was being exported",
            ));
        }
        let export = Self { core, root, cursor, page: Vec::new(), calls: 0 };
        if let Place::Documents(_) | Place::Records(_) | Place::Subagent(..) = export.cursor.place {
            export.check_unchanged()?;
        }
        Ok(export)
    }

    fn check_unchanged(&self) -> Result<()> {
        if self.core.fingerprint()?.1 == self.cursor.fingerprint {
            return Ok(());
        }
        let message =
            "the conversation changed while its state was being exported: try again, or pause it first";
        Err(Error::new(ErrorCode::Conflict, message))
    }

    fn has_room(&self) -> bool {
        self.page.len() < PAGE_BYTES && self.calls < CALLS_PER_PAGE
    }

    fn push(&mut self, line: impl Serialize) -> Result<()> {
        // Doubling the page for the last byte of a large line would take three times its size.
        let length = json::length(&line)?;
        if length > PAGE_BYTES {
            self.page.reserve_exact(length + STEP.bytes);
        }
        serde_json::to_writer(&mut self.page, &line)?;
        self.page.push(b'\n');
        self.cursor.lines = self.cursor.lines.saturating_add(1);
        Ok(())
    }

    fn push_json(&mut self, line: Line, value: Vec<u8>) -> Result<()> {
        self.push(line.masking_key(&self.core.secrets).holding_json(value, &self.core.secrets))
    }

    async fn step(&mut self) -> Result<Place> {
        match self.cursor.place.clone() {
            Place::Documents(from) => self.documents(from).await,
            Place::Records(from) => self.records(&from),
            Place::Subagent(log, _) if log > self.cursor.subagents => Ok(Place::Entries(1)),
            Place::Subagent(log, from) => {
                let rows = self.core.storage().entries(log, from..SEQ_END, STEP)?;
                let next = self.push_entries(log, rows)?;
                Ok(next.map_or(Place::Subagent(log.saturating_add(1), 0), |next| Place::Subagent(log, next)))
            }
            Place::Entries(from) => self.entries(from).await,
            Place::Files(from) => self.files(from).await,
            Place::End => Ok(Place::End),
        }
    }

    async fn documents(&mut self, from: String) -> Result<Place> {
        let end = keys::under(&keys::documents(ConversationId::ROOT)).end;
        let (versions, next) = self.core.merged_versions(&self.root.ancestry, from..end).await?;
        if !self.root.ancestry.is_empty() {
            self.calls += self.root.ancestry.len();
            self.check_unchanged()?;
        }
        versions.into_iter().try_for_each(|(key, value)| self.record(&key, value))?;
        Ok(next.map_or(Place::Records(String::new()), Place::Documents))
    }

    fn records(&mut self, from: &str) -> Result<Place> {
        let gap = set_apart().into_iter().find(|gap| from < gap.end.as_str());
        let end = gap.as_ref().map_or(keys::END, |gap| &gap.start);
        let rows = if from < end { self.core.storage().records(from..end, STEP)? } else { Vec::new() };
        let rows = document::expanded(self.core.storage(), rows, STEP.bytes)?;
        let next = rows.last().map(|(last, _)| keys::after(last)).or(gap.map(|gap| gap.end));
        rows.into_iter().try_for_each(|(key, value)| self.record(&key, value))?;
        Ok(next.map_or(Place::Subagent(1, 0), Place::Records))
    }

    fn record(&mut self, key: &str, value: Vec<u8>) -> Result<()> {
        if let Some((of, name, seq)) = keys::document_in(key) {
            // A fork's first settings hold for the entries that it inherited too, so no fork of it can shed them.
            let is_first =
                of == ConversationId::ROOT && name == Settings::NAME && seq <= self.root.forked_at();
            let line = Line::new(Kind::Document, Some(name), Some(if is_first { 0 } else { seq }));
            return self.push_json(Line { subagent: of.0, ..line }, value);
        }
        match key.strip_prefix(keys::TASKS) {
            Some(id) => task_at_rest(value)?
                .map_or(Ok(()), |task| self.push_json(Line::new(Kind::Task, Some(id), None), task)),
            None => self.push_json(Line::new(Kind::Record, Some(key), None), value),
        }
    }

    async fn entries(&mut self, from: u64) -> Result<Place> {
        let end = self.cursor.last_seq.saturating_add(1).min(SEQ_END);
        let rows = match self.root.ancestry.iter().find(|segment| from <= segment.last) {
            None if from >= end => Vec::new(),
            None => self.core.storage().entries(0, from..end, STEP)?,
            Some(holder) => {
                let (range, rows, bytes) = (from..holder.last + 1, STEP.rows as u32, STEP.bytes as u32);
                let request =
                    Request::Entries { incarnation: holder.incarnation, range, backward: false, rows, bytes };
                let entries: Vec<Raw> =
                    self.core.call(Peer::Conversation(&holder.conversation), &request).await?;
                self.calls += 1;
                if entries.is_empty() {
                    return Ok(Place::Entries(holder.last + 1));
                }
                entries.iter().map(numbered).collect::<Result<_>>()?
            }
        };
        Ok(self
            .push_entries(0, rows)?
            .map_or_else(|| Place::Files(keys::files_under("/").start), Place::Entries))
    }

    /// Returns the `seq` after the last.
    fn push_entries(&mut self, subagent: u32, rows: Vec<(u64, Vec<u8>)>) -> Result<Option<u64>> {
        let next = rows.last().map(|(seq, _)| seq + 1);
        self.core.config.memory.make_room(rows.iter().map(|(_, entry)| 2 * entry.len()).sum());
        for (seq, entry) in rows {
            self.push_json(Line { subagent, ..Line::new(Kind::Entry, None, Some(seq)) }, entry)?;
        }
        Ok(next)
    }

    async fn files(&mut self, from: String) -> Result<Place> {
        let (versions, next) =
            self.core.merged_versions(&self.root.ancestry, from..keys::files_under("/").end).await?;
        self.calls += self.root.ancestry.len();
        for (key, size) in versions {
            let Some((path, seq)) = keys::file_in(&key).filter(|(_, seq)| *seq <= self.cursor.last_seq)
            else {
                continue;
            };
            let line = Line::new(Kind::File, Some(path), Some(seq)).masking_key(&self.core.secrets);
            let content = if size == b"null" { None } else { self.content(seq).await? };
            self.push(match content {
                Some(content) => line.holding_bytes(&content, &self.core.secrets),
                None => line,
            })?;
            if !self.has_room() {
                return Ok(Place::Files(keys::after(&key)));
            }
        }
        Ok(next.map_or(Place::End, Place::Files))
    }

    async fn content(&mut self, seq: u64) -> Result<Option<Vec<u8>>> {
        let Some(holder) = self.root.ancestry.iter().find(|segment| seq <= segment.last) else {
            return self.core.storage().record(&keys::file_content(seq));
        };
        self.calls += 1;
        let request = Request::FileContent { incarnation: holder.incarnation, seq };
        let content: String = self.core.call(Peer::Conversation(&holder.conversation), &request).await?;
        Ok(Some(STANDARD.decode(content)?))
    }
}

fn numbered(entry: &Raw) -> Result<(u64, Vec<u8>)> {
    #[derive(Deserialize)]
    struct Numbered {
        seq: u64,
    }
    let Numbered { seq } = json::decode("an inherited entry", entry.get())?;
    Ok((seq, entry.get().into()))
}
