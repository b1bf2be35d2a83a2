//! The SQLite adapter on rusqlite.
#![cfg(test)]

use everturn::ErrorCode;
use everturn::storage::{Scan, Storage, Write, conformance};
use everturn_sqlite::{Rusqlite, SqliteStorage, open};
use futures::executor::block_on;
use rusqlite::Connection;
use tempfile::NamedTempFile;

fn put(key: &str, size: usize) -> Vec<Write> {
    vec![Write::Put { key: key.into(), value: vec![b'x'; size] }]
}

fn tables(connection: &Connection) -> Option<String> {
    connection.query_row("SELECT group_concat(name) FROM sqlite_master", [], |row| row.get(0)).unwrap()
}

#[test]
fn conforms() {
    let file = NamedTempFile::new().unwrap();
    block_on(conformance::run(|| open(&file))).unwrap();
}

#[test]
fn a_newer_format_is_refused_and_erased_without_touching_other_tables() {
    let file = NamedTempFile::new().unwrap();
    let other = Connection::open(&file).unwrap();
    other.execute_batch("CREATE TABLE orders (id); CREATE TABLE everturn_entries_v2 (id)").unwrap();
    let storage = open(&file).unwrap();
    assert_eq!(storage.record("a").unwrap_err().code, ErrorCode::Unreadable);
    assert_eq!(storage.entries(0, 0..9, Scan::ALL).unwrap_err().code, ErrorCode::Unreadable);
    assert_eq!(storage.write(put("a", 1)).unwrap_err().code, ErrorCode::Unreadable);
    storage.erase().unwrap();
    assert_eq!(storage.record("a").unwrap(), None);
    assert_eq!(tables(&other).as_deref(), Some("orders"));
}

#[test]
fn a_full_database_says_so_and_keeps_its_data() {
    let connection = Connection::open_in_memory().unwrap();
    connection.pragma_update(None, "max_page_count", 20).unwrap();
    let storage = SqliteStorage::new(Rusqlite(connection));
    assert_eq!(storage.write(put("a", 1 << 20)).unwrap_err().code, ErrorCode::StorageFull);
    storage.write(put("a", 3)).unwrap();
    assert_eq!(storage.write(put("a", 1 << 20)).unwrap_err().code, ErrorCode::StorageFull);
    assert_eq!(storage.record("a").unwrap().unwrap(), b"xxx");
}

#[test]
fn a_value_without_its_chunks_is_unreadable() {
    let file = NamedTempFile::new().unwrap();
    let storage = open(&file).unwrap();
    storage.write(put("a", 100_000)).unwrap();
    Connection::open(&file).unwrap().execute("DELETE FROM everturn_entries_v1", []).unwrap();
    assert_eq!(storage.record("a").unwrap_err().code, ErrorCode::Unreadable);
}
