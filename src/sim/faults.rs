//! Which faults a plan injects, and when.

use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;

use super::clock::START;
use super::{Moment, Plan, World};

/// One fewer than a task's default restart limit, so that a scenario can expect its work to finish.
const MOST_IN_A_ROW: u32 = 2;
/// By then a fault has been counted by the tasks that it cut off.
const FELT_WITHIN_MS: u64 = 3000;
/// Fewer than a request's retries.
const MOST_MODEL_FAULTS: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    CrashAtCommit,
    CrashAtAnyTime,
    Eviction,
    FailedRead,
    FailedWrite,
    FailedFlush,
    LostCall,
    LostReply,
    RepeatedCall,
    ModelRefusal,
    ModelCut,
    ModelStall,
}

/// The usual chance of each fault, each time that it could happen.
const CHANCES: [(Fault, f64); 12] = [
    (Fault::CrashAtCommit, 0.06),
    (Fault::CrashAtAnyTime, 0.3),
    (Fault::Eviction, 0.3),
    (Fault::FailedRead, 0.015),
    (Fault::FailedWrite, 0.04),
    (Fault::FailedFlush, 0.02),
    (Fault::LostCall, 0.08),
    (Fault::LostReply, 0.08),
    (Fault::RepeatedCall, 0.2),
    (Fault::ModelRefusal, 0.08),
    (Fault::ModelCut, 0.08),
    (Fault::ModelStall, 0.04),
];

pub struct Faults {
    pub plan: Plan,
    /// Each seed leaves out about half of the kinds, which lets the others reach further.
    chances: Vec<(Fault, f64)>,
    pub is_over: Cell<bool>,
    pub commits: Cell<u64>,
    pub log: RefCell<Vec<String>>,
    in_a_row: Cell<(u32, u64)>,
    model_faults: Cell<u32>,
}

impl Faults {
    pub fn new(plan: Plan, random: &mut fastrand::Rng) -> Self {
        let mut chances = Vec::new();
        for (fault, chance) in CHANCES {
            if matches!(plan, Plan::Seed(_)) && random.bool() {
                chances.push((fault, chance * (0.3 + 2.0 * random.f64())));
            }
        }
        Self {
            plan,
            chances,
            is_over: Cell::new(false),
            commits: Cell::new(0),
            log: RefCell::default(),
            in_a_row: Cell::new((0, 0)),
            model_faults: Cell::new(0),
        }
    }
}

impl World {
    /// The least of `range`, or under a seed any of it.
    pub(super) fn vary(&self, range: RangeInclusive<u64>) -> u64 {
        match self.0.faults.plan {
            Plan::Seed(_) => self.0.clock.random.borrow_mut().u64(range),
            _ => *range.start(),
        }
    }

    pub(super) fn strikes(&self, fault: Fault, place: &str) -> bool {
        let faults = &self.0.faults;
        let chance = faults.chances.iter().find(|(kind, _)| *kind == fault && !faults.is_over.get());
        let strikes = chance.is_some_and(|(_, chance)| self.0.clock.random.borrow_mut().f64() < *chance)
            && self.can_bear(fault);
        if strikes && fault != Fault::Eviction {
            self.log(format!("{fault:?} in {place}"));
        }
        strikes
    }

    /// Counts a commit, and says whether the process crashes at it.
    pub(super) fn crash_at_commit(&self, place: &str) -> Option<Moment> {
        let faults = &self.0.faults;
        let commit = faults.commits.get() + 1;
        faults.commits.set(commit);
        match faults.plan {
            Plan::Crash(at, moment) if at == commit => {
                self.log(format!("Crash in {place}"));
                Some(moment)
            }
            _ if self.strikes(Fault::CrashAtCommit, place) => {
                self.0.clock.random.borrow_mut().choice(Moment::ALL)
            }
            _ => None,
        }
    }

    fn can_bear(&self, fault: Fault) -> bool {
        let faults = &self.0.faults;
        match fault {
            Fault::Eviction | Fault::RepeatedCall => true,
            Fault::ModelRefusal | Fault::ModelCut | Fault::ModelStall => {
                faults.model_faults.replace(faults.model_faults.get() + 1) < MOST_MODEL_FAULTS
            }
            _ => {
                let (mut count, latest) = faults.in_a_row.get();
                if self.now() > latest + FELT_WITHIN_MS && self.objects().iter().all(|o| o.has_recovered()) {
                    count = 0;
                }
                if count < MOST_IN_A_ROW {
                    faults.in_a_row.set((count + 1, self.now()));
                }
                count < MOST_IN_A_ROW
            }
        }
    }

    fn log(&self, what: String) {
        let (faults, millis) = (&self.0.faults, self.now() - START);
        faults.log.borrow_mut().push(format!("{millis} ms, commit {}: {what}", faults.commits.get()));
    }
}
