//! Everturn storage in one readable file, with a line for each atomic write.
//!
//! The data is also held in memory, and reads never touch the file.

mod file;
mod format;

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::slice;

use everturn::storage::{MemoryStorage, Scan, Storage, Write};
use everturn::{Error, ErrorCode, Result};
use futures::future::{self, LocalBoxFuture};

use file::LockedFile;

/// Replaced records are tolerated up to this many bytes, or half the file if that is more.
const STALE_BYTES: u64 = 64 << 10;
/// About what a line adds to a record's key and value.
const LINE_BYTES: usize = 40;

/// [`Storage`] in a JSON Lines file.
#[derive(Debug)]
pub struct JsonlStorage {
    memory: MemoryStorage,
    log: RefCell<Log>,
}

#[derive(Debug)]
struct Log {
    file: LockedFile,
    waste: Waste,
    /// An editor may have saved the last line without its newline.
    unterminated: bool,
}

/// What the file holds that is no longer data.
#[derive(Debug, Default)]
struct Waste {
    replaced_bytes: u64,
    deleted: bool,
}

impl Waste {
    fn add(&mut self, more: Self) {
        self.replaced_bytes += more.replaced_bytes;
        self.deleted |= more.deleted;
    }
}

/// Locks and reads the file at `path`. If there is none, the first write creates it.
///
/// A torn last line is ignored. Any other damage is [`ErrorCode::Unreadable`], and the file is left as it is.
pub fn open(path: impl AsRef<Path>) -> Result<JsonlStorage> {
    let path = path.as_ref();
    let (file, contents) = LockedFile::open(path).map_err(|error| fault(path, error))?;
    let mut log = Log { file, waste: Waste::default(), unterminated: false };
    let memory = MemoryStorage::default();

    let mut lines = contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&contents);
    if format::HEADER.starts_with(lines) {
        // No data yet, and perhaps not even the whole header.
        log.file.disown(contents.len());
        lines = &[];
    }
    for (number, line) in (1_u64..).zip(lines.split_inclusive(|&byte| byte == b'\n')) {
        if number > 1 && format::is_torn(line) {
            log.file.disown(line.len());
            break;
        }
        log.unterminated = !line.ends_with(b"\n");
        let read = match number {
            1 => format::check_header(line),
            _ if line.trim_ascii().is_empty() => Ok(()),
            _ => {
                format::decode(line).and_then(|writes| apply(&memory, writes)).map(|more| log.waste.add(more))
            }
        };
        read.map_err(|error| {
            Error::new(ErrorCode::Unreadable, format!("{}, line {number}: {error}", path.display()))
        })?;
        keep(&memory);
    }
    Ok(JsonlStorage { memory, log: RefCell::new(log) })
}

/// Applies `writes` to memory, where [`keep`] or `crash` settles them.
fn apply(memory: &MemoryStorage, writes: Vec<Write>) -> Result<Waste> {
    let mut waste = Waste::default();
    for write in writes {
        let removes = !matches!(write, Write::Append { .. } | Write::Put { .. });
        if let Write::Put { key, .. } = &write {
            waste.replaced_bytes +=
                memory.record(key)?.map_or(0, |old| key.len() + old.len() + LINE_BYTES) as u64;
        }
        let rows = memory.rows_written();
        memory.write(vec![write])?;
        waste.deleted |= removes && memory.rows_written() > rows;
    }
    Ok(waste)
}

fn keep(memory: &MemoryStorage) {
    // Memory flushes when it is called, not when it is awaited.
    drop(memory.flush());
}

impl Log {
    fn append(&mut self, line: &[u8]) -> Result<()> {
        let before = match self.file.len() {
            0 => format::HEADER,
            _ if self.unterminated => b"\n",
            _ => b"",
        };
        self.file.append(&[before, line].concat()).map_err(|error| self.fault(error))?;
        self.unterminated = false;
        Ok(())
    }

    /// Rewrites the file with a line for each entry and record.
    fn compact(&mut self, memory: &MemoryStorage) -> Result<()> {
        let mut contents = format::HEADER.to_vec();
        for write in memory.to_writes() {
            format::encode(slice::from_ref(&write), &mut contents)?;
        }
        self.file.replace(&contents).map_err(|error| self.fault(error))?;
        (self.waste, self.unterminated) = Default::default();
        Ok(())
    }

    fn flush(&mut self, memory: &MemoryStorage) -> Result<()> {
        if self.waste.deleted {
            self.compact(memory)?;
        }
        self.file.sync().map_err(|error| self.fault(error))
    }

    fn fault(&self, error: io::Error) -> Error {
        fault(&self.file.path, error)
    }
}

impl Storage for JsonlStorage {
    fn entries(&self, log: u32, range: Range<u64>, scan: Scan) -> Result<Vec<(u64, Vec<u8>)>> {
        self.memory.entries(log, range, scan)
    }

    fn record(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.memory.record(key)
    }

    fn records(&self, range: Range<&str>, scan: Scan) -> Result<Vec<(String, Vec<u8>)>> {
        self.memory.records(range, scan)
    }

    fn write(&self, writes: Vec<Write>) -> Result<()> {
        let mut log = self.log.borrow_mut();
        if log.waste.replaced_bytes > STALE_BYTES.max(log.file.len() / 2) {
            log.compact(&self.memory)?;
        }
        let mut line = Vec::new();
        format::encode(&writes, &mut line)?;

        let rows = self.memory.rows_written();
        let waste = apply(&self.memory, writes).inspect_err(|_| self.memory.crash())?;
        if self.memory.rows_written() > rows {
            log.append(&line).inspect_err(|_| self.memory.crash())?;
            log.waste.add(waste);
            keep(&self.memory);
        }
        Ok(())
    }

    fn erase(&self) -> Result<()> {
        let mut log = self.log.borrow_mut();
        log.file.remove().map_err(|error| log.fault(error))?;
        log.waste = Waste::default();
        self.memory.erase()?;
        keep(&self.memory);
        Ok(())
    }

    fn flush(&self) -> LocalBoxFuture<'static, Result<()>> {
        Box::pin(future::ready(self.log.borrow_mut().flush(&self.memory)))
    }
}

fn fault(path: &Path, error: io::Error) -> Error {
    let code = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => ErrorCode::StorageFull,
        _ => ErrorCode::Storage,
    };
    Error::new(code, format!("{}: {error}", path.display()))
}
