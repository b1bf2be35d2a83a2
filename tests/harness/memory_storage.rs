//! Storage in memory, and the conformance suite's eye for faults.

use std::ops::Range;

use everturn::Result;
use everturn::storage::{MemoryStorage, Scan, Storage, Write, conformance};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

fn put(key: &str, value: &str) -> Write {
    Write::Put { key: key.into(), value: value.into() }
}

fn append(seq: u64) -> Write {
    Write::Append { log: 0, seq, value: vec![1] }
}

fn conforms<S: Storage>(wrap: impl Fn(MemoryStorage) -> S) -> Result<()> {
    let memory = MemoryStorage::default();
    let reopen = || {
        memory.crash();
        Ok(wrap(memory.clone()))
    };
    conformance::run(reopen).now_or_never().unwrap()
}

#[test]
fn memory_conforms() {
    conforms(|memory| memory).unwrap();
}

#[test]
fn a_crash_goes_back_to_the_last_flush() {
    let memory = MemoryStorage::default();
    memory.write(vec![append(1), append(2), put("a", "1"), put("b", "1")]).unwrap();
    memory.flush().now_or_never().unwrap().unwrap();
    let flushed = memory.to_writes();

    let removals = [Write::Truncate { log: 0, from: 2 }, Write::DeleteRange("b".into().."c".into())];
    memory.write([put("a", "2"), put("c", "2")].into_iter().chain(removals).collect()).unwrap();
    memory.erase().unwrap();
    memory.write(vec![append(1), append(3), put("b", "3")]).unwrap();
    memory.crash();
    assert_eq!(memory.to_writes(), flushed);
    assert_eq!(flushed.len(), 4);
}

#[test]
fn only_rows_that_change_are_counted() {
    let memory = MemoryStorage::default();
    memory.write(vec![append(1), append(2), put("a", "1"), put("a", "2")]).unwrap();
    memory.write(vec![put("b", "1"), append(1)]).unwrap_err();
    memory.write(vec![Write::Delete { key: "b".into() }, Write::Truncate { log: 0, from: 0 }]).unwrap();
    assert_eq!(memory.rows_written(), 6);
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    PartialWrites,
    IgnoredByteLimit,
    Utf16Order,
    NoFlush,
}

struct Faulty(MemoryStorage, Fault);

impl Storage for Faulty {
    fn entries(&self, log: u32, range: Range<u64>, scan: Scan) -> Result<Vec<(u64, Vec<u8>)>> {
        let bytes = if self.1 == Fault::IgnoredByteLimit { usize::MAX } else { scan.bytes };
        self.0.entries(log, range, Scan { bytes, ..scan })
    }

    fn record(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.0.record(key)
    }

    fn records(&self, range: Range<&str>, scan: Scan) -> Result<Vec<(String, Vec<u8>)>> {
        let mut records = self.0.records(range, scan)?;
        if self.1 == Fault::Utf16Order && !scan.backward {
            records.sort_by_key(|(key, _)| Vec::from_iter(key.encode_utf16()));
        }
        Ok(records)
    }

    fn write(&self, writes: Vec<Write>) -> Result<()> {
        match self.1 {
            Fault::PartialWrites => writes.into_iter().try_for_each(|write| self.0.write(vec![write])),
            _ => self.0.write(writes),
        }
    }

    fn erase(&self) -> Result<()> {
        self.0.erase()
    }

    fn flush(&self) -> LocalBoxFuture<'static, Result<()>> {
        if self.1 == Fault::NoFlush { Box::pin(async { Ok(()) }) } else { self.0.flush() }
    }
}

#[test]
fn the_suite_catches_faulty_adapters() {
    for (fault, complaint) in [
        (Fault::PartialWrites, "atomicity: after a failed write"),
        (Fault::IgnoredByteLimit, "large values"),
        (Fault::Utf16Order, "key order"),
        (Fault::NoFlush, "after opening"),
    ] {
        let error = conforms(|memory| Faulty(memory, fault)).unwrap_err();
        assert!(error.message.contains(complaint), "{error}");
    }
}
