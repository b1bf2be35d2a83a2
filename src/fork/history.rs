//! Reading a history, whose older part may be in other objects.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Request;
use crate::core::Core;
use crate::state::{Root, read_entry};
use crate::storage::Scan;
use crate::{ConversationId, Entry, Error, Peer, Result, limits};

const DEFAULT_PAGE_LENGTH: usize = 100;

/// Which entries to read. With `before` alone it is the newest before that; otherwise the oldest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub struct PageRequest {
    /// Only entries after this one.
    pub after: Option<u64>,
    /// Only entries before this one.
    pub before: Option<u64>,
    /// At most this many. The default is 100.
    pub limit: Option<usize>,
}

impl PageRequest {
    /// The newest entries.
    pub fn newest(limit: usize) -> Self {
        Self { after: None, before: Some(u64::MAX), limit: Some(limit) }
    }
}

/// Part of a history.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Page {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// If there is more: the `after`, or when reading with `before` alone the `before`, that continues.
    pub next: Option<u64>,
}

impl Core {
    /// The newest entry, and the last inherited one.
    pub fn bounds(&self, of: ConversationId) -> Result<(u64, u64)> {
        let mut state = self.state()?;
        let forked_at = state.root.as_ref().filter(|_| of == ConversationId::ROOT).map_or(0, Root::forked_at);
        Ok((state.head(self.storage(), of)?.last_seq, forked_at))
    }

    pub async fn page(&self, of: ConversationId, request: PageRequest) -> Result<Page> {
        self.state()?.live_root()?;
        let rows = request.limit.unwrap_or(DEFAULT_PAGE_LENGTH);
        if !(1..=limits::PAGE_LENGTH).contains(&rows) {
            return Err(Error::invalid(format!("limit must be from 1 to {}", limits::PAGE_LENGTH)));
        }
        let end = request.before.unwrap_or(u64::MAX).min(self.bounds(of)?.0 + 1);
        let range = request.after.unwrap_or(0).saturating_add(1)..end;
        let backward = request.before.is_some() && request.after.is_none();
        let mut entries =
            self.read(of, range.clone(), Scan { backward, rows, bytes: limits::PAGE_BYTES }).await?;
        let reached = entries.last().map(|entry| entry.seq);
        let next = reached.filter(|seq| if backward { *seq > range.start } else { seq + 1 < range.end });
        if backward {
            entries.reverse();
        }
        Ok(Page { entries, next })
    }

    /// Entries in the order of the scan, from whichever objects hold them.
    pub async fn read(&self, of: ConversationId, range: Range<u64>, mut scan: Scan) -> Result<Vec<Entry>> {
        let ancestry = self
            .state()?
            .root
            .as_ref()
            .filter(|_| of == ConversationId::ROOT)
            .map(|root| root.ancestry.clone());
        let (mut parts, mut first) = (Vec::new(), 1);
        for segment in ancestry.into_iter().flatten().map(Some).chain([None]) {
            let end = segment.as_ref().map_or(u64::MAX, |segment| segment.last + 1);
            parts.push((segment, first.max(range.start)..end.min(range.end)));
            first = end;
        }
        if scan.backward {
            parts.reverse();
        }
        let mut entries = Vec::new();
        for (segment, range) in parts.into_iter().filter(|(_, range)| !range.is_empty()) {
            let expected = range.end - range.start;
            let part: Vec<Entry> = match segment {
                None => self.own_entries(of, range, scan)?,
                Some(segment) => {
                    let bound = |size| u32::try_from(size).unwrap_or(u32::MAX);
                    let (backward, rows, bytes) = (scan.backward, bound(scan.rows), bound(scan.bytes));
                    let request =
                        Request::Entries { incarnation: segment.incarnation, range, backward, rows, bytes };
                    self.call(Peer::Conversation(&segment.conversation), &request).await?
                }
            };
            scan.rows = scan.rows.saturating_sub(part.len());
            scan.bytes = scan.bytes.saturating_sub(part.iter().map(|entry| entry.size().bytes()).sum());
            let is_whole = part.len() as u64 == expected;
            entries.extend(part);
            if !is_whole || scan.rows == 0 || scan.bytes == 0 {
                break;
            }
        }
        Ok(entries)
    }

    pub fn own_entries(&self, of: ConversationId, range: Range<u64>, scan: Scan) -> Result<Vec<Entry>> {
        let range = range.start..range.end.min(crate::storage::SEQ_END);
        let rows = if range.is_empty() { Vec::new() } else { self.storage().entries(of.0, range, scan)? };
        self.config.memory.make_room(rows.iter().map(|(_, bytes)| 2 * bytes.len()).sum());
        Ok(rows.into_iter().map(|(seq, bytes)| read_entry(seq, &bytes)).collect())
    }
}
