//! Times the native adapters, and prints the results as JSON.

use std::time::Instant;

use everturn::Result;
use everturn::storage::MemoryStorage;
use everturn_bench_storage::run;
use futures::executor::block_on;

fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let start = Instant::now();
    let now = || start.elapsed().as_secs_f64() * 1000.0;
    let results = serde_json::json!({
        "Memory": block_on(run(&MemoryStorage::default(), now))?,
        "JSONL": block_on(run(&everturn_jsonl::open(dir.path().join("bench.jsonl"))?, now))?,
        "rusqlite": block_on(run(&everturn_sqlite::open(dir.path().join("bench.db"))?, now))?,
    });
    println!("{results}");
    Ok(())
}
