//! Reasoning that a host leaves in the content, between tags. Only a tag that opens the content counts.

use everturn::model::{ModelError, Stop};
use memchr::memmem;

use super::decode::{TEXT, THINKING};
use crate::draft::{Draft, Kind};

const TAGS: [(&str, &str); 5] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
];
/// White space that is held back while a tag may still follow.
const MOST_HELD: usize = 64;

pub fn closing_tag(opening: &str) -> Option<&'static str> {
    TAGS.iter().find(|tags| tags.0 == opening).map(|tags| tags.1)
}

#[derive(Default, Clone, Copy)]
enum Place {
    #[default]
    Start,
    Between(&'static str, &'static str),
    /// After the closing tag, and before the first word.
    Gap,
    Answer,
}

#[derive(Default)]
pub struct Tags {
    place: Place,
    /// What may be the start of a tag.
    held: Vec<u8>,
}

impl Tags {
    /// Adds content to the thinking or to the text.
    pub fn push(&mut self, content: &[u8], draft: &mut Draft) -> Result<(), ModelError> {
        if content.is_empty() || matches!(self.place, Place::Answer) {
            return draft.append(TEXT, content);
        }
        let mut bytes = std::mem::take(&mut self.held);
        bytes.extend_from_slice(content);
        let mut rest = bytes.as_slice();
        if let Place::Start = self.place {
            let start = rest.trim_ascii_start();
            let opened = TAGS.iter().find_map(|tags| Some((tags, start.strip_prefix(tags.0.as_bytes())?)));
            if let Some(((opening, closing), after)) = opened {
                (self.place, rest) = (Place::Between(opening, closing), after);
            } else if rest.len() <= MOST_HELD && TAGS.iter().any(|tags| tags.0.as_bytes().starts_with(start))
            {
                self.held = bytes;
                return Ok(());
            } else {
                self.place = Place::Answer;
            }
        }
        if let Place::Between(opening, closing) = self.place {
            let closing = closing.as_bytes();
            let end = memmem::find(rest, closing);
            let is_unfinished = |at: &usize| rest.get(*at..).is_some_and(|tail| closing.starts_with(tail));
            let tail = (rest.len().saturating_sub(closing.len())..rest.len()).find(is_unfinished);
            let (thought, after) = rest.split_at(end.or(tail).unwrap_or(rest.len()));
            let is_first = draft.get(THINKING).is_none();
            let thought = if is_first { thought.trim_ascii_start() } else { thought };
            if is_first && !thought.is_empty() {
                draft.keep(THINKING, "tag", opening.as_bytes())?;
            }
            draft.append(THINKING, thought)?;
            let Some(after) = after.strip_prefix(closing) else {
                self.held = after.to_vec();
                return Ok(());
            };
            (self.place, rest) = (Place::Gap, after);
        }
        if let Place::Gap = self.place {
            rest = rest.trim_ascii_start();
            self.place = if rest.is_empty() { Place::Gap } else { Place::Answer };
        }
        draft.append(TEXT, rest)
    }

    /// A call has begun, so the content has no opening tag unless it had one already.
    pub fn end_start(&mut self, draft: &mut Draft) -> Result<(), ModelError> {
        if matches!(self.place, Place::Start) && self.holds_text() {
            self.place = Place::Answer;
            draft.append(TEXT, &std::mem::take(&mut self.held))?;
        }
        Ok(())
    }

    pub fn holds_text(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn finish(self, draft: &mut Draft) -> Result<(), ModelError> {
        let Place::Between(opening, _) = self.place else { return draft.append(TEXT, &self.held) };
        draft.append(THINKING, &self.held)?;
        if draft.stop != Some(Stop::End) || draft.parts().iter().any(|part| part.slot.0 == Kind::Call) {
            return Ok(());
        }
        // A finished response that never closed its tag has no other answer.
        let said = draft.remove(THINKING).unwrap_or_default();
        draft.part(TEXT, 0)?.content.push(format!("{opening}{said}").as_bytes());
        Ok(())
    }
}
