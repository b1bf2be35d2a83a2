//! The terminal. Finished lines go into its own scrollback, and the few rows below them are drawn again: the
//! line that is being streamed, the status and the input.

use std::io::{self, Write};

use crossterm::cursor::{MoveToColumn, MoveUp};
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::{ContentStyle, Print, Stylize};
use crossterm::terminal::{self, BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate};
use crossterm::{execute, queue};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::transcript::Tone;
use crate::output::harmless;

const TAB: &str = "    ";
const FENCE: &str = "```";

pub struct Screen {
    /// The line that has no end yet.
    open: (Tone, String),
    /// Code is wrapped by the terminal, so that it can be copied.
    is_in_code: bool,
    finished: Vec<(ContentStyle, String)>,
    /// The widths of the rows that are drawn above the cursor, and its column.
    drawn: (Vec<usize>, usize),
}

/// What is drawn under the transcript.
pub struct Footer<'a> {
    pub lines: Vec<(Tone, String)>,
    pub prompt: (Tone, &'a str),
    /// Before the cursor, and after it.
    pub input: (&'a str, &'a str),
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let _ = execute!(io::stdout(), EnableBracketedPaste);
        Ok(Self {
            open: (Tone::Answer, String::new()),
            is_in_code: false,
            finished: Vec::new(),
            drawn: Default::default(),
        })
    }

    /// It shows at the next [`draw`](Self::draw).
    pub fn write(&mut self, tone: Tone, text: &str) {
        let columns = size().0;
        self.is_in_code &= tone == Tone::Answer;
        for piece in text.split_inclusive('\n') {
            if self.open.1.is_empty() {
                self.open.0 = tone;
            }
            self.open.1 += &piece.trim_end_matches('\n').replace('\t', TAB);
            if !self.is_in_code && self.open.0 != Tone::Question {
                self.wrap(columns);
            }
            if piece.ends_with('\n') {
                let line = std::mem::take(&mut self.open.1);
                let is_fence = self.open.0 == Tone::Answer && line.trim_start().starts_with(FENCE);
                self.finished.push((self.style_of(&line), line));
                self.is_in_code ^= is_fence;
            }
        }
    }

    pub fn draw(&mut self, footer: Option<&Footer<'_>>) -> io::Result<()> {
        let ((columns, height), mut out) = (size(), Vec::new());
        // After the window has been narrowed, what was one row may be several.
        let above: usize = self.drawn.0.iter().map(|width| width.div_ceil(columns + 1).max(1)).sum();
        queue!(out, BeginSynchronizedUpdate, MoveToColumn(0))?;
        move_up(&mut out, above + self.drawn.1 / (columns + 1))?;
        queue!(out, Clear(ClearType::FromCursorDown))?;
        for (style, line) in self.finished.drain(..) {
            queue!(out, Print(style.apply(line)), Print("\r\n"))?;
        }
        self.drawn = Default::default();
        if let Some(footer) = footer {
            let (rows, (row, column)) = self.rows(footer, columns, height);
            for (index, (style, text)) in rows.iter().enumerate() {
                queue!(out, Print(if index == 0 { "" } else { "\r\n" }), Print(style.apply(text)))?;
            }
            move_up(&mut out, rows.len() - 1 - row)?;
            queue!(out, MoveToColumn(column as u16))?;
            self.drawn = (rows.iter().take(row).map(|(_, text)| text.width()).collect(), column);
        }
        queue!(out, EndSynchronizedUpdate)?;
        io::stdout().write_all(&out)?;
        io::stdout().flush()
    }

    /// With the cursor's row and column.
    fn rows(
        &self,
        footer: &Footer<'_>,
        columns: usize,
        height: usize,
    ) -> (Vec<(ContentStyle, String)>, (usize, usize)) {
        let clipped = |text: &str| text.split_at(fitting(text, columns)).0.to_owned();
        let mut rows = Vec::new();
        rows.extend((!self.open.1.is_empty()).then(|| (self.style_of(&self.open.1), clipped(&self.open.1))));
        rows.push(Default::default());
        let one_line = |text: &str| clipped(&harmless(text).replace(['\n', '\t'], " "));
        rows.extend(footer.lines.iter().map(|(tone, text)| (style(*tone), one_line(text))));

        let (before, after) = footer.input;
        let typed = |after| broken(&[footer.prompt.1, before, after].concat(), columns);
        let to_cursor = typed("");
        let (row, column) = (to_cursor.len() - 1, to_cursor.last().map_or(0, |text| text.width()));
        let most = (height / 2).max(1);
        let first = (row + 1).saturating_sub(most);
        let cursor = (rows.len() + row - first, column);
        rows.extend(
            typed(after).into_iter().skip(first).take(most).map(|text| (style(footer.prompt.0), text)),
        );
        (rows, cursor)
    }

    /// Moves the rows that are full out of the open line, breaking between words.
    fn wrap(&mut self, columns: usize) {
        let line = std::mem::take(&mut self.open.1);
        let (style, mut rest) = (self.style_of(&line), line.as_str());
        while let (row, more) = rest.split_at(fitting(rest, columns))
            && !more.is_empty()
        {
            let space = row.rfind(' ').filter(|space| *space > row.len() / 2 && !more.starts_with(' '));
            let (row, more) = rest.split_at(space.unwrap_or(row.len()));
            if more.trim_start().is_empty() {
                break;
            }
            self.finished.push((style, row.to_owned()));
            rest = more.trim_start();
        }
        self.open.1 = rest.to_owned();
    }

    fn style_of(&self, line: &str) -> ContentStyle {
        match self.open.0 {
            Tone::Answer if line.trim_start().starts_with(FENCE) => style(Tone::Quiet),
            Tone::Answer if !self.is_in_code && line.starts_with('#') => ContentStyle::new().bold(),
            tone => style(tone),
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if !self.open.1.is_empty() {
            self.write(self.open.0, "\n");
        }
        let _ = self.draw(None);
        let _ = execute!(io::stdout(), DisableBracketedPaste);
        let _ = terminal::disable_raw_mode();
    }
}

/// crossterm leaves the colours out if `NO_COLOR` is set.
fn style(tone: Tone) -> ContentStyle {
    let plain = ContentStyle::new();
    match tone {
        Tone::Answer => plain,
        Tone::User => plain.bold(),
        Tone::Call => plain.dark_cyan(),
        Tone::Quiet => plain.dim(),
        Tone::Question => plain.dark_yellow(),
        Tone::Error => plain.dark_red(),
    }
}

/// Columns and rows. The last column is left free, because terminals differ in what they do there.
fn size() -> (usize, usize) {
    let (columns, rows) = terminal::size().ok().filter(|(columns, _)| *columns > 4).unwrap_or((80, 24));
    (usize::from(columns) - 1, rows.into())
}

fn move_up(out: &mut Vec<u8>, rows: usize) -> io::Result<()> {
    if rows > 0 { queue!(out, MoveUp(rows as u16)) } else { Ok(()) }
}

/// How many bytes of `text` fit in a row.
fn fitting(text: &str, columns: usize) -> usize {
    let mut width = 0;
    let over = text.char_indices().find(|(_, c)| {
        // The selector makes the character before it a wide emoji.
        width += if *c == '\u{fe0f}' { 1 } else { c.width().unwrap_or(0) };
        width > columns
    });
    over.map_or(text.len(), |(at, _)| at)
}

/// Typed text as rows: at least one.
fn broken(text: &str, columns: usize) -> Vec<String> {
    let mut rows = Vec::new();
    for mut line in harmless(text).replace('\t', TAB).replace('\n', "\n  ").split('\n') {
        while let (row, more) = line.split_at(fitting(line, columns))
            && !more.is_empty()
        {
            rows.push(row.to_owned());
            line = more;
        }
        rows.push(line.to_owned());
    }
    rows
}
