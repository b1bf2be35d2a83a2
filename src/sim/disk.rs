//! Storage as a Durable Object has it: writes gather in a batch, and nothing leaves until that is flushed.

use std::ops::Range;
use std::rc::Rc;

use futures::FutureExt;
use futures::future::{self, LocalBoxFuture};
use serde_json::Value;

use super::clock::Bell;
use super::faults::Fault;
use super::process::{Process, cut_power};
use super::{Moment, fail};
use crate::storage::{Scan, Storage, Write};
use crate::{Error, ErrorCode, Result, Wake};

/// What is lost together, or kept together.
#[derive(Default)]
pub struct Batch {
    /// `None` erases everything.
    commits: Vec<Option<Vec<Write>>>,
    pub wake: Option<Wake>,
    pub events: Vec<Value>,
    gate: Bell,
    crash: Option<Moment>,
}

impl Process {
    pub fn add_to_batch(self: &Rc<Self>, add: impl FnOnce(&mut Batch)) {
        add(self.batch.borrow_mut().get_or_insert_with(|| {
            self.after(self.world.vary(2..=20), Self::flush);
            Batch::default()
        }));
    }

    /// Opens when all that was written so far is flushed.
    pub fn gate(&self) -> LocalBoxFuture<'static, ()> {
        self.batch
            .borrow()
            .as_ref()
            .map_or_else(|| future::ready(()).boxed_local(), |batch| batch.gate.next())
    }

    fn flush(self: &Rc<Self>) {
        let Some(mut batch) = self.batch.take() else { return };
        if batch.crash != Some(Moment::Unflushed) {
            self.keep(&mut batch);
        }
        match batch.crash {
            Some(Moment::Released) => self.after(1, |process| process.kill()),
            Some(_) => return self.kill(),
            None => {}
        }
        batch.events.into_iter().for_each(|event| self.object.show(event));
    }

    fn keep(&self, batch: &mut Batch) {
        let object = &self.object;
        for commit in batch.commits.drain(..) {
            object.check_commit(commit.as_deref());
            apply(&object.flushed, commit).unwrap_or_else(|error| fail(error));
        }
        drop((object.working.flush(), object.flushed.flush()));
        if let Some(wake) = batch.wake {
            object.wake.set(wake);
            object.arm();
        }
        self.world.0.changed.ring();
    }
}

fn apply(storage: &impl Storage, commit: Option<Vec<Write>>) -> Result<()> {
    commit.map_or_else(|| storage.erase(), |writes| storage.write(writes))
}

pub struct Disk(pub Rc<Process>);

impl Disk {
    fn attempt(&self, fault: Fault) -> Result<()> {
        let Process { world, object, .. } = &*self.0;
        if self.0.is_dead() {
            return Err(Error::new(ErrorCode::Storage, "the process has ended"));
        }
        if world.0.is_storage_down.get() || world.strikes(fault, &object.name) {
            object.note_storage_fault();
            return Err(Error::new(ErrorCode::Storage, "storage failed"));
        }
        Ok(())
    }

    fn read<T>(&self, rows: Result<Vec<T>>) -> Result<Vec<T>> {
        self.attempt(Fault::FailedRead)?;
        rows.inspect(|rows| self.0.object.rows_read.update(|read| read + rows.len() as u64))
    }

    fn commit(&self, commit: Option<Vec<Write>>) -> Result<()> {
        self.attempt(Fault::FailedWrite)?;
        let moment = self.0.world.crash_at_commit(&self.0.object.name);
        if moment == Some(Moment::Before) {
            self.0.batch.take().iter_mut().for_each(|batch| self.0.keep(batch));
            cut_power();
        }
        apply(&self.0.object.working, commit.clone())?;
        self.0.add_to_batch(|batch| {
            batch.commits.push(commit);
            batch.crash = batch.crash.or(moment);
        });
        Ok(())
    }
}

impl Storage for Disk {
    fn entries(&self, log: u32, range: Range<u64>, scan: Scan) -> Result<Vec<(u64, Vec<u8>)>> {
        self.read(self.0.object.working.entries(log, range, scan))
    }

    fn record(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.read(self.0.object.working.record(key).map(Vec::from_iter))?.pop())
    }

    fn records(&self, range: Range<&str>, scan: Scan) -> Result<Vec<(String, Vec<u8>)>> {
        self.read(self.0.object.working.records(range, scan))
    }

    fn write(&self, writes: Vec<Write>) -> Result<()> {
        self.commit(Some(writes))
    }

    fn erase(&self) -> Result<()> {
        self.commit(None)
    }

    fn flush(&self) -> LocalBoxFuture<'static, Result<()>> {
        let result = self.attempt(Fault::FailedFlush);
        self.0.gate().map(|()| result).boxed_local()
    }
}
