//! The keys of every stored record. Numbers are fixed-width so that keys sort as they do.

use std::ops::Range;

use crate::{ConversationId, Id};

pub const ROOT: &str = "root";
/// The context that a fork took from its ancestors.
pub const INHERITANCE: &str = "inheritance";

/// The task whose panic ended the last process.
pub const CRASHED: &str = "crashed";
pub const HEADS: &str = "c/";
pub const DOCUMENTS: &str = "d/";
pub const TASKS: &str = "t/";
pub const OUTCOMES: &str = "o/";
pub const DRAFTS: &str = "p/";
pub const INBOX: &str = "i/";
pub const SUBMISSIONS: &str = "s/";
pub const DECISIONS: &str = "a/";
pub const NOTES: &str = "n/";
pub const PINS: &str = "f/";
pub const UNPINNED: &str = "u/";
/// What an unfinished import keeps.
pub const IMPORT: &str = "import/";
/// After every key.
pub const END: &str = "\u{10ffff}";

/// The first key that can follow this one.
pub fn after(key: &str) -> String {
    format!("{key}\u{1}")
}

pub fn of(family: &str, id: Id) -> String {
    format!("{family}{id}")
}

pub fn id_in(family: &str, key: &str) -> Option<Id> {
    key.strip_prefix(family)?.split('/').next()?.parse().ok()
}

pub fn head(of: ConversationId) -> String {
    format!("{HEADS}{:05x}", of.0)
}

pub fn head_in(key: &str) -> Option<ConversationId> {
    u32::from_str_radix(key.strip_prefix(HEADS)?, 16).ok().map(ConversationId)
}

pub fn documents(of: ConversationId) -> String {
    format!("{DOCUMENTS}{:05x}/", of.0)
}

/// The separator is a control character, which no name holds, so one name's versions are adjacent.
pub fn document(of: ConversationId, name: &str, seq: u64) -> String {
    format!("{}{name}\t{seq:09x}", documents(of))
}

pub fn document_in(key: &str) -> Option<(ConversationId, &str, u64)> {
    let (of, version) = key.strip_prefix(DOCUMENTS)?.split_once('/')?;
    let (name, seq) = version.rsplit_once('\t')?;
    Some((ConversationId(u32::from_str_radix(of, 16).ok()?), name, u64::from_str_radix(seq, 16).ok()?))
}

pub fn submission(of: ConversationId, id: &str) -> String {
    format!("{SUBMISSIONS}{:05x}/{id}", of.0)
}

pub fn note(of: ConversationId, key: &str) -> String {
    format!("{NOTES}{:05x}/{key}", of.0)
}

pub fn file(path: &str, seq: u64) -> String {
    format!("w{path}\t{seq:09x}")
}

pub fn file_in(key: &str) -> Option<(&str, u64)> {
    let (path, seq) = key.strip_prefix('w')?.rsplit_once('\t')?;
    Some((path, u64::from_str_radix(seq, 16).ok()?))
}

pub fn files_under(directory: &str) -> Range<String> {
    under(&format!("w{}/", directory.trim_end_matches('/')))
}

pub fn file_contents() -> Range<String> {
    under("b/")
}

pub fn file_content(seq: u64) -> String {
    format!("b/{seq:09x}")
}

pub fn draft(task: Id, row: usize) -> String {
    format!("{DRAFTS}{task}/{row:06x}")
}

/// Every key that starts with `prefix`, which ends in a slash.
pub fn under(prefix: &str) -> Range<String> {
    prefix.to_owned()..format!("{}0", prefix.trim_end_matches('/'))
}
