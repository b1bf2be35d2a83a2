//! Changes to a file's text.

use std::ops::Range;

use everturn::{Error, Result, Secrets, limits};

use super::reading::{self, Leniency, characters, split_ending};

/// How far ahead a line of the new text is looked for in the old.
const NEARBY_LINES: usize = 64;

/// Replaces `old` with `new`. Where the two are the same the file keeps its bytes, though they may differ from
/// the model's copy in ways that it cannot see.
pub fn replace(file: &[u8], old: &str, new: &str, all: bool) -> Result<Vec<u8>> {
    if old.is_empty() {
        return Err(Error::invalid("old_text is empty; use write to replace a whole file"));
    }
    for leniency in [Leniency::LineEnds, Leniency::Lookalikes] {
        let (text, wanted) = (reading::text(file, leniency), reading::text(old.as_bytes(), leniency));
        match if wanted.is_empty() { 0 } else { text.matches(&wanted).count() } {
            0 => continue,
            count if count > 1 && !all => {
                return Err(Error::invalid(format!(
                    "old_text is in the file {count} times; give more of its surroundings, or set replace_all"
                )));
            }
            _ => {}
        }
        let found = text.match_indices(&wanted).map(|(start, _)| start..start + wanted.len());
        let change = Change { old: old.replace("\r\n", "\n"), new: new.replace("\r\n", "\n"), leniency };
        return change.apply(file, in_bytes(file, leniency, found));
    }
    Err(Error::invalid(format!("old_text is not in the file{}", hint(file, old))))
}

/// Turns rising ranges of the text that is read into ranges of the file.
fn in_bytes(
    file: &[u8],
    leniency: Leniency,
    ranges: impl Iterator<Item = Range<usize>>,
) -> impl Iterator<Item = Range<usize>> {
    let (mut characters, mut read) = (characters(file, leniency), 0);
    ranges.filter_map(move |range| {
        let mut start = None;
        loop {
            let (bytes, character) = characters.next()?;
            start = start.or((read == range.start).then_some(bytes.start));
            read += character.len_utf8();
            if read == range.end {
                return Some(start?..bytes.end);
            }
        }
    })
}

struct Change {
    old: String,
    new: String,
    leniency: Leniency,
}

impl Change {
    fn apply(&self, file: &[u8], places: impl Iterator<Item = Range<usize>>) -> Result<Vec<u8>> {
        let (mut edited, mut copied) = (Vec::with_capacity(file.len() + self.new.len()), 0);
        let from = |start: usize| file.get(start..).unwrap_or_default();
        let (mut ending, mut line_end) = (&b"\n"[..], 0);
        for place in places {
            // New lines end as the line does that the change is in. The last line follows the one before it.
            if place.start >= line_end {
                let rest = from(place.start).iter().position(|byte| *byte == b'\n');
                line_end = rest.map_or(file.len(), |at| place.start + at + 1);
                let before = file.get(..line_end).unwrap_or_default();
                let newline = before.iter().rposition(|byte| *byte == b'\n');
                ending =
                    newline.and_then(|at| before.get(..=at)).map_or(ending, |lines| split_ending(lines).1);
            }
            edited.extend_from_slice(file.get(copied..place.start).unwrap_or_default());
            copied = place.end;
            self.write(file.get(place).unwrap_or_default(), ending, &mut edited)?;
            if edited.len() + from(copied).len() > limits::FILE.max(file.len()) {
                return Err(Error::invalid(format!(
                    "the file would be over the limit of {} bytes",
                    limits::FILE
                )));
            }
        }
        edited.extend_from_slice(from(copied));
        Ok(edited)
    }

    /// Writes the new text in place of `found`, whose lines are those of the old text.
    fn write<'a>(&self, found: &'a [u8], mut ending: &'a [u8], edited: &mut Vec<u8>) -> Result<()> {
        let mut old_lines = self.old.split_inclusive('\n').zip(found.split_inclusive(|byte| *byte == b'\n'));
        let mut new_lines = self.new.split_inclusive('\n');
        while let Some(line) = new_lines.next() {
            if let Some(skipped) = old_lines.clone().take(NEARBY_LINES).position(|(old, _)| old == line) {
                edited.extend_from_slice(old_lines.nth(skipped).unwrap_or_default().1);
                continue;
            }
            let (mut old, mut bytes) = old_lines.clone().next().unwrap_or_default();
            ending = Some(split_ending(bytes).1).filter(|own| !own.is_empty()).unwrap_or(ending);
            if new_lines.clone().take(NEARBY_LINES).any(|later| later == old) {
                (old, bytes) = Default::default();
            } else {
                old_lines.next();
            }
            let body = line.strip_suffix('\n');
            let middle = self.write_line(
                split_ending(bytes).0,
                old.trim_end_matches('\n'),
                body.unwrap_or(line),
                edited,
            );
            if middle.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(found).is_err() {
                return Err(Error::invalid(
                    "a \u{fffd} in new_text stands for a byte that is not UTF-8, which would be lost; edit around it",
                ));
            }
            edited.extend_from_slice(if body.is_some() { ending } else { b"" });
        }
        Ok(())
    }

    /// Keeps the file's bytes for the start and the end that a line has in common with its old self, and returns
    /// the rest.
    fn write_line<'a>(&self, bytes: &[u8], old: &str, new: &'a str, edited: &mut Vec<u8>) -> &'a str {
        let length = |(a, b): (char, char)| (a == b).then_some(a.len_utf8());
        let head: usize = old.chars().zip(new.chars()).map_while(length).sum();
        let ((old_head, old_rest), new_rest) = (old.split_at(head), new.split_at(head).1);
        let tail: usize = old_rest.chars().rev().zip(new_rest.chars().rev()).map_while(length).sum();
        let (middle, new_tail) = new_rest.split_at(new_rest.len() - tail);
        let count = |text: &str| characters(text.as_bytes(), self.leniency).count();
        let end_of =
            |count: usize| characters(bytes, self.leniency).take(count).last().map_or(0, |it| it.0.end);
        let (start, end) = (end_of(count(old_head)), end_of(count(old) - count(new_tail)));
        // The model's copy may have spaces at its end that the file lacks.
        if end_of(count(old)) == end_of(count(old).saturating_sub(1)) || end < start {
            edited.extend_from_slice(new.as_bytes());
            return new;
        }
        edited.extend_from_slice(bytes.get(..start).unwrap_or_default());
        edited.extend_from_slice(middle.as_bytes());
        edited.extend_from_slice(bytes.get(end..).unwrap_or_default());
        middle
    }
}

/// Says where to look. It quotes nothing, since a line may be part of a secret.
fn hint(file: &[u8], old: &str) -> String {
    if old.contains(Secrets::MASK) {
        return format!(", since {} only stands for what is there; edit around it", Secrets::MASK);
    }
    let words = |bytes: &[u8]| {
        let lines = bytes.split(|byte| *byte == b'\n').map(|line| characters(line, Leniency::Lookalikes));
        let lines = lines.flat_map(|line| line.map(|(_, c)| c).filter(|c| !c.is_whitespace()).chain(['\n']));
        lines.collect::<String>()
    };
    let (text, wanted) = (words(file), words(old.as_bytes()));
    let wanted = wanted.trim();
    let line_of = |part: &str| Some(text.get(..text.find(part)?)?.matches('\n').count() + 1);
    let longest = wanted.lines().max_by_key(|line| line.len()).filter(|line| !line.is_empty());
    match (longest.and(line_of(wanted)), longest.and_then(line_of)) {
        (Some(line), _) => {
            format!(" as it is, but is at line {line} with other white space; read it there again")
        }
        (None, Some(line)) => {
            format!(", though its longest line is line {line}; read the lines around that again")
        }
        (None, None) => "; it must match exactly, white space included".to_owned(),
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
