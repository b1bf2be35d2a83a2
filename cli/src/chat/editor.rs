//! The text being typed, with the usual keys of a shell.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tui_input::{Input, InputRequest as Edit};

#[derive(Default)]
pub struct Editor {
    input: Input,
    /// What was entered before, oldest first.
    history: Vec<String>,
    /// While going through the history: the place in it, and the text that was being typed.
    browsing: Option<(usize, String)>,
}

impl Editor {
    pub fn text(&self) -> &str {
        self.input.value()
    }

    /// The text before the cursor, and from it on.
    pub fn halves(&self) -> (&str, &str) {
        let text = self.text();
        text.split_at(text.char_indices().nth(self.input.cursor()).map_or(text.len(), |(at, _)| at))
    }

    /// Empties it. The up arrow brings the text back.
    pub fn clear(&mut self) {
        let text = self.input.value_and_reset();
        if !text.trim().is_empty() && self.history.last() != Some(&text) {
            self.history.push(text);
        }
        self.browsing = None;
    }

    pub fn insert(&mut self, text: &str) {
        // Terminals paste a newline as a carriage return.
        let (text, (before, after)) = (text.replace("\r\n", "\n").replace('\r', "\n"), self.halves());
        let cursor = self.input.cursor() + text.chars().count();
        self.input = Input::new([before, &text, after].concat()).with_cursor(cursor);
    }

    pub fn press(&mut self, KeyEvent { code, modifiers, .. }: KeyEvent) {
        let (control, alt) =
            (modifiers.contains(KeyModifiers::CONTROL), modifiers.contains(KeyModifiers::ALT));
        let edit = match (code, control, alt) {
            (KeyCode::Up, ..) | (KeyCode::Char('p'), true, false) => return self.browse(true),
            (KeyCode::Down, ..) | (KeyCode::Char('n'), true, false) => return self.browse(false),
            (KeyCode::Enter, ..) | (KeyCode::Char('j'), true, false) => Edit::InsertChar('\n'),
            (KeyCode::Left, false, false) | (KeyCode::Char('b'), true, false) => Edit::GoToPrevChar,
            (KeyCode::Right, false, false) | (KeyCode::Char('f'), true, false) => Edit::GoToNextChar,
            (KeyCode::Left, ..) | (KeyCode::Char('b'), false, true) => Edit::GoToPrevWord,
            (KeyCode::Right, ..) | (KeyCode::Char('f'), false, true) => Edit::GoToNextWord,
            (KeyCode::Home, ..) | (KeyCode::Char('a'), true, false) => Edit::GoToStart,
            (KeyCode::End, ..) | (KeyCode::Char('e'), true, false) => Edit::GoToEnd,
            (KeyCode::Backspace, false, false) | (KeyCode::Char('h'), true, false) => Edit::DeletePrevChar,
            (KeyCode::Backspace, ..) | (KeyCode::Char('w'), true, false) => Edit::DeletePrevWord,
            (KeyCode::Delete, ..) | (KeyCode::Char('d'), true, false) => Edit::DeleteNextChar,
            (KeyCode::Char('d'), false, true) => Edit::DeleteNextWord,
            (KeyCode::Char('k'), true, false) => Edit::DeleteTillEnd,
            (KeyCode::Char('u'), true, false) => Edit::DeleteFromStart,
            (KeyCode::Char('y'), true, false) => Edit::Yank,
            // Windows reports AltGr as both.
            (KeyCode::Char(c), false, false) | (KeyCode::Char(c), true, true) => Edit::InsertChar(c),
            _ => return,
        };
        self.input.handle(edit);
    }

    fn browse(&mut self, back: bool) {
        let (place, draft) =
            self.browsing.take().unwrap_or_else(|| (self.history.len(), self.text().to_owned()));
        let place = if back { place.saturating_sub(1) } else { place + 1 };
        self.input = Input::new(self.history.get(place).unwrap_or(&draft).clone());
        self.browsing = (place < self.history.len()).then_some((place, draft));
    }
}
