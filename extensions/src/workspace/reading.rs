//! A file's bytes as a model reads them, which is all that it can copy.

use std::ops::Range;

/// How much of what a model cannot see is overlooked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leniency {
    /// The kind of line end, and which bytes a U+FFFD stands for.
    LineEnds,
    /// Also spaces at the end of a line, characters of no width, and the kinds of space, quote and hyphen.
    Lookalikes,
}

/// Each character that is read, with the bytes that it stands for.
pub fn characters(bytes: &[u8], leniency: Leniency) -> impl Iterator<Item = (Range<usize>, char)> {
    let mut offset = 0;
    bytes.split_inclusive(|byte| *byte == b'\n').flat_map(move |line| {
        let (start, (body, ending)) = (offset, split_ending(line));
        offset += line.len();
        let is_padding =
            |byte: &&u8| leniency == Leniency::Lookalikes && !ending.is_empty() && b" \t".contains(byte);
        let (body, _) = body.split_at(body.len() - body.iter().rev().take_while(is_padding).count());
        let mut at = start;
        let decoded = body.utf8_chunks().flat_map(|chunk| {
            let invalid = Some((chunk.invalid().len(), char::REPLACEMENT_CHARACTER)).filter(|it| it.0 > 0);
            chunk.valid().chars().map(|c| (c.len_utf8(), c)).chain(invalid)
        });
        let read = decoded.filter_map(move |(length, c)| {
            at += length;
            Some((at - length..at, if leniency == Leniency::Lookalikes { lookalike(c)? } else { c }))
        });
        read.chain((!ending.is_empty()).then_some((start + body.len()..offset, '\n')))
    })
}

pub fn text(bytes: &[u8], leniency: Leniency) -> String {
    let mut text = String::with_capacity(bytes.len());
    text.extend(characters(bytes, leniency).map(|(_, c)| c));
    text
}

/// A line, and its `\n` or `\r\n`.
pub fn split_ending(line: &[u8]) -> (&[u8], &[u8]) {
    let body = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    line.split_at(body.len())
}

fn lookalike(c: char) -> Option<char> {
    Some(match c {
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{fe0f}' | '\u{feff}' => return None,
        '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => ' ',
        '\u{2018}' | '\u{2019}' => '\'',
        '\u{201c}' | '\u{201d}' => '"',
        '\u{2010}'..='\u{2013}' | '\u{2212}' => '-',
        other => other,
    })
}
