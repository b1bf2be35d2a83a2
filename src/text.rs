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
