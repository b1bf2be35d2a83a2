//! Keeps a message that a gateway starts again from being shown twice.

/// What has been shown of one kind of text, by messages that were abandoned.
#[derive(Default)]
pub struct Repeat {
    shown: String,
    /// How much of it the new message has said again.
    matched: usize,
    /// The new message says something else. It is not streamed, and replaces what was shown when it is whole.
    differs: bool,
}

impl Repeat {
    /// `abandoned` is all that the last message said.
    pub fn restart(&mut self, abandoned: String) {
        if !self.differs && self.matched == self.shown.len() {
            self.shown = abandoned;
        }
        (self.matched, self.differs) = (0, false);
    }

    /// The part of a delta to show.
    pub fn unseen<'a>(&mut self, delta: &'a str) -> &'a str {
        let expected = self.shown.get(self.matched..).unwrap_or_default();
        match delta.strip_prefix(expected) {
            _ if self.differs => {}
            Some(new) => {
                self.matched = self.shown.len();
                return new;
            }
            None if expected.starts_with(delta) => self.matched += delta.len(),
            None => self.differs = true,
        }
        ""
    }
}
