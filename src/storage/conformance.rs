//! The checks that every [`Storage`] adapter must pass.
//!
//! They return an error rather than panic, so that they also run inside a Worker.
//!
//! ```
//! use everturn::storage::{MemoryStorage, conformance};
//!
//! # futures::FutureExt::now_or_never(async {
//! let storage = MemoryStorage::default();
//! conformance::run(|| Ok(storage.clone())).await
//! # }).unwrap().unwrap();
//! ```

mod cases;
mod model;

use super::Storage;
use crate::{Error, Result};
use model::Checked;

type Stage<'a> = &'a dyn Fn(&mut Checked<'_>) -> Result<()>;

const SEEDS: u64 = 4;
const STEPS: usize = 150;

/// Runs every check, and fails with the name of the first that does not hold.
///
/// `open` opens the same storage each time it is called, and is only called once the handle before has been
/// dropped. The storage starts empty and is erased many times.
pub async fn run<S: Storage>(mut open: impl FnMut() -> Result<S>) -> Result<()> {
    for (name, case) in cases::ALL {
        check(&mut open, case).await.map_err(|error| named(name, error))?;
    }
    for seed in 0..SEEDS {
        let checked = check(&mut open, |checked| cases::random(checked, seed, STEPS)).await;
        checked.map_err(|error| named(&format!("random, seed {seed}"), error))?;
    }
    Ok(())
}

/// Runs a case, then checks that its result, further writes and an erase each survive reopening.
async fn check<S: Storage>(
    open: &mut impl FnMut() -> Result<S>,
    case: impl Fn(&mut Checked<'_>) -> Result<()>,
) -> Result<()> {
    let mut model = model::Model::default();
    let stages: [Stage<'_>; 4] = [&case, &cases::add_more, &|checked| checked.erase(), &|_| Ok(())];
    for stage in stages {
        let storage = open()?;
        let mut checked = Checked { storage: &storage, model: &mut model };
        checked.everything().map_err(|error| named("after opening", error))?;
        stage(&mut checked)?;
        checked.everything()?;
        storage.flush().await?;
    }
    Ok(())
}

fn named(name: &str, error: Error) -> Error {
    Error::new(error.code, format!("{name}: {error}"))
}
