use std::borrow::Cow;

/// Cuts the middle out of a text longer than `limit` bytes, and says so in its place.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let head = text.get(..text.floor_char_boundary(limit - limit / 4)).unwrap_or_default();
    let tail = text.get(text.ceil_char_boundary(text.len() - limit / 4)..).unwrap_or_default();
    let missing = text.len() - head.len() - tail.len();
    Cow::Owned(format!("{head}\n[{missing} bytes left out: the text was too long]\n{tail}"))
}

/// Turns a name into one that every provider accepts for a tool or a call.
pub(crate) fn identifier(name: &str, limit: usize) -> Cow<'_, str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if name.is_empty() {
        Cow::Borrowed("unnamed")
    } else if name.len() <= limit && name.chars().all(allowed) {
        Cow::Borrowed(name)
    } else {
        name.chars().take(limit).map(|c| if allowed(c) { c } else { '_' }).collect()
    }
}

/// The line that tells a model who wrote what follows.
pub(crate) fn heading(author: &str) -> String {
    format!("[{}]\n", author.replace('[', "(").replace(']', ")"))
}

/// A line in square brackets tells a model who speaks next. So if a person's text has a line that could pass for
/// one, all of its lines get `> ` in front.
pub fn quote_if_headed(text: &str) -> Cow<'_, str> {
    const BREAKS: [char; 7] = ['\n', '\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'];
    const BRACKETS: [char; 5] = ['[', '［', '【', '〔', '⟦'];
    // Whatever cannot be seen may come first, so only a letter, a digit or visible ASCII rules a line out.
    let is_visible =
        |c: &char| c.is_ascii_graphic() || (c.is_alphanumeric() && !is_filler(*c)) || BRACKETS.contains(c);
    let is_headed = |line: &str| line.chars().find(is_visible).is_some_and(|first| BRACKETS.contains(&first));
    if (text.is_ascii() && !text.contains('[')) || !text.split(BREAKS).any(is_headed) {
        return Cow::Borrowed(text);
    }
    let mut quoted = String::with_capacity(text.len());
    for line in text.split_inclusive(BREAKS) {
        let ends_crlf = line == "\n" && quoted.ends_with('\r');
        quoted.extend([if ends_crlf { "" } else { "> " }, line]);
    }
    Cow::Owned(quoted)
}

/// Letters that are drawn as nothing.
fn is_filler(c: char) -> bool {
    matches!(c, '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}')
}
