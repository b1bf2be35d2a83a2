//! A project's memory, as a model reads it.

use super::{Contents, Item};

/// Room for the line that counts what is left out.
const RESERVED: usize = 64;

/// The newest items that have any word of `query`, if it has words, and that fit. Notes and summaries are each
/// sure of half the room.
pub fn render(contents: Contents, reader: &str, query: &str, max_bytes: usize) -> String {
    let query = query.to_lowercase();
    let matches = |item: &&Item| {
        let text = item.text.to_lowercase();
        query.trim().is_empty() || query.split_whitespace().any(|word| text.contains(word))
    };
    let notes: Vec<_> =
        contents.notes.iter().filter(matches).map(|note| line(&format!("Note {}", note.id), note)).collect();
    let others = contents.summaries.iter().filter(|summary| summary.conversation != reader);
    let summaries: Vec<_> = others.filter(matches).map(|summary| line("A conversation", summary)).collect();

    let room = max_bytes.saturating_sub(RESERVED);
    let for_summaries = summaries.iter().map(String::len).sum::<usize>().min(room / 2);
    let (mut text, mut left_out) = (String::new(), 0);
    for (lines, limit) in [(notes, room - for_summaries), (summaries, room)] {
        for line in lines {
            if text.len() + line.len() <= limit {
                text += &line;
            } else {
                left_out += 1;
            }
        }
    }
    match left_out {
        0 if text.is_empty() => "There is nothing.".to_owned(),
        0 => text,
        _ => format!("{text}[{left_out} more are left out. Search for them with `recall`.]"),
    }
}

/// The text is quoted, so that it cannot pass for another item or for part of the prompt.
fn line(label: &str, item: &Item) -> String {
    let time = i64::try_from(item.at).ok().and_then(|at| jiff::Timestamp::from_millisecond(at).ok());
    let day = jiff::tz::Offset::UTC.to_datetime(time.unwrap_or_default()).date();
    let source = if item.from_end_user { ", from an end user" } else { "" };
    format!("- {label}, {day}{source}: {}\n", serde_json::json!(item.text))
}
