//! A simulator that crashes conversations on purpose, and checks that the harness keeps its promises.
//!
//! A scenario is an async function that plays the clients of a [`World`]. [`check`] runs it with no faults,
//! then with a crash around each of its commits, then under seeded random faults. Time is virtual, so a
//! wait of a week takes none.
//!
//! ```
//! use everturn::prelude::*;
//! use everturn::sim::{self, World};
//!
//! /// Send the invoice.
//! #[derive(Deserialize, JsonSchema)]
//! struct Invoice {}
//!
//! sim::check(async |world: World| {
//!     let outside = world.clone();
//!     world.install(Extension::new("billing").tool(Tool::new("invoice", async move |_, _: Invoice| {
//!         outside.note("sent");
//!         Ok("It is in the post.")
//!     })));
//!
//!     // Unless it is given a script, the model does as it is told.
//!     let answer = world.client("chat").ask("call invoice {}").await;
//!
//!     assert!(answer.text.is_some());
//!     assert!(world.count("sent") <= 1);
//! });
//! ```

mod checks;
mod client;
mod clock;
mod contract;
mod disk;
mod faults;
mod model;
mod network;
mod object;
mod process;
mod script;
mod world;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub use client::{Client, Rows};
pub use process::crash;
pub use script::{Asked, Response, Role, Said};
pub use world::World;

const DEFAULT_SEEDS: u64 = 20;

/// The faults of one run. The same plan and scenario always give the same run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plan {
    /// None.
    Calm,
    /// One crash, at this commit of the world, counting from 1.
    Crash(u64, Moment),
    /// Crashes, evictions and faults of storage, the network and the model, drawn from this seed.
    Seed(u64),
}

/// When a crash comes, relative to a commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// It is not made. All commits before it are kept.
    Before,
    /// The code runs on as far as it can without a flush, and the commit is lost.
    Unflushed,
    /// It is kept, but nobody hears of it.
    Flushed,
    /// It is kept, and what waited for it has begun.
    Released,
}

impl Moment {
    const ALL: [Self; 4] = [Self::Before, Self::Unflushed, Self::Flushed, Self::Released];
}

/// What happened in runs that passed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// How many runs there were.
    pub runs: u64,
    /// How many commits their scenarios made.
    pub commits: u64,
    /// How many faults were injected.
    pub faults: u64,
}

/// A broken promise or a panic, and the plan that reproduces it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Violation {
    /// [Run](Plan::run) this to see it again.
    pub plan: Plan,
    /// What went wrong.
    pub message: String,
    /// The faults that led up to it, and what was stored by then.
    pub story: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plan = match self.plan {
            Plan::Crash(commit, moment) => format!("Crash({commit}, Moment::{moment:?})"),
            plan => format!("{plan:?}"),
        };
        write!(f, "{}\nTo see it again: Plan::{plan}.run(scenario)\n{}", self.message, self.story)
    }
}

impl Plan {
    /// Runs a scenario once. Panics if it panics, or if a promise is broken.
    #[track_caller]
    pub fn run(self, scenario: impl AsyncFn(World)) -> Report {
        passed(self.try_run(&scenario))
    }

    fn try_run(self, scenario: &impl AsyncFn(World)) -> Result<Report, Violation> {
        let world = World::new(self);
        let result = catch_unwind(AssertUnwindSafe(|| world.play(scenario))).map_err(|panic| {
            let text = panic.downcast_ref::<&str>().map(|text| (*text).to_owned());
            let message = text.or_else(|| panic.downcast_ref::<String>().cloned()).unwrap_or_default();
            Violation { plan: self, message, story: world.story() }
        });
        world.dismantle();
        result
    }
}

/// Runs a scenario once, with no faults but those it causes itself.
#[track_caller]
pub fn run(scenario: impl AsyncFn(World)) -> Report {
    Plan::Calm.run(scenario)
}

/// Runs a scenario under [every plan](search), and panics at the first that fails.
#[track_caller]
pub fn check(scenario: impl AsyncFn(World)) -> Report {
    passed(search(scenario))
}

/// Runs a scenario calmly, then with a crash at each [`Moment`] of each of its commits, then with 20 seeds,
/// or as many as the environment variable `EVERTURN_SEEDS` says.
pub fn search(scenario: impl AsyncFn(World)) -> Result<Report, Violation> {
    let seeds = std::env::var("EVERTURN_SEEDS").map_or(Ok(DEFAULT_SEEDS), |count| count.parse());
    let seeds = passed(seeds.map_err(|error| format!("EVERTURN_SEEDS must be a number: {error}")));
    let mut total = Plan::Calm.try_run(&scenario)?;
    let crashes = (1..=total.commits).flat_map(|commit| Moment::ALL.map(|at| Plan::Crash(commit, at)));
    for plan in crashes.chain((0..seeds).map(Plan::Seed)) {
        let report = plan.try_run(&scenario)?;
        total.runs += report.runs;
        total.commits += report.commits;
        total.faults += report.faults;
    }
    Ok(total)
}

#[track_caller]
#[expect(clippy::panic, reason = "this is how a test fails")]
fn passed<T>(result: Result<T, impl fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(failure) => panic!("{failure}"),
    }
}

/// Ends the run with a [`Violation`].
fn fail(message: impl fmt::Display) -> ! {
    resume_unwind(Box::new(message.to_string()))
}
