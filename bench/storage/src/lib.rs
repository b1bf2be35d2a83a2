//! The storage benchmark's workloads, which run natively and in workerd alike.

use std::hint::black_box;

use everturn::Result;
use everturn::storage::{SEQ_END, Scan, Storage, Write};

const ROUNDS: usize = 5;
const HISTORY: u64 = 1000;

/// A workload's name, how often a round repeats it, whether each repeat is flushed, and the work.
type Workload<'a> = (&'static str, u64, bool, &'a dyn Fn(u64) -> Result<()>);

/// The median time of each workload in microseconds. `now` is a clock in milliseconds.
pub async fn run(storage: &impl Storage, now: impl Fn() -> f64) -> Result<Vec<(&'static str, f64)>> {
    let (small, entry, large) = (json(200), json(2000), json(4_000_000));
    let append = |log, seq, value: &[u8]| Write::Append { log, seq, value: value.to_vec() };
    let put = |key: &str, value: &[u8]| Write::Put { key: key.into(), value: value.to_vec() };
    let key = |n: u64| format!("record/{}", n % HISTORY);
    let commit = |n| storage.write(vec![append(1, n, &entry), put("state", &small)]);
    let read = |key: &str| storage.record(key).map(|value| drop(black_box(value)));
    let newest = Scan { backward: true, rows: usize::MAX, bytes: 200 * entry.len() };

    let workloads: [Workload<'_>; 7] = [
        ("Commit a 2 KB entry and a record", 1000, false, &commit),
        ("The same, flushed", 100, true, &commit),
        ("The same with a deletion, flushed", 20, true, &|n| {
            storage.write(vec![append(1, n, &entry), put("state", &small), Write::Delete { key: key(n) }])
        }),
        ("Read a record", 20_000, false, &|n| read(&key(n))),
        ("Scan 200 entries of 2 KB", 200, false, &|_| {
            storage.entries(0, 0..SEQ_END, newest).map(|entries| drop(black_box(entries)))
        }),
        ("Read a record next to 4 MB ones", 20_000, false, &|n| read(&key(n % 8))),
        ("Replace and read a 4 MB record", 10, true, &|_| {
            storage.write(vec![put("large", &large)]).and_then(|()| read("large"))
        }),
    ];

    let mut results = Vec::new();
    for (name, repeats, flushed, work) in workloads {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            storage.erase()?;
            storage
                .write((0..HISTORY).flat_map(|n| [append(0, n, &entry), put(&key(n), &small)]).collect())?;
            if name.contains("next to") {
                storage.write((0..8).map(|n| put(&(key(n) + "/large"), &large)).collect())?;
            }
            storage.flush().await?;

            let start = now();
            for n in 0..repeats {
                work(n)?;
                if flushed {
                    storage.flush().await?;
                }
            }
            times.push((now() - start) * 1000.0 / repeats as f64);
        }
        times.sort_by(f64::total_cmp);
        results.extend(times.get(ROUNDS / 2).map(|&median| (name, median)));
    }
    Ok(results)
}

fn json(size: usize) -> Vec<u8> {
    format!("\"{}\"", "x".repeat(size - 2)).into_bytes()
}
