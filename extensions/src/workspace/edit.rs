//! Changes to a file's text.

use everturn::{Error, Result};

/// Replaces `old` with `new`. Models write `\n`, so a file with Windows line ends is matched, and kept, as it is.
pub fn replace(text: &str, old: &str, new: &str, all: bool) -> Result<String> {
    if old.is_empty() {
        return Err(Error::invalid("old_text is empty; use write to replace a whole file"));
    }
    let is_windows = text.split_inclusive('\n').next().is_some_and(|line| line.ends_with("\r\n"));
    let as_in_file = |part: &str| {
        if is_windows { part.replace("\r\n", "\n").replace('\n', "\r\n") } else { part.to_owned() }
    };
    let old = if text.contains(old) { old.to_owned() } else { as_in_file(old) };
    let new = as_in_file(new);
    match text.matches(&old).count() {
        0 => Err(Error::invalid("old_text is not in the file; it must match exactly, white space included")),
        count if count > 1 && !all => Err(Error::invalid(format!(
            "old_text is in the file {count} times; give more of its surroundings, or set replace_all"
        ))),
        count
            if text.len().saturating_add(count.saturating_mul(new.len().saturating_sub(old.len())))
                > everturn::limits::FILE =>
        {
            Err(Error::invalid(format!(
                "the file would be over the limit of {} bytes",
                everturn::limits::FILE
            )))
        }
        _ => Ok(text.replace(&old, &new)),
    }
}

/// Says which lines differ, from the first that does to the last.
pub fn summarize(old: Option<&[u8]>, new: &[u8]) -> String {
    let lines = |bytes| <[u8]>::split_inclusive(bytes, |byte| *byte == b'\n');
    let new_count = lines(new).count();
    let Some(old) = old else { return format!("created with {}", counted(new_count)) };
    if old == new {
        return "unchanged".to_owned();
    }
    let old_count = lines(old).count();
    let same_start = lines(old).zip(lines(new)).take_while(|(a, b)| a == b).count();
    let same_end = lines(old).rev().zip(lines(new).rev()).take_while(|(a, b)| a == b).count();
    let same = (same_start + same_end).min(old_count.min(new_count));
    format!("{} replaced by {} from line {}", counted(old_count - same), new_count - same, same_start + 1)
}

fn counted(lines: usize) -> String {
    format!("{lines} line{}", if lines == 1 { "" } else { "s" })
}
