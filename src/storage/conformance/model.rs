//! The plainest reading of the [`Storage`] contract, and an adapter held against it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::ops::Range;
use std::rc::Rc;

use crate::storage::{LOG_END, SEQ_END, Scan, Storage, Write};
use crate::{Error, Result};

#[derive(Clone, Default)]
pub struct Model {
    entries: BTreeMap<(u32, u64), Rc<[u8]>>,
    records: BTreeMap<String, Rc<[u8]>>,
    /// Every log that was ever written to, even in vain.
    logs: BTreeSet<u32>,
}

impl Model {
    /// The state after `writes`, or nothing if they must be refused.
    fn after(&self, writes: &[Write]) -> Option<Self> {
        let mut next = self.clone();
        for write in writes {
            match write {
                Write::Append { log, seq, value } => {
                    let taken = next.entries.insert((*log, *seq), value.as_slice().into()).is_some();
                    if taken || *log >= LOG_END || *seq >= SEQ_END {
                        return None;
                    }
                }
                Write::Truncate { log, from } => next.entries.retain(|at, _| at.0 != *log || at.1 < *from),
                Write::Put { key, .. } if key.contains('\0') => return None,
                Write::Put { key, value } => drop(next.records.insert(key.clone(), value.as_slice().into())),
                Write::Delete { key } => drop(next.records.remove(key)),
                Write::DeleteRange(range) => next.records.retain(|key, _| !range.contains(key)),
            }
        }
        Some(next)
    }
}

/// Does each thing to both the adapter and the model, and fails if they differ.
pub struct Checked<'a> {
    pub storage: &'a dyn Storage,
    pub model: &'a mut Model,
}

impl Checked<'_> {
    pub fn write(&mut self, writes: impl IntoIterator<Item = Write>) -> Result<()> {
        let writes = Vec::from_iter(writes);
        for write in &writes {
            if let Write::Append { log, .. } = write {
                self.model.logs.insert(*log);
            }
        }
        match (self.model.after(&writes), self.storage.write(writes)) {
            (Some(next), result) => result.map(|()| *self.model = next),
            (None, Ok(())) => Err(Error::failed("a write that must fail was accepted")),
            (None, Err(_)) => self.everything().map_err(|error| super::named("after a failed write", error)),
        }
    }

    pub fn erase(&mut self) -> Result<()> {
        self.model.entries.clear();
        self.model.records.clear();
        self.storage.erase()
    }

    pub fn entries(&self, log: u32, range: Range<u64>, scan: Scan) -> Result<()> {
        let rows = self.model.entries.iter().filter(|(at, _)| at.0 == log && range.contains(&at.1));
        let expected = limit(rows.map(|(at, value)| (at.1, value)).collect(), scan);
        same(("entries", log, &range, scan), &self.storage.entries(log, range.clone(), scan)?, &expected)
    }

    pub fn record(&self, key: &str) -> Result<()> {
        let expected = Vec::from_iter(self.model.records.get(key).map(|value| (key, value.to_vec())));
        let found = Vec::from_iter(self.storage.record(key)?.map(|value| (key, value)));
        same(("record", key), &found, &expected)
    }

    pub fn records(&self, range: Range<&str>, scan: Scan) -> Result<()> {
        let rows = self.model.records.iter().filter(|(key, _)| range.contains(&key.as_str()));
        let expected = limit(rows.map(|(key, value)| (key.clone(), value)).collect(), scan);
        same(("records", &range, scan), &self.storage.records(range.clone(), scan)?, &expected)
    }

    pub fn everything(&self) -> Result<()> {
        self.model.logs.iter().try_for_each(|log| self.entries(*log, 0..u64::MAX, Scan::ALL))?;
        self.model.records.keys().try_for_each(|key| self.record(key))?;
        self.records("".."\u{10ffff}\u{10ffff}", Scan::ALL)
    }
}

fn limit<K>(mut rows: Vec<(K, &Rc<[u8]>)>, scan: Scan) -> Vec<(K, Vec<u8>)> {
    if scan.backward {
        rows.reverse();
    }
    let mut total = 0;
    let last = rows.iter().position(|(_, value)| {
        total += value.len();
        total >= scan.bytes
    });
    let count = last.map_or(scan.rows, |last| scan.rows.min(last + 1));
    rows.into_iter().take(count).map(|(key, value)| (key, value.to_vec())).collect()
}

fn same<K: PartialEq + Debug>(
    call: impl Debug,
    found: &[(K, Vec<u8>)],
    expected: &[(K, Vec<u8>)],
) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    let at = found.iter().zip(expected).take_while(|(found, expected)| found == expected).count();
    let describe = |row: Option<&(K, Vec<u8>)>| match row {
        Some((key, value)) => {
            let start = Vec::from_iter(value.iter().copied().take(24));
            format!("{key:?} with {} bytes from \"{}\"", value.len(), start.escape_ascii())
        }
        None => "nothing".to_owned(),
    };
    let (found, expected) = (describe(found.get(at)), describe(expected.get(at)));
    Err(Error::failed(format!("{call:?}: row {at} is {found}, but should be {expected}")))
}
