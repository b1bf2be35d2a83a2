//! What the JSONL adapter leaves on disk, and makes of what it finds there.
#![cfg(test)]

use std::fs;
use std::path::PathBuf;

use everturn::ErrorCode;
use everturn::storage::{Scan, Storage, Write, conformance};
use everturn_jsonl::open;
use futures::executor::block_on;
use tempfile::TempDir;

fn place() -> (TempDir, PathBuf) {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("chat.jsonl");
    (dir, path)
}

fn put(key: &str, value: impl Into<Vec<u8>>) -> Write {
    Write::Put { key: key.into(), value: value.into() }
}

fn keys(storage: &impl Storage) -> String {
    storage.records("".."~", Scan::ALL).unwrap().into_iter().map(|(key, _)| key).collect()
}

const TWO_WRITES: &str = r#"{"everturn":1}
[{"put":{"key":"a","value":{"json":{"n": 1.50}}}}]
[{"put":{"key":"b","value":{"text":"é\n"}}},{"put":{"key":"c","value":{"base64":"/w=="}}}]
"#;

#[test]
fn conforms() {
    let (_dir, path) = place();
    block_on(conformance::run(|| open(&path))).unwrap();
}

#[test]
fn writes_one_readable_line_at_a_time() {
    let (_dir, path) = place();
    let storage = open(&path).unwrap();
    storage.write(vec![put("a", r#"{"n": 1.50}"#)]).unwrap();
    storage.write(vec![put("b", "é\n"), put("c", [0xff])]).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), TWO_WRITES);
}

#[test]
fn has_no_file_before_a_write_or_after_an_erase() {
    let (dir, path) = place();
    let storage = open(&path).unwrap();
    storage.write(vec![Write::Delete { key: "a".into() }]).unwrap();
    block_on(storage.flush()).unwrap();
    assert!(!path.exists());
    storage.write(vec![put("a", "1")]).unwrap();
    storage.erase().unwrap();
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[test]
fn recovers_from_a_cut_at_any_byte() {
    let (_dir, path) = place();
    let ends: Vec<_> = TWO_WRITES.match_indices('\n').map(|(at, _)| at).collect();
    for cut in 0..=TWO_WRITES.len() {
        fs::write(&path, &TWO_WRITES.as_bytes()[..cut]).unwrap();
        open(&path).unwrap().write(vec![put("z", "1")]).unwrap();
        let expected = ["z", "z", "az", "abcz"][ends.iter().filter(|&&end| end <= cut).count()];
        assert_eq!(keys(&open(&path).unwrap()), expected, "cut at {cut}");
    }
}

#[test]
fn recovers_from_a_tail_of_zeros() {
    let (_dir, path) = place();
    fs::write(&path, TWO_WRITES.to_owned() + &"\0".repeat(4096)).unwrap();
    open(&path).unwrap().write(vec![put("z", "1")]).unwrap();
    assert_eq!(keys(&open(&path).unwrap()), "abcz");
    assert!(!fs::read(&path).unwrap().contains(&0));
}

#[test]
fn refuses_other_damage_and_leaves_the_file_alone() {
    let (_dir, path) = place();
    let append = "[{\"append\":{\"log\":0,\"seq\":1,\"value\":{\"json\":1}}}]\n";
    for (contents, complaint) in [
        (TWO_WRITES.replace("1.50}", "1.50"), "line 2"),
        (TWO_WRITES.replace("/w==", "!"), "line 3"),
        (TWO_WRITES.to_owned() + "[{\"rename\":{}}]", "line 4"),
        (TWO_WRITES.to_owned() + append + append, "line 5: log 0 already has entry 1"),
        (TWO_WRITES.replace(":1}\n", ":2}\n"), "line 1: format 2 needs a newer release"),
        ("my notes".to_owned(), "line 1: this is not an Everturn file"),
    ] {
        fs::write(&path, &contents).unwrap();
        let error = open(&path).unwrap_err();
        assert_eq!(error.code, ErrorCode::Unreadable);
        assert!(error.message.contains(complaint), "{error}");
        assert_eq!(fs::read_to_string(&path).unwrap(), contents);
    }
}

#[test]
fn reads_what_an_editor_saved() {
    let (_dir, path) = place();
    fs::write(&path, format!("\u{feff}{}\r\n", TWO_WRITES.replace('\n', "\r\n"))).unwrap();
    open(&path).unwrap().write(vec![put("z", "1")]).unwrap();
    let storage = open(&path).unwrap();
    assert_eq!(keys(&storage), "abcz");
    assert_eq!(storage.record("a").unwrap().unwrap(), br#"{"n": 1.50}"#);
}

#[test]
fn refuses_a_second_writer() {
    let (_dir, path) = place();
    let (first, early) = (open(&path).unwrap(), open(&path).unwrap());
    first.write(vec![put("a", "1"), put("b", "1")]).unwrap();
    assert!(early.write(vec![put("c", "1")]).unwrap_err().message.contains("another writer"));
    assert_eq!(keys(&early), "");
    assert!(open(&path).unwrap_err().message.contains("another writer"));

    first.write(vec![Write::Delete { key: "b".into() }]).unwrap();
    block_on(first.flush()).unwrap();
    assert!(open(&path).is_err(), "the rewritten file is locked too");
    drop(first);
    assert_eq!(keys(&open(&path).unwrap()), "a");
}

#[test]
fn stays_small_when_a_record_is_rewritten() {
    let (_dir, path) = place();
    for _ in 0..50 {
        let storage = open(&path).unwrap();
        (0..40).for_each(|_| storage.write(vec![put("a", "x".repeat(1000))]).unwrap());
        assert!(fs::metadata(&path).unwrap().len() < 70_000);
    }
}

#[test]
fn deleted_data_is_gone_after_a_flush() {
    let (dir, path) = place();
    let secret = || b"secret".to_vec();
    for (write, removal) in [
        (put("b", secret()), Write::Delete { key: "b".into() }),
        (put("b", secret()), Write::DeleteRange("b".into().."c".into())),
        (Write::Append { log: 0, seq: 1, value: secret() }, Write::Truncate { log: 0, from: 0 }),
    ] {
        // The flush comes after a crash, which also left half a rewrite behind.
        open(&path).unwrap().write(vec![put("a", "1"), write, removal]).unwrap();
        fs::write(path.with_added_extension("compacting"), secret()).unwrap();
        block_on(open(&path).unwrap().flush()).unwrap();
        assert!(!fs::read_to_string(&path).unwrap().contains("secret"));
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
        assert_eq!(keys(&open(&path).unwrap()), "a");
    }
}
