//! Reading an export. The conversation does not exist until the last piece has come, and an import that is
//! left unfinished erases itself.

use serde::{Deserialize, Serialize};

use super::line::{Header, Kind, Line};
use super::{set_apart, task_at_rest};
use crate::core::Core;
use crate::fork::Release;
use crate::state::{FORMAT, Head, Imported, Life, Root, keys};
use crate::storage::{LOG_END, SEQ_END, Scan, Write};
use crate::{Conversation, ConversationId, Error, ErrorCode, Id, Result, json, limits, resolve_path};

const NEXT_PIECE_WITHIN_MS: u64 = 5 * 60_000;
/// Live tasks and queued input are all held in memory.
const MOST_LIVE_BYTES: usize = 32 * 1024 * 1024;
const PROGRESS: &str = "import/progress";
/// The start of a line whose end has not come yet.
const UNFINISHED: &str = "import/unfinished";
/// Tasks and queued input wait under this prefix, where nothing can start them.
const WAITING: &str = "import/waiting/";

/// How far an import has got.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ImportProgress {
    /// The cursor to send with the next piece, unless that was the last.
    pub next: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    pieces: u64,
    /// Blank ones included, for messages.
    line_number: u64,
    lines: u64,
    header: Option<Header>,
    /// Its rank among the logs, and its `seq`.
    last_entry: Option<(u32, u64)>,
    live: (usize, usize),
    has_ended: bool,
}

impl Conversation {
    /// Reads the next piece of an [export](Self::export) into this conversation, which must not exist. A piece
    /// may end anywhere. The first has no cursor, and replaces any import that is unfinished. One with a cursor
    /// is safe to send twice.
    ///
    /// After the last piece the conversation exists, and is paused. If the file is refused, nothing is left.
    pub async fn import(&self, cursor: Option<&str>, piece: &[u8], is_last: bool) -> Result<ImportProgress> {
        let core = &self.0;
        let (incarnation, number) = match cursor {
            Some(cursor) => parse_cursor(cursor)?,
            None => (core.begin_import()?, 0),
        };
        let root = core.state()?.root.clone().filter(|root| root.incarnation == incarnation);
        match root.map(|root| root.life) {
            Some(Life::Importing) => core.import_piece(incarnation, number, piece, is_last)?,
            Some(Life::Live) if is_last => {}
            _ => {
                return Err(Error::new(
                    ErrorCode::Conflict,
                    "the import has lapsed or was replaced: start it again",
                ));
            }
        }
        core.storage().flush().await?;
        Ok(ImportProgress { next: (!is_last).then(|| format!("{incarnation}.{}", number.saturating_add(1))) })
    }
}

fn parse_cursor(cursor: &str) -> Result<(Id, u64)> {
    let parts =
        cursor.split_once('.').and_then(|(id, number)| Some((id.parse().ok()?, number.parse().ok()?)));
    parts.ok_or_else(|| Error::invalid("that is not an import's cursor"))
}

impl Core {
    fn begin_import(&self) -> Result<Id> {
        let life = self.state()?.root.as_ref().map(|root| root.life);
        match life {
            None => {}
            Some(Life::Importing) => self.erase()?,
            Some(_) => {
                return Err(Error::new(ErrorCode::Conflict, format!("the id {:?} is in use", self.id)));
            }
        }
        self.commit(|tx| {
            tx.ensure_root()?;
            tx.spawn_housekeeping(&Release::default(), tx.now + NEXT_PIECE_WITHIN_MS)?;
            let root = tx.root_mut()?;
            root.life = Life::Importing;
            Ok(root.incarnation)
        })
    }

    fn import_piece(&self, incarnation: Id, number: u64, piece: &[u8], is_last: bool) -> Result<()> {
        let stored = self.storage().record(PROGRESS)?.map(|bytes| json::decode("the import", bytes));
        let progress: Progress = stored.transpose()?.unwrap_or_default();
        if number != progress.pieces {
            let is_repeated = number < progress.pieces && !is_last;
            return is_repeated
                .then_some(())
                .ok_or_else(|| Error::invalid("the import's pieces are out of order"));
        }
        let read = Reader { progress, writes: Vec::new() }.read(self, incarnation, piece, is_last);
        match read.and_then(|writes| self.storage().write(writes)) {
            Err(error) if error.code == ErrorCode::Storage => Err(error),
            Err(error) => self.erase().and(Err(error)),
            Ok(()) if is_last => {
                self.forget();
                Ok(())
            }
            Ok(()) => self.commit(|tx| {
                tx.spawn_housekeeping(&Release::default(), tx.now + NEXT_PIECE_WITHIN_MS).map(drop)
            }),
        }
    }
}

struct Reader {
    progress: Progress,
    writes: Vec<Write>,
}

impl Reader {
    fn read(mut self, core: &Core, incarnation: Id, piece: &[u8], is_last: bool) -> Result<Vec<Write>> {
        let mut unfinished = core.storage().record(UNFINISHED)?.unwrap_or_default();
        core.config.memory.make_room(2 * (unfinished.len() + piece.len()));
        for part in piece.split_inclusive(|byte| *byte == b'\n') {
            limits::check("the length of a line", unfinished.len() + part.len(), limits::IMPORT_LINE)?;
            let is_whole = part.ends_with(b"\n");
            if is_whole && unfinished.is_empty() {
                self.numbered_line(part)?;
                continue;
            }
            unfinished.reserve_exact(part.len());
            unfinished.extend_from_slice(part);
            if is_whole {
                self.numbered_line(&std::mem::take(&mut unfinished))?;
            }
        }
        if !is_last {
            self.progress.pieces += 1;
            self.put(UNFINISHED.to_owned(), unfinished);
            self.put(PROGRESS.to_owned(), json::encode(&self.progress)?);
            return Ok(self.writes);
        }
        self.numbered_line(&unfinished)?;
        self.finish(core, incarnation)
    }

    fn finish(self, core: &Core, incarnation: Id) -> Result<Vec<Write>> {
        let header = self.progress.header.ok_or_else(|| Error::invalid("the file is empty"))?;
        if !self.progress.has_ended {
            let lines = self.progress.lines;
            return Err(Error::invalid(format!(
                "the file is cut short: it has {lines} lines, and no end line"
            )));
        }
        let waiting = keys::under(WAITING);
        let earlier = core.storage().records(&waiting.start..&waiting.end, Scan::ALL)?;
        let root = Root {
            paused: true,
            children: header.subagents,
            is_end_users: header.end_user || (core.config.is_end_users_id)(&header.id),
            imported: Some(Imported { origin: header.origin, inherited: header.inherited }),
            ..Root::new(incarnation, header.created_at)
        };
        let mut writes =
            vec![Write::DeleteRange(keys::under(keys::IMPORT)), Write::DeleteRange(keys::under(keys::TASKS))];
        writes.extend(earlier.into_iter().map(|(key, value)| Write::Put { key, value }).chain(self.writes));
        for write in &mut writes {
            if let Write::Put { key, .. } = write
                && let Some(own) = key.strip_prefix(WAITING)
            {
                *key = own.to_owned();
            }
        }
        writes.push(Write::Put { key: keys::ROOT.to_owned(), value: json::encode(&root)? });
        Ok(writes)
    }

    fn put(&mut self, key: String, value: Vec<u8>) {
        self.writes.push(Write::Put { key, value });
    }

    fn numbered_line(&mut self, bytes: &[u8]) -> Result<()> {
        self.progress.line_number += 1;
        self.line(bytes).map_err(|error| {
            let code = if error.code == ErrorCode::TooLarge { error.code } else { ErrorCode::Invalid };
            Error::new(code, format!("line {}: {error}", self.progress.line_number))
        })
    }

    fn line(&mut self, bytes: &[u8]) -> Result<()> {
        let text = match std::str::from_utf8(bytes) {
            Ok(text) => text.trim_start_matches('\u{feff}').trim(),
            Err(error) if error.error_len().is_none() => return Err(cut_short()),
            Err(_) => {
                return Err(Error::invalid("it is not UTF-8; was the file saved as UTF-16, or compressed?"));
            }
        };
        if text.is_empty() {
            return Ok(());
        }
        limits::check("the number of its JSON values", limits::json_nodes(bytes), limits::IMPORT_NODES)?;
        match &self.progress.header {
            None => self.progress.header = Some(header(text)?),
            Some(_) if self.progress.has_ended => {
                return Err(Error::invalid("there is more after the end line"));
            }
            Some(Header { subagents, .. }) => self.store(parse(text)?, *subagents)?,
        }
        self.progress.lines += 1;
        Ok(())
    }

    fn store(&mut self, mut line: Line, subagents: u32) -> Result<()> {
        let missing = |field: &str| Error::invalid(format!("it has no valid `{field}`"));
        let of = Some(ConversationId(line.subagent))
            .filter(|of| of.0 <= subagents)
            .ok_or_else(|| missing("subagent"))?;
        let seq = line.seq.filter(|seq| *seq < SEQ_END).ok_or_else(|| missing("seq"));
        let key = line.key.take().filter(|key| !key.contains('\0')).ok_or_else(|| missing("key"));
        let content = line.take_content()?;
        if line.kind == Kind::File {
            return self.file(&key?, seq?, content);
        }
        let content = content.ok_or_else(|| missing("value"));
        match line.kind {
            Kind::Entry => self.entry(of, seq?, content?),
            Kind::Document => {
                let (name, content) = (key?, content?);
                limits::check_name("a document's name", &name)?;
                self.put(keys::document(of, &name, seq?), content);
                Ok(())
            }
            Kind::Task => {
                let key = keys::of(keys::TASKS, key?.parse()?);
                task_at_rest(content?)?.map_or(Ok(()), |task| self.hold_back(&key, task))
            }
            Kind::Record | Kind::File => self.record(key?, content?),
            Kind::End if line.lines == Some(self.progress.lines) => {
                self.progress.has_ended = true;
                Ok(())
            }
            Kind::End => Err(Error::invalid(format!(
                "lines were lost or added: {} came before the end, which counts {}",
                self.progress.lines,
                line.lines.unwrap_or_default()
            ))),
            Kind::Error => Err(Error::invalid("the export failed here, so the file is not whole")),
            Kind::Conversation => Err(Error::invalid("another export starts before this one has ended")),
        }
    }

    fn entry(&mut self, of: ConversationId, seq: u64, value: Vec<u8>) -> Result<()> {
        // The sub-agents' logs come first.
        let place = Some((of.0.wrapping_sub(1), seq));
        if seq == 0 || place <= std::mem::replace(&mut self.progress.last_entry, place) {
            return Err(Error::invalid(format!("entry {seq} is repeated or out of order")));
        }
        self.writes.push(Write::Append { log: of.0, seq, value });
        Ok(())
    }

    fn file(&mut self, path: &str, seq: u64, content: Option<Vec<u8>>) -> Result<()> {
        self.put(keys::file(&resolve_path("/", path)?, seq), json::encode(&content.as_ref().map(Vec::len))?);
        content.into_iter().for_each(|content| self.put(keys::file_content(seq), content));
        Ok(())
    }

    fn record(&mut self, key: String, value: Vec<u8>) -> Result<()> {
        if key.starts_with(keys::TASKS) || set_apart().iter().any(|range| range.contains(&key)) {
            return Err(Error::invalid(format!("a record cannot have the key {key:?}")));
        }
        if key.starts_with(keys::INBOX) {
            return self.hold_back(&key, value);
        }
        if key.starts_with(keys::HEADS)
            && json::decode::<Head>("", &value).is_ok_and(|head| head.last_seq >= SEQ_END)
        {
            return Err(Error::invalid("its `last_seq` is out of range"));
        }
        self.put(key, value);
        Ok(())
    }

    fn hold_back(&mut self, key: &str, value: Vec<u8>) -> Result<()> {
        let (count, bytes) = (self.progress.live.0 + 1, self.progress.live.1 + value.len());
        limits::check("the number of tasks and queued inputs", count, limits::TASKS + limits::INBOX_LENGTH)?;
        limits::check("the size of the tasks and queued inputs", bytes, MOST_LIVE_BYTES)?;
        self.progress.live = (count, bytes);
        self.put(format!("{WAITING}{key}"), value);
        Ok(())
    }
}

fn header(text: &str) -> Result<Header> {
    #[derive(Deserialize)]
    struct Lead {
        #[serde(rename = "type")]
        kind: Kind,
        format: u32,
    }
    let foreign =
        || Error::invalid("it is not the first line of an Everturn export, which has one JSON object a line");
    let lead = serde_json::from_str(text).ok().filter(|lead: &Lead| lead.kind == Kind::Conversation);
    let is_cut = text.starts_with(r#"{"type":"conversation""#) && !text.ends_with('}');
    let Lead { format, .. } = lead.ok_or_else(|| if is_cut { cut_short() } else { foreign() })?;
    if format > FORMAT {
        return Err(Error::invalid(format!(
            "the export has format {format}, and this release reads up to {FORMAT}"
        )));
    }
    let header: Header = parse(text)?;
    limits::check("the number of sub-agents", header.subagents as usize, LOG_END as usize - 1)
        .map(|()| header)
}

fn parse<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| match error.is_eof() {
        true => cut_short(),
        false => {
            Error::invalid(format!("it cannot be read: {}", error.to_string().replace(" at line 1 ", " at ")))
        }
    })
}

fn cut_short() -> Error {
    Error::invalid("it is cut short, so the file is not whole")
}
