//! What the suite does. The model says what must come of it.

use std::ops::Range;

use fastrand::Rng;

use super::model::Checked;
use crate::Result;
use crate::storage::{LOG_END, SEQ_END, Scan, Write};

type Case = fn(&mut Checked<'_>) -> Result<()>;

pub const ALL: [(&str, Case); 9] = [
    ("empty storage", empty),
    ("the ends of logs", ends_of_logs),
    ("order within a write", order_within_a_write),
    ("atomicity", atomicity),
    ("exact bytes", exact_bytes),
    ("large values", large_values),
    ("key order", key_order),
    ("scan limits", scan_limits),
    ("erase", erase),
];

/// Ordered differently by UTF-16, by locale, without case or as numbers, or special in SQL or JSON.
const KEYS: [&str; 20] = [
    "",
    " ",
    "\n",
    "\"'\\",
    "%",
    "01",
    "1",
    "10",
    "9",
    "A",
    "a",
    "a ",
    "a/b",
    "e\u{301}",
    "é",
    "日本",
    "\u{feff}a",
    "\u{ffff}",
    "😀",
    "\u{10ffff}",
];

fn append(log: u32, seq: u64, value: impl Into<Vec<u8>>) -> Write {
    Write::Append { log, seq, value: value.into() }
}

fn put(key: &str, value: impl Into<Vec<u8>>) -> Write {
    Write::Put { key: key.to_owned(), value: value.into() }
}

fn delete(key: &str) -> Write {
    Write::Delete { key: key.to_owned() }
}

fn delete_range(range: Range<&str>) -> Write {
    Write::DeleteRange(range.start.to_owned()..range.end.to_owned())
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn add_more(checked: &mut Checked<'_>) -> Result<()> {
    checked.write([append(77, 1, "later"), put("later", noise(0, 70_000))])
}

fn empty(checked: &mut Checked<'_>) -> Result<()> {
    checked.record("a")?;
    checked.entries(0, 0..SEQ_END, Scan::LAST)?;
    checked.write([])?;
    checked.write([delete("a"), delete_range("a".."z"), Write::Truncate { log: 0, from: 0 }])
}

fn ends_of_logs(checked: &mut Checked<'_>) -> Result<()> {
    let logs = [0, 1, 2, LOG_END - 1];
    for log in logs {
        checked.write([SEQ_END - 1, 0, 1 << 31, 7].map(|seq| append(log, seq, format!("{log}/{seq}"))))?;
    }
    checked.write([put("large", noise(1, 100_000))])?;
    for log in logs.into_iter().chain([3, LOG_END, u32::MAX]) {
        for (start, end) in [(0, u64::MAX), (7, 7), (8, 7), (1, SEQ_END - 1), (SEQ_END, u64::MAX)] {
            checked.entries(log, start..end, Scan::ALL)?;
            checked.entries(log, start..end, Scan::LAST)?;
        }
    }
    for (log, from) in [(0, SEQ_END), (0, u64::MAX), (1, 7), (LOG_END - 1, 0), (LOG_END, 0), (u32::MAX, 0)] {
        checked.write([Write::Truncate { log, from }])?;
        checked.everything()?;
    }
    Ok(())
}

fn order_within_a_write(checked: &mut Checked<'_>) -> Result<()> {
    checked.write([put("a", "1"), put("a", "2"), put("b", "1"), delete("b"), delete("c"), put("c", "1")])?;
    checked.write([put("d", "1"), put("e", "1"), delete_range("d".."f"), put("e", "2")])?;
    checked.write([append(0, 1, "old"), Write::Truncate { log: 0, from: 1 }, append(0, 1, "new")])
}

fn atomicity(checked: &mut Checked<'_>) -> Result<()> {
    checked.write([put("first", "1"), append(0, 1, "1"), append(0, 1, "2")])?;
    checked.write([append(0, 1, "1"), append(1, 1, "1"), put("a", "1"), put("b", noise(1, 100_000))])?;
    for refused in [append(0, 1, "2"), append(0, SEQ_END, ""), append(LOG_END, 0, ""), put("a\0b", "")] {
        let changes = [put("a", "2"), delete_range("b".."c"), put("c", noise(2, 100_000)), append(0, 2, "2")];
        checked.write(changes.into_iter().chain([Write::Truncate { log: 1, from: 0 }, refused]))?;
    }
    checked.write([append(0, 2, "3")])
}

fn exact_bytes(checked: &mut Checked<'_>) -> Result<()> {
    let deep = "[".repeat(5000) + &"]".repeat(5000);
    let texts = ["", "\0", "12", " 12 ", "1.0e2", "null", r#""\ud800""#, r#"{"b":1, "a":1,"a":2}"#, &deep];
    let lines = ["{\n}", "[\r]", "{}\n", "\u{feff}{}", "\u{2028}"];
    let values =
        texts.into_iter().chain(lines).map(Vec::from).chain([(0..=255).collect(), b"\"\xff\"".into()]);
    (0..)
        .zip(values)
        .try_for_each(|(n, value)| checked.write([put(&n.to_string(), &*value), append(0, n, value)]))
}

fn large_values(checked: &mut Checked<'_>) -> Result<()> {
    let sizes = [32 << 10, (32 << 10) + 1, 1 << 20, (1 << 20) + 1, 2 << 20];
    for (n, size) in (0..).zip(sizes) {
        checked.write([append(0, n, noise(n, size)), put(&format!("k{n}"), noise(n + 10, size))])?;
    }
    // More than any runtime allows in one row.
    checked.write([put("k5", noise(5, 9_000_000)), append(1, 0, noise(6, 9_000_000))])?;
    checked.everything()?;
    checked.entries(0, 3..9, Scan { bytes: (1 << 20) + 1, ..Scan::ALL })?;
    checked.records("k".."l", Scan { bytes: 100_000, ..Scan::ALL })?;
    checked.write([
        put("k5", noise(7, 50_000)),
        put("k4", "small"),
        put("k0", noise(8, 50_000)),
        delete("k2"),
    ])?;
    checked.write([Write::Truncate { log: 1, from: 0 }, Write::Truncate { log: 0, from: 4 }])?;
    checked.write([delete_range("k1".."k2"), append(0, 4, noise(9, 1_100_000))])
}

fn key_order(checked: &mut Checked<'_>) -> Result<()> {
    checked.write(KEYS.into_iter().rev().map(|key| put(key, key)))?;
    checked.everything()?;
    for key in KEYS {
        // The first key after `key`, which is how a caller pages.
        let next = format!("{key}\0");
        checked.record(&next)?;
        checked.records(key..next.as_str(), Scan::ALL)?;
        checked.records(next.as_str().."😀", Scan::ALL)?;
        checked.records("a"..key, Scan { backward: true, ..Scan::ALL })?;
    }
    checked.write([delete_range("z".."a"), delete("a\0"), delete_range("é".."😀")])
}

fn scan_limits(checked: &mut Checked<'_>) -> Result<()> {
    for (n, size) in (0..).zip([0, 10, 10, 0, 30, 5]) {
        checked.write([append(0, n * 2, noise(n, size)), put(&n.to_string(), noise(n, size))])?;
    }
    for backward in [false, true] {
        for rows in [0, 1, 3, 6, 7, usize::MAX] {
            for bytes in [0, 1, 5, 10, 11, 20, 35, 55, 56, usize::MAX] {
                checked.entries(0, 0..11, Scan { backward, rows, bytes })?;
                checked.records("1".."5", Scan { backward, rows, bytes })?;
            }
        }
    }
    Ok(())
}

fn erase(checked: &mut Checked<'_>) -> Result<()> {
    checked.erase()?;
    checked.write([
        append(0, 1, "old"),
        append(0, 2, "old"),
        put("a", "old"),
        put("b", noise(1, 100_000)),
    ])?;
    checked.entries(0, 0..9, Scan { bytes: 1, ..Scan::ALL })?;
    checked.erase()?;
    checked.everything()?;
    checked.write([append(0, 1, "new"), put("b", noise(2, 40_000))])
}

pub fn random(checked: &mut Checked<'_>, seed: u64, steps: usize) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    // `usize` draws differ between targets, and a seed should not.
    let below = |rng: &mut Rng, end: u32| rng.u32(..end) as usize;
    let key = |rng: &mut Rng| KEYS.get(below(rng, KEYS.len() as u32)).copied().unwrap_or_default();
    let value = |rng: &mut Rng| {
        let end = if rng.u8(..20) == 0 { 80_000 } else { 40 };
        noise(rng.u64(..), below(rng, end))
    };
    for _ in 0..steps {
        let writes = (0..rng.u8(1..5)).map(|_| match rng.u8(..20) {
            0..8 => append(rng.u32(..3), rng.u64(..60), value(rng)),
            8..16 => put(key(rng), value(rng)),
            16..18 => delete(key(rng)),
            18 => delete_range(key(rng)..key(rng)),
            _ => Write::Truncate { log: rng.u32(..3), from: rng.u64(..70) },
        });
        checked.write(writes)?;
        let scan = Scan { backward: rng.bool(), rows: below(rng, 12), bytes: below(rng, 300) };
        checked.entries(rng.u32(..3), rng.u64(..30)..rng.u64(20..70), scan)?;
        checked.records(key(rng)..key(rng), scan)?;
        checked.record(key(rng))?;
        if rng.u8(..100) == 0 {
            checked.erase()?;
        }
    }
    Ok(())
}
