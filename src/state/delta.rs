//! One text as pieces of another, so that a new version of a document costs about what changed.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A match is looked for with this many bytes of the older text.
const ANCHOR_BYTES: usize = 32;
/// How often a changed stretch is split in two at most. Each level searches the newer text once or twice.
const MOST_LEVELS: u32 = 8;

/// A range of the older text, and the new text that follows it.
#[derive(Serialize, Deserialize)]
pub struct Piece(usize, usize, String);

pub fn between(old: &str, new: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    split(old, 0..old.len(), new, MOST_LEVELS, &mut pieces);
    pieces
}

/// `None` if the pieces are not of this text, or come to over `most` bytes.
pub fn apply(old: &str, pieces: &[Piece], most: usize) -> Option<String> {
    let mut new = String::with_capacity(old.len());
    for Piece(start, end, text) in pieces {
        new.extend([old.get(*start..*end)?, text]);
        if new.len() > most {
            return None;
        }
    }
    Some(new)
}

/// Takes off what both start and end with, and splits the rest where a part of the older text turns up again.
fn split(whole: &str, range: Range<usize>, new: &str, levels: u32, pieces: &mut Vec<Piece>) -> Option<()> {
    let old = whole.get(range.clone())?;
    let head = old.floor_char_boundary(old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count());
    let (old, new) = (old.get(head..)?, new.get(head..)?);
    let tail = old.bytes().rev().zip(new.bytes().rev()).take_while(|(a, b)| a == b).count();
    let tail = old.len() - old.ceil_char_boundary(old.len() - tail);
    let (old, new) = (old.get(..old.len() - tail)?, new.get(..new.len() - tail)?);
    let (start, end) = (range.start + head, range.end - tail);

    copy(range.start..start, pieces);
    let find = |at: usize| {
        let at = old.floor_char_boundary(at);
        Some((at, new.find(old.get(at..old.ceil_char_boundary(at + ANCHOR_BYTES))?)?))
    };
    let mut places = [old.len() / 2, old.len() / 4].into_iter();
    match (levels > 0 && old.len() >= 2 * ANCHOR_BYTES).then(|| places.find_map(find)).flatten() {
        Some((in_old, in_new)) => {
            split(whole, start..start + in_old, new.get(..in_new)?, levels - 1, pieces)?;
            split(whole, start + in_old..end, new.get(in_new..)?, levels - 1, pieces)?;
        }
        None => pieces.last_mut()?.2.push_str(new),
    }
    copy(end..range.end, pieces);
    Some(())
}

fn copy(range: Range<usize>, pieces: &mut Vec<Piece>) {
    match pieces.last_mut() {
        Some(_) if range.is_empty() => {}
        Some(Piece(_, end, text)) if *end == range.start && text.is_empty() => *end = range.end,
        _ => pieces.push(Piece(range.start, range.end, String::new())),
    }
}
