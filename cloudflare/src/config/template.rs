//! `${NAME}` in a text. `$${` stands for a literal `${`.

use everturn::Result;

pub fn expand(text: &str, mut value_of: impl FnMut(&str) -> Result<String>) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        match (before.strip_suffix('$'), braced(after)) {
            (None, Some((name, tail))) => {
                expanded.extend([before, &value_of(name)?]);
                rest = tail;
            }
            (escaped, _) => {
                expanded.extend([escaped.unwrap_or(before), "${"]);
                rest = after;
            }
        }
    }
    Ok(expanded + rest)
}

/// What looks meant to read a variable, but would be sent as it is: `$NAME`, `${ NAME }` or `${MY-KEY}`.
pub fn miswritten(text: &str, is_set: impl Fn(&str) -> bool) -> Option<String> {
    text.split("$${").flat_map(|part| part.split('$').skip(1)).find_map(|after| {
        match after.strip_prefix('{') {
            Some(inner) if braced(inner).is_some() => None,
            Some(_) => Some(format!(
                "${}",
                after.split_inclusive('}').next().filter(|it| it.ends_with('}')).unwrap_or("{")
            )),
            None => Some(split_name(after).0).filter(|name| is_set(name)).map(|name| format!("${name}")),
        }
    })
}

/// The name before a closing brace, and what follows that.
fn braced(text: &str) -> Option<(&str, &str)> {
    let (name, tail) = split_name(text);
    Some((name, tail.strip_prefix('}').filter(|_| !name.is_empty())?))
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
}
