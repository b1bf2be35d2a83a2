//! Storage that lives in the process.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem;
use std::ops::Bound::{Excluded, Included};
use std::ops::Range;
use std::rc::Rc;

use futures::future::{self, LocalBoxFuture};

use super::{Scan, Storage, Write};
use crate::Result;

/// Storage in memory, which can also stand in for a disk that loses unflushed writes.
///
/// Clones share the same data.
#[derive(Debug, Clone, Default)]
pub struct MemoryStorage(Rc<RefCell<Tables>>);

#[derive(Debug, Default)]
struct Tables {
    entries: BTreeMap<(u32, u64), Vec<u8>>,
    records: BTreeMap<String, Vec<u8>>,
    /// What each change since the last flush replaced, oldest first.
    undo: Vec<Undo>,
    rows_written: u64,
}

#[derive(Debug)]
enum Undo {
    Entry((u32, u64), Option<Vec<u8>>),
    Record(String, Option<Vec<u8>>),
    Erase(BTreeMap<(u32, u64), Vec<u8>>, BTreeMap<String, Vec<u8>>),
}

impl MemoryStorage {
    /// Discards everything written or erased since [`flush`](Storage::flush) was last called.
    pub fn crash(&self) {
        self.0.borrow_mut().roll_back_to(0);
    }

    /// How many rows have been appended, put or deleted. A failed write and an erase count nothing, and a
    /// crash takes nothing back.
    pub fn rows_written(&self) -> u64 {
        self.0.borrow().rows_written
    }

    /// The writes that would fill empty storage with this data.
    pub fn to_writes(&self) -> Vec<Write> {
        let Tables { entries, records, .. } = &*self.0.borrow();
        let appends =
            entries.iter().map(|(&(log, seq), value)| Write::Append { log, seq, value: value.clone() });
        let puts = records.iter().map(|(key, value)| Write::Put { key: key.clone(), value: value.clone() });
        appends.chain(puts).collect()
    }
}

impl Tables {
    fn apply(&mut self, write: Write) -> Result<()> {
        write.check()?;
        match write {
            Write::Append { log, seq, value } => {
                if self.entries.contains_key(&(log, seq)) {
                    return Err(Write::duplicate(log, seq));
                }
                self.entries.insert((log, seq), value);
                self.undo.push(Undo::Entry((log, seq), None));
            }
            Write::Truncate { log, from } => {
                let removed = self.entries.extract_if((log, from)..=(log, u64::MAX), |_, _| true);
                self.undo.extend(removed.map(|(key, old)| Undo::Entry(key, Some(old))));
            }
            Write::Put { key, value } => {
                let old = self.records.insert(key.clone(), value);
                self.undo.push(Undo::Record(key, old));
            }
            Write::Delete { key } => {
                self.undo.extend(self.records.remove(&key).map(|old| Undo::Record(key, Some(old))));
            }
            Write::DeleteRange(range) if range.is_empty() => {}
            Write::DeleteRange(range) => {
                let removed = self.records.extract_if(range, |_, _| true);
                self.undo.extend(removed.map(|(key, old)| Undo::Record(key, Some(old))));
            }
        }
        Ok(())
    }

    fn roll_back_to(&mut self, mark: usize) {
        for undo in self.undo.drain(mark..).rev() {
            match undo {
                Undo::Entry(key, old) => restore(&mut self.entries, key, old),
                Undo::Record(key, old) => restore(&mut self.records, key, old),
                Undo::Erase(entries, records) => (self.entries, self.records) = (entries, records),
            }
        }
    }
}

fn restore<K: Ord>(table: &mut BTreeMap<K, Vec<u8>>, key: K, old: Option<Vec<u8>>) {
    match old {
        Some(value) => table.insert(key, value),
        None => table.remove(&key),
    };
}

fn take<'a, K>(mut rows: impl DoubleEndedIterator<Item = (K, &'a Vec<u8>)>, scan: Scan) -> Vec<(K, Vec<u8>)> {
    let mut taken = Vec::new();
    let mut bytes = 0;
    while taken.len() < scan.rows
        && let Some((key, value)) = if scan.backward { rows.next_back() } else { rows.next() }
    {
        taken.push((key, value.clone()));
        bytes += value.len();
        if bytes >= scan.bytes {
            break;
        }
    }
    taken
}

impl Storage for MemoryStorage {
    fn entries(&self, log: u32, range: Range<u64>, scan: Scan) -> Result<Vec<(u64, Vec<u8>)>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let tables = self.0.borrow();
        let rows = tables.entries.range((log, range.start)..(log, range.end));
        Ok(take(rows.map(|(&(_, seq), value)| (seq, value)), scan))
    }

    fn record(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.0.borrow().records.get(key).cloned())
    }

    fn records(&self, range: Range<&str>, scan: Scan) -> Result<Vec<(String, Vec<u8>)>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let tables = self.0.borrow();
        let rows = tables.records.range::<str, _>((Included(range.start), Excluded(range.end)));
        Ok(take(rows.map(|(key, value)| (key.clone(), value)), scan))
    }

    fn write(&self, writes: Vec<Write>) -> Result<()> {
        let mut tables = self.0.borrow_mut();
        let mark = tables.undo.len();
        let result = writes.into_iter().try_for_each(|write| tables.apply(write));
        if result.is_err() {
            tables.roll_back_to(mark);
        }
        tables.rows_written += (tables.undo.len() - mark) as u64;
        result
    }

    fn erase(&self) -> Result<()> {
        let tables = &mut *self.0.borrow_mut();
        tables.undo.push(Undo::Erase(mem::take(&mut tables.entries), mem::take(&mut tables.records)));
        Ok(())
    }

    fn flush(&self) -> LocalBoxFuture<'static, Result<()>> {
        self.0.borrow_mut().undo.clear();
        Box::pin(future::ready(Ok(())))
    }
}
