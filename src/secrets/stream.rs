use serde::{Deserialize, Serialize};

use super::Secrets;

/// An ending this short is shown even if a secret starts with it. Otherwise ordinary output would lag.
const HARMLESS_BYTES: usize = 3;

/// Masks text that comes in pieces, which can split a secret anywhere. [`Cx::progress`](crate::Cx::progress) does
/// this within one phase. A task whose output spans phases keeps one in its state.
#[derive(Default, Serialize, Deserialize)]
pub struct MaskedStream {
    /// The end of the text, from where a secret may be starting.
    tail: String,
    /// How much of `tail` has been shown or masked.
    done: usize,
}

impl MaskedStream {
    /// What can be shown now. What is held back at the end is never shown.
    pub fn push(&mut self, secrets: &Secrets, piece: &str) -> String {
        self.tail.push_str(piece);
        let (search, tail) = (secrets.patterns().search(&self.tail), &self.tail);
        let safe = if tail.len() - search.open <= HARMLESS_BYTES { tail.len() } else { search.open };
        let mut shown = String::new();
        for range in search.found.into_iter().filter(|range| range.start < safe) {
            if range.end > self.done {
                shown.extend([tail.get(self.done..range.start).unwrap_or_default(), Secrets::MASK]);
                self.done = range.end;
            }
        }
        shown.push_str(tail.get(self.done..safe).unwrap_or_default());
        self.done = self.done.max(safe) - search.open;
        self.tail = tail.get(search.open..).unwrap_or_default().to_owned();
        shown
    }
}
