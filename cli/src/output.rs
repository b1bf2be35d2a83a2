//! What is printed. Much of it was written by a model, a tool or another user, so none of it reaches a
//! terminal as a control sequence.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

const PROGRESS_EVERY: Duration = Duration::from_millis(200);

/// Controls, and the marks that would show a command's characters in another order than they run in.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Keeps newlines and tabs, drops carriage returns, and shows any other control as a symbol.
pub fn harmless(text: &str) -> String {
    let shown = |c: char| match c {
        '\n' | '\t' => c,
        '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(c)).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ if is_unsafe(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().filter(|c| *c != '\r').map(shown).collect()
}

/// The same JSON, with the controls that JSON allows in a string escaped too.
pub fn harmless_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_unsafe(c) && !c.is_ascii_whitespace() {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// One line of at most `most` characters.
pub fn brief(text: &str, most: usize) -> String {
    let mut words = text.split_whitespace().flat_map(|word| [" ", word]).skip(1).flat_map(str::chars);
    let mut line: String = words.by_ref().take(most).collect();
    if words.next().is_some() {
        line.pop();
        line.push('…');
    }
    harmless(&line)
}

/// A line on standard output.
pub fn say(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", harmless(text))?)
}

/// A line on standard error, which is for people even when the output is piped.
pub fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", harmless(text));
}

pub fn say_json(value: &Value) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", harmless_json(&value.to_string()))?)
}

/// Columns under a heading. The last is not padded.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let cells = |row: [String; N]| row.map(|cell| harmless(&cell).replace(['\n', '\t'], " "));
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).map(cells).collect();
    let mut widths = [0; N];
    for row in &rows {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.width().max(*width));
    }
    let line = |row: &[String; N]| {
        let padded =
            row.iter().zip(widths).map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
        padded.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// One line on a terminal that is rewritten as long work goes on, and removed at its end.
pub struct Progress {
    shown_at: Instant,
    is_shown: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self { shown_at: Instant::now(), is_shown: false }
    }

    pub fn show(&mut self, text: impl FnOnce() -> String) {
        if self.shown_at.elapsed() >= PROGRESS_EVERY && io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r{}\x1b[K", brief(&text(), 70));
            (self.shown_at, self.is_shown) = (Instant::now(), true);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_character_is_printed_as_a_control() {
        let all: String = ('\0'..=char::MAX).collect();
        assert!(harmless(&all).chars().all(|c| !is_unsafe(c) || matches!(c, '\n' | '\t')));
        assert_eq!(harmless("a\x1b[2J\u{9b}b\r\n"), "a␛[2J\u{fffd}b\n");

        let json = harmless_json(&Value::from(all.clone()).to_string());
        assert!(!json.contains(is_unsafe));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), all);
    }
}
